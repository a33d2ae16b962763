"""Serialized `tf.train.Example`s and `SequenceExample`s to columns."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from ..buffers import binary_array
from ..core import kernels
from ..core.faults import Fault, FaultCode
from ..errors import LimitError, MismatchError, RecordError
from ..limits import DEFAULT_LIMITS, Limits
from ..record_batch import Records
from . import protos
from .value_lists import FeatureLists, Kind, ValueLists

Kinds = Mapping[str, Kind]

# Columns take memory for every key in every record, whether it is there or not.
_MOST_CELLS = 1 << 28


class FeatureListsError(MismatchError):
    """A record that was read as an Example is a SequenceExample with feature lists."""


def decode_examples(
    records: Records,
    kinds: Kinds | None = None,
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
    if kinds is None:
        kinds = _kinds_found(records, False, limits)[0]
    return _decode(records, kinds, None, limits, strict)[0]


def decode_sequence_examples(
    records: Records,
    context_kinds: Kinds | None = None,
    list_kinds: Kinds | None = None,
    *,
    limits: Limits = DEFAULT_LIMITS,
    strict: bool = False,
) -> tuple[dict[str, ValueLists], dict[str, FeatureLists]]:
    """Decodes the context and the feature lists of SequenceExamples.

    The arguments, the results and the errors are those of `decode_examples`.
    """
    if context_kinds is None or list_kinds is None:
        context, lists = _kinds_found(records, True, limits)
        context_kinds = context if context_kinds is None else context_kinds
        list_kinds = lists if list_kinds is None else list_kinds
    return _decode(records, context_kinds, list_kinds, limits, strict)


def decode_by_plan(records: Records, kinds: Kinds, plan: tuple[Any, ...], limits: Limits) -> Any:
    """What `kernels.assemble` makes of Examples, or None if anything is amiss."""
    most_keys = min(limits.keys, sys.maxsize)
    columns, _, _, fault = kernels.decode(
        records.data, records.starts, records.stops, kinds, None, False, most_keys
    )
    try:
        return None if fault else kernels.assemble(plan, columns)
    except MismatchError:
        return None


def stored_keys(records: Records, limits: Limits = DEFAULT_LIMITS) -> tuple[list[str], list[str]]:
    """The keys of the context and of the feature lists, those that never have a kind included."""
    context, lists, _ = _find_keys(records, True, limits)
    return list(context), list(lists)


def _find_keys(
    records: Records, with_lists: bool, limits: Limits
) -> tuple[dict[str, int], dict[str, int], int]:
    context, lists, entries, fault = kernels.find_keys(
        records.data, records.starts, records.stops, with_lists, min(limits.keys, sys.maxsize)
    )
    if fault is not None:
        raise records.locate(_error_for(fault, with_lists, limits))
    return context, lists, entries


def _kinds_found(records: Records, with_lists: bool, limits: Limits) -> list[Kinds]:
    *maps, entries = _find_keys(records, with_lists, limits)
    keys = max(map(len, maps))
    if keys * len(records) > max(_MOST_CELLS, 8 * entries):
        raise records.locate(
            LimitError(
                f"{len(records):,} records have {keys:,} distinct keys between them, too sparse "
                "to hold as columns; pass features= with the keys to read"
            )
        )
    return [{key: Kind(kind) for key, kind in sorted(found.items()) if kind} for found in maps]


def _decode(
    records: Records, kinds: Kinds, list_kinds: Kinds | None, limits: Limits, strict: bool
) -> tuple[dict[str, ValueLists], dict[str, FeatureLists]]:
    most_keys, with_lists = min(limits.keys, sys.maxsize), list_kinds is not None
    context, lists, with_unknown_fields, fault = kernels.decode(
        records.data, records.starts, records.stops, kinds, list_kinds, strict, most_keys
    )
    for row in with_unknown_fields if strict else ():
        if error := _loss_in(records[row], row, with_lists):
            raise records.locate(error)
    if fault is not None:
        raise records.locate(_error_for(fault, with_lists, limits))
    columns = dict(zip(kinds, map(_value_lists, kinds.values(), context), strict=False))
    if not list_kinds:
        return columns, {}
    return columns, {
        key: FeatureLists(_value_lists(kind, steps), offsets, present)
        for (key, kind), (steps, offsets, present) in zip(list_kinds.items(), lists, strict=True)
    }


def _value_lists(kind: Kind, column: tuple[Any, ...]) -> ValueLists:
    values, strings, offsets, present, width = column
    if strings is not None:
        values = binary_array(values, strings)
    return ValueLists(kind, values, offsets, present, width)


def _loss_in(record: bytes, row: int, with_lists: bool) -> MismatchError | None:
    """The error for a record whose unknown fields show that it is not what it is read as."""
    if (message := protos.parse("SequenceExample", record)) is None:
        return None
    if protos.is_foreign(message):
        return MismatchError(_expected(with_lists, "another kind of message"), row)
    if not with_lists and protos.has_feature_lists(message):
        keys = sorted(message.feature_lists.feature_list)[:5]
        found = f"a SequenceExample with the feature lists {keys}"
        return FeatureListsError(_expected(with_lists, found), row)
    return None


def _expected(with_lists: bool, found: str) -> str:
    return f"expected a tf.train.{'Sequence' * with_lists}Example, found {found}"


def _error_for(fault: Fault, with_lists: bool, limits: Limits) -> RecordError:
    code, row, key, expected, found = fault
    if code == FaultCode.MALFORMED:
        return MismatchError(_expected(with_lists, "bytes that are not one"), row)
    if code == FaultCode.TOO_MANY_KEYS:
        error = limits.refusal("keys", f"the records have {found:,} distinct keys or more")
        error.index = row
        return error
    if code == FaultCode.UNDECLARED:
        reason = "the record has values under this key, which is not declared"
    else:
        kinds = Kind(expected).name.lower(), Kind(found).name.lower()
        reason = "expected a list of {}, found a list of {}".format(*kinds)
    return MismatchError(reason, row, (key,))
