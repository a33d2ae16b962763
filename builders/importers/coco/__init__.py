"""COCO annotation files and their pictures."""
