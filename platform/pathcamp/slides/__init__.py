"""Whole slides: reading them, finding their tissue, and their features."""
