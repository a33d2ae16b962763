"""`import_dataset`, which runs an importer. It loads them only when it is called."""

from __future__ import annotations

import contextlib
import dataclasses
import numbers
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from ..features import FeatureConnector
from ..features.feature_lists import Record
from ..features.inputs.check_level import CheckLevel
from ..features.schema.to_source import source_of
from ..features.tfds import features_of
from ..records.arguments import as_flag
from ..records.errors import ExampleError, ExistsError, NotFoundError, UsageError
from ..records.io.location import Location
from ..records.metadata.directory import read_directory
from .description import identity_from
from .engine.storage_errors import storage_errors
from .messages import warn
from .result import WriteResult
from .run_builder import build
from .settings import (
    CHOOSE_A_MODE,
    Compression,
    FileFormat,
    Mode,
    PathLike,
    Settings,
    suggests_mode,
)


@dataclass(frozen=True, kw_only=True, repr=False)
class ImportResult(WriteResult):
    """What `import_dataset` did. It prints as the schema, the notes and a summary.

    Attributes:
        features: The schema that was chosen.
        notes: What was skipped, renamed or converted.
    """

    features: FeatureConnector
    notes: list[str] = dataclasses.field(default_factory=list)

    def __repr__(self) -> str:
        notes = [f"note: {note}" for note in self.notes]
        return "\n".join([source_of(self.features, abridge=True), *notes, super().__repr__()])


