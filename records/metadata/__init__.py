"""What a dataset's directory says about its records."""
