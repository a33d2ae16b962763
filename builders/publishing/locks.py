"""One writer at a time for each dataset, with no lock left standing by a killed one."""

from __future__ import annotations

import contextlib
import json
import os
import re
import secrets
import socket
import threading
import time
from typing import Any, Protocol

from ...records.errors import BuildError, DatasetError
from ...records.io import atomic_files
from ...records.io.location import Location
from ...records.metadata.directory import read_json

RENEWAL_SECONDS = 30
LEASE_SECONDS = 300

# The tokens of this process's leases that it could not remove, which need not keep it waiting.
_given_up: set[str] = set()


class Lock(Protocol):
    """A lock that this process has taken."""

    def is_held(self) -> bool:
        """Whether it is still this process's."""

    def release(self) -> None:
        """Gives it up and removes its file."""


def take_lock(folder: Location, dataset: Location) -> Lock:
    """Takes the lock in `folder`, or raises `BuildError` at once if another write has it."""
    # A lease in a local folder is that of a machine on which `flock` does not work.
    if folder.is_local and not _lease_numbers(folder):
        with contextlib.suppress(_NoFileLocksError):
            return _FileLock(folder / "lock", dataset)
    return _Lease(folder, dataset)


def is_lock(name: str) -> bool:
    """Whether a name in the lock's folder is that of a lock."""
    return name.partition("-")[0] == "lock"


def _lease_numbers(folder: Location) -> list[int]:
    matches = (re.fullmatch(r"lock-(\d+)", name) for name in atomic_files.names_in(folder))
    return sorted(int(match[1]) for match in matches if match)


class _NoFileLocksError(Exception):
    """This system, or this file system, has no `flock`."""


class _FileLock:
    """The kernel's lock, which ends with its process."""

    def __init__(self, location: Location, dataset: Location) -> None:
        try:
            import fcntl
        except ImportError:
            raise _NoFileLocksError from None

        self._location, self._token = location, secrets.token_hex(8).encode()
        # The last holder removes the file and its folder, perhaps between any two steps here.
        while True:
            os.makedirs(os.path.dirname(location.path), exist_ok=True)
            try:
                self._descriptor = os.open(location.path, os.O_RDWR | os.O_CREAT, 0o666)
            except FileNotFoundError:
                continue
            try:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(self._descriptor)
                raise BuildError(
                    f"another write into {dataset} is running; wait for it, or use another path"
                ) from None
            except OSError:
                os.close(self._descriptor)
                atomic_files.remove(location)
                raise _NoFileLocksError from None
            with contextlib.suppress(OSError):  # A full disk is for the write to report.
                os.write(self._descriptor, self._token)
            if self.is_held():
                return
            os.close(self._descriptor)

    def is_held(self) -> bool:
        try:
            if os.path.samestat(os.fstat(self._descriptor), os.stat(self._location.path)):
                return True
            # Some mounts give a file a new inode number each time that it is looked up.
            return self._location.read_bytes() == self._token
        except FileNotFoundError:
            return False

    def release(self) -> None:
        try:
            if self.is_held():
                atomic_files.remove(self._location)
        finally:
            os.close(self._descriptor)


class _Lease:
    """A numbered file made by exclusive create, which lapses unless its holder renews it.

    A lapsed lease is taken over by creating the next number, so only one taker can win.
    """

    def __init__(self, folder: Location, dataset: Location) -> None:
        self._folder = folder
        self._token = secrets.token_hex(8)
        self._holder = {"host": _host(), "pid": os.getpid(), "token": self._token}
        self._number = max(self._numbers(), default=-1) + 1
        self._refuse_if_others_live(dataset)
        try:
            # If the answer is lost and the client asks again, it finds this very lease there.
            with contextlib.suppress(FileExistsError):
                atomic_files.put_new(self._file(self._number), self._content())
            if not self._is_own_file():
                raise BuildError(f"another write into {dataset} has just started")
            self._refuse_if_others_live(dataset)
        except BaseException:
            _given_up.add(self._token)
            with contextlib.suppress(Exception):
                if self._is_own_file():
                    atomic_files.remove(self._file(self._number))
            raise
        self._released = threading.Event()
        self._renewer = threading.Thread(target=self._renew, daemon=True)
        self._renewer.start()

    def is_held(self) -> bool:
        return max(self._numbers(), default=-1) == self._number and self._is_own_file()

    def _is_own_file(self) -> bool:
        holder = _holder_of(self._file(self._number))
        return holder is not None and holder["token"] == self._token

    def release(self) -> None:
        self._released.set()
        self._renewer.join()
        try:
            if self.is_held():
                for number in self._numbers():
                    atomic_files.remove(self._file(number))
        except BaseException:
            _given_up.add(self._token)
            raise

    def _file(self, number: int) -> Location:
        return self._folder / f"lock-{number}"

    def _numbers(self) -> list[int]:
        return _lease_numbers(self._folder)

    def _content(self) -> bytes:
        return json.dumps(self._holder | {"renewed": time.time()}).encode()

    def _renew(self) -> None:
        while not self._released.wait(RENEWAL_SECONDS):
            # A renewal that fails is tried again; the holder checks before it publishes.
            with contextlib.suppress(Exception):
                if self.is_held():
                    atomic_files.put(self._file(self._number), self._content())

    def _refuse_if_others_live(self, dataset: Location) -> None:
        for number in self._numbers():
            holder = _holder_of(self._file(number))
            if holder and holder["token"] != self._token and _is_live(holder):
                raise BuildError(
                    f"another write into {dataset} is running, as process {holder['pid']} on "
                    f"{holder['host']}; if that has died, its lock lapses within "
                    f"{LEASE_SECONDS // 60} minutes, or you can delete {self._file(number)}"
                )


def _holder_of(file: Location) -> dict[str, Any] | None:
    try:
        holder: dict[str, Any] | None = read_json(file)
    except DatasetError:
        if not file.is_local:
            raise
        # A local file is made first and filled afterwards, and a kill can come between.
        return {"host": "?", "pid": "?", "token": "", "renewed": os.path.getmtime(file.path)}
    return holder


def _host() -> str:
    """Names the place within which a process id means one process, such as a container."""
    with contextlib.suppress(OSError):
        return f"{socket.gethostname()} ({os.readlink('/proc/self/ns/pid')})"
    return socket.gethostname()


def _is_live(holder: dict[str, Any]) -> bool:
    if holder["token"] in _given_up:
        return False
    if holder["host"] == _host() and os.name == "posix":
        try:
            os.kill(holder["pid"], 0)
        except ProcessLookupError:
            return False
        except PermissionError:
            pass
    return bool(time.time() - holder["renewed"] < LEASE_SECONDS)
