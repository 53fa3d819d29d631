"""From .qnet text to the question graph."""
