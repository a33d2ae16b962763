"""The order in which records are read, and how many at a time."""
