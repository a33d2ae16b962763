"""Filling the layout of features from records that keep their values elsewhere.

A path may stand for another key, for one kind of a key, or for a feature list. A feature list
becomes a `Sequence` with an item for each step.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...features.feature_lists import ListKeys, fits_in_steps, presence_key, value_slots
from ...features.inference import Source
from ...features.inference.mixed_kinds import marked, separate_kinds, unmarked
from ...features.schema.layout import Leaf, Level, Maybe, Node, Repeated
from ...records.errors import MismatchError, SchemaError
from ...records.example.decode import decode_examples, decode_sequence_examples
from ...records.example.value_lists import FeatureLists, Kind, ValueLists, row_of
from ...records.limits import Limits
from ...records.record_batch import Records


@dataclass(frozen=True)
class MappedLeaf:
    """A leaf of the layout, the levels of lists above it, and where its values are stored."""

    leaf: Leaf
    above: tuple[Level, ...]
    source: Source

    @property
    def presence_key(self) -> str | None:
        """The key that marks the leaf's outermost list as present, if that is optional."""
        return presence_key(self.above)

    @property
    def is_under_its_key(self) -> bool:
        """Whether the values have the key that the layout gives them in an Example."""
        return self.source.key == self.leaf.values_key(len(self.above))


class KeyMapping:
    """Decodes records to the lists that `restore` expects.

    Args:
        sources: Where each path's values are stored, if not under the path itself.
        mixed: The keys that hold more than one kind of list.
        exact: The paths where an empty list may not pass for a missing value, nor the reverse.
        strict: Refuse values under a key that is neither read nor among `sources`.
    """

    def __init__(
        self,
        layout: Node,
        sources: Mapping[str, Source],
        *,
        mixed: Collection[str],
        has_feature_lists: bool,
        exact: Collection[str],
        strict: bool,
        limits: Limits,
    ) -> None:
        self._has_feature_lists, self._strict, self._limits = has_feature_lists, strict, limits
        self.leaves = [
            MappedLeaf(leaf, above, _source_of(leaf, above, sources))
            for leaf, above in value_slots(layout)
        ]
        flags = {mapped.presence_key for mapped in self.leaves}
        self._reads_all = strict and {mapped.source for mapped in self.leaves} >= {
            *sources.values()
        }
        self._exact = [
            mapped for mapped in self.leaves if mapped.above and mapped.leaf.key in exact
        ]
        known = list(sources.values()) if strict else []
        known += [mapped.source for mapped in self.leaves if mapped.leaf.key in sources]
        self._separated = {source.key for source in known if source.key in mixed}

        self._context: dict[str, Kind] = {}
        self._lists: dict[str, Kind] = {}
        for source in [*known, *(mapped.source for mapped in self.leaves)]:
            kinds = self._lists if source.is_feature_list else self._context
            kinds[self._key(source)] = source.kind
        claimed = set(self._context)
        self._stored_flags = set() if strict else {flag for flag in flags - claimed if flag}
        self._context |= dict.fromkeys(self._stored_flags, Kind.INT64)
        self._unseen = set()
        for mapped in self.leaves:
            if mapped.source.is_feature_list:
                _check_declaration(mapped)
                continue
            self._context |= dict.fromkeys(mapped.leaf.lengths_keys(len(mapped.above)), Kind.INT64)
            key = self._key(mapped.source)
            if has_feature_lists and mapped.leaf.key not in sources and key not in self._lists:
                self._unseen.add(mapped.leaf.key)
                self._lists[key] = mapped.leaf.kind
        self._is_direct = not (has_feature_lists or self._separated or flags - {None}) and all(
            mapped.is_under_its_key for mapped in self.leaves
        )

    def reads_all_as(self, list_keys: ListKeys) -> bool:
        """Whether the records hold just the features, where a write with these lists puts them."""
        lists = {m.leaf.key: m.source.key for m in self.leaves if m.source.is_feature_list}
        is_in_place = all(m.is_under_its_key or m.source.is_feature_list for m in self.leaves)
        return self._reads_all and not self._separated and is_in_place and lists == list_keys

    def _key(self, source: Source) -> str:
        return marked(source.key, source.kind) if source.key in self._separated else source.key

    def lists(self, records: Records) -> dict[str, ValueLists]:
        """The lists under every key of the layout."""
        context, steps = self._decode(separate_kinds(records, self._separated))
        self._check_absence(context, steps)
        if self._is_direct:
            return context

        lists: dict[str, ValueLists] = {}
        flags: dict[str, NDArray[np.bool_]] = {}
        for mapped in self.leaves:
            key, depth = self._key(mapped.source), len(mapped.above)
            # A key that the sample did not show may yet turn out to be a feature list.
            is_late = mapped.leaf.key in self._unseen and steps[key].offsets[-1]
            if is_late:
                _check_declaration(mapped)
            if is_late or mapped.source.is_feature_list:
                lists |= _from_steps(mapped, steps[key])
                present = steps[key].present
            else:
                lists[mapped.leaf.values_key(depth)] = context[key]
                lists |= {name: context[name] for name in mapped.leaf.lengths_keys(depth)}
                present = context[key].present
            if flag := mapped.presence_key:
                present = np.ones(len(records), np.bool_) if present is None else present
                flags[flag] = flags.get(flag, present) | present
        for flag, present in flags.items():
            lists[flag] = _flags(present, context[flag] if flag in self._stored_flags else None)
        return lists

    def _decode(self, records: Records) -> tuple[dict[str, ValueLists], dict[str, FeatureLists]]:
        limits, strict = self._limits, self._strict
        try:
            if self._has_feature_lists:
                return decode_sequence_examples(
                    records, self._context, self._lists, limits=limits, strict=strict
                )
            return decode_examples(records, self._context, limits=limits, strict=strict), {}
        except MismatchError as error:
            error.path = tuple(unmarked(str(key)) for key in error.path)
            raise

    def _check_absence(
        self, context: Mapping[str, ValueLists], steps: Mapping[str, FeatureLists]
    ) -> None:
        for mapped in self._exact:
            key, outer = self._key(mapped.source), mapped.above[0]
            found = steps[key] if mapped.source.is_feature_list else context[key]
            if isinstance(outer, Repeated) and not outer.optional and found.present is not None:
                _refuse(
                    ~found.present, mapped, "the record does not have it, and it is not optional"
                )
            if isinstance(mapped.above[-1], Maybe):
                values = found.steps if isinstance(found, FeatureLists) else found
                is_empty = np.diff(values.offsets) == 0
                is_empty &= True if values.present is None else values.present
                reason = "expected values or no key, found an empty list"
                _refuse(
                    is_empty, mapped, reason, found if isinstance(found, FeatureLists) else None
                )


