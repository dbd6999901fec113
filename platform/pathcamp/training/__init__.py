"""From checked tiles to a trained task."""
