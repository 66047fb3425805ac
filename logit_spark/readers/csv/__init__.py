"""Delimited text: its layout, its records, and the table that they make."""
