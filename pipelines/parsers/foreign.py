"""Parsers for records that recordloom did not write, and for its own SequenceExamples.

Their values are checked in Python for both backends, so that an error names the file and the
record. TensorFlow is then handed the values, and parses nothing.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar

from ...features import Encoding, FeatureConnector, Tensor
from ...features.columns.from_lists import check, restore
from ...features.columns.types import Column, concatenate
from ...features.connectors import tensor_proto
from ...features.conversion.apply_changes import changed_lists
from ...features.conversion.find_changes import Change, compare
from ...features.inference import Source
from ...features.inference.string_kinds import check_media
from ...records.errors import DatasetError, MismatchError, RecordError
from ...records.example.decode import FeatureListsError
from ...records.example.protos import PayloadType
from ...records.example.value_lists import ValueLists, row_of
from ...records.record_batch import Records
from .key_mapping import KeyMapping
from .parser import Parser

_T = TypeVar("_T")


@dataclass(frozen=True)
class InferredSchema:
    """What a look at the records showed.

    Attributes:
        payload: Whether they are Examples or SequenceExamples.
        sources: Where the values of each path are stored. Any other path is its own key.
        mixed: The keys that hold more than one kind of list.
        surveyed: The number of records looked at.
        is_complete: Whether those were all.
        inferred: The paths whose features were inferred, or None if the user gave all features.
        whole: The stored keys of all features, before any selection.
        written_with: The features that the records were written with, if those are known.
        unparsed: By path, the serialized tensor that each string is, where it is not read as one.
        is_stored: Whether the dataset declares the features, so that nothing was inferred.
    """

    payload: PayloadType = "example"
    sources: Mapping[str, Source] = field(default_factory=dict)
    mixed: frozenset[str] = frozenset()
    surveyed: int = 0
    is_complete: bool = True
    inferred: frozenset[str] | None = None
    whole: frozenset[str] = frozenset()
    written_with: FeatureConnector | None = None
    unparsed: Mapping[str, Tensor] = field(default_factory=dict)
    is_stored: bool = False


@dataclass(frozen=True)
class ForeignParser(Parser):
    """Reads Examples and SequenceExamples, in any legal encoding."""

    schema: InferredSchema = field(default_factory=InferredSchema)

    @functools.cached_property
    def key_mapping(self) -> KeyMapping:
        """How the features' layout is filled from the records."""
        schema = self.schema
        return KeyMapping(
            self.features.root_layout,
            schema.sources,
            mixed=schema.mixed,
            has_feature_lists=schema.payload == "sequence_example",
            exact=schema.inferred or frozenset(),
            # Once the user has selected features, other keys are meant to be left behind.
            strict=(schema.is_stored or schema.inferred is not None)
            and schema.whole == self.features.stored_kinds.keys(),
            limits=self.limits,
        )

    @functools.cached_property
    def changes(self) -> Mapping[str, Change]:
        """By path, what is done to stored values for them to mean the same in the features."""
        old = self.schema.written_with
        return {} if old is None else compare(old, self.features, stored=True).changes

    def __getstate__(self) -> dict[str, Any]:
        # Changes hold functions, and are quick to find again.
        return {name: value for name, value in vars(self).items() if name != "changes"}

    def _lists(self, records: Records) -> Mapping[str, ValueLists]:
        lists = self.key_mapping.lists(records)
        if not self.changes:
            return lists
        check(self.features.root_layout, lists)
        return changed_lists(lists, self.changes)

    @functools.cached_property
    def _inferred_media(self) -> dict[str, Any]:
        inferred = self.schema.inferred or ()
        return {
            path: feature
            for path, feature in self.features.walk()
            if path in inferred and feature.is_media and feature.decode  # type: ignore[attr-defined]
        }

    @functools.cached_property
    def _serialized_tensors(self) -> dict[str, Tensor]:
        return {
            path: feature
            for path, feature in self.features.walk()
            if isinstance(feature, Tensor) and feature.encoding is Encoding.TENSOR_PROTO
        }

    def columns(self, records: Records) -> Column:
        stored = self._restored(records)
        try:
            return self.features.from_stored(stored)
        except RecordError as error:
            raise records.locate(error) from error.__cause__

    def _restored(self, records: Records) -> Column:
        columns = []
        for group in self._groups(records):
            with self._explaining(group):
                columns.append(self._walked(restore, self._lists(group)))
        return concatenate(columns)

    def stored_column(self, records: Records) -> Column:
        with self._explaining(records):
            lists = self._lists(records)
            if self.schema.inferred is not None:
                self._walked(check, lists)
            else:
                self._check_strings(lists)
            return restore(self._layout_without_text, lists)

    def checked_lists(self, records: Records) -> Mapping[str, ValueLists]:
        """The lists under each key of the features' layout, once they are known to fit it."""
        with self._explaining(records):
            self._walked(check, lists := self._lists(records))
        return lists

    def _groups(self, records: Records) -> list[Records]:
        if len(records) <= (size := self.most_at_once):
            return [records]
        return [records[start : start + size] for start in range(0, len(records), size)]

    def _walked(self, walk: Callable[..., _T], lists: Mapping[str, ValueLists]) -> _T:
        is_inferred = self.schema.inferred is not None
        stored = walk(self.features.root_layout, lists, strict=is_inferred)
        self._check_strings(lists)
        return stored

    def _check_strings(self, lists: Mapping[str, ValueLists]) -> None:
        """Refuses media and tensors whose headers contradict their features."""
        for path, feature in (self._inferred_media | self._serialized_tensors).items():
            column = values_under(path, lists)
            try:
                if feature.is_media:
                    check_media(feature, column.values)
                else:
                    tensor_proto.checked(column.values.to_pylist(), feature.shape, feature.dtype)
            except RecordError as error:
                error.index, error.path = row_of(column.offsets, error.index), (path,)
                raise

    @contextlib.contextmanager
    def _explaining(self, records: Records) -> Iterator[None]:
        try:
            yield
        except RecordError as error:
            if isinstance(error, MismatchError) and self._is_beyond_sample(error):
                error.reason += (
                    f"; the schema was inferred from a sample of {self.schema.surveyed:,} records, "
                    'so infer it from all of them with infer="all"'
                )
            raise records.locate(error) from error.__cause__

    def _is_beyond_sample(self, error: MismatchError) -> bool:
        """Whether inferring from every record would have avoided the error."""
        schema = self.schema
        if schema.inferred is None or schema.is_complete:
            return False
        if not error.path:
            return isinstance(error, FeatureListsError)
        return error.path[0] in schema.inferred or error.path[0] not in schema.whole


def values_under(path: str, lists: Mapping[str, ValueLists]) -> ValueLists:
    """Each record's values of the feature at `path`, under however many levels of lists."""
    return lists[path if path in lists else f"{path}/ragged_flat_values"]


class NotExamplesError(DatasetError):
    """The records are intact, and are some other kind of message."""


class RawParser(Parser):
    """Stands for records that have no features. Whatever needs them says so."""

    _label: str

    def __init__(self, label: str) -> None:
        object.__setattr__(self, "_label", label)

    def __repr__(self) -> str:
        return f"RawParser({self._label!r})"

    @property
    def features(self) -> NoReturn:
        raise NotExamplesError(
            f"{self._label}: these records are not Examples or SequenceExamples, so they have no "
            "features; get their bytes with dataset.records()"
        )
