"""Digests of Python values that stay the same from one process to the next."""

from __future__ import annotations

import hashlib
import itertools
import os
import pickle
import re
import secrets
import stat
import types
from collections.abc import Callable, Iterator
from typing import Any

from ...records.metadata.manifest import OWN_FOLDER, WORK_MARK

_SCALARS = {str, int, float, bool, bytes, type(None)}
_CONTAINERS = {tuple, list, dict}
_SHORT = 16

# An item may name the root of a huge source, which would take long to go through.
_MOST_ENTRIES = 100_000
_OWN_FOLDER = re.compile(f"{WORK_MARK}|{OWN_FOLDER}")

Folders = dict[str, str]


def digest(value: Any) -> str:
    """Equal digests mean equal values. What cannot be pickled gets a digest that never recurs."""
    return _digest(value, None)


def digest_with_files(item: Any, folders: Folders) -> str:
    """A digest of a work item that also changes with the local files and folders it names.

    One is named by an item that is a string, or by a path object anywhere in an item.

    Args:
        folders: Keeps the stamps of folders, so that one named by many items is walked once.
    """
    return _digest([item, isinstance(item, str) and _stamp(item, folders)], folders)


def _digest(value: Any, folders: Folders | None) -> str:
    try:
        return _Digester(folders).digest(value)
    except (pickle.PicklingError, TypeError, ValueError, AttributeError, RecursionError):
        return secrets.token_hex(16)


class _Digester:
    """Hashes a pickle in which each object or long container stands as its own digest.

    So what many others refer to is gone through once, and yet, unlike with pickle's memo, it does
    not matter whether two equal values are one object.
    """

    def __init__(self, folders: Folders | None) -> None:
        self._folders = folders
        # Values are held so that their ids stay theirs. None marks a digest in the making.
        self._known: dict[int, tuple[Any, str | None]] = {}

    def digest(self, value: Any) -> str:
        if id(value) not in self._known:
            self._known[id(value)] = value, None
            hasher = hashlib.sha256()
            _Pickler(hasher, self._stand_in).dump(value)
            self._known[id(value)] = value, hasher.hexdigest()[:32]
        if (found := self._known[id(value)][1]) is None:
            raise ValueError("a value holds itself")
        return found

    def _stand_in(self, value: Any, is_root: bool) -> str | None:
        if isinstance(value, type):
            return value.__qualname__
        if isinstance(value, os.PathLike):
            stamp = self._folders is not None and _stamp(os.fsdecode(value), self._folders)
            return f"{os.fspath(value)!r} {stamp}"
        if not is_root:
            return self.digest(value)
        if isinstance(value, set | frozenset):
            return " ".join(sorted(map(self.digest, value)))
        return None


class _Pickler(pickle.Pickler):
    def __init__(self, hasher: Any, stand_in: Callable[[Any, bool], str | None]) -> None:
        super().__init__(types.SimpleNamespace(write=hasher.update), protocol=4)
        self.fast = True
        self._stand_in, self._is_at_root = stand_in, True

    def persistent_id(self, value: Any) -> str | None:
        is_root, self._is_at_root = self._is_at_root, False
        if type(value) in _SCALARS or (type(value) in _CONTAINERS and len(value) <= _SHORT):
            return None
        return self._stand_in(value, is_root)


def _stamp(path: str, folders: Folders) -> object:
    if not os.path.isdir(path):
        return _file_stamp(path)
    if path not in folders:
        below = itertools.islice(_paths_below(path), _MOST_ENTRIES)
        folders[path] = digest([(each, _file_stamp(each)) for each in below])
    return folders[path]


def _paths_below(folder: str) -> Iterator[str]:
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        # A build may keep its own work among its sources.
        subfolders[:] = sorted(name for name in subfolders if not _OWN_FOLDER.search(name))
        yield from (os.path.join(parent, name) for name in [*subfolders, *sorted(names)])


def _file_stamp(path: str) -> tuple[int, int] | None:
    try:
        result = os.stat(path)
    except (OSError, ValueError):
        return None
    return (result.st_size, result.st_mtime_ns) if stat.S_ISREG(result.st_mode) else None
