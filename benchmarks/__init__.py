"""Run each as a module from the repository's root, as in `python -m benchmarks.predict`."""
