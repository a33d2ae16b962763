"""Examples gathered into columns as they arrive, by the core's row walk.

The built-in containers, tensors, text, labels and boxes describe themselves to it as a plan. Any
other connector is opaque: its values are kept as snapshots, and converted once a chunk. The walk
only copies. Every connector still checks its column, and words every error.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..records.buffers import binary_array
from ..records.core import kernels
from ..records.errors import ExampleError
from .connector import FeatureConnector
from .connectors.bounding_box import BBoxFeature
from .connectors.class_label import ClassLabel
from .connectors.features_dict import FeaturesDict
from .connectors.sequence import Sequence
from .connectors.tensor import Tensor
from .inputs.snapshots import Copier
from .inputs.values import ListValues, OptionalValues, Table, Values
from .media.file_input import StorageError

Plan = tuple[Any, ...]

_DESCRIBED = (FeaturesDict, Sequence, Tensor, ClassLabel, BBoxFeature)
_CONVERSIONS = (
    *("encode_example", "encode_column", "encode_batch"),
    *("snapshot", "to_stored", "_to_stored"),
)


@dataclass(slots=True)
class Rows:
    """A chunk of examples.

    Attributes:
        columns: The first ones, which the walk copied.
        declined: The rest, from one that has another form than the walk takes, or is wrong.
    """

    columns: Values
    declined: list[Any]

    def __len__(self) -> int:
        return len(self.columns) + len(self.declined)


class SnapshotError(Exception):
    """An example could not be kept, for the reason that is the only argument.

    It tells that apart from an error of the iterator that yields the examples.
    """


class _Snapshots:
    """The functions that the walk calls for what it cannot copy."""

    def __init__(self, weigh: Callable[[Any], int]) -> None:
        self._weigh = weigh
        self.copies = True

    def keep(self, copy: Copier, least_weight: int, value: Any) -> tuple[Any, int]:
        try:
            kept = copy(value) if self.copies else value
        except (ExampleError, StorageError) as error:
            raise SnapshotError(error) from error
        except RecursionError:
            raise SnapshotError(ExampleError("it holds itself, or nests too deeply")) from None
        return kept, max(self._weigh(kept), least_weight)


class RowBuilder:
    """Gathers examples of `features`. `weigh` gives the bytes in a value that is kept whole.

    Attributes:
        is_opaque: Whether any value is kept for its connector, which may make much of little.
    """

    def __init__(self, features: FeatureConnector, weigh: Callable[[Any], int]) -> None:
        self._snapshots = _Snapshots(weigh)
        self.is_opaque = False
        self._plan = self._plan_of(features)
        # What an example leaves out takes room too, once it is in columns.
        least_weight = 8 * len(features.stored_kinds)
        keep = functools.partial(self._snapshots.keep, features.snapshot, least_weight)
        self._builder = kernels.ColumnBuilder(self._plan, keep)
        self.append = self._builder.append

    def __len__(self) -> int:
        return len(self._builder)

    def fill(self, rows: Iterator[Any], most_rows: int, most_bytes: int, *, copies: bool) -> bool:
        """Adds rows until either bound is reached. False if they ran out first.

        Args:
            copies: If False, the caller keeps the rows as they are until they are encoded.
        """
        self._snapshots.copies = copies
        try:
            return self._builder.fill(rows, most_rows, most_bytes)
        finally:
            self._snapshots.copies = True

    def take(self) -> Rows:
        """All that has been added since last time."""
        contents, declined = self._builder.take()
        return Rows(_values(self._plan, iter(contents)) if contents else [], declined)

    def _plan_of(self, feature: FeatureConnector) -> Plan:
        if (plan := self._described(feature)) is not None:
            return ("optional", plan) if feature.optional else plan
        self.is_opaque = True
        keep = functools.partial(self._snapshots.keep, feature._copier, 0)
        return "opaque", keep, feature.optional

    def _described(self, feature: FeatureConnector) -> Plan | None:
        base = next((base for base in _DESCRIBED if isinstance(feature, base)), None)
        if any(getattr(type(feature), m) is not getattr(base, m, None) for m in _CONVERSIONS):
            return None
        if isinstance(feature, FeaturesDict):
            return "dict", {name: self._plan_of(child) for name, child in feature.items()}
        if isinstance(feature, Sequence):
            return "list", self._plan_of(feature.feature), feature.length
        # A subclass may read as something other than what is written.
        own = feature if isinstance(feature, Tensor) else feature.storage
        shape, dtype = own.shape, own.dtype
        if feature.shape != shape or feature.dtype != dtype or None in shape[1:] or 0 in shape:
            return None
        plan: Plan = ("string",)
        if dtype.kind != "O":
            if dtype.kind not in "biu" and dtype not in (np.float32, np.float64):
                return None
            plan = (
                "number",
                dtype,
                feature._known_indices if isinstance(feature, ClassLabel) else {},
            )
        for size in reversed(shape):
            plan = "list", plan, size
        return plan


def _values(plan: Plan, contents: Iterator[tuple[int, Any, Any]]) -> Values:
    count, values, offsets = next(contents)
    kind = plan[0]
    if kind == "dict":
        return Table({name: _values(child, contents) for name, child in plan[1].items()}, count)
    if kind == "optional":
        return OptionalValues(_values(plan[1], contents), values)
    if kind != "list":
        scalars: Values = binary_array(values, offsets) if kind == "string" else values
        return scalars
    items, length = _values(plan[1], contents), plan[2]
    if length is None:
        return ListValues(items, offsets)
    if isinstance(items, np.ndarray):
        return items.reshape(count, length, *items.shape[1:])
    return ListValues(items, np.arange(count + 1, dtype=np.int64) * length)
