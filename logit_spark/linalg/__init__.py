"""A block of the design matrix, and its three products. Runs on executors."""
