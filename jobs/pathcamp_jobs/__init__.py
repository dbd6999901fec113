"""Jobs, and the Ray that they run on."""
