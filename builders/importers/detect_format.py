"""Which importer a source needs."""

from __future__ import annotations

import codecs
import collections
import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...features import FeatureConnector
from ...pipelines import Dataset
from ...records.errors import Error, SourceError, UsageError
from ..exporters.manifest import Manifest
from ..messages import some, warn
from .assign_splits import TRAIN
from .csv.reader import CsvImporter
from .detection import choose_reader
from .detection.coco_file import lists_images, looks_like_coco
from .detection.importer import DetectionImporter
from .detection.recognize import annotation_format, is_sorted_by_class
from .detection.yolo_settings import is_settings_file
from .exported import ExportImporter, find_export
from .folders.importer import EXTENSIONS, FolderImporter, files_of_kind
from .folders.metadata_tables import DescribedFolderImporter
from .folders.scan import Listing, is_dataset, split_of_file
from .importer import FileImporter, Importer
from .in_memory import MemoryImporter, is_in_memory
from .json.reader import JsonImporter
from .match_existing import lacks
from .named_paths import files_among, grouped, paths_of
from .open_text import extension_of
from .options import ImportOptions, option
from .parquet import ParquetImporter
from .source_rows import PathsBySplit
from .speech.detect import SPEECH_FORMATS, speech_importer
from .speech.utterances import SpeechImporter
from .webdataset import WebDatasetImporter, are_mostly_shards, is_shard

TABLES: dict[str, type[FileImporter]] = {
    "csv": CsvImporter,
    "jsonl": JsonImporter,
    "parquet": ParquetImporter,
}
FORMATS = (*TABLES, "coco", "voc", "yolo", "boxes", *SPEECH_FORMATS, "webdataset", *EXTENSIONS)
# A folder with more tables than this has one for each of its pictures.
_MOST_BOX_TABLES = 64
_CSV_OPTIONS = ("delimiter", "header_line", "missing", "decimal", "date_order")


def importer_for(
    source: Any, format: str | None = None, stored: FeatureConnector | None = None, **options: Any
) -> Importer:
    """The importer for anything that `import_dataset` takes.

    Args:
        stored: The features of the dataset that is added to. A source is not taken for a format
            whose features that dataset lacks, but for plain files or a plain table.
    """
    if format not in (None, *FORMATS):
        raise UsageError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    root = ImportOptions(**options).media_root
    if root and not os.path.isdir(os.path.expanduser(root)):
        warn(f"{option('media_root', os.fspath(root))} is not a folder on this machine")
    importer = _choose(source, format, stored, options)
    _check_use_of_options(importer, format)
    return importer


def _check_use_of_options(importer: Importer, format: str | None) -> None:
    options = importer.options
    reader = importer.reader if isinstance(importer, DescribedFolderImporter) else importer
    if isinstance(importer, DetectionImporter):
        reader = importer.reader.tables or importer
    has_text = isinstance(
        reader, CsvImporter | JsonImporter | DetectionImporter | SpeechImporter | WebDatasetImporter
    ) or (isinstance(importer, FolderImporter) and importer.kind == "text")
    unused: list[tuple[str, Any, str]] = []
    if not isinstance(reader, CsvImporter):
        unused += [(name, getattr(options, name), "CSV files") for name in _CSV_OPTIONS]
        unused += [("quotes", False, "CSV files")] * (options.quotes is False)
    if not isinstance(reader, JsonImporter):
        unused.append(("field", options.field, "JSON tables"))
    if not isinstance(importer, DetectionImporter):
        unused.append(("layout", options.layout, "images with boxes"))
    for name, value, use in unused:
        if value is not None:
            raise UsageError(f"{option(name, value)} is for {use}, and the source has none")
    # These two cannot change what is imported.
    if not has_text and codecs.lookup(options.encoding).name != "utf-8":
        warn(f"{option('encoding', options.encoding)} is for text files, and the source has none")
    if format and isinstance(importer, MemoryImporter):
        warn(f"{option('format', format)} is for files, and the source has none")


def _choose(
    source: Any, format: str | None, stored: FeatureConnector | None, options: dict[str, Any]
) -> Importer:
    if is_in_memory(source):
        source = {TRAIN: source}
    if isinstance(source, Mapping) and source and all(map(is_in_memory, source.values())):
        if any(isinstance(table, Dataset) for table in source.values()):
            raise UsageError("a loaded dataset has its features; copy it with recordloom.write")
        return MemoryImporter({str(split): table for split, table in source.items()}, **options)
    if has_splits := isinstance(source, Mapping) and bool(source):
        named = {split: paths_of(paths) for split, paths in source.items()}
    else:
        named = grouped(paths_of(source))
    if (found := find_export(named, format)) and (exported := _for_export(*found, options)):
        return exported
    if speech := speech_importer(named, format, stored, options):
        return speech
    paths = [path for each in named.values() for path in each]
    if not has_splits and len(paths) == 1 and paths[0].is_dir():
        return _for_folder(paths[0], format, stored, options)
    files = {split: files_among(each) for split, each in named.items()}
    if format == "webdataset" or (format is None and all(map(is_shard, paths))):
        return WebDatasetImporter(files, **options)
    return _of_format(format, files, None, options)


