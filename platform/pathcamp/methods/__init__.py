"""How a task turns the trunk's output into label probabilities."""
