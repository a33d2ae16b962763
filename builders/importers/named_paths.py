"""The files and folders that a source's paths and patterns name."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...records.errors import NotFoundError, UsageError
from ...records.io.location import Location
from .assign_splits import TRAIN
from .folders.scan import by_split, split_of_file
from .webdataset import is_shard

_BRACES = re.compile(r"\{(?:(?P<first>\d+)\.\.(?P<last>\d+)|(?P<words>[^{},]*,[^{}]*))\}")


def paths_of(source: Any) -> list[Path]:
    """What a path, a pattern, or a list of those names."""
    given = source if isinstance(source, list | tuple) and source else [source]
    return [path for each in given for path in _named_by(each)]


def _named_by(given: Any) -> list[Path]:
    """The file or folder at a path or, if there is none, those that it matches as a pattern."""
    if not isinstance(given, str | os.PathLike):
        raise UsageError(
            "expected a path, a list of paths, a table, or a dict of those by split, found "
            f"{type(given).__name__}; for examples or a dict of columns, use write()"
        )
    if not Location(given).is_local:
        raise UsageError(f"a source must be on this machine; download {given} first")
    path = os.path.expanduser(given)
    if found := [path] if os.path.exists(path) else sorted(glob.glob(path, recursive=True)):
        return list(map(Path, found))
    if braces := _BRACES.search(path):
        return [each for name in _spelled_out(braces) for each in _named_by(name)]
    raise NotFoundError(f"there is no file or folder {os.fspath(given)!r}")


def _spelled_out(braces: re.Match[str]) -> Iterator[str]:
    """A name with each thing that one pair of its braces stands for, as in a shell.

    >>> list(_spelled_out(_BRACES.search("a-{08..10}.tar")))
    ['a-08.tar', 'a-09.tar', 'a-10.tar']
    """
    before, after = braces.string[: braces.start()], braces.string[braces.end() :]
    if braces["words"]:
        return (before + word + after for word in braces["words"].split(","))
    first, last = ends = braces["first"], braces["last"]
    width = max(map(len, ends)) if any(re.match(r"0\d", end) for end in ends) else 1
    step = 1 if int(first) <= int(last) else -1
    return (f"{before}{n:0{width}}{after}" for n in range(int(first), int(last) + step, step))


def files_among(paths: list[Path]) -> list[Path]:
    """The paths, each of which must be a plain file."""
    for path in (path for path in paths if not path.is_file()):
        if path.is_dir():
            raise UsageError(f"{path} is a folder; name one folder, or one or more files")
        raise UsageError(f"{path} cannot be read twice, as a source is; save it as a file")
    return paths


def grouped(paths: list[Path]) -> dict[str, list[Path]]:
    """Files that were named one by one. Their names make splits only if there are several."""
    names = [path.name for path in paths]
    if all(map(is_shard, paths)):  # Shards may have only numbers, in a folder for each split.
        top = os.path.commonpath([os.path.abspath(path.parent) for path in paths])
        names = [os.path.relpath(path, top) for path in paths]
    splits = set(map(split_of_file, names))
    return {TRAIN: paths} if None in splits or len(splits) == 1 else by_split(paths, names)
