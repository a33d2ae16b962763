"""Digests of Python values that stay the same from one process to the next."""

from __future__ import annotations

import hashlib
import os
import pickle
import secrets
import stat
import types
from typing import Any

_PLAIN = {str, int, float, bool, bytes, type(None), tuple, list, dict}


def digest(value: Any) -> str:
    """Equal digests mean equal values. What cannot be pickled gets a digest that never recurs."""
    return _digest(value, with_files=False)


def digest_with_files(item: Any) -> str:
    """A digest of a work item that also changes with the local files and folders it names.

    One is named by an item that is a string, or by a path object anywhere in an item.
    """
    return _digest([item, isinstance(item, str) and _stamp(item)], with_files=True)


def _digest(value: Any, *, with_files: bool) -> str:
    hasher = hashlib.sha256()
    try:
        _Pickler(hasher, with_files).dump(value)
    except (pickle.PicklingError, TypeError, ValueError, AttributeError, RecursionError):
        return secrets.token_hex(16)
    return hasher.hexdigest()[:32]


class _Pickler(pickle.Pickler):
    def __init__(self, hasher: Any, with_files: bool) -> None:
        super().__init__(types.SimpleNamespace(write=hasher.update), protocol=4)
        # Without a memo, it does not matter whether two equal values are one object.
        self.fast = True
        self._with_files = with_files

    def persistent_id(self, value: Any) -> Any:
        if type(value) in _PLAIN:
            return None
        if isinstance(value, type):
            return value.__qualname__
        if isinstance(value, set | frozenset):
            return " ".join(sorted(_digest(each, with_files=self._with_files) for each in value))
        if isinstance(value, os.PathLike):
            return f"{os.fspath(value)!r} {self._with_files and _stamp(value)}"
        return None


def _stamp(path: Any) -> tuple[int, int] | None:
    try:
        result = os.stat(path)
    except (OSError, ValueError):
        return None
    # A folder's time changes when it gains or loses a file.
    is_stored = stat.S_ISREG(result.st_mode) or stat.S_ISDIR(result.st_mode)
    return (result.st_size, result.st_mtime_ns) if is_stored else None
