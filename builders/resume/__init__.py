"""Saving a build's progress, and telling whether it still applies."""
