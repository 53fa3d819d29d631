"""Learning rules. Each one answers the event that has just arrived and, when learning, changes the weights."""