@suggests_mode
def import_dataset(
    source: Any,
    path: PathLike,
    *,
    format: str | None = None,
    label: str | None = None,
    types: Mapping[str, Any] | None = None,
    media_root: str | os.PathLike[str] | None = None,
    splits: Mapping[str, float] | None = None,
    split_key: str | None = None,
    split_column: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    quotes: bool | None = None,
    header_line: int | None = None,
    missing: Sequence[str] | None = None,
    decimal: Literal[".", ","] | None = None,
    date_order: Literal["dmy", "mdy"] | None = None,
    field: str | None = None,
    max_side: int | None = None,
    jpeg_quality: int | None = None,
    sample_rate: int | None = None,
    keep_audio: bool = False,
    check: CheckLevel | None = None,
    layout: Literal["tf-od"] | None = None,
    masks: bool = False,
    shuffle: bool = False,
    dry_run: bool = False,
    mode: Mode = "create",
    workers: int = 1,
    num_shards: int | None = None,
    shard_size: int | None = None,
    compression: Compression | None = None,
    record: Record | None = None,
    file_format: FileFormat | None = None,
    skip_bad: int = 0,
    progress: bool | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> ImportResult:
    """Makes a dataset from files or a table, with features that hold every value.

    Args:
        source: A folder of media, of annotated pictures or of speech; a CSV, JSON Lines, Parquet,
            COCO, NeMo or WebDataset file, or a list or pattern of them; a pandas frame, Arrow table
            or Hugging Face dataset; a dict of files or tables by split; or an `Importer`.
        path: The dataset's own directory: a local path or an fsspec URL.
        format: "csv", "jsonl", "parquet", "coco", "voc", "yolo", "boxes" for a table of them,
            "kaldi", "nemo", "librispeech", "webdataset", or for a folder "image", "audio" or
            "text". By default, the names of the files decide.
        label: The column that holds the class.
        types: By column, or by path such as "objects/kind": "text", "bytes", a dtype, "label",
            "image", "rgb", "upright", "mask", "audio", "skip", or a connector.
        media_root: What the paths of images and audio start from. By default, the table's folder.
        splits: Divides `train` by a stable hash: the share of each split, adding up to 1 or 100.
        split_key: The column to hash; rows with the same value stay together. By default a
            file's name, a COCO image's id, or the whole row.
        split_column: The column that names each row's split.
        encoding: That of text files, if it is not UTF-8.
        delimiter: That of a CSV file. By default, DuckDB finds it.
        quotes: False if a quote in a CSV file is a character like any other. True confirms that
            it is not.
        header_line: The line of a CSV file that names the columns, or 0 if none does.
        missing: The words that stand for a missing value in every column of a CSV file.
        decimal: The decimal mark in a CSV file. The other of the two then divides thousands.
        date_order: Whether the day or the month is first in a CSV file's 01/02/2024.
        field: The key of the list of rows in a JSON file that is one object, or a path of keys
            such as "result/items".
        max_side: Shrinks each picture whose longer side has more pixels, and scales the objects
            in it. The others keep their bytes, and masks get no new values.
        jpeg_quality: From 1 to 100. The pictures that `max_side` shrinks are stored as JPEG of
            this quality. Without `max_side`, all are that it makes smaller.
        sample_rate: Resamples each sound to this rate, in Hz.
        keep_audio: Stores each sound's file as it is, such as FLAC. Readers return its bytes.
        check: "decode", the default, decodes every picture and sound as a check. "structure"
            checks only pictures' headers, sizes, end markers and checksums, and is much faster.
        layout: "tf-od" writes pictures with boxes as the TensorFlow Object Detection API and Model
            Garden read them, with a `label_map.pbtxt`.
        masks: In that layout, also draw each object's mask.
        shuffle: Store the examples in a fixed, shuffled order, and not in the source's.
        dry_run: Choose the schema and try a few examples, but write nothing.
        mode: If a dataset is there, `create` is an error, since the source may have changed.
            `overwrite` replaces it, `append` adds to it, and `update` replaces the source's splits.

    The other arguments are those of `write`.

    Raises:
        SourceError: The source is malformed, or can be read in more than one way.
        ExampleError: A file cannot be decoded, or a value does not fit the type it was given.
        LimitError: The source has too many columns.
    """
    arguments = dict(locals())
    from .importers import Importer
    from .importers.detect_format import importer_for
    from .importers.options import ImportOptions, option

    # Reading the source may take long, so the options of the write are checked first.
    level = "decode" if check is None else check
    Settings.among(arguments | {"check": level, "work_dir": None})
    if layout is not None and record == "sequence_example":
        raise UsageError(
            f"the readers of {option('layout', layout)} take plain Examples, and would find no "
            f"boxes with {option('record', record)}"
        )
    shuffle = as_flag("shuffle", shuffle)
    if not isinstance(dry_run, numbers.Integral) or isinstance(dry_run, bool):
        dry_run = as_flag("dry_run", dry_run)
    started, location = time.monotonic(), Location(path, storage_options)
    stored = None
    with contextlib.suppress(NotFoundError), storage_errors(location):
        if mode in ("append", "update"):
            stored = features_of(read_directory(location))
        elif mode == "create" and not dry_run:
            read_directory(location)
            raise _already_there(location)
    reading = {"format": format} | {f.name: arguments[f.name] for f in fields(ImportOptions)}
    reading |= {name: as_flag(name, reading[name]) or None for name in ("keep_audio", "masks")}
    given: dict[str, Any] = {name: value for name, value in reading.items() if value is not None}
    if isinstance(source, Importer) and given:
        raise UsageError(f"give {', '.join(given)} to the importer itself, when it is made")
    importer = (
        source if isinstance(source, Importer) else importer_for(source, stored=stored, **given)
    )
    if not importer.name:
        importer.name, importer.version = identity_from(location)
    importer.shuffle, importer.appends_to = shuffle, stored
    importer.adds_classes = mode == "update"
    features = importer.features
    if check is not None and not features.has_media:
        raise UsageError(f"{option('check', check)} is for media files, and the source has none")
    if media_root and not importer.takes_files:
        importer.notes.warn(
            f"{option('media_root', os.fspath(media_root))} is for columns of paths, and none is "
            f"marked as one; name it, as in {option('types', {'COLUMN': 'image'})}"
        )
    for doubt in importer.notes.doubts:
        warn(doubt)
    try:
        result = build(
            importer,
            location,
            check=level,
            dry_run=dry_run,
            mode=mode,
            workers=workers,
            num_shards=num_shards,
            shard_size=shard_size,
            compression=compression,
            record=record,
            file_format=file_format,
            skip_bad=skip_bad,
            progress=progress,
        )
    except ExampleError as error:
        if not skip_bad:
            error.add_note(f"correct it, or leave such examples out with {option('skip_bad', 10)}")
        raise
    if result.reused and mode == "create":  # Another write got there meanwhile.
        raise _already_there(location)
    written = {each.name: getattr(result, each.name) for each in fields(result)}
    written["seconds"] = time.monotonic() - started
    return ImportResult(**written, features=features, notes=list(importer.notes.facts))


def _already_there(location: Location) -> ExistsError:
    return ExistsError(f"{location} already holds a dataset; {CHOOSE_A_MODE}")
