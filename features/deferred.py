"""Columns whose features are decoded, or stored, only when something needs that form."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from ..records.buffers import binary_parts
from ..records.core import kernels
from ..records.errors import RecordError
from ..records.example.value_lists import Kind
from .columns.allowance import Allowance, one_batch
from .columns.backends import NUMPY, TENSORFLOW, named_ops
from .columns.error_paths import among_present, inside_lists, under_key
from .columns.to_examples import to_examples
from .columns.types import Column, Deferred, Lists, Masked, count_rows, stack_arrays
from .connector import FeatureConnector
from .connectors.features_dict import FeaturesDict
from .connectors.sequence import Sequence
from .inputs.lists import flatten
from .inputs.values import Values, as_list, without_missing
from .media import Audio, Image, Video
from .schema.dtypes import fits, is_text
from .schema.layout import Group, Leaf, Maybe, Node, join_key

Leafwise = Callable[[str, FeatureConnector, Column], Column]
# The file that an array was decoded from, by the array's shape and bytes.
Files = dict[tuple[tuple[int, ...], bytes], Any]
# For a path, the context in which its feature is decoded.
ContextOf = Callable[[str], AbstractContextManager[object]]
FilesOf = Callable[[FeatureConnector], Files]


def is_container(feature: FeatureConnector) -> bool:
    """Whether it is a dict or a list whose column is just that of the features inside it."""
    is_nested = isinstance(feature, FeaturesDict | Sequence)
    return is_nested and not (feature.is_media or feature.changes_when_read)


def leafwise(
    convert: Leafwise, feature: FeatureConnector, column: Column, path: str = ""
) -> Column:
    """`column` with what `convert` gives for the values of each feature that has two forms."""
    if feature._is_read_as_stored:
        return column
    if isinstance(column, Masked):
        return Masked(leafwise(convert, feature, column.values, path), column.present)
    if not is_container(feature):
        return convert(path, feature, column)
    if isinstance(feature, Sequence):
        assert isinstance(column, Lists)
        return replace(column, values=leafwise(convert, feature.feature, column.values, path))
    assert isinstance(feature, FeaturesDict) and isinstance(column, dict)
    return {n: leafwise(convert, feature[n], c, join_key(path, n)) for n, c in column.items()}


def deferred(feature: FeatureConnector, stored: Column, explain: Callable[[], object]) -> Column:
    """A stored column, to be decoded when needed.

    Args:
        explain: Decodes the same records at once, whose error then says where the fault is.
    """

    def decode(leaf: FeatureConnector, values: Column) -> Column:
        try:
            return leaf._from_stored(values, False)
        except RecordError:
            with one_batch(Allowance("decode to")):
                explain()
            raise

    def defer(_: str, leaf: FeatureConnector, values: Column) -> Column:
        return Deferred(
            count_rows(values, NUMPY), lambda: decode(leaf, values), lambda: values, is_stored=True
        )

    return leafwise(defer, feature, stored)


def deferred_tf(feature: FeatureConnector, stored: Column, context_of: ContextOf) -> Column:
    """The same in a graph, which then has no ops for what is not needed."""

    def defer(path: str, leaf: FeatureConnector, values: Column) -> Column:
        def decode() -> Column:
            with context_of(path), ExitStack() as scopes:
                for name in path.split("/"):
                    scopes.enter_context(named_ops(name))
                return leaf._from_stored(values, True)

        return Deferred(count_rows(values, TENSORFLOW), decode, lambda: values, is_stored=True)

    return leafwise(defer, feature, stored)


def resolved(column: Column, *, prefer_stored: bool = False) -> Column:
    """A column of either reader with its deferred values decoded, or as they were stored."""
    if isinstance(column, Deferred):
        return column.stored if prefer_stored and column.is_stored else column.decoded
    if isinstance(column, dict):
        return {name: resolved(c, prefer_stored=prefer_stored) for name, c in column.items()}
    if isinstance(column, Lists | Masked):
        return replace(column, values=resolved(column.values, prefer_stored=prefer_stored))
    return column


def as_deferred(feature: FeatureConnector, values: Column) -> Deferred:
    """The values of a feature that has two forms. Ones that a step made are stored when needed."""
    if isinstance(values, Deferred):
        return values
    count = count_rows(values, NUMPY)
    return Deferred(count, lambda: values, lambda: _stored(feature, to_examples(values, count)))


@one_batch()
def to_decoded(feature: FeatureConnector, column: Column) -> Column:
    """The column that readers return."""
    return leafwise(lambda _, leaf, values: as_deferred(leaf, values).decoded, feature, column)


def to_stored(feature: FeatureConnector, column: Column) -> Column:
    """The column that the feature's layout describes."""
    return leafwise(lambda _, leaf, values: as_deferred(leaf, values).stored, feature, column)


