"""Turns Arrow batches into checked blocks of raw rows, with their labels. Runs on executors."""
