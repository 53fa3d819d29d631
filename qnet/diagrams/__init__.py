"""Pictures of the question graph."""
