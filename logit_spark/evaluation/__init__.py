"""Measures a model on some rows: metrics, curves, drift and leaks."""
