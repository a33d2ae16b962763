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
from .rows import Rows, counting, rows_per_batch


class ParquetImporter(FileImporter):
    """Imports Parquet. Files that Hugging Face wrote keep their labels, images and audio."""

    extensions = (".parquet", ".pq")

    def column_types(self) -> Mapping[str, Any]:
        with _opened(self.all_files[0]) as file:
            described = (file.schema_arrow.metadata or {}).get(b"huggingface", b"{}")
        try:
            return types_in(json.loads(described).get("info", {}).get("features"))
        except (ValueError, KeyError, AttributeError, TypeError) as error:
            raise SourceError(
                f"{self.all_files[0]}: its Hugging Face metadata is malformed ({error!r})"
            ) from error

    def read(self, part: Path) -> Iterator[Rows]:
        with _opened(part) as file:
            before = 0
            for number in range(file.num_row_groups):
                group = file.metadata.row_group(number)
                size = rows_per_batch(group.num_rows, group.total_byte_size)
                for batch in file.iter_batches(size, row_groups=[number], use_threads=False):
                    yield Rows(batch, counting(str(part), "row", before))
                    before += batch.num_rows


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
            yield file
    except (OSError, pa.ArrowException) as error:
        raise SourceError(f"cannot read {path} as Parquet: {error}") from None
