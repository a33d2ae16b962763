"""Which records and which features a dataset stands for."""
