"""Which reader, and which layout, a source of boxes needs."""

from __future__ import annotations

from typing import Any

from ....records.errors import UsageError
from ..folders.scan import Listing
from ..importer import FileImporter
from ..options import ImportOptions
from ..source_rows import PathsBySplit
from .box_table import BoxTableReader, columns_of_boxes
from .coco import CocoReader
from .importer import DetectionImporter
from .picture_index import note_unused
from .reader import AnnotationReader
from .tf_od import TfOdImporter
from .voc import VocReader
from .yolo import YoloReader
from .yolo_settings import is_settings_file

FOLDER_READERS = {"voc": VocReader, "yolo": YoloReader}


def from_folder(format: str, listing: Listing, options: dict[str, Any]) -> DetectionImporter:
    """The importer of a VOC or YOLO folder."""
    reader = FOLDER_READERS[format](listing, ImportOptions(**options))
    note_unused(listing, reader.files, reader.notes)
    return _importer(reader, options)


def from_files(format: str, files: PathsBySplit, options: dict[str, Any]) -> DetectionImporter:
    """The importer of COCO files, or of the folder that one YOLO file describes."""
    checked = ImportOptions(**options)
    if format == "coco":
        return _importer(CocoReader(files, checked), options)
    first, *others = (path for paths in files.values() for path in paths)
    if format != "yolo" or others or not is_settings_file(first):
        raise UsageError(f"to import {format} files, name their folder")
    return _importer(YoloReader(Listing.of(first.parent), checked, first), options)


def from_tables(
    tables: FileImporter, listing: Listing | None, options: dict[str, Any]
) -> DetectionImporter:
    """The importer of tables of boxes, which were named or were found in the folder `listing`."""
    root = tables.options.media_folder
    folders = [root] if root else [path.parent for path in tables.all_files]
    listings = [listing] if listing and not root else list(map(Listing.of, dict.fromkeys(folders)))
    reader = BoxTableReader(tables, listings, tables.options)
    if listing:
        note_unused(listing, reader.files, reader.notes)
    # The column of classes has become `objects/label`.
    return _importer(reader, options | {"label": None})


def has_boxes(tables: FileImporter) -> bool:
    """Whether the first of some tables has the columns of a table of boxes."""
    first = next(iter(tables.read(tables.all_files[0])), None)
    return first is not None and bool(
        columns_of_boxes(first.table.column_names, tables.options.label)
    )


def _importer(reader: AnnotationReader, options: dict[str, Any]) -> DetectionImporter:
    return (TfOdImporter if reader.options.layout else DetectionImporter)(reader, **options)
