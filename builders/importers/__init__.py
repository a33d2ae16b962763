"""Importers: builders for folders, COCO files and tables."""

from .importer import FileImporter, Importer
from .source_rows import Rows

__all__ = ["FileImporter", "Importer", "Rows"]
