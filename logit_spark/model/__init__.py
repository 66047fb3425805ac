"""The fitted record and its versioned file."""
