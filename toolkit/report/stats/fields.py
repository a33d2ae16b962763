"""A schema as a flat list of the features that hold values, and each one's part of a column."""

from __future__ import annotations

import enum
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ... import features as F
from ...features.columns.backends import NUMPY
from ...features.columns.to_examples import to_examples
from ...features.columns.types import Column, Lists, Masked, pick
from ...features.schema.dtypes import dtype_name, is_text


class Kind(enum.StrEnum):
    """How a feature's values are summarized and shown."""

    NUMBER = "number"
    LABEL = "label"
    BOX = "box"
    TEXT = "text"
    BYTES = "bytes"
    IMAGE = "image"
    VIDEO = "video"
    AUDIO = "audio"


@dataclass(eq=False)
class Field:
    """A feature that has none inside it.

    Attributes:
        keys: The dict keys that lead to it.
        kind: For `BYTES`, the first values that are read may show it to be another.
        lists: The path and connector of each Sequence around it, outermost first.
        optional: Whether it, or anything around it, may be missing.
        lists_seen: How many of its lists an earlier field shares, and gives the lengths of.
    """

    keys: tuple[str, ...]
    feature: Any
    kind: Kind
    lists: tuple[tuple[str, F.Sequence], ...]
    optional: bool
    lists_seen: int = 0

    @property
    def path(self) -> str:
        return "/".join(self.keys)

    @property
    def steps(self) -> list[str]:
        """The path's parts, also where one key holds a `/`."""
        return self.path.split("/")

    @property
    def list_paths(self) -> list[str]:
        return [path for path, _ in self.lists]

    @property
    def words(self) -> list[str]:
        """The words of the path, in lower case."""
        return re.findall(r"[a-z]+|\d+", self.path.lower())

    @property
    def connector(self) -> str:
        """The class names from the outermost list inward, such as `Sequence(Text)`."""
        names = [type(feature).__name__ for _, feature in self.lists]
        return "(".join([*names, type(self.feature).__name__]) + ")" * len(names)

    @property
    def dtype(self) -> str:
        return dtype_name(self.feature.dtype)

    @property
    def shape(self) -> tuple[int | None, ...]:
        """The shape in one example."""
        return (*(feature.length for _, feature in self.lists), *self.feature.shape)

    @property
    def doc(self) -> str:
        doc = self.feature.doc
        if doc == F.Documentation() and self.lists and self.lists[-1][0] == self.path:
            doc = self.lists[-1][1].doc
        return " ".join(filter(None, [doc.desc, doc.value_range and f"({doc.value_range})"]))

    def class_name(self, index: int) -> str:
        """The name of a class, also where a foreign record holds an index that has none."""
        if 0 <= index < (getattr(self.feature, "num_classes", None) or 0):
            named = self.feature if self.kind is Kind.LABEL else self.feature.class_label
            return str(named.int2str(index))
        return "unlabelled" if index == -1 else str(index)


def fields_of(features: F.FeatureConnector) -> list[Field]:
    """The fields of a schema, in its order."""
    fields = list(_fields(features, (), (), False))
    for before, field in itertools.pairwise(fields):
        pairs = zip(before.list_paths, field.list_paths, strict=False)
        field.lists_seen = sum(theirs == ours for theirs, ours in pairs)
    return fields


def _fields(
    feature: Any, keys: tuple[str, ...], lists: tuple[tuple[str, F.Sequence], ...], optional: bool
) -> Iterator[Field]:
    optional |= feature.optional
    if isinstance(feature, F.Sequence) and not isinstance(feature, F.Video):
        yield from _fields(feature.feature, keys, (*lists, ("/".join(keys), feature)), optional)
    elif isinstance(feature, F.FeaturesDict):
        for name, child in feature.items():
            yield from _fields(child, (*keys, name), lists, optional)
    elif hasattr(feature, "storage") and not (feature.changes_when_read or _kind_of(feature)):
        # A connector of the user's own, which is read as what it is stored as.
        for inner in _fields(feature.storage, keys, lists, optional):
            is_itself = inner.feature is feature.storage and isinstance(inner.feature, F.Tensor)
            yield Field(keys, feature, inner.kind, lists, inner.optional) if is_itself else inner
    else:
        strings = Kind.TEXT if is_text(feature.dtype) else Kind.BYTES
        plain = strings if feature.dtype.kind == "O" else Kind.NUMBER
        yield Field(keys, feature, _kind_of(feature) or plain, lists, optional)


def _kind_of(feature: F.FeatureConnector) -> Kind | None:
    kinds = {
        F.ClassLabel: Kind.LABEL,
        F.BBoxFeature: Kind.BOX,
        F.Image: Kind.IMAGE,
        F.Video: Kind.VIDEO,
        F.Audio: Kind.AUDIO,
    }
    return next((kind for cls, kind in kinds.items() if isinstance(feature, cls)), None)


@dataclass
class FieldValues:
    """The values of one field in some examples, taken out of their lists.

    Attributes:
        values: A column with a row for each value that is present.
        places: For each such row, its example and then its position in each list.
        lengths: For each level of lists, their lengths.
        missing: How many values, or lists of them, are missing.
        slots: How many might have been.
    """

    values: Column
    places: NDArray[np.int64]
    lengths: list[NDArray[np.int64]]
    missing: int
    slots: int

    def items(self) -> list[Any]:
        """Each value by itself."""
        return to_examples(self.values, len(self.places))


def values_of(field: Field, columns: Column, count: int) -> FieldValues:
    """The values of `field` in the column of `count` examples."""
    column = pick(columns, field.keys, NUMPY)
    places = np.arange(count)[:, None]
    lengths: list[NDArray[np.int64]] = []
    missing, present = 0, count
    while True:
        if isinstance(column, Masked):
            places = places[column.present]
            present = len(places)
            missing += len(column.present) - present
        elif isinstance(column, Lists) and len(lengths) < len(field.lists):
            lengths.append(np.diff(column.offsets))
            positions = np.arange(column.offsets[-1]) - np.repeat(column.offsets[:-1], lengths[-1])
            places = np.column_stack([np.repeat(places, lengths[-1], axis=0), positions])
        else:
            return FieldValues(column, places, lengths, missing, missing + present)
        column = column.values
