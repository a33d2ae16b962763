"""From a path and a split to the files that hold its records."""
