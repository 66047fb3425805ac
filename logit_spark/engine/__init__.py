"""Runs passes over a table's rows, on the driver or in Spark. It stages the rows and merges the tasks' results."""
