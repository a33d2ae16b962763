"""Which records a dataset stands for."""
