"""Folders of media files, with their labels and metadata tables."""
