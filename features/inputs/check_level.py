"""Settings that hold for the length of one write."""

from __future__ import annotations

import contextlib
import contextvars
import warnings
from collections.abc import Iterator
from typing import Literal, get_args

from ...records.errors import DataWarning, UsageError

CheckLevel = Literal["structure", "decode"]

_level: contextvars.ContextVar[CheckLevel] = contextvars.ContextVar("level", default="structure")
_said: contextvars.ContextVar[set[str] | None] = contextvars.ContextVar("said", default=None)


@contextlib.contextmanager
def checking(level: CheckLevel) -> Iterator[None]:
    """Sets how closely media is checked, and starts a scope for `warn_once` if none is open.

    Args:
        level: "structure" checks headers, sizes, end markers and checksums. "decode" also
            decodes every file.
    """
    if level not in get_args(CheckLevel):
        raise UsageError(f"check must be 'structure' or 'decode', not {level!r}")
    said = _said.get()
    level_token, said_token = _level.set(level), _said.set(set() if said is None else said)
    try:
        yield
    finally:
        _level.reset(level_token)
        _said.reset(said_token)


def check_level() -> CheckLevel:
    """How closely media is being checked."""
    return _level.get()


def warn_once(message: str) -> None:
    """Gives a `DataWarning`, unless this write has already given the same one."""
    said = _said.get()
    if said is not None:
        if message in said:
            return
        said.add(message)
    warnings.warn(message, DataWarning, stacklevel=2)
