"""Applies a model to a table, and evaluates it."""
