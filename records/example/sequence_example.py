"""Serialized `tf.train.SequenceExample`s to columns, and telling what a file's records are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ..buffers import Bytes, Positions
from ..limits import DEFAULT_LIMITS, Limits
from ..record_batch import Records
from . import protos
from .decode import check_kinds, decode_features, optional_field, undeclared_key
from .decode_features import first_kind, hold_values, read_columns, read_features
from .decode_map import Entries, read_entries
from .value_lists import Kind, Offsets, ValueLists, offsets_of
from .wire import (
    FIELD_1,
    FIELD_2,
    NonCanonicalEncoding,
    contents_at,
    decode_plainly,
    require,
    split_fields,
    tags_at,
)

PayloadType = Literal["example", "sequence_example", "other"]


@dataclass(slots=True)
class FeatureLists:
    """The feature list that each of several records holds under one key.

    Attributes:
        steps: A row for each step of each record. A step without a kind is not present.
        offsets: Record `i` holds the steps from `offsets[i]` to `offsets[i + 1]`.
        present: Whether each record has the key, or None if all do.
    """

    steps: ValueLists
    offsets: Offsets
    present: NDArray[np.bool_] | None = None


def decode_sequence_examples(
    records: Records,
    context_kinds: Mapping[str, Kind] | None = None,
    list_kinds: Mapping[str, Kind] | None = None,
    *,
    limits: Limits = DEFAULT_LIMITS,
    strict: bool = False,
) -> tuple[dict[str, ValueLists], dict[str, FeatureLists]]:
    """Decodes the context and the feature lists of SequenceExamples.

    The arguments, the results and the errors are those of `decode_examples`.
    """

    def decode(plain: Records) -> tuple[dict[str, ValueLists], dict[str, FeatureLists]]:
        context, lists = _two_maps(plain, limits)
        return (
            decode_features(plain.data, context, context_kinds, strict),
            _decode_feature_lists(plain.data, lists, list_kinds, strict),
        )

    return decode_plainly(records, "SequenceExample", strict, decode)


def stored_keys(records: Records, limits: Limits = DEFAULT_LIMITS) -> tuple[list[str], list[str]]:
    """The keys of the context and of the feature lists, those that never have a kind included."""

    def decode(plain: Records) -> tuple[list[str], list[str]]:
        context, lists = _two_maps(plain, limits)
        return context.keys, lists.keys

    return decode_plainly(records, "SequenceExample", False, decode)


def _two_maps(records: Records, limits: Limits) -> list[Entries]:
    context = optional_field(records.data, records.starts, records.stops, FIELD_1)
    lists = optional_field(records.data, context[1], records.stops, FIELD_2)
    require(lists[1] == records.stops)
    return [read_entries(records.data, *part, limits) for part in (context, lists)]


def _decode_feature_lists(
    data: Bytes, entries: Entries, kinds: Mapping[str, Kind] | None, strict: bool
) -> dict[str, FeatureLists]:
    begins, ends = contents_at(data, entries.values)
    require((tags_at(data, entries.values) == FIELD_2) & (ends == entries.stops), entries.owners)
    keys = entries.all_keys() if kinds is None else list(kinds)
    if kinds is not None and strict:
        keys += [key for key in entries.keys if key not in kinds]
    begins, ends = entries.tabulate(keys, begins, ends)

    try:
        fields = split_fields(data, begins.ravel(), ends.ravel())
    except NonCanonicalEncoding as unusual:
        raise NonCanonicalEncoding(unusual.rows % entries.count) from None
    step_starts, step_stops, counts = fields.by_owner(begins.size)
    counts = counts.reshape(begins.shape)
    bounds = offsets_of(counts.sum(axis=1)).tolist()

    columns = {}
    for row, key in enumerate(keys):
        offsets = offsets_of(counts[row])
        steps = slice(bounds[row], bounds[row + 1])
        try:
            column = _decode_steps(data, step_starts[steps], step_stops[steps], key, kinds)
        except NonCanonicalEncoding as unusual:
            unusual.rows = np.searchsorted(offsets, unusual.rows, side="right") - 1
            raise
        if column is not None:
            present = ends[row] != 0
            columns[key] = FeatureLists(column, offsets, None if present.all() else present)
    return columns


def _decode_steps(
    data: Bytes, starts: Positions, stops: Positions, key: str, kinds: Mapping[str, Kind] | None
) -> ValueLists | None:
    """The steps under one key, or None if they hold nothing and were not asked for."""
    forms, values = read_features(data, starts, stops)
    kind = first_kind(forms) if kinds is None else kinds.get(key)
    if kind is None:
        if len(filled := np.flatnonzero(hold_values(forms, values, stops))):
            raise NonCanonicalEncoding(filled, undeclared_key(key))
        return None
    check_kinds([key], [kind], forms[None])
    return read_columns(data, kind, forms[None], values[None], stops[None])[0]


def payload_type(records: Records) -> PayloadType:
    """What `records` hold, judged by protobuf.

    They are "sequence_example" if any has feature lists. A few bad records among Examples do not
    make them "other": decoding names those. No records, or empty ones, count as "example".
    """
    votes = Counter(_type_of(payload) for payload in records if payload)
    if votes["other"] > votes["example"] + votes["sequence_example"]:
        return "other"
    return "sequence_example" if votes["sequence_example"] else "example"


def _type_of(payload: bytes) -> PayloadType:
    message = protos.parse("SequenceExample", payload)
    if message is None or protos.is_foreign(message):
        return "other"
    return "sequence_example" if protos.has_feature_lists(message) else "example"
