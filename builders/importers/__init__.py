"""Importers: builders for folders, annotated pictures, speech corpora, tar shards and tables."""

from .importer import FileImporter, Importer
from .source_rows import Rows

__all__ = ["FileImporter", "Importer", "Rows"]
