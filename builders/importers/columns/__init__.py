"""From a column of a table to a feature and its values."""
