"""Parquet files, read a few megabytes at a time."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...records.errors import SourceError
from ..hugging_face import types_in
from .importer import FileImporter
from .source_rows import Rows, require_few_columns
from .table_batches import SIZED_TYPES, UNSEEN_ROWS, in_batches, rows_per_batch

_MOST_TEXT_BYTES = 64 << 20
_DICTIONARY = {"PLAIN_DICTIONARY", "RLE_DICTIONARY"}


class ParquetImporter(FileImporter):
    """Imports Parquet. Files that Hugging Face wrote keep their labels, images and audio."""

    extensions = (".parquet", ".pq")

    def column_types(self) -> Mapping[str, Any]:
        return self.types_of(self.all_files[0])

    def types_of(self, part: Path) -> Mapping[str, Any]:
        with _opened(part) as file:
            described = (file.schema_arrow.metadata or {}).get(b"huggingface", b"{}")
        try:
            return types_in(json.loads(described).get("info", {}).get("features"))
        except (ValueError, KeyError, AttributeError, TypeError) as error:
            raise SourceError(
                f"{part}: its Hugging Face metadata is malformed ({error!r})"
            ) from error

    def read(self, part: Path) -> Iterator[Rows]:
        with _opened(part) as file:
            yield from in_batches(_batches(file, part), str(part))


def _batches(file: Any, path: Path) -> Iterator[Any]:
    schema = file.schema_arrow
    uneven = [at for at, kind in enumerate(schema.types) if not pa.types.is_primitive(kind)]
    are_texts = all(schema.field(at).type in SIZED_TYPES for at in uneven)
    are_texts &= len(set(schema.names)) == len(schema)  # Columns are asked for by name.
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        size = rows_per_batch(group.num_rows, group.total_byte_size)
        repeated = None if uneven else 0
        # Looking into dictionaries pays only where it spares many reads.
        if uneven and are_texts and min(size, group.num_rows) > 8 * UNSEEN_ROWS:
            repeated = _repeated_bytes(file, path, number, uneven)
        most = (
            UNSEEN_ROWS if repeated is None else rows_per_batch(1, 8 * group.num_columns + repeated)
        )
        yield from file.iter_batches(min(size, most), row_groups=[number], use_threads=False)


def _repeated_bytes(file: Any, path: Path, number: int, texts: list[int]) -> int | None:
    """The most that a row of a group takes from dictionaries, or None if nothing bounds a batch.

    The stated size of a column is a sum, which counts a repeated value once and may all be in a
    few rows. So it must be small enough to hold.
    """
    chunks = list(map(file.metadata.row_group(number).column, texts))
    if sum(chunk.total_uncompressed_size for chunk in chunks) > _MOST_TEXT_BYTES or any(
        "DELTA_BYTE_ARRAY" in chunk.encodings for chunk in chunks
    ):
        return None
    coded = [chunk.path_in_schema for chunk in chunks if _DICTIONARY & set(chunk.encodings)]
    if not coded:
        return 0
    with _opened(path, metadata=file.metadata, read_dictionary=coded) as other:
        first = next(other.iter_batches(1, [number], coded, use_threads=False))
    # A row comes with the whole dictionary of its column.
    longest = [pc.max(pc.binary_length(column.dictionary)).as_py() for column in first.columns]
    return None if None in longest else sum(longest)


@contextlib.contextmanager
def _opened(path: Path, **options: Any) -> Iterator[Any]:
    try:
        # Without a buffer size, Arrow reads each column of a row group whole.
        with pq.ParquetFile(
            pa.OSFile(str(path)),
            buffer_size=1 << 16,
            pre_buffer=False,
            page_checksum_verification=True,
            **options,
        ) as file:
            require_few_columns(file.metadata.num_columns, path)
            yield file
    except (OSError, pa.ArrowException) as error:
        raise SourceError(f"cannot read {path} as Parquet: {error}") from None
