"""Stores a block of the design matrix as dense, one-hot and sparse parts, and computes its products."""
