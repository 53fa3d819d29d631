"""Training, scoring and storing runs."""
