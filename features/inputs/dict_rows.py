"""Python dicts with the same keys, on their way to becoming columns."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Iterable
from typing import Any


def transposed(rows: list[Any], names: tuple[str, ...]) -> dict[str, list[Any]] | None:
    """The columns of `rows`, if all are plain dicts whose keys are exactly `names`."""
    # A subclass such as defaultdict could make up a value for a key that it lacks.
    are_plain = operator.countOf(map(type, rows), dict) == len(rows)
    if are_plain and sum(map(len, rows)) == len(rows) * len(names):
        with contextlib.suppress(KeyError):
            return {name: list(map(operator.itemgetter(name), rows)) for name in names}
    return None


def joined(lists: Iterable[Iterable[Any]]) -> list[Any]:
    """The items of all lists. Faster than `itertools.chain`, which takes them one at a time."""
    return functools.reduce(operator.iadd, lists, [])
