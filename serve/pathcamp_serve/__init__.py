"""The endpoint on Ray Serve, and the audit pages, which need no Ray."""