def _for_export(
    manifest: Manifest, files: PathsBySplit, options: dict[str, Any]
) -> Importer | None:
    if manifest.format == "coco":
        return choose_reader.from_files("coco", files, options)
    if not (given := [option(name, value) for name, value in options.items() if value != {}]):
        return ExportImporter(manifest, files)
    warn(f"because of {given[0]}, the features are inferred, and are not those that were exported")
    return None if manifest.format == "files" else _of_format(None, files, None, options)


def _of_format(
    format: str | None,
    files: PathsBySplit,
    listing: Listing | None,
    options: dict[str, Any],
) -> Importer:
    """The importer of some files, which were named or were found in the folder `listing`."""
    if format in EXTENSIONS:
        raise UsageError(f"to import {format} files, name their folder")
    every, checked = [path for paths in files.values() for path in paths], ImportOptions(**options)
    if format is None and len(every) == 1 and is_settings_file(every[0]):
        format = "yolo"
    found = _one_format(every, checked) if format is None or format == "boxes" else format
    if found not in TABLES:
        return choose_reader.from_files(found, files, options)
    tables = TABLES[found](files, **options)
    if format == "boxes" or checked.layout:
        return choose_reader.from_tables(tables, listing, options)
    return tables


def _format_of(path: Path, options: ImportOptions) -> str | None:
    extension = extension_of(path)
    if extension == ".json" and options.field is None and looks_like_coco(path, options.encoding):
        return "coco"
    return next((name for name, kind in TABLES.items() if extension in kind.extensions), None)


def _one_format(paths: Sequence[Path], options: ImportOptions) -> str:
    formats = {_format_of(path, options): path for path in reversed(paths)}
    if None in formats:
        known = ", ".join(extension for kind in TABLES.values() for extension in kind.extensions)
        raise UsageError(
            f"{formats[None]} is not a folder, and ends in none of {known}; convert it, or if it "
            f"is one of those, say so, as in {option('format', 'csv')}"
        )
    if len(formats) > 1:
        raise UsageError(f"{some(map(str, formats.values()))} have different formats; import one")
    return str(next(iter(formats)))


def _for_folder(
    root: Path, format: str | None, stored: FeatureConnector | None, options: dict[str, Any]
) -> Importer:
    if is_dataset(root):
        raise UsageError(f"{root} is already a dataset; there is nothing to import")
    listing, checked = Listing.of(root), ImportOptions(**options)
    if format == "webdataset" or (format is None and are_mostly_shards(listing.files)):
        return WebDatasetImporter.of_folder(listing, **options)
    tables: dict[str, list[Path]] = {}
    for path in listing.files:
        if found := _format_of(path, checked):
            tables.setdefault(found, []).append(path)
    has_coco = any(lists_images(path, checked.encoding) for path in tables.get("coco", ()))
    wants_boxes = checked.layout or not lacks(stored, "objects", checked)
    prefers_classes = stored is None and not checked.layout
    if format is None and not has_coco and wants_boxes:
        format = annotation_format(listing) or (
            "boxes" if checked.layout and _plain_tables(tables) else None
        )
        if format and prefers_classes and is_sorted_by_class(listing):
            return _without_boxes(listing, format, tables, options)
    if format in choose_reader.FOLDER_READERS:
        return choose_reader.from_folder(format, listing, options)
    if format == "boxes":
        return _for_boxes(listing, _plain_tables(tables), options)
    if format is None:
        format = _likeliest(listing, tables)
        if (
            format == "image"
            and wants_boxes
            and (boxes := _unmistakable_boxes(listing, tables, options))
        ):
            if prefers_classes and is_sorted_by_class(listing):
                return _without_boxes(listing, "boxes", tables, options)
            return _for_boxes(listing, boxes, options)
    if format in EXTENSIONS:
        return _with_hint_of_boxes(_for_files(listing, format, tables, options))
    if not (files := tables.get(format)):
        raise SourceError(f"{root} has no {format} files")
    if format == "coco":
        # The keypoint files of the COCO release repeat the objects of its instance files.
        files = [path for path in files if not path.name.startswith("person_keypoints")] or files
    splits = listing.by_split(files)
    importer = _of_format(format, splits, listing, options)
    named = files_of_kind(listing, "image") if format == "coco" else []
    listing.note_skipped([*files, *named], importer.notes)
    return importer


