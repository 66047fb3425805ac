"""Computations on a row: one tree, built by `functions` and `parse`, and a compiler for each place that runs it."""
