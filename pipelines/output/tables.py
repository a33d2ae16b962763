"""Datasets as Arrow tables and pandas frames."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from ...features import ClassLabel, FeatureConnector
from ...features.columns.backends import NUMPY
from ...features.columns.to_arrow import members_to_arrow
from ...features.columns.types import Column, Lists, Masked, pick
from ...features.inputs.values import STORED_MARK
from ...features.stored_marks import marks_of
from ...features.stored_values import stored_values
from ...records.errors import UsageError
from ...records.limits import DEFAULT_LIMITS
from ...records.optional_imports import import_extra
from ...records.record_batch import Records
from ..reading import Reading
from ..sources.source import Source
from ..steps.view import View
from ..stored_scan import scan_stored

SPLIT_COLUMN = "split"
CLASSES = "recordloom.classes"


def arrow_reader(view: View, sources: Source | Mapping[str, Source]) -> Any:
    """A `RecordBatchReader` over some rows, or over those of each split, which a column names."""
    marks = marks_of(view.features)
    empty = _columns(view.features, _no_rows(view.features), 0)
    fields = (
        pa.field(name, array.type, metadata={STORED_MARK: marks[name]} if marks[name] else None)
        for name, array in empty.items()
    )
    schema = pa.schema(fields, _classes_of(view.features) or None)

    def batches(source: Source) -> Iterator[Any]:
        for columns in scan_stored(Reading(source, view), _columns):
            yield pa.RecordBatch.from_arrays(list(columns.values()), schema=schema)

    if isinstance(sources, Source):
        return pa.RecordBatchReader.from_batches(schema, batches(sources))
    if SPLIT_COLUMN in empty:
        raise UsageError(
            f"a table of several splits names them in the column {SPLIT_COLUMN!r}, which is a "
            f"feature here; choose one, as in dataset[{next(iter(sources))!r}], or take 'all'"
        )
    split = pa.field(SPLIT_COLUMN, pa.large_string())
    named = (
        batch.append_column(split, pa.repeat(pa.scalar(name, split.type), len(batch)))
        for name, source in sources.items()
        for batch in batches(source)
    )
    return pa.RecordBatchReader.from_batches(schema.append(split), named)


def _classes_of(features: FeatureConnector) -> dict[str, str]:
    """The names behind a table's class indices, which a write of it compares with its own."""
    labels = {p: f for p, f in features.walk() if isinstance(f, ClassLabel) and f.has_names}
    return {CLASSES: json.dumps({path: f.names for path, f in labels.items()})} if labels else {}


def _no_rows(features: FeatureConnector) -> Column:
    return features._decode_stored(Records.of([]), DEFAULT_LIMITS)


def _columns(features: FeatureConnector, stored: Column, count: int) -> dict[str, Any]:
    values = names = stored_values(features, stored)
    # An example that is a list of dicts is read as a dict of lists.
    while isinstance(names, Lists):
        names = names.values
    assert isinstance(names, dict)
    columns = names if values is names else {name: pick(values, [name], NUMPY) for name in names}
    return members_to_arrow(columns, count)


def to_frame(features: FeatureConnector, reader: Any) -> Any:
    """A pandas frame. Only numbers that cannot be missing leave Arrow, so none is changed."""
    pandas = import_extra("pandas", "pandas")
    table, columns = reader.read_all(), {}
    empty: Any = _no_rows(features)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_primitive(column.type) and not isinstance(empty[name], Masked):
            columns[name] = np.require(column.to_numpy(), requirements="W")
        else:
            columns[name] = pandas.arrays.ArrowExtensionArray(column)
    frame = pandas.DataFrame(columns, copy=False)
    if marks := {name: mark for name, mark in marks_of(features).items() if mark}:
        frame.attrs[STORED_MARK] = marks
    frame.attrs |= _classes_of(features)
    return frame
