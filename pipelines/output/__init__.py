"""Handing examples and batches to NumPy, PyTorch and TensorFlow."""
