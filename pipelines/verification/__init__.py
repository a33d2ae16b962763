"""Checking every byte and value of a dataset."""
