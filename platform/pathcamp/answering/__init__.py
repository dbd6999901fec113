"""From routed questions about inputs to answers."""
