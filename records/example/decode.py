"""Serialized `tf.train.Example`s to columns."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..buffers import Bytes, Positions, binary_array
from ..errors import MismatchError
from ..limits import DEFAULT_LIMITS, Limits
from ..record_batch import Records
from . import protos
from .decode_features import KIND_BITS, first_kind, hold_values, read_columns, read_map_values
from .decode_map import Entries, read_entries
from .value_lists import Kind, ValueLists
from .wire import FIELD_1, NonCanonicalEncoding, contents_at, decode_plainly, require, tags_at

# Up to here, protobuf is done before the column decoder has started.
_FEW_FEATURES = 96
_FEW_BYTES = 256 << 10
_FEW_ITEMS = 4096


def decode_examples(
    records: Records,
    kinds: Mapping[str, Kind] | None = None,
    *,
    limits: Limits = DEFAULT_LIMITS,
    strict: bool = False,
) -> dict[str, ValueLists]:
    """Decodes Examples, in any legal encoding, to the values that protobuf reads.

    Args:
        records: The serialized Examples.
        kinds: The keys to decode, and the kind of each. A record that lacks a key, or has it
            without a kind, is marked as not present. The values of other keys are skipped unread.
            None decodes every key that has a kind in some record, in sorted order.
        limits: Bounds the number of distinct keys.
        strict: Refuse to leave data behind: values under a key that is not in `kinds`, feature
            lists, or a message that has only fields unknown to Example.

    Returns:
        A column per key. Its arrays are aligned and writable, and share nothing with `records`.

    Raises:
        MismatchError: A record is not an Example, or has a list of another kind.
        LimitError: There are too many keys.
    """
    few = kinds and len(records) * (len(kinds) + 2) <= _FEW_FEATURES
    if kinds and few and (len(records.data) <= _FEW_BYTES or records.nbytes <= _FEW_BYTES):
        columns = _decode_few(records, kinds, limits, strict)
        if columns is not None:
            return columns

    decode = functools.partial(_decode_plain, kinds=kinds, limits=limits, strict=strict)
    return decode_plainly(records, "Example", strict, decode)


def _decode_plain(
    records: Records, kinds: Mapping[str, Kind] | None, limits: Limits, strict: bool
) -> dict[str, ValueLists]:
    starts, stops = optional_field(records.data, records.starts, records.stops, FIELD_1)
    require(stops == records.stops)
    entries = read_entries(records.data, starts, stops, limits)
    return decode_features(records.data, entries, kinds, strict)


def optional_field(
    data: Bytes, positions: Positions, ends: Positions, tag: int
) -> tuple[Positions, Positions]:
    """The content of the field at each position if it has `tag`, else an empty range there."""
    if len(data) < 2:
        return positions, positions
    starts, stops = contents_at(data, positions)
    found = (tags_at(data, positions) == tag) & (stops <= ends)
    return np.where(found, starts, positions), np.where(found, stops, positions)


def decode_features(
    data: Bytes, entries: Entries, kinds: Mapping[str, Kind] | None, strict: bool
) -> dict[str, ValueLists]:
    """Decodes the entries of plainly encoded `Features` messages."""
    try:
        forms, values = read_map_values(data, entries.values, entries.stops)
    except NonCanonicalEncoding as unusual:
        raise NonCanonicalEncoding(entries.owners[unusual.rows]) from None

    if kinds is None:
        keys = entries.all_keys()
        [table] = entries.tabulate(keys, forms)
        kinds = {
            key: kind for key, row in zip(keys, table, strict=True) if (kind := first_kind(row))
        }
    elif strict and not all(key in kinds for key in entries.keys):
        ids = entries.key_ids()
        undeclared = np.array([key not in kinds for key in entries.keys]).take(ids)
        undeclared &= hold_values(forms, values, entries.stops)
        if undeclared.any():
            owners = entries.owners[undeclared]
            raise NonCanonicalEncoding(
                owners, undeclared_key(entries.keys[ids[undeclared][owners.argmin()]])
            )

    groups = {kind: [key for key in kinds if kinds[key] == kind] for kind in Kind}
    keys = [key for group in groups.values() for key in group]
    tables = entries.tabulate(keys, forms, values, entries.stops)
    check_kinds(keys, [kinds[key] for key in keys], tables[0])
    columns: list[ValueLists] = []
    for kind, group in groups.items():
        if group:
            rows = slice(len(columns), len(columns) + len(group))
            columns += read_columns(data, kind, *(table[rows] for table in tables))
    by_key = dict(zip(keys, columns, strict=True))
    return {key: by_key[key] for key in kinds}


def undeclared_key(key: str) -> MismatchError:
    """The error for values that a strict decoder would leave behind."""
    return MismatchError("the record has values under this key, which is not declared", 0, (key,))


def check_kinds(keys: Sequence[str], kinds: Sequence[Kind], forms: Bytes) -> None:
    """Checks that each row of `forms` has the kind of its key, or none."""
    found = forms & KIND_BITS
    wrong = (found != np.array(kinds, np.uint8)[:, None]) & (found != 0)
    if wrong.any():
        columns = np.flatnonzero(wrong.any(axis=0))
        row = int(wrong[:, columns[0]].argmax())
        expected, other = kinds[row].name.lower(), Kind(int(found[row, columns[0]])).name.lower()
        reason = f"expected a list of {expected}, found a list of {other}"
        raise NonCanonicalEncoding(columns, MismatchError(reason, 0, (keys[row],)))


def _decode_few(
    records: Records, kinds: Mapping[str, Kind], limits: Limits, strict: bool
) -> dict[str, ValueLists] | None:
    """Decodes with protobuf. None leaves errors, and long lists, to the column decoder."""
    maps = []
    for payload in records:
        message = protos.parse("SequenceExample", payload)
        if message is None or protos.has_feature_lists(message):
            return None
        features = dict(message.features.feature)
        if not 0 < len(features) * len(records) <= limits.keys:
            return None
        if strict and (not features.keys() <= kinds.keys() or protos.is_foreign(message)):
            return None
        message.DiscardUnknownFields()
        maps.append(features)

    columns = {}
    for key, kind in kinds.items():
        items: list[Any] = []
        offsets, present = [0], []
        for features in maps:
            feature = features.get(key)
            field = feature is not None and feature.WhichOneof("kind")
            present.append(bool(field))
            count = 0
            if field:
                if protos.LIST_FIELDS[field] != kind:
                    return None
                holder = getattr(feature, field)
                count = len(values := holder.value)
                if field == "float_list":
                    # Python's floats would quieten a signalling NaN.
                    items.append(holder.SerializeToString()[-4 * count :])
                elif count * len(maps) > _FEW_ITEMS:
                    return None
                else:
                    items += values[:]
            offsets.append(offsets[-1] + count)
        complete = all(present)
        columns[key] = ValueLists(
            kind,
            _values_of(kind, items),
            np.array(offsets, np.int64),
            None if complete else np.array(present),
            offsets[1] if complete and len(maps) == 1 else None,
        )
    return columns


def _values_of(kind: Kind, items: list[Any]) -> Any:
    if kind is Kind.INT64:
        return np.array(items, np.int64)
    if kind is Kind.FLOAT:
        return np.frombuffer(bytearray().join(items), "<f4")
    return binary_array(b"".join(items), np.array([0, *map(len, items)], np.int64).cumsum())
