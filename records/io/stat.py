"""What tells one version of a file from another."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

# Google's `etag` also changes with an object's metadata, and its `generation` does not.
_VERSION_FIELDS = (
    "generation",
    "ETag",
    "etag",
    "mtime",
    "LastModified",
    "Last-Modified",
    "created",
)


@dataclass(slots=True, eq=False)
class Stat:
    """A file's size, and a stamp that changes when the file is rewritten.

    A local file that was swapped for one of the same size and time differs in both `inode` and
    `ctime`. One alone says nothing: mounts of buckets renumber files, and `chmod` sets the time.
    """

    size: int
    version: str
    inode: int = 0
    ctime: int = 0

    @classmethod
    def of(cls, result: os.stat_result) -> Stat:
        """The size and stamp of a local file."""
        return cls(result.st_size, str(result.st_mtime_ns), result.st_ino, result.st_ctime_ns)

    @classmethod
    def told(cls, info: Mapping[str, Any]) -> Stat:
        """The same from fsspec's description of a file. A size that it lacks is -1."""
        version = next((str(info[field]) for field in _VERSION_FIELDS if info.get(field)), "")
        return cls(-1 if info["size"] is None else int(info["size"]), version)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Stat)
            and (self.size, self.version) == (other.size, other.version)
            and (self.inode == other.inode or self.ctime == other.ctime)
        )

    def __hash__(self) -> int:
        return hash((self.size, self.version))


class VersionError(Exception):
    """A remote object is no longer the version that was asked for."""
