"""Putting the records of a split in order on disk, and dividing them into shards."""
