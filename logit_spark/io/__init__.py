"""Readers and safe writers."""
