"""Chooses a model's penalty by cross-validation."""
