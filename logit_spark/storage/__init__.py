"""Finds the file system behind a path, and writes models, files and tables there without losing earlier output."""
