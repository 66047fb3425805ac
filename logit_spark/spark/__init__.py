"""The session, and what carries code, SQL and bytes between it and Python."""
