"""Python dicts with the same keys, on their way to becoming columns."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from .snapshots import are_constant, deep_copy

_FEW_KEYS = 4


@dataclass(slots=True)
class DictRows:
    """The values of one dict, then those of the next, and so on.

    It is the snapshot of a list of dicts, since a copy of each would take longer to make, and
    longer still for the garbage collector to visit.
    """

    names: tuple[str, ...]
    values: list[Any]

    @classmethod
    def of(cls, rows: list[Any], names: tuple[str, ...]) -> DictRows | None:
        """The cells of `rows`, if all are plain dicts whose keys are exactly `names`."""
        if not names or not _may_have_exactly(rows, names):
            return None
        values = map(operator.itemgetter(*names), rows)
        try:
            return cls(names, joined(values) if len(names) > 1 else list(values))
        except KeyError:
            return None

    def __len__(self) -> int:
        return len(self.values) // len(self.names)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        rows = zip(*self.by_name().values(), strict=True)
        return (dict(zip(self.names, row, strict=True)) for row in rows)

    def by_name(self) -> dict[str, list[Any]]:
        """The values under each name."""
        step = len(self.names)
        return {name: self.values[at::step] for at, name in enumerate(self.names)}

    def detach(self) -> None:
        """Replaces each value that could change with a copy."""
        step = len(self.names)
        for at in range(step):
            if not are_constant(column := self.values[at::step]):
                self.values[at::step] = map(deep_copy, column)


def transposed(rows: list[Any], names: tuple[str, ...]) -> dict[str, list[Any]] | None:
    """The columns of `rows`, if all are plain dicts whose keys are exactly `names`."""
    if len(names) > _FEW_KEYS:
        # Reading each dict once, whole, is kinder to the cache than a pass for each key.
        cells = DictRows.of(rows, names)
        return None if cells is None else cells.by_name()
    if _may_have_exactly(rows, names):
        with contextlib.suppress(KeyError):
            return {name: list(map(operator.itemgetter(name), rows)) for name in names}
    return None


def _may_have_exactly(rows: list[Any], names: tuple[str, ...]) -> bool:
    """If so, and no row lacks a name, then no row has another key."""
    # A subclass such as defaultdict could make up a value for a key that it lacks.
    are_plain = operator.countOf(map(type, rows), dict) == len(rows)
    return are_plain and sum(map(len, rows)) == len(rows) * len(names)


def joined(lists: Iterable[Iterable[Any]]) -> list[Any]:
    """The items of all lists. Faster than `itertools.chain`, which takes them one at a time."""
    return functools.reduce(operator.iadd, lists, [])
