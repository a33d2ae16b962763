"""Showing examples, bytes and rate on a terminal, summed over all workers."""

from __future__ import annotations

import contextlib
import json
import secrets
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from ...records.io import atomic_files
from ...records.io.location import Location
from ...records.metadata.directory import read_json
from ..messages import format_size


class Progress:
    """One line on standard error. With `shown` None, it appears only on a terminal."""

    def __init__(self, shown: bool | None) -> None:
        self.shown = bool(sys.stderr and sys.stderr.isatty()) if shown is None else shown
        self._bar: Any = None
        self._stage: dict[str, Any] = {"desc": "Encoding", "unit": " examples", "unit_scale": True}
        self._bytes = 0

    def start(self, title: str, unit: str = "examples", total: int | None = None) -> None:
        """Begins a new stage."""
        self.close()
        self._stage = {"desc": title, "total": total, "unit": f" {unit}"}
        self._stage["unit_scale"] = unit == "examples"
        self.advance(0, 0)

    def advance(self, count: int, size: int) -> None:
        """Adds to the count and the bytes of this stage."""
        if not self.shown:
            return
        if self._bar is None:
            from tqdm import tqdm

            self._bar, self._bytes = tqdm(**self._stage, miniters=1), 0
        self._bytes += size
        self._bar.set_postfix_str(format_size(self._bytes), refresh=False)
        self._bar.update(count)

    def close(self) -> None:
        """Ends the stage."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    @contextlib.contextmanager
    def following(self, folder: Location) -> Iterator[None]:
        """Advances by what each `Reporter` posts in `folder`."""
        if not self.shown:
            yield
            return
        atomic_files.remove_tree(folder)
        stop = threading.Event()
        follower = threading.Thread(target=self._follow, args=(folder, stop), daemon=True)
        follower.start()
        try:
            yield
        finally:
            stop.set()
            follower.join()

    def _follow(self, folder: Location, stop: threading.Event) -> None:
        seen: dict[str, list[int]] = {}
        is_last = False
        while not is_last:
            is_last = stop.wait(_interval(folder))
            with contextlib.suppress(OSError):
                for name in atomic_files.names_in(folder):
                    count, size, is_done = seen.get(name, [0, 0, False])
                    if name.endswith(".json") and not is_done and (now := read_json(folder / name)):
                        self.advance(now[0] - count, now[1] - size)
                        seen[name] = now


class Reporter:
    """Posts one task's progress as a file, which works the same for every executor."""

    def __init__(self, folder: Location | None) -> None:
        self._folder = folder
        self._name = f"{secrets.token_hex(8)}.json"
        self._count = self._size = 0
        self._posted = time.monotonic()

    def advance(self, count: int, size: int) -> None:
        """Adds examples and their bytes."""
        self._count += count
        self._size += size
        if self._folder is not None and time.monotonic() - self._posted > _interval(self._folder):
            self.post(is_done=False)

    def post(self, *, is_done: bool) -> None:
        """Writes the totals so far."""
        if self._folder is not None:
            totals = [self._count, self._size, is_done]
            atomic_files.put(self._folder / self._name, json.dumps(totals).encode())
            self._posted = time.monotonic()


def _interval(folder: Location) -> float:
    return 0.25 if folder.is_local else 5.0
