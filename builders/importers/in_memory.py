"""Tables that a program holds: Arrow, pandas, Hugging Face, and whatever streams as Arrow."""

from __future__ import annotations

import secrets
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...features import Tensor
from ...features.inputs.values import Table, as_list, table_of
from ...records.errors import SourceError
from ..description import TEXT_FIELDS
from ..engine.input_batches import is_frame
from ..hugging_face import is_hugging_face, types_in
from .columns.arrow_types import is_text
from .importer import Importer
from .json.column_type import JsonColumn
from .source_rows import DOC, Notes, Rows, counting, require_few_columns
from .table_batches import UNSEEN_ROWS, in_batches

_JSON_SCALARS = {bool, int, float, str}


def is_in_memory(source: Any) -> bool:
    """Whether `MemoryImporter` takes `source`."""
    return hasattr(source, "__arrow_c_stream__") or is_frame(source) or is_hugging_face(source)


class MemoryImporter(Importer):
    """Imports tables that are at hand.

    Args:
        tables: For each split, its table.
    """

    def __init__(self, tables: Mapping[str, Any], **options: Any) -> None:
        super().__init__(**options)
        self._held = {split: _RereadableTable(table) for split, table in tables.items()}
        if is_hugging_face(first := next(iter(tables.values()))):
            for name in TEXT_FIELDS:
                setattr(self, name, getattr(first.info, name) or "")

    def parts(self) -> Mapping[str, Sequence[Any]]:
        return {split: [split] for split in self._held}

    def column_types(self) -> Mapping[str, Any]:
        types: dict[str, Any] = {}
        for split, held in self._held.items():
            if is_hugging_face(held.source) and held.source.features:
                for path, wanted in types_in(held.source.features.to_dict()).items():
                    if types.setdefault(path, wanted) != wanted:
                        raise SourceError(
                            f"column {path!r} is {wanted!r} in split {split!r}, and "
                            f"{types[path]!r} before it; cast the splits to the same features"
                        )
        return types

    def read(self, part: str) -> Iterator[Rows]:
        return in_batches(self._held[part].tables(self.notes), part)


class _RereadableTable:
    """One table, in a form that can be read again and again."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self._spool: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        # It is pickled only to see whether saved work still applies, which nothing could show.
        return str, (secrets.token_hex(),)

    def tables(self, notes: Notes) -> Iterable[Any]:
        if is_frame(self.source):
            self.source = _from_frame(self.source, notes)
        source = self.source
        if isinstance(source, pa.Table | pa.RecordBatch):
            return [source]
        if not is_hugging_face(source):
            return self._spooled(lambda: pa.RecordBatchReader.from_stream(source))
        if hasattr(source, "__len__"):
            return source.with_format("arrow").iter(UNSEEN_ROWS)  # type: ignore[no-any-return]
        return self._spooled(lambda: source.with_format("arrow").iter(UNSEEN_ROWS))

    def _spooled(self, stream: Any) -> Iterator[Any]:
        """A stream can be drawn only once, so it is kept in a temporary file."""
        if self._spool is None:
            self._spool, self._starts = tempfile.TemporaryFile(), []  # noqa: SIM115
            weakref.finalize(self, self._spool.close)
            try:
                for table in stream():
                    self._starts.append(self._spool.tell())
                    with pa.ipc.new_stream(self._spool, table.schema) as writer:
                        writer.write(table)
            except pa.ArrowException as error:
                raise SourceError(f"cannot read the source as a table: {error}") from error
        for start in self._starts:
            self._spool.seek(start)
            yield pa.ipc.open_stream(self._spool).read_all()


def _from_frame(frame: Any, notes: Notes) -> Any:
    require_few_columns(len(frame.columns), "the frame")
    columns = [(_flat_name(name), column) for name, column in frame.items()]
    index = frame.index
    if any(name is not None for name in index.names) or index.dtype.kind not in "iu":
        levels = enumerate(index.names)
        columns[:0] = [(str(name or "index"), index.get_level_values(at)) for at, name in levels]
    fields, arrays = [], []
    for name, column in columns:
        array, doc = _from_series(name, column, notes)
        fields.append(pa.field(name, array.type, metadata={DOC: doc} if doc else None))
        arrays.append(array)
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _flat_name(name: Any) -> str:
    return "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)


def _from_series(name: str, column: Any, notes: Notes) -> tuple[Any, str | None]:
    if column.dtype.name.startswith("period"):
        column = column.astype(str).where(column.notna())
    if column.dtype.name == "object":
        values = column.to_numpy(object, na_value=None).tolist()
        types = set(map(type, values)) - {type(None)}
        if all(map(_is_json, values)):
            held, place = JsonColumn(), counting("the frame", "row", 0)
            objects = [{name: value} for value in values]
            held.observe(objects, place)
            held.explain(notes)
            if objects:
                batch = held.to_table(objects, place)
                return batch.column(0), (batch.schema[0].metadata or {}).get(DOC)
        # Arrow would cut a time down to its date, or turn text into bytes, to fit the others.
        names = sorted({"list" if t in (tuple, np.ndarray) else t.__name__ for t in types})
        if len(names) > 1:
            raise SourceError(f"column {name!r} mixes values of {' and '.join(names)}; convert it")
    try:
        return pa.array(column, from_pandas=True), None
    except (pa.ArrowException, OverflowError) as error:
        raise SourceError(
            f"column {name!r} cannot be stored: {error}; convert or drop it"
        ) from None


def _is_json(value: Any) -> bool:
    if type(value) is list:
        return all(map(_is_json, value))
    if type(value) is dict:
        return all(type(key) is str and _is_json(item) for key, item in value.items())
    return value is None or type(value) in _JSON_SCALARS


def features_and_rows(table: Any, declared: Mapping[str, Any]) -> tuple[Any, Iterator[Any]]:
    """Features that hold a table or a dict of columns, and its rows as values of those."""
    types: dict[str, Any] = {}
    if isinstance(table, Mapping):
        table = _from_columns(table, types)
    if is_frame(table) or is_hugging_face(table):
        table = pa.concat_tables(map(pa.table, _RereadableTable(table).tables(Notes())))
    try:
        table = pa.table(table)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise SourceError(f"cannot read the source as a table: {error}") from error
    if table.num_columns and not table.num_rows:
        # A query may find nothing. One row of nulls then shows the types.
        nulls = [pa.nulls(1, field.type) for field in table.schema]
        return features_and_rows(pa.table(nulls, schema=table.schema), declared)[0], iter(())
    # An import would take some strings for the names of files.
    types |= {field.name: "text" for field in table.schema if is_text(field.type)}
    importer = MemoryImporter({"table": table}, types={**types, **declared})
    features, (item,) = importer.features, importer.splits()["table"]
    return features, (batch.columns for batch in importer.examples(item))


def _from_columns(columns: Mapping[str, Any], types: dict[str, Any]) -> Any:
    """A table of the columns. Those that are arrays of tensors are noted in `types`."""
    arrays = {}
    for name, column in table_of(columns).columns.items():
        try:
            if isinstance(column, np.ndarray) and column.ndim > 1:
                types[name] = Tensor(shape=column.shape[1:], dtype=column.dtype)
                arrays[name] = pa.array(column.reshape(-1))
                for size in reversed(column.shape[1:]):
                    arrays[name] = pa.FixedSizeListArray.from_arrays(arrays[name], size)
            else:
                arrays[name] = pa.array(as_list(column) if isinstance(column, Table) else column)
        except (pa.ArrowException, OverflowError) as error:
            raise SourceError(f"column {name!r} cannot be stored: {error}") from None
    return pa.table(arrays)
