"""Checks of an argument's type, for values that Python would quietly take for something else."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from .errors import Error, UsageError


def as_flag(name: str, value: Any, error: type[Error] = UsageError) -> bool:
    """A switch, given as a bool, 0, 1 or None. The text "no" would otherwise be true."""
    if value is None or (isinstance(value, numbers.Real | np.bool_) and value in (0, 1)):
        return bool(value)
    raise error(f"{name} must be True or False, not {value!r:.80}")


def as_count(name: str, value: Any, least: int, error: type[Error] = UsageError) -> int:
    """A whole number from `least` up."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise error(f"{name} must be a whole number from {least} up, not {value!r:.80}")
    return int(value)


def can_iterate(value: Any) -> bool:
    """Whether `for` takes it, as it does an object that has only `__getitem__`."""
    return isinstance(value, Iterable) or np.iterable(value)


def as_list(name: str, value: Any, error: type[Error] = UsageError) -> list[Any]:
    """The items of a collection whose order matters."""
    if isinstance(value, str | bytes) or not can_iterate(value):
        raise error(f"{name} must be a list, not {value!r:.80}")
    if isinstance(value, set | frozenset) and len(value) > 1:
        raise error(f"{name} must be a list, not a set, whose order varies")
    return list(value)


def require_kind(name: str, value: Any, kind: Any, what: str) -> None:
    """Refuses a value that is no instance of `kind`, which `what` puts in words."""
    if not isinstance(value, kind):
        raise UsageError(f"{name} must be {what}, not {value!r:.80}")


def require_one_of(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    """Refuses a value that is none of some words."""
    if not isinstance(value, str | None) or value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
