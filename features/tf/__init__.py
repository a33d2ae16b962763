"""Parsing and decoding records in a TensorFlow graph."""
