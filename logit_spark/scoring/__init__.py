"""Applies a model to rows: `transform` and `explain`."""
