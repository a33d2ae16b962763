"""Changing a dataset's directory safely: its lock, its work folder and the commit."""
