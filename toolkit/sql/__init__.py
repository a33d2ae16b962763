"""Choosing and sorting examples by SQL expressions, which DuckDB parses and evaluates."""
