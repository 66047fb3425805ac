"""Where a path leads, the stores there, and writing to them safely."""
