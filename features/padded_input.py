"""A batch that a reader made, as values to write: the inverse of `columns.to_batch`.

Such a batch has filler where a value is missing or a list has ended, and says where that is in
`NAME.present` and `NAME.length`. Each of those has one axis for the rows and one for each list
around what it describes, so it applies once the walk has flattened it to a vector.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..records.errors import ExampleError
from ..records.example.value_lists import offsets_of
from .columns.error_paths import under_key
from .columns.padding import Axis
from .columns.ragged import Ragged
from .connector import FeatureConnector
from .connectors.features_dict import FeaturesDict
from .connectors.sequence import Sequence
from .inputs.values import ListValues, OptionalValues, Table, Values, as_array, as_values, table_of
from .schema.layout import companion_name


@dataclass(slots=True)
class _Entry:
    """An array or a dict of entries, with the lengths and masks beside it, outermost first."""

    content: Any
    lengths: list[Any]
    masks: list[Any]

    def changed(self, change: Callable[[Any], Any]) -> _Entry:
        if isinstance(self.content, dict):
            content = {name: entry.changed(change) for name, entry in self.content.items()}
        else:
            content = change(self.content)
        return _Entry(content, list(map(change, self.lengths)), list(map(change, self.masks)))

    def walk(self) -> Iterator[_Entry]:
        yield self
        for entry in self.content.values() if isinstance(self.content, dict) else ():
            yield from entry.walk()

    def arrays(self) -> Iterator[Any]:
        for entry in self.walk():
            yield from () if isinstance(entry.content, dict) else (entry.content,)
            yield from (*entry.lengths, *entry.masks)


def without_filler(features: FeatureConnector, batch: Mapping[str, Any]) -> Mapping[str, Any]:
    """The columns of `batch`, where lengths and masks have been applied and are gone."""
    root = _Entry(_entries(features, batch), [], [])
    if _is_bare(root):
        return batch
    if not isinstance(features := _read_as(features), FeaturesDict):
        return _by_column(_unpadded(features, root))
    columns = {}
    for name, entry in root.content.items():
        with under_key(name):
            columns[name] = batch[name] if _is_bare(entry) else _unpadded(features[name], entry)
    return columns


def _by_column(dicts: Any) -> Mapping[str, Values]:
    """An example that is a list of dicts is also a dict of lists."""
    if isinstance(dicts, Table):
        return dicts.columns
    columns = _by_column(dicts.items)
    return {name: replace(dicts, items=items) for name, items in columns.items()}


def _is_bare(entry: _Entry) -> bool:
    return not any(inner.lengths or inner.masks for inner in entry.walk())


def _read_as(feature: Any) -> Any:
    """The connector whose form a batch of `feature` has."""
    while hasattr(feature, "storage") and not feature.changes_when_read:
        feature = feature.storage
    return feature


def _entries(feature: Any, batch: Mapping[str, Any]) -> dict[str, _Entry]:
    while isinstance(feature := _read_as(feature), Sequence):
        feature = feature.feature
    declared = feature.feature_dict if isinstance(feature, FeaturesDict) else {}
    rest = dict(batch)

    def companions(name: str, role: str) -> list[Any]:
        names = (companion_name(name, role, position) for position in itertools.count())
        given = itertools.takewhile(lambda each: each in rest and each not in declared, names)
        return [rest.pop(each) for each in given]

    beside = {
        n: (companions(n, "length"), companions(n, "present")) for n in batch if n in declared
    }
    return {
        name: _Entry(
            _entries(declared.get(name), value) if isinstance(value, Mapping) else value,
            *beside.get(name, ([], [])),
        )
        for name, value in rest.items()
    }


def _unpadded(feature: FeatureConnector, entry: _Entry) -> Values:
    return _values(feature, entry.changed(_as_array))


def _as_array(value: Any) -> Any:
    if hasattr(value, "ragged_rank"):
        return Ragged(_as_array(value.values), value.row_splits)
    try:
        array = value if isinstance(value, Ragged) else as_array(value)
    except ValueError:
        array = None
    if array is None or not array.ndim:
        raise ExampleError(f"expected an array beside its length or mask, found {value!r:.60}")
    return array


def _values(feature: Any, entry: _Entry) -> Values:
    if len(counts := {len(array) for array in entry.arrays()}) > 1:
        raise ExampleError(f"values, lengths and masks must be equally many, not {sorted(counts)}")
    if entry.masks and entry.masks[0].ndim == 1:
        present = entry.masks.pop(0)
        if present.dtype != np.bool_:
            raise ExampleError(f"its mask must be of bool, not {present.dtype}")
        items = _values(feature, entry.changed(lambda array: _kept(array, present)))
        return items if present.all() else OptionalValues(items, present)
    feature = _read_as(feature)
    # A decoded video is one array, with a length for each axis that varies.
    if isinstance(feature, Sequence) and not (feature.is_media and _holds_numbers(entry)):
        lengths = _list_lengths(entry)
        items = _values(feature.feature, entry.changed(lambda array: _items(array, lengths)))
        return ListValues(items, offsets_of(lengths))
    if entry.masks:
        raise ExampleError("its mask has more axes than it has lists around it")
    if not isinstance(entry.content, dict):
        return _tensors(feature, entry)
    if entry.lengths:
        raise ExampleError("it is a dict, which has no length")
    declared = feature.feature_dict if isinstance(feature, FeaturesDict) else {}
    members = {name: (declared.get(name), inner) for name, inner in entry.content.items()}
    return table_of(members, lambda member: _values(*member))


def _holds_numbers(entry: _Entry) -> bool:
    return not isinstance(entry.content, dict) and entry.content.dtype.kind != "O"


def _kept(array: Any, keep: NDArray[np.bool_]) -> Any:
    if not isinstance(array, Ragged):
        return array[keep]
    lengths, shapes = array.row_lengths, None if array._shapes is None else array._shapes[keep]
    axis = Axis(offsets_of(lengths[keep]), array._length, shapes)
    return Ragged._unchecked(_kept(array.values, np.repeat(keep, lengths)), axis, array._limits)


def _list_lengths(entry: _Entry) -> NDArray[Any]:
    """The lengths of the outermost lists in `entry`. It takes those that are given out of it."""
    given = [e.lengths.pop(0) for e in entry.walk() if e.lengths and e.lengths[0].ndim == 1]
    arrays = list(entry.arrays())
    if any(array.ndim < 2 for array in arrays):
        raise ExampleError("expected a list in each row, found single values")
    given += [array.row_lengths for array in arrays if isinstance(array, Ragged)]
    padded = [array for array in arrays if not isinstance(array, Ragged)]
    first, *others = given or [np.full(len(array), array.shape[1]) for array in padded]
    if not all(np.array_equal(first, other) for other in others):
        raise ExampleError("the features of one Sequence must have the same lengths")
    for array in padded:
        _require_within(first, array.shape[1])
    lengths: NDArray[Any] = first
    return lengths


def _require_within(lengths: Any, size: int) -> None:
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu":
        raise ExampleError(
            f"expected one whole number as the length of each, found {lengths!r:.60}"
        )
    if (wrong := (lengths < 0) | (lengths > size)).any():
        raise ExampleError(f"a length is {lengths[wrong][0]}, but it is padded to {size}")


def _items(array: Any, lengths: NDArray[Any]) -> Any:
    if isinstance(array, Ragged):
        return array.values
    return array[np.arange(array.shape[1]) < lengths[:, None]]


def _tensors(feature: FeatureConnector | None, entry: _Entry) -> Values:
    array, lengths = entry.content, entry.lengths
    if not lengths or feature is None:
        return as_values(array)
    declared = getattr(feature, "decoded_shape", feature.shape)
    axes = [axis for axis, size in enumerate(declared) if size is None]
    if len(axes) != len(lengths) or array.ndim != len(declared) + 1 or None in array.shape:
        raise ExampleError(
            f"expected the shape {declared} and a length for each size that varies, found "
            f"the shape {array.shape[1:]} and {len(lengths)} of them"
        )
    shapes = np.tile(array.shape[1:], (len(array), 1))
    for axis, sizes in zip(axes, lengths, strict=True):
        _require_within(sizes, array.shape[axis + 1])
        shapes[:, axis] = sizes
    return [
        row[tuple(map(slice, shape))] for row, shape in zip(array, shapes.tolist(), strict=True)
    ]
