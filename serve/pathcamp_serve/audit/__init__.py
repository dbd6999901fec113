"""Read-only pages over the registry. They need no Ray and no torch."""