def _source_of(leaf: Leaf, above: tuple[Level, ...], sources: Mapping[str, Source]) -> Source:
    key = leaf.values_key(len(above))
    source = sources.get(leaf.key)
    if source is None or not source.is_feature_list:
        source = sources.get(key, Source(key, leaf.kind))
    return source._replace(kind=leaf.kind)


def _check_declaration(mapped: MappedLeaf) -> None:
    if not fits_in_steps(mapped.above):
        raise SchemaError(
            f"{mapped.leaf.key!r} is a feature list, so declare it as a Sequence of what one step "
            "holds: a value, an optional value, or a list that is not optional"
        )


def _from_steps(mapped: MappedLeaf, lists: FeatureLists) -> dict[str, ValueLists]:
    leaf, depth, steps = mapped.leaf, len(mapped.above), lists.steps
    lengths = np.diff(steps.offsets)
    wrong = lengths != leaf.size if depth == 1 else lengths % leaf.size != 0
    if wrong.any():
        expected = f"{'a multiple of ' * (depth > 1)}{leaf.size} value{'s' * (leaf.size != 1)}"
        _refuse(wrong, mapped, f"expected {expected}, found {lengths[wrong.argmax()]}", lists)
    filled = {
        leaf.values_key(depth): ValueLists(leaf.kind, steps.values, steps.offsets[lists.offsets])
    }
    for key in leaf.lengths_keys(depth):
        filled[key] = ValueLists(Kind.INT64, lengths // leaf.size, lists.offsets)
    return filled


def _flags(has_key: NDArray[np.bool_], stored: ValueLists | None) -> ValueLists:
    """Which optional lists are present: those whose key is, unless the record has a flag."""
    values = has_key.astype(np.int64)
    if stored is not None:
        flagged = np.flatnonzero(np.diff(stored.offsets))
        values[flagged] = stored.values[stored.offsets[flagged]]
    return ValueLists(Kind.INT64, values, np.arange(len(values) + 1), width=1)


def _refuse(
    wrong: NDArray[np.bool_], mapped: MappedLeaf, reason: str, steps: FeatureLists | None = None
) -> None:
    """Raises for the first wrong record or, given `steps`, the first wrong step."""
    if wrong.any():
        at = int(wrong.argmax())
        if steps is None:
            raise MismatchError(reason, at, (mapped.leaf.key,))
        record = row_of(steps.offsets, at)
        raise MismatchError(reason, record, (mapped.leaf.key, at - int(steps.offsets[record])))
