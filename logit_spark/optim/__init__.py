"""The optimiser. It sees an objective, and never data."""
