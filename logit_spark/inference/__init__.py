"""Computes the standard errors, Wald tests and marginal effects of a fitted model."""
