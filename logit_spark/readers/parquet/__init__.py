"""Parquet: the footers of its files, and the table that they make."""
