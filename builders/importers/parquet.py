"""Parquet files, read a few megabytes at a time."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...records.errors import SourceError
from .hugging_face import types_in
from .importer import FileImporter
from .source_rows import Rows, require_few_columns
from .table_batches import UNSEEN_ROWS, in_batches, rows_per_batch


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
            yield from in_batches(_batches(file), str(part))


def _batches(file: Any) -> Iterator[Any]:
    # The stated size of a row group is a sum, and counts a repeated value once.
    are_even = all(map(pa.types.is_primitive, file.schema_arrow.types))
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        size = rows_per_batch(group.num_rows, group.total_byte_size)
        size = min(size, rows_per_batch(1, 8 * group.num_columns) if are_even else UNSEEN_ROWS)
        yield from file.iter_batches(size, row_groups=[number], use_threads=False)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        # Without a buffer size, Arrow reads each column of a row group whole.
        with pq.ParquetFile(
            pa.OSFile(str(path)),
            buffer_size=1 << 16,
            pre_buffer=False,
            page_checksum_verification=True,
        ) as file:
            require_few_columns(file.metadata.num_columns, path)
            yield file
    except (OSError, pa.ArrowException) as error:
        raise SourceError(f"cannot read {path} as Parquet: {error}") from None
