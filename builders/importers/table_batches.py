"""Arrow tables in batches of a few megabytes, whatever the sizes of their rows."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .source_rows import Rows, counting

BATCH_BYTES, _MOST_BATCH_ROWS = 8 << 20, 1 << 15
# Where only reading shows the size of a row, no more are read at once.
UNSEEN_ROWS = 128
SIZED_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def rows_per_batch(count: int, size: int) -> int:
    """How many rows to take at a time, of `count` rows that take `size` bytes."""
    return min(max(BATCH_BYTES * count // max(size, 1), 1), _MOST_BATCH_ROWS)


def in_batches(tables: Iterable[Any], source: str) -> Iterator[Rows]:
    """Arrow tables of any sizes, joined and cut to a few megabytes by the bytes that they hold."""
    before = 0
    for table in _joined(tables):
        for piece in _cut(table):
            yield Rows(_without_views(piece), counting(source, "row", before))
            before += piece.num_rows


def _without_views(table: Any) -> Any:
    """Arrow cannot choose among the rows of views, in which Polars holds its text."""
    fields = list(map(_plain, table.schema))
    if fields == list(table.schema):
        return table
    columns = [column.cast(field.type) for column, field in zip(table.columns, fields, strict=True)]
    return type(table).from_arrays(columns, schema=pa.schema(fields))


def _plain(field: Any) -> Any:
    kind = field.type
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(map(_plain, kind)))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        make = pa.list_ if pa.types.is_list(kind) else pa.large_list
        return field.with_type(make(_plain(kind.value_field)))
    if pa.types.is_string_view(kind):
        return field.with_type(pa.large_string())
    return field.with_type(pa.large_binary()) if pa.types.is_binary_view(kind) else field


def _joined(tables: Iterable[Any]) -> Iterator[Any]:
    held: list[Any] = []
    size = count = 0
    for table in tables:
        if held and not _go_together(held[0], table):
            yield _as_one(held)
        if not held:
            size = count = 0
        held.append(table)
        size, count = size + table.get_total_buffer_size(), count + table.num_rows
        if size > BATCH_BYTES or count >= _MOST_BATCH_ROWS:
            yield _as_one(held)
    if held:
        yield _as_one(held)


def _go_together(first: Any, second: Any) -> bool:
    return type(first) is type(second) and first.num_columns > 0 and first.schema == second.schema


def _as_one(held: list[Any]) -> Any:
    """Empties `held` into one table."""
    join = pa.concat_tables if isinstance(held[0], pa.Table) else pa.Table.from_batches
    table = held[0] if len(held) == 1 else join(held)
    held.clear()
    return table


def _cut(table: Any) -> Iterator[Any]:
    count = table.num_rows
    if count > _MOST_BATCH_ROWS * 2 or (count > 1 and _bytes_in(table) > BATCH_BYTES * 2):
        yield from _cut(table.slice(0, count // 2))
        yield from _cut(table.slice(count // 2))
    elif count:
        yield table


def _bytes_in(table: Any) -> int:
    """What the rows take once dictionaries are spelled out."""
    size = 0
    for column in table.columns:
        # Measuring chunk by chunk is slow, and only what holds a dictionary needs it.
        if column.type in SIZED_TYPES or pa.types.is_primitive(column.type):
            size += column.nbytes
            continue
        for array in getattr(column, "chunks", [column]):
            if isinstance(array, pa.DictionaryArray):
                if array.dictionary.type in SIZED_TYPES:
                    size += (
                        pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
                    )
                continue
            # Older versions of Arrow cannot measure views.
            with contextlib.suppress(pa.ArrowTypeError):
                # What all rows share, such as a dictionary inside a list, shrinks with no cut.
                size += array.nbytes - array.slice(0, 0).nbytes
    return size
