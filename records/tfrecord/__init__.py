"""The TFRecord container: frames, indexes, and reading past damage."""
