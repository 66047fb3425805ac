"""Runs passes over a table's rows: staging, shipping and tree aggregation."""
