"""From a slide and some tasks to figures, QuPath outlines and tables of tiles."""