def column_of_values(feature: FeatureConnector, values: Values, known: FilesOf) -> Column:
    """Users' values, checked as a write would, as a deferred column.

    Pictures and sounds that come as readers give them are not encoded only to be decoded again.
    """
    if not feature.optional:
        return _column_of_present(feature, values, known)
    values, present = without_missing(values)
    with among_present(present):
        return Masked(_column_of_present(feature, values, known), present)


def no_values(feature: FeatureConnector) -> Column:
    """The deferred column of no present values."""
    return deferred(feature, _stored(feature, []), lambda: None)


def _column_of_present(feature: FeatureConnector, values: Values, known: FilesOf) -> Column:
    if feature.has_media and is_container(feature) and not feature._takes_other_values:
        if isinstance(feature, Sequence):
            items, offsets = flatten(values, feature.length)
            with inside_lists(offsets):
                return Lists(
                    column_of_values(feature.feature, items, known), offsets, feature.length
                )
        assert isinstance(feature, FeaturesDict)
        given, columns = feature.columns_of(values), {}
        for name, child in feature.items():
            with under_key(name):
                columns[name] = column_of_values(child, given[name], known)
        return columns
    if feature.is_media:
        values = as_list(values)
        are_decoded = [_is_decoded(feature, value) for value in values]
        store = functools.partial(_stored_or_kept, feature, values, known)
        if type(feature) in (Image, Audio, Video) and all(are_decoded):
            decode = functools.partial(stack_arrays, values, feature.shape, feature.dtype)
            return Deferred(len(values), decode, store)
        stored = store() if any(are_decoded) else _stored(feature, values)
    else:
        stored = _stored(feature, values)
    return deferred(feature, stored, lambda: None)


def _is_decoded(feature: FeatureConnector, value: Any) -> bool:
    is_array = type(value) is np.ndarray and value.size
    return bool(is_array and value.dtype == feature.dtype and fits(value.shape, feature.shape))


def _stored_or_kept(feature: FeatureConnector, values: list[Any], known: FilesOf) -> Column:
    # A picture of floats takes no file, and loses nothing by being encoded again.
    files = {} if isinstance(feature, Image) and feature._is_float else known(feature)
    kept = [files.get((v.shape, v.tobytes()), v) if _is_decoded(feature, v) else v for v in values]
    return _stored(feature, kept)


def _stored(feature: FeatureConnector, values: Values) -> Column:
    """The stored column of values that are all present."""
    return _as_read(feature._layout("value"), feature._to_stored(values), len(values))


def _as_read(node: Node, column: Any, count: int) -> Column:
    """A column to be written has flat values, and its strings in Arrow."""
    if isinstance(node, Group):
        return {n: _as_read(child, column[n], count) for n, child in node.children.items()}
    if isinstance(node, Leaf):
        if node.kind is Kind.BYTES:
            column, _ = kernels.make_strings(*binary_parts(column), node.dtype, is_text(node.dtype))
        rows: Column = column.astype(node.dtype, copy=False).reshape(count, *node.shape)
        return rows
    if isinstance(column, Masked):
        inner = node.child if isinstance(node, Maybe) else node
        return Masked(_as_read(inner, column.values, int(column.present.sum())), column.present)
    items = _as_read(node.child, column.values, int(column.offsets[-1]))
    return Lists(items, column.offsets, column.length)
