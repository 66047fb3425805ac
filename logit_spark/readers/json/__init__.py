"""Reads JSON Lines and JSON documents: it finds the rows, and makes a typed column of each key."""
