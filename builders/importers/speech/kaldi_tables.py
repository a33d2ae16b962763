"""The files of a Kaldi directory in a temporary database, which joins them at any size."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from pathlib import Path

from ....records.errors import SourceError
from ...messages import brief
from .utterances import TEXT, keyed_lines

SEGMENTS, SOUNDS, MATRICES = "segments", "wav.scp", "feats.scp"


def is_command(entry: str) -> bool:
    """Whether Kaldi would hand an entry to the shell.

    >>> is_command("sox a.sph -t wav - |"), is_command("a.wav")
    (True, False)
    """
    return entry.startswith("|") or entry.endswith("|")


class KaldiTables:
    """The lines of a directory's files, by their ids.

    Attributes:
        leader: The file that lists the utterances.
        commands: By file, how many of its entries are commands.
    """

    def __init__(self, files: dict[str, Path], encoding: str) -> None:
        self.files, self.leader = files, next(iter(files))
        self.commands = dict.fromkeys((SOUNDS, MATRICES), 0)
        # With no name, SQLite keeps a few megabytes in memory and the rest in a temporary file.
        self._database = sqlite3.connect("", check_same_thread=False)
        try:
            for name in files:
                self._load(name, encoding)
            for name in files.keys() & {TEXT, MATRICES}:
                for where, key, _ in self.lines(name, without=self.leader):
                    raise SourceError(f"{where}: {self.leader} has no utterance {brief(key)}")
        except BaseException:
            self.close()
            raise

    def _load(self, name: str, encoding: str) -> None:
        self._database.execute(f'CREATE TABLE "{name}" (line INTEGER PRIMARY KEY, id UNIQUE, rest)')
        for number, key, rest in keyed_lines(self.files[name], encoding):
            if not rest and name != TEXT:
                raise SourceError(
                    f"{self._place(name, number)}: expected an id, a space and a value, found "
                    f"only {brief(key)}"
                )
            try:
                self._database.execute(
                    f'INSERT INTO "{name}" VALUES (?, ?, ?)', (number, key, rest)
                )
            except sqlite3.IntegrityError:
                here, (before, _) = self._place(name, number), self.find(name, key)
                raise SourceError(f"{here}: {brief(key)} is also at {before}") from None
            if name in self.commands:
                self.commands[name] += is_command(rest)

    def _place(self, name: str, number: int) -> str:
        return f"{self.files[name]}, line {number}"

    def lines(self, name: str, without: str | None = None) -> Iterator[tuple[str, str, str]]:
        """The place, id and rest of a file's lines, or of those whose ids another file lacks."""
        condition = f'WHERE id NOT IN (SELECT id FROM "{without}")' if without else ""
        query = f'SELECT line, id, rest FROM "{name}" {condition} ORDER BY line'
        return ((self._place(name, n), key, rest) for n, key, rest in self._database.execute(query))

    def find(self, name: str, key: str | None) -> tuple[str, str | None]:
        """The place and the rest of the line with an id. The rest is None if there is none."""
        query = f'SELECT line, rest FROM "{name}" WHERE id = ?'
        found = self._database.execute(query, (key,)).fetchone() if name in self.files else None
        return (self._place(name, found[0]), found[1]) if found else ("", None)

    def count_lacking(self, name: str) -> int:
        """How many utterances a file has no line for."""
        return sum(1 for _ in self.lines(self.leader, without=name))

    def close(self) -> None:
        """Deletes the database."""
        self._database.close()
