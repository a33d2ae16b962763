"""Bytes on disk: framing, the Example codec, indexes, directory metadata and damage."""
