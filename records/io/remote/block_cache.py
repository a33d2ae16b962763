"""Blocks of remote objects, kept on a local disk.

An entry is one block, named after the object's address, its version and the block's number, so no
entry ever changes. It is a row of pages, each followed by a CRC-32C that also covers that name and
the page's number. A page that is missing, torn or damaged is a miss, so readers take no lock.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import sqlite3
import time
import warnings
from collections.abc import Iterator

import google_crc32c

from ...errors import DataWarning, UsageError
from ..stat import Stat
from .cache_ledger import Ledger

BLOCK_BYTES = 1 << 20
_PAGE_BYTES = 16 << 10
_CRC_BYTES = 4
_STORED_PAGE_BYTES = _PAGE_BYTES + _CRC_BYTES
# A cache that had no room is not asked again for so long.
_REST_SECONDS = 30


class BlockCache:
    """A folder that any number of processes fill and read, and that stays within `size` bytes.

    Room is made by removing what nobody has used since this object was made, the oldest first.
    What this run uses stays: epochs come round, so a block that gave way would be needed again
    before the one that took its place.
    """

    def __init__(self, folder: str, size: int | None) -> None:
        self._since, self._resting_until, self._has_warned = time.time(), 0.0, False
        try:
            self.ledger = Ledger(os.path.join(folder, "recordloom-blocks"), size)
            with self._tolerating():
                self.ledger.trim()
        except OSError as error:
            raise UsageError(f"cache_dir {folder} cannot be used: {error}") from error

    def reserve(self, name: str, size: int) -> bool:
        """Whether there is room for an entry, which is then set aside."""
        if time.time() < self._resting_until:
            return False
        with self._tolerating():
            if self.ledger.reserve(name, size, self._since):
                return True
        self._resting_until = time.time() + _REST_SECONDS
        return False

    def write(self, name: str, content: bytes) -> None:
        """Stores an entry that was reserved, if the disk allows."""
        with self._tolerating():
            self.ledger.write(name, content)

    @contextlib.contextmanager
    def _tolerating(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self._resting_until = time.time() + _REST_SECONDS
            self.warn(f"{self.ledger.folder} cannot be written: {error}")

    def warn(self, reason: str) -> None:
        """Says, once, why something is not cached."""
        if not self._has_warned:
            self._has_warned = True
            message = f"what the cache lacks is fetched each time, since {reason}"
            warnings.warn(message, DataWarning, stacklevel=2)


class CachedObject:
    """What a cache holds of one version of an object."""

    def __init__(self, cache: BlockCache, name: str, version: Stat) -> None:
        self._cache, self._size = cache, version.size
        identity = repr((name, version.size, version.version))
        self._key = hashlib.sha256(identity.encode()).hexdigest()[:32]

    def entry(self, number: int) -> str:
        """The name of a block's entry."""
        return f"{self._key}-{number}"

    def extent(self, number: int) -> tuple[int, int]:
        """A block's range in the object."""
        return number * BLOCK_BYTES, min((number + 1) * BLOCK_BYTES, self._size)

    def cut(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """A range in parts, each of which lies in one block."""
        for low in range(start - start % BLOCK_BYTES, stop, BLOCK_BYTES):
            yield max(low, start), min(low + BLOCK_BYTES, stop)

    def read(self, start: int, stop: int) -> bytes | None:
        """A range, if all of it is here and intact."""
        parts = []
        for low, high in self.cut(start, stop):
            if (part := self._read_in_block(low, high)) is None:
                return None
            parts.append(part)
        return b"".join(parts)

    def _read_in_block(self, start: int, stop: int) -> bytes | None:
        number, offset = divmod(start, BLOCK_BYTES)
        first, skipped = divmod(offset, _PAGE_BYTES)
        count = -(-(skipped + stop - start) // _PAGE_BYTES)
        path = self._cache.ledger.path_of(self.entry(number))
        try:
            with open(path, "rb", buffering=0) as file:
                file.seek(first * _STORED_PAGE_BYTES)
                stored = file.read(count * _STORED_PAGE_BYTES)
        except OSError:
            return None
        pages = []
        for page, at in enumerate(range(0, len(stored), _STORED_PAGE_BYTES), first):
            end = min(at + _STORED_PAGE_BYTES, len(stored))
            pages.append(stored[at : end - _CRC_BYTES])
            if stored[end - _CRC_BYTES : end] != self._crc(number, page, pages[-1]):
                return None
        with contextlib.suppress(OSError):
            os.utime(path, (time.time(),) * 2)
        data = b"".join(pages)[skipped : skipped + stop - start]
        return data if len(data) == stop - start else None

    def _crc(self, number: int, page: int, content: bytes) -> bytes:
        seed = google_crc32c.value(f"{self.entry(number)}-{page}".encode())
        return int(google_crc32c.extend(seed, content)).to_bytes(_CRC_BYTES, "little")

    def reserve(self, number: int) -> bool:
        """Whether the cache has room for a block, which is then set aside."""
        start, stop = self.extent(number)
        pages = -((start - stop) // _PAGE_BYTES)
        return self._cache.reserve(self.entry(number), stop - start + pages * _CRC_BYTES)

    def write(self, number: int, block: bytes) -> None:
        """Stores a block that was reserved."""
        parts: list[bytes] = []
        for page, at in enumerate(range(0, len(block), _PAGE_BYTES)):
            content = block[at : at + _PAGE_BYTES]
            parts += content, self._crc(number, page, content)
        self._cache.write(self.entry(number), b"".join(parts))
