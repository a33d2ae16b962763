"""Applying what `find_changes` finds: to stored lists, and to columns that were read."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...records.errors import MismatchError, RecordError, ValueAtError
from ...records.example.value_lists import ValueLists, row_of
from ...records.record_batch import Records
from ..columns.backends import NUMPY
from ..columns.error_paths import map_values, under_key
from ..columns.to_examples import to_examples
from ..columns.types import Arrays, Column, Dense, Lists, Masked, count_rows, dense
from ..connector import FeatureConnector
from ..connectors.sequence import Sequence
from ..media import Image, Video
from ..media.codecs.png import encode_png
from ..schema.layout import join_key
from .counterparts import inside
from .find_changes import Change


def changed_lists(
    lists: Mapping[str, ValueLists], changes: Mapping[str, Change]
) -> Mapping[str, ValueLists]:
    """The lists of some records, as the new features would have stored them."""
    changed = dict(lists)
    for path, change in changes.items():
        key = path if path in lists else f"{path}/ragged_flat_values"
        try:
            changed[key] = replace(lists[key], values=_stored(change, lists[key].values))
        except ValueAtError as error:
            kind = type(error) if isinstance(error, RecordError) else MismatchError
            raise kind(error.reason, row_of(lists[key].offsets, error.index), (path,)) from None
    return changed


def _stored(change: Change, values: Any) -> Any:
    if isinstance(change.old, Image):
        files = map_values(functools.partial(_file, change), values.to_pylist())
        return Records.of(files).to_arrow()
    assert change.formula
    return change.formula(values)


def changed_column(
    feature: FeatureConnector, column: Column, changes: Mapping[str, Change], path: str = ""
) -> Column:
    """A column that `feature` read, in a form whose examples the new features take."""
    if isinstance(column, Masked):
        return replace(column, values=changed_column(feature, column.values, changes, path))
    if (change := changes.get(path)) is not None and feature is change.old:
        return _read(change, column)
    if isinstance(feature, Sequence) and isinstance(column, Lists):
        return replace(column, values=changed_column(feature.feature, column.values, changes, path))
    if (inner := inside(feature)) is not None:
        is_hidden = feature.changes_when_read and not isinstance(feature, Video)
        return column if is_hidden else changed_column(inner, column, changes, path)
    if not isinstance(column, dict) or feature.changes_when_read:
        return column
    changed = {}
    for name, child in column.items():
        with under_key(name):
            changed[name] = changed_column(feature[name], child, changes, join_key(path, name))  # type: ignore[index]
    return changed


def _read(change: Change, column: Column) -> Column:
    if isinstance(change.old, Image) and not change.old.decode:
        takes_files = isinstance(change.new, Image)
        return _objects(_file(change, data) for data in dense(column)) if takes_files else column
    if change.formula:
        column = with_numbers(column, change.formula)
    if change.rate:
        sounds = to_examples(column, count_rows(column, NUMPY))
        return _objects({"array": sound, "sampling_rate": change.rate} for sound in sounds)
    return column


def _file(change: Change, data: bytes) -> bytes:
    assert isinstance(change.old, Image) and change.formula
    pixels = change.old.to_array(data)
    return encode_png(change.formula(pixels.reshape(-1)).reshape(pixels.shape))


def with_numbers(column: Column, formula: Callable[[Any], Any]) -> Column:
    """A column with what `formula` makes of its flat numbers."""
    if isinstance(column, Lists | Arrays | Masked):
        return replace(column, values=with_numbers(column.values, formula))
    numbers = np.asarray(dense(column))
    changed: Dense = formula(numbers.reshape(-1)).reshape(numbers.shape)
    return changed


def _objects(values: Iterable[Any]) -> Column:
    return np.fromiter(values, object)
