"""Lists of any feature."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any, Unpack

import numpy as np

from ...records.errors import ExampleError, SchemaError
from ..columns.backends import import_tensorflow
from ..columns.error_paths import inside_lists
from ..columns.types import Column, Lists
from ..connector import FeatureConnector
from ..connector_options import CommonOptions
from ..elements import AxisType, ElementType, as_axes
from ..inputs.lists import check_empty_rows, flatten, items_of
from ..inputs.snapshots import Copier, copy_dict, deep_copy
from ..inputs.values import Values
from ..registry import register
from ..schema import layout
from ..schema.dtypes import Shape, as_size
from .features_dict import (
    FeaturesDict,
    UnknownFeatureError,
    as_connector,
    dict_taken_by,
    nesting_depth,
)

_ITEMS = (list, tuple, Iterator)


@register
class Sequence(FeatureConnector):
    """A list of values of one feature.

    A sequence of dicts takes a list of dicts, a dict of lists or a dict of stacked arrays, and
    is read as a dict of arrays. Indexing, and attributes such as `names`, reach the feature inside.

    >>> objects = Sequence({"id": "int64", "area": "float32"})
    >>> objects["id"], objects.shape
    (Scalar('int64'), {'id': (None,), 'area': (None,)})

    Args:
        feature: The connector of each item. A bare dict or dtype stands for its connector.
        length: The number of items, or None if it varies.
    """

    _is_sequence = True

    def __init__(
        self, feature: Any, length: int | None = None, **common: Unpack[CommonOptions]
    ) -> None:
        self.feature = as_connector(feature)
        nesting_depth(self)
        self.length = as_size(length, "the length of a Sequence")
        if common.get("axes") is not None and isinstance(self.feature.shape, dict):
            raise SchemaError("a Sequence of dicts has no axes; name those of its features")
        super().__init__(**common)
        if not layout.stored_kinds(self.feature.layout("item")):
            raise SchemaError("a Sequence needs at least one feature, or its length is not stored")
        layout.stored_kinds(self.layout("item"))

    @property
    def shape(self) -> Any:
        """The shape of a whole sequence, or a dict of them."""

        def prefixed(shape: Any) -> Any:
            if isinstance(shape, dict):
                return {name: prefixed(inner) for name, inner in shape.items()}
            return (self.length, *shape)

        return prefixed(self.feature.shape)

    @property
    def dtype(self) -> Any:
        """The dtype of the items, or a dict of them."""
        return self.feature.dtype

    def _implied_element(self) -> ElementType | None:
        return self.feature.element

    def _implied_axes(self) -> tuple[AxisType, ...] | None:
        inner = self.feature.axes
        return None if inner is None else (*as_axes(["any"]), *inner)

    def __getitem__(self, path: str) -> Any:
        if not isinstance(self.feature, FeaturesDict | Sequence):
            raise UnknownFeatureError(f"there is no feature {path!r} in {self!r}")
        return self.feature[path]

    def __contains__(self, name: object) -> bool:
        return isinstance(self.feature, FeaturesDict | Sequence) and name in self.feature

    def __iter__(self) -> Iterator[str]:
        return iter(list(self.keys()))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("feature", "storage"):
            raise AttributeError(name)
        return getattr(self.feature, name)

    def walk(self, path: str = "") -> Iterator[tuple[str, FeatureConnector]]:
        yield path, self
        yield from self.feature.walk(path)

    def with_feature(self, feature: FeatureConnector) -> Sequence:
        """The same kind of list, of another feature."""
        kind = Dataset if isinstance(self, Dataset) else Sequence
        common = self._common_options()
        if feature.shape != self.feature.shape and not isinstance(feature.shape, dict):
            # What was said of decoded values does not hold for their bytes.
            common = {"optional": self.optional, "doc": self.doc}
        return kind(feature, self.length, **common)

    def undecoded(self) -> FeatureConnector:
        return self.with_feature(self.feature.undecoded()) if self.has_media else self

    def snapshot(self, value: Any) -> Any:
        if self._takes_other_values:
            return deep_copy(value)
        if isinstance(value, _ITEMS):
            return self.feature.snapshot_all(value)
        if not self.feature._has_own_snapshot:
            return deep_copy(value)
        if isinstance(value, Mapping):
            members = dict_taken_by(self)
            return (copy_dict if members is None else members._copy)(value, self._column_copiers)
        try:
            items = items_of(value)
        except ExampleError:
            items = ()
        # Numbers name no file. What is wrong or empty stays as it is, to be checked later.
        if not len(items) or (isinstance(items, np.ndarray) and items.dtype.kind not in "OSTU"):
            return deep_copy(value)
        return self.feature.snapshot_all(list(items))

    @functools.cached_property
    def _column_copiers(self) -> dict[str, Copier]:
        return {name: column.snapshot for name, column in _columns_to_copy(self).items()}

    def _layout(self, key: str) -> layout.Node:
        return layout.Repeated(key, self.feature.layout(key), self.length)

    def _check_empty(self, given: Any, outer: Shape) -> None:
        if not self._overrides("encode_example"):
            self.feature._check_empty(given, (*outer, self.length))

    def _to_stored(self, values: Values) -> Column:
        values = self.encode_column(values)
        items, offsets = flatten(values, self.length)
        check_empty_rows(values, offsets, lambda row: self.feature._check_empty(row, (None,)))
        with inside_lists(offsets):
            return Lists(self.feature.to_stored(items), offsets, self.length)

    def _from_stored(self, column: Column, tf: bool) -> Column:
        assert isinstance(column, Lists)
        with inside_lists(column.offsets):
            values = self.feature.from_stored(column.values, tf=tf)
        return self._decoded(Lists(values, column.offsets, self.length), tf)


def _columns_to_copy(feature: FeatureConnector) -> Mapping[str, FeatureConnector]:
    """If `feature` is given as a dict, what its keys hold, where a plain copy may not do."""
    if feature._takes_other_values:
        return {}
    if isinstance(feature, Sequence):
        return {name: Sequence(item) for name, item in _columns_to_copy(feature.feature).items()}
    members = feature.items() if isinstance(feature, FeaturesDict) else ()
    return {n: f for n, f in members if f._has_own_snapshot and layout.stored_kinds(f.layout(n))}


@register
class Dataset(Sequence):
    """A long sequence, such as the steps of an RLDS episode.

    It is stored, batched and read in NumPy as a `Sequence` is. In a single TensorFlow example it
    is a nested `tf.data.Dataset`, as in TFDS.
    """

    def finish_example_tf(self, example: Any) -> Any:
        return import_tensorflow().data.Dataset.from_tensor_slices(example)
