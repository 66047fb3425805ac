"""Joins reading, the engine and the optimiser into one fit."""
