"""The frozen models that tasks share."""
