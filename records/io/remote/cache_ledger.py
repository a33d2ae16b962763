"""Keeping a folder of entries within a size, among processes that may be killed at any time.

SQLite holds the accounts, for its locks work on every platform and end with their process. An entry
is booked before its file is written, and its file is removed before it is struck off. So the
accounts may say too much, and never too little.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator

# What the accounts themselves take: at first, and for each entry.
_OWN_BYTES, _BYTES_PER_ENTRY = 48 << 10, 512
_LOCK_WAIT_SECONDS = 10
_TABLES = (
    "CREATE TABLE entries (name TEXT PRIMARY KEY, size INTEGER, used REAL) WITHOUT ROWID",
    "CREATE INDEX by_use ON entries (used)",
    "CREATE TABLE total AS SELECT 0 AS size",
    "PRAGMA user_version = 1",
)

# A fork must not inherit an open connection, whose locks it would believe to be its own.
_connected = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_connected.acquire,
        after_in_parent=_connected.release,
        after_in_child=_connected.release,
    )


class Ledger:
    """The entries in `folder`, which take at most `size` bytes; by default, half of the room."""

    def __init__(self, folder: str, size: int | None) -> None:
        self.folder, self._size = folder, size
        self._entries = os.path.join(folder, "entries")
        os.makedirs(folder, exist_ok=True)

    def path_of(self, name: str) -> str:
        """Where an entry's file is. The file's time is that of its last use."""
        return os.path.join(self._entries, name)

    def trim(self) -> None:
        """Removes what a larger size has left."""
        with self._accounts() as accounts:
            self._make_room(accounts, 0, float("inf"))

    def reserve(self, name: str, size: int, unused_since: float) -> bool:
        """Books an entry, if removing those that were not used since then makes room for it."""
        size += _BYTES_PER_ENTRY
        with self._accounts() as accounts:
            now = time.time()
            if accounts.execute("UPDATE entries SET used = ? WHERE name = ?", (now, name)).rowcount:
                return True
            if not self._make_room(accounts, size, unused_since):
                return False
            accounts.execute("INSERT INTO entries VALUES (?, ?, ?)", (name, size, now))
            accounts.execute("UPDATE total SET size = size + ?", (size,))
            return True

    def write(self, name: str, content: bytes) -> None:
        """Writes an entry's file, unless it was struck off meanwhile."""
        with self._accounts() as accounts:
            if accounts.execute("SELECT 1 FROM entries WHERE name = ?", (name,)).fetchone():
                os.makedirs(self._entries, exist_ok=True)
                # Not truncated, since others may be reading the same bytes from it.
                flags = os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0)
                with open(os.open(self.path_of(name), flags, 0o666), "wb") as file:
                    file.write(content)
                    file.truncate()

    def _make_room(self, accounts: sqlite3.Connection, size: int, unused_since: float) -> bool:
        (total,) = accounts.execute("SELECT size FROM total").fetchone()
        most = self._size or (total + shutil.disk_usage(self.folder).free) // 2
        oldest = "SELECT name, size, used FROM entries WHERE used < ? ORDER BY used LIMIT 1"
        while _OWN_BYTES + total + size > most:
            if not (row := accounts.execute(oldest, (unused_since,)).fetchone()):
                return False
            name, freed, booked = row
            with contextlib.suppress(FileNotFoundError):
                if (used := os.stat(self.path_of(name)).st_mtime) > booked:
                    accounts.execute("UPDATE entries SET used = ? WHERE name = ?", (used, name))
                    continue
                os.unlink(self.path_of(name))
            accounts.execute("DELETE FROM entries WHERE name = ?", (name,))
            accounts.execute("UPDATE total SET size = size - ?", (freed,))
            total -= freed
        return True

    @contextlib.contextmanager
    def _accounts(self) -> Iterator[sqlite3.Connection]:
        """The accounts, locked. If they are lost or damaged, the cache begins anew."""
        path = os.path.join(self.folder, "ledger.sqlite")
        os.makedirs(self.folder, exist_ok=True)
        with (
            _connected,
            contextlib.closing(
                sqlite3.connect(path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None)
            ) as accounts,
        ):
            try:
                accounts.execute("PRAGMA synchronous = OFF")
                accounts.execute("BEGIN IMMEDIATE")
                if not accounts.execute("PRAGMA user_version").fetchone()[0]:
                    shutil.rmtree(self._entries, ignore_errors=True)
                    for statement in _TABLES:
                        accounts.execute(statement)
                yield accounts
                accounts.execute("COMMIT")
            except sqlite3.DatabaseError as error:
                if not isinstance(error, sqlite3.OperationalError):
                    accounts.close()
                    os.unlink(path)
                raise
