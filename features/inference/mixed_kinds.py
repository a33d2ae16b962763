"""Keys that hold one kind of list in some records and another in others.

A column has one kind, so each kind is moved to a key of its own before the records are decoded.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import Any

from ...records.example import protos
from ...records.example.value_lists import Kind
from ...records.record_batch import Records

_MARK = "\0kind\0"


def marked(key: str, kind: Kind) -> str:
    """The key that `separate_kinds` gives to lists of `kind`."""
    return f"{key}{_MARK}{kind.name}"


def unmarked(key: str) -> str:
    """The key as it is stored."""
    return key.partition(_MARK)[0]


def kind_marked(key: str) -> Kind | None:
    """The kind that a `marked` key stands for."""
    return Kind.__members__.get(key.partition(_MARK)[2])


def mixed_keys(records: Records) -> set[str]:
    """The keys under which these records hold more than one kind of list."""
    found: set[tuple[str, bool, Kind | None]] = set()
    for payload in records:
        if (message := protos.parse("SequenceExample", payload)) is not None:
            found.update((k, False, _kind_of(f)) for k, f in message.features.feature.items())
            for key, steps in message.feature_lists.feature_list.items():
                found.update((key, True, _kind_of(step)) for step in steps.feature)
    kinds = Counter((key, is_list) for key, is_list, kind in found if kind)
    return {key for (key, _), count in kinds.items() if count > 1}


def separate_kinds(records: Records, keys: Collection[str]) -> Records:
    """The same records, with what they hold under `keys` moved to `marked` keys."""
    if not keys:
        return records
    moved = Records.of(_separated(payload, keys) for payload in records)
    return Records(moved.data, moved.starts, moved.stops, records.origins)


def _separated(payload: bytes, keys: Collection[str]) -> bytes:
    message = protos.parse("SequenceExample", payload)
    if message is None:
        return payload
    context, lists = message.features.feature, message.feature_lists.feature_list
    for entries, kind_of in ((context, _kind_of), (lists, lambda f: _kind_of_steps(f.feature))):
        for key in [key for key in entries if key in keys]:
            if kind := kind_of(entries[key]):
                _move(entries, key, kind)
    return bytes(message.SerializeToString())


def _kind_of(feature: Any) -> Kind | None:
    return protos.LIST_FIELDS.get(feature.WhichOneof("kind"))


def _kind_of_steps(steps: Any) -> Kind | None:
    """The kind of the first step that has values. Empty steps of other kinds lose theirs."""
    typed = [step for step in steps if _kind_of(step)]
    filled = [step for step in typed if getattr(step, step.WhichOneof("kind")).value]
    kind = _kind_of((filled or typed)[0]) if typed else None
    for step in typed:
        if _kind_of(step) is not kind and not getattr(step, step.WhichOneof("kind")).value:
            step.Clear()
    return kind


def _move(entries: Any, key: str, kind: Kind) -> None:
    entries[marked(key, kind)].CopyFrom(entries[key])
    del entries[key]
