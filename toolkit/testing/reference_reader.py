"""What readers must return for given values, worked out slowly on plain lists.

This shares no code with the readers' own batching, so that it can test it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..features import FeatureConnector, FeaturesDict, Sequence
from ..features.schema.dtypes import Shape, is_text

Path = tuple[str, ...]


@dataclass(frozen=True)
class Expected:
    """One array of a batch, as nested lists. `shape` has None for each ragged axis."""

    rows: list[Any]
    shape: Shape
    dtype: np.dtype[Any]

    def padded(self) -> Expected:
        """The dense form, with each ragged axis as long as its longest row."""
        shape, level = [], [self.rows]
        for size in self.shape:
            shape.append(max(map(len, level), default=0) if size is None else size)
            level = [item for row in level for item in row]

        def pad(rows: Any, sizes: list[int]) -> Any:
            if not sizes:
                return rows
            filler = [_filler(tuple(sizes[1:]), self.dtype)] * (sizes[0] - len(rows))
            return [pad(row, sizes[1:]) for row in rows] + filler

        return Expected(pad(self.rows, shape), tuple(shape), self.dtype)


def as_read(connector: FeatureConnector) -> FeatureConnector | None:
    """The dict or Sequence whose form a connector's values have; None if they are arrays."""
    if connector.changes_when_read:
        return None
    if isinstance(connector, FeaturesDict | Sequence):
        return connector
    return as_read(connector.storage) if hasattr(connector, "storage") else None


def as_rows(connector: FeatureConnector, value: Any) -> Any:
    """`value` with each sequence as a list of its items, and each tensor as an array."""
    form = as_read(connector)
    if value is None:
        return None
    if isinstance(form, FeaturesDict):
        unknown = {key: item for key, item in value.items() if key not in form}
        return {key: as_rows(child, value.get(key)) for key, child in form.items()} | unknown
    if isinstance(form, Sequence):
        return [as_rows(form.feature, item) for item in items_of(value)]
    array = np.asarray(value, connector.dtype)
    if not array.size and array.ndim < len(connector.shape):
        return array.reshape(*array.shape, *(size or 0 for size in connector.shape[array.ndim :]))
    return array


def items_of(value: Any) -> list[Any]:
    """The items of a sequence, which may be held as a dict of lists."""
    if not isinstance(value, Mapping):
        return list(value)
    columns = [items_of(column) for column in value.values()]
    return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]


def expected_batch(features: FeaturesDict, examples: list[Any], pad: bool) -> dict[Path, Expected]:
    """Every array in the batch of `examples`, masks and lengths included, by its path."""
    rows = [as_rows(features, example) for example in examples]
    arrays = dict(_arrays(features, _Level(rows, (len(rows),)), (), (), 0, pad))
    return {path: array.padded() for path, array in arrays.items()} if pad else arrays


@dataclass(frozen=True)
class _Level:
    """Values in nested lists of the given shape. A missing value is None."""

    rows: list[Any]
    shape: Shape

    def map(self, function: Any, missing: Any = None) -> list[Any]:
        def descend(rows: Any, depth: int) -> Any:
            if depth:
                return [descend(row, depth - 1) for row in rows]
            return missing if rows is None else function(rows)

        result: list[Any] = descend(self.rows, len(self.shape))
        return result


def _arrays(
    connector: FeatureConnector,
    level: _Level,
    path: Path,
    lengths: tuple[Expected, ...],
    masks: int,
    pad: bool,
) -> Iterator[tuple[Path, Expected]]:
    form = as_read(connector)
    if connector.optional:
        present = Expected(level.map(lambda _: True, False), level.shape, np.dtype(bool))
        yield _companion(path, "present", masks), present
        masks += 1
    if isinstance(form, FeaturesDict):
        for key, child in form.items():
            values = _Level(level.map(lambda row, key=key: row[key]), level.shape)
            yield from _arrays(child, values, (*path, key), lengths, 0, pad)
    elif isinstance(form, Sequence):
        if form.length is None:
            lengths += (Expected(level.map(len, 0), level.shape, np.dtype(np.int64)),)
        items = _Level(level.map(list, [None] * (form.length or 0)), (*level.shape, form.length))
        yield from _arrays(form.feature, items, path, lengths, masks, pad)
    else:
        shape, dtype = connector.shape, connector.dtype
        rows = level.map(np.ndarray.tolist, _filler(shape, dtype))
        yield path, Expected(rows, (*level.shape, *shape), dtype)
        for axis in (axis for axis, size in enumerate(shape) if size is None):
            sizes = level.map(lambda array, axis=axis: array.shape[axis], 0)
            lengths += (Expected(sizes, level.shape, np.dtype(np.int64)),)
        for position, expected in enumerate(lengths if pad else ()):
            yield _companion(path, "length", position), expected


def _companion(path: Path, role: str, position: int) -> Path:
    return (*path[:-1], f"{path[-1]}.{role}{f'_{position}' if position else ''}")


def _filler(shape: Shape, dtype: np.dtype[Any]) -> Any:
    if shape:
        return [_filler(shape[1:], dtype)] * (shape[0] or 0)
    return ("" if is_text(dtype) else b"") if dtype.kind == "O" else 0
