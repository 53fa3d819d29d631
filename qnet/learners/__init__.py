"""Answer networks and learning rules, each written once as an array program."""
