"""Column types, and Arrow batches as blocks of raw rows. Runs on executors."""
