"""Builders, ours and TFDS's: what users define, and how the engine sees it."""
