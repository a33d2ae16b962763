"""Many values of one feature, and the steps between stored lists and batches."""
