"""Columns of single values: as they are, as a type that the user chose, or as class labels."""

from __future__ import annotations

import collections
import re
import unicodedata
from typing import Any

import pyarrow as pa

from ....features import ClassLabel, FeatureConnector
from ....records.errors import SchemaError, SourceError
from ...messages import some
from ..csv.column_type import parse_as
from ..options import option
from ..source_rows import Place
from . import arrow_types
from .base import Column, Context

MOST_CLASSES = 1_000_000


class Plain(Column):
    """Values of one Arrow type, or of types that one of them holds, such as int32 and int64."""

    def __init__(self, path: str, context: Context, doc: str | None) -> None:
        super().__init__(path, context)
        self.type, self._doc = pa.null(), doc

    def observe(self, array: Any, place: Place) -> None:
        self.has_missing |= array.null_count > 0
        if array.type == self.type:
            return
        if arrow_types.stored_as(array.type) is None:
            raise SourceError(
                f"{place(0)}, column {self.path!r}: values of type {array.type} cannot be stored; "
                f"convert them, or leave them out with {option('types', {self.path: 'skip'})}"
            )
        schemas = [pa.schema({"": self.type}), pa.schema({"": array.type})]
        try:
            self.type = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            raise another_type(self.path, self.type, array.type, place) from None

    def feature(self) -> FeatureConnector:
        name, doc = arrow_types.stored_as(self.type) or ("text", None)
        return self._leaf(name, self._doc or doc)

    def convert(self, array: Any) -> Any:
        return arrow_types.to_stored(self.in_one_type(array))

    def in_one_type(self, array: Any) -> Any:
        """The values in the Arrow type that the column has settled on."""
        try:
            return array if array.type == self.type else array.cast(self.type)
        except pa.ArrowInvalid as error:
            raise SourceError(
                f"column {self.path!r} is {array.type} in one file, and others need {self.type}: "
                f"{error}; give it one type in all files"
            ) from None


def another_type(path: str, before: Any, found: Any, place: Place) -> SourceError:
    """The error for a column whose type changes from one file to the next."""
    return SourceError(
        f"{place(0)}, column {path!r}: expected {before} as before, found {found}; "
        "give it one type in all files"
    )


class Retyped(Plain):
    """Values in the type that the user named. The feature refuses those that it cannot hold."""

    def __init__(self, path: str, context: Context, wanted: str) -> None:
        super().__init__(path, context, None)
        self._wanted = wanted
        self._is_number = wanted not in ("text", "bytes")

    def observe(self, array: Any, place: Place) -> None:
        super().observe(array, place)
        if self._is_number and arrow_types.is_text(array.type):
            parse_as(array, self._wanted, self.path, place)

    def feature(self) -> FeatureConnector:
        counts = self._is_number and pa.types.is_temporal(self.type)
        return self._leaf(self._wanted, arrow_types.count_unit(self.type) if counts else None)

    def convert(self, array: Any) -> Any:
        array = self.in_one_type(array)
        if self._is_number and pa.types.is_temporal(array.type):
            return arrow_types.as_counts(array)
        array = arrow_types.to_stored(array)
        if self._is_number:
            is_text = arrow_types.is_text(array.type)
            return parse_as(array, self._wanted, self.path, str) if is_text else array
        return array if arrow_types.is_bytes(array.type) else array.cast(pa.large_string())


class Wrapper(Column):
    """A column that takes its values as another column gives them."""

    def __init__(self, inner: Column) -> None:
        super().__init__(inner.path, inner.context)
        self.inner = inner

    def observe(self, array: Any, place: Place) -> None:
        self.inner.observe(array, place)

    def settle(self) -> None:
        self.inner.settle()

    def convert(self, array: Any) -> Any:
        return self.inner.convert(array)

    def _is_optional(self) -> bool:
        return self.inner.feature().optional or self.has_missing


class Declared(Wrapper):
    """Values for a given connector, which becomes optional if any are missing."""

    def __init__(self, inner: Column, connector: FeatureConnector) -> None:
        super().__init__(inner)
        self._connector = connector

    def feature(self) -> FeatureConnector:
        return optional_if(self._is_optional(), self._connector)


def optional_if(is_optional: bool, connector: FeatureConnector) -> FeatureConnector:
    """The connector, made optional if need be."""
    return connector.replace(optional=True) if is_optional and not connector.optional else connector


class Labels(Wrapper):
    """Each distinct value is a class, and the classes are sorted by name."""

    def __init__(self, inner: Column) -> None:
        super().__init__(inner)
        self._seen: dict[Any, set[Any]] = collections.defaultdict(set)
        self._indices: dict[str, int] = {}

    def observe(self, array: Any, place: Place) -> None:
        super().observe(array, place)
        if pa.types.is_temporal(array.type):
            raise SourceError(f"column {self.path!r} holds {array.type}, which cannot name classes")
        self._seen[array.type].update(array.unique().to_pylist())
        if sum(map(len, self._seen.values())) > MOST_CLASSES:
            raise SourceError(
                f"column {self.path!r} has over {MOST_CLASSES:,} different values, too many for "
                "a label; import it as it is"
            )

    def feature(self) -> FeatureConnector:
        optional = self._is_optional()
        arrays = (pa.array(values, kind) for kind, values in self._seen.items())
        found = {name for array in arrays for name in self._names_of(array) if name is not None}
        are_numbers = all(re.fullmatch(r"-?\d{1,18}(\.\d+)?", name, re.ASCII) for name in found)
        names = sorted(sorted(found), key=float) if are_numbers else sorted(found)
        if known := self.context.classes.get(self.path):
            new = sorted(found.difference(known))
            if new and not self.context.adds_classes:
                raise SchemaError(
                    f"cannot append: the dataset's {self.path!r} has no class {some(new)}; import "
                    "the old and the new rows together"
                )
            names = [*known, *new]
        self._indices = {name: index for index, name in enumerate(names)}
        notes = self.context.notes
        numbered = (name for name in names if are_numbers and name in found)
        if moved := [name for name in numbered if float(name) != self._indices[name]]:
            notes.tell(
                f"column {self.path!r}: classes are numbered from 0, so the class named "
                f"{moved[0]!r} is stored as {self._indices[moved[0]]}"
            )
        alike = collections.defaultdict(list)
        for name in names:
            alike[unicodedata.normalize("NFKC", name).casefold().strip(" .")].append(name)
        # Single letters often are classes that differ by case alone.
        if pair := next((n for key, n in alike.items() if len(n) > 1 and len(key) > 1), None):
            notes.warn(f"column {self.path!r}: {some(pair)} look alike, but are separate classes")
        return ClassLabel(names=names, optional=optional)

    def convert(self, array: Any) -> Any:
        encoded = array.dictionary_encode()
        names = self._names_of(encoded.dictionary)
        indices = [None if name is None else self._indices.get(name, -2) for name in names]
        return pa.array(indices, pa.int64()).take(encoded.indices)

    def _names_of(self, values: Any) -> list[str | None]:
        try:
            texts = self.inner.convert(values).cast(pa.string()).to_pylist()
        except pa.ArrowInvalid:
            raise SourceError(
                f"column {self.path!r} holds bytes, which cannot name classes"
            ) from None
        # macOS writes the accents in a folder's name as separate characters.
        return [text and unicodedata.normalize("NFC", text) for text in texts]
