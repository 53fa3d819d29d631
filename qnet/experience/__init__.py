"""Streams of experience from worlds, logs and environments."""
