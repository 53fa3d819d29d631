"""What can be known about a question graph without training it: checks and exact answers."""
