"""CSV files: their dialect, and the types of their columns."""
