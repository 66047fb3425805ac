"""Covariance, diagnostics and metrics, all from summed arrays."""
