"""From whatever a user calls their data to a table: one listing of files, one module for each format."""
