"""Chooses among models: the penalty, by cross-validation."""
