"""A running summary of what records hold under each key."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...records.errors import MismatchError
from ...records.example.decode import decode_sequence_examples, stored_keys
from ...records.example.protos import PayloadType, payload_type
from ...records.example.value_lists import Kind, ValueLists
from ...records.limits import Limits
from ...records.record_batch import Records
from .mixed_kinds import kind_marked, mixed_keys, separate_kinds, unmarked
from .string_kinds import Contents

# Decoding takes memory for every key in every record, whether it is there or not.
CELLS_AT_ONCE = 1 << 22
_FIRST_GROUP = 256
_VOTERS = 64


class Source(NamedTuple):
    """Where values are stored: under a key of the features, or of the feature lists."""

    key: str
    kind: Kind
    is_feature_list: bool = False


@dataclass
class KeyStatistics:
    """What was found at one source. A list is a record's values or, in a feature list, a step's.

    Attributes:
        records: The records that have the key.
        lengths: The least and the greatest length of a list.
        has_gaps: Whether some step has no kind.
    """

    records: int = 0
    lengths: set[int] = field(default_factory=set)
    has_gaps: bool = False
    contents: Contents = field(default_factory=Contents)

    def add(self, lists: ValueLists, records: int) -> None:
        """Takes in the lists of one group."""
        lengths = np.diff(lists.offsets)
        if lists.present is not None:
            lengths = lengths[lists.present]
        known = [*self.lengths, int(lengths.min()), int(lengths.max())]
        self.lengths = {min(known), max(known)}
        self.records += records
        if lists.kind is Kind.BYTES:
            self.contents.add(lists.values)


class Survey:
    """Summarises records a group at a time, in memory that does not grow with their number.

    A record that cannot be decoded is passed over, so that the reader can name it in its turn.

    Attributes:
        count: The number of records summarised.
        unreadable: The number passed over.
        mixed: The keys that hold more than one kind of list.
        kindless: The keys that had no kind in a whole group, and whether each is a feature list.
    """

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.count = self.unreadable = 0
        self.statistics: dict[Source, KeyStatistics] = {}
        self.mixed: set[str] = set()
        self.kindless: set[tuple[str, bool]] = set()
        self._kinds: dict[tuple[str, bool], Kind] = {}

    @property
    def payload(self) -> PayloadType:
        """What the records are."""
        if self.unreadable > self.count:
            return "other"
        has_lists = any(is_list for _, is_list in (*self._kinds, *self.kindless))
        return "sequence_example" if has_lists else "example"

    @property
    def is_surely_other(self) -> bool:
        """Whether so many records are not Examples that the rest need no look."""
        return self.unreadable > self.count + _FIRST_GROUP

    def add(self, records: Records) -> None:
        """Takes in more records."""
        while len(records) and not self.is_surely_other:
            most = max(CELLS_AT_ONCE // (len(self.statistics) + 1), 1)
            size = min(max(8 * (self.count + self.unreadable), _FIRST_GROUP), most)
            self._add_group(records[:size], frozenset())
            records = records[size:]

    def _add_group(self, records: Records, mixed: frozenset[str]) -> None:
        separated = separate_kinds(records, mixed)
        try:
            context, lists = decode_sequence_examples(separated, limits=self.limits, strict=True)
        except MismatchError as error:
            key = unmarked(str(error.path[0])) if error.path else None
            if key is not None and key not in mixed:
                self.mixed |= {key, *mixed_keys(records)}
                self._add_group(records, frozenset(self.mixed))
            elif len(records) == 1 and key is not None:
                # Its steps differ in kind. With the first kind declared, the reader says so.
                kind = kind_marked(str(error.path[0])) or Kind.BYTES
                stats = self._statistics_of(key, kind, True)
                stats.lengths = stats.lengths or {1}
                self.count += 1
            elif len(records) == 1 or self._is_foreign(records):
                self.unreadable += len(records)
            else:
                for half in (records[: len(records) // 2], records[len(records) // 2 :]):
                    self._add_group(half, mixed)
            return
        context_keys, list_keys = stored_keys(separated, self.limits)
        self.kindless |= {(key, False) for key in context_keys if key not in context}
        self.kindless |= {(key, True) for key in list_keys if key not in lists}
        count = len(records)
        for key, column in context.items():
            present = count if column.present is None else int(column.present.sum())
            self._statistics_of(key, column.kind, False).add(column, present)
        for key, steps in lists.items():
            stats = self._statistics_of(key, steps.steps.kind, True)
            stats.add(steps.steps, count if steps.present is None else int(steps.present.sum()))
            stats.has_gaps |= steps.steps.present is not None and not steps.steps.present.all()
        self.count += count
        self._check_key_count(records)

    def _is_foreign(self, records: Records) -> bool:
        voters = records[:: max(len(records) // _VOTERS, 1)]
        return len(records) > _VOTERS and not self.count and payload_type(voters) == "other"

    def _statistics_of(self, key: str, kind: Kind, is_feature_list: bool) -> KeyStatistics:
        source = Source(unmarked(key), kind, is_feature_list)
        if self._kinds.setdefault((source.key, is_feature_list), kind) is not kind:
            self.mixed.add(source.key)
        if source not in self.statistics:
            self.statistics[source] = KeyStatistics()
        return self.statistics[source]

    def _check_key_count(self, records: Records) -> None:
        if len(keys := self._kinds.keys() | self.kindless) > self.limits.keys:
            error = self.limits.refusal("keys", f"the records have {len(keys):,} distinct keys")
            error.index = len(records) - 1
            raise records.locate(error)
