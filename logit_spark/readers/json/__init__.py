"""JSON: its rows, their values, and the table that they make."""
