"""What a dataset makes of its records, step by step."""