def _for_boxes(listing: Listing, tables: list[Path], options: dict[str, Any]) -> Importer:
    """The importer of a folder's tables of boxes. If none looks like one, it says why."""
    if not tables:
        raise SourceError(f"{listing.root} has no tables")
    files = [table for table in tables if _has_boxes(table, options)] or tables
    return _of_format("boxes", listing.by_split(files), listing, options)


def _has_boxes(table: Path, options: dict[str, Any]) -> bool:
    reader = TABLES[_one_format([table], ImportOptions(**options))]
    return choose_reader.has_boxes(reader({TRAIN: [table]}, **options))


def _unmistakable_boxes(
    listing: Listing, tables: dict[str, list[Path]], options: dict[str, Any]
) -> list[Path]:
    """A folder's tables of boxes, unless it has a table that gives an example for each row."""
    found, every = list[Path](), _plain_tables(tables)
    if len(every) <= _MOST_BOX_TABLES and not _metadata_tables(listing, tables):
        for table in every:
            with contextlib.suppress(Error):  # A table about something else may be anything.
                found += [table] * _has_boxes(table, options)
    return found


def _without_boxes(
    listing: Listing, format: str, tables: dict[str, list[Path]], options: dict[str, Any]
) -> Importer:
    importer = _for_files(listing, "image", tables, options)
    importer.notes.warn(
        f"the folders are taken for classes; {option('format', format)} imports the pictures' "
        "boxes instead"
    )
    return importer


def _with_hint_of_boxes(importer: Importer) -> Importer:
    if isinstance(importer, DescribedFolderImporter) and choose_reader.has_boxes(importer.reader):
        importer.notes.warn(
            f"each row of the table is an example; {option('format', 'boxes')} makes one for each "
            "image, with its boxes as 'objects'"
        )
    return importer


def _for_files(
    listing: Listing, kind: str, tables: dict[str, list[Path]], options: dict[str, Any]
) -> Importer:
    """The importer of a folder's images, audio or text, with the tables that describe them."""

    def described_by(paths: list[Path]) -> DescribedFolderImporter:
        reader = TABLES[_one_format(paths, ImportOptions(**options))]
        return DescribedFolderImporter(listing, kind, reader, paths, **options)

    if described := _metadata_tables(listing, tables):
        return described_by(described)
    plain = FolderImporter(listing, kind, **options)
    in_folders = collections.defaultdict(list)
    for path in _plain_tables(tables):
        if plain.is_at_top_of_split(path):
            in_folders[plain.split_of(path)].append(path)
    own = [paths[0] for paths in in_folders.values() if len(paths) == 1]
    if own and (own := [path for path in own if described_by([path]).names_files(path)]):
        importer = described_by(own)
        importer.bare_splits = plain.files_by_split.keys() - map(plain.split_of, own)
        return importer
    return plain


def _likeliest(listing: Listing, tables: dict[str, list[Path]]) -> str:
    if "coco" in tables:
        return "coco"
    counts = {kind: len(files_of_kind(listing, kind)) for kind in EXTENSIONS}
    table_count = sum(map(len, tables.values()))
    # Text beside pictures or sounds is about them, however much there is of it.
    kind = max(("image", "audio"), key=counts.__getitem__)
    if 2 * counts[kind] < counts["text"] or not counts[kind]:
        kind = "text"
    if counts[kind] > table_count or (counts[kind] and _named_metadata(tables)) or not tables:
        if counts[kind]:
            return kind
        found = f"; it has {some(map(listing.name_of, listing.files))}" if listing.files else ""
        raise SourceError(f"{listing.root} has no images, audio, text or tables{found}")
    if len(tables) > 1:
        raise UsageError(
            f"{listing.root} has tables in several formats ({', '.join(tables)}); name the files "
            f"to import, or choose a format, as in {option('format', next(iter(tables)))}"
        )
    return next(iter(tables))


def _named_metadata(tables: dict[str, list[Path]]) -> list[Path]:
    every = (path for paths in tables.values() for path in paths)
    return sorted(path for path in every if path.name.lower().startswith("metadata."))


def _plain_tables(tables: dict[str, list[Path]]) -> list[Path]:
    """Without `.json` files, which hold settings as often as rows."""
    every = (path for format in TABLES for path in tables.get(format, []))
    return sorted(path for path in every if extension_of(path) != ".json")


def _metadata_tables(listing: Listing, tables: dict[str, list[Path]]) -> list[Path]:
    """Tables called `metadata`; or else the one table at the top, or one there for each split."""
    if named := _named_metadata(tables):
        return named
    top = [path for path in _plain_tables(tables) if path.parent == listing.root]
    return top if len(top) == 1 else [path for path in top if split_of_file(path.name)]
