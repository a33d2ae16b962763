"""Schemas as values: their layout in an Example, dtypes, differences and source."""
