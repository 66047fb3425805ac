"""Reads delimited text: it sniffs each file's layout, splits the lines into cells, and types the columns."""
