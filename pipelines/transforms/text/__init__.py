"""Vocabularies, and the transforms between words and indices."""
