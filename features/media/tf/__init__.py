"""Decoding media in a TensorFlow graph, to the same values as in NumPy."""
