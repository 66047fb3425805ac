"""Finds or starts the Spark session, and carries this package's code and data to its executors."""
