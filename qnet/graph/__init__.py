"""The question graph: what every stage after the parser sees."""
