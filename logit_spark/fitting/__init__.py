"""Prepares a table, and solves penalised problems on it. Start at `solver.fit_many`."""
