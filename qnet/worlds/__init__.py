"""Finite worlds: the built-in ones, mazes and .POMDP files, all as one data type."""
