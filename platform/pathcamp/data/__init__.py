"""Tiles and their labels, from the forms that users bring."""
