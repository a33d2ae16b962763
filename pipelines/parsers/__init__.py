"""From records to columns, under a stored, a declared or an inferred schema."""
