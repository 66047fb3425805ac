"""Minimises a smooth loss under a lasso, a ridge and bounds. It sees values and gradients, and never data."""
