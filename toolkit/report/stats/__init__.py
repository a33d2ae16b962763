"""What a report finds out about a dataset."""
