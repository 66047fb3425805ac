"""Pointwise losses and the linear algebra of one block of rows. Runs on executors."""
