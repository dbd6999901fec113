"""The endpoint under a bounded load on loopback. Run `python -m benchmarks.serving --help`."""
