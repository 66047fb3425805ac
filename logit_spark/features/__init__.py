"""From Arrow columns to labels, terms and blocks. Runs on executors."""
