"""The locked folder in which one write does its work."""

from __future__ import annotations

import hashlib
import os
import secrets
import tempfile

from ...records.errors import BuildError, ExistsError, UsageError
from ...records.io import atomic_files
from ...records.io.location import Location
from ...records.metadata.directory import INFO_FILE, Directory, read_directory
from ...records.metadata.manifest import JOURNAL_FILE, OWN_FOLDER, WORK_MARK
from .locks import is_lock, take_lock

WORK_FOLDER = "work"
_SCRATCH = "scratch"

# What a desktop or a file system leaves in a folder that its user would call empty.
_CLUTTER = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", ".gitkeep", ".ipynb_checkpoints"}


class Workspace:
    """Holds a dataset's lock, and the files of a write until they are published.

    Attributes:
        location: The dataset's directory.
        target: Where the dataset's files are put. A new local dataset is put together beside
            `location` and then renamed; any other is changed in place.
        staging: The folder for finished files that wait to be moved to `target`.
        scratch: The folder for encoded examples, which a build keeps in order to resume.
    """

    def __init__(self, location: Location, work_dir: Location | None, *, resumable: bool) -> None:
        if work_dir is not None and atomic_files.is_within(work_dir, location):
            raise UsageError(f"work_dir must lie outside the dataset {location}, not in {work_dir}")
        if work_dir is not None and work_dir.exists() and not work_dir.is_dir():
            raise UsageError(f"work_dir must be a folder, and {work_dir} is a file")
        if not (location / INFO_FILE).exists() and not (location / JOURNAL_FILE).exists():
            _require_empty(location)
        self.location = location
        self._lock_folder()
        self.target = self._folder / "dataset" if self._is_new else location
        # A name of its own keeps out the late tasks of an earlier write.
        self.staging = self._folder / f"staging-{secrets.token_hex(4)}"
        self.scratch = self._folder / _SCRATCH
        if work_dir is not None:
            digest = hashlib.sha256(os.fsencode(location.absolute)).hexdigest()[:16]
            self.scratch = work_dir / f"{WORK_MARK}-{digest}"
        elif not location.is_local and not resumable:
            self.scratch = Location(tempfile.mkdtemp(prefix=f"{WORK_MARK}-"))
        try:
            self._clear()
        except BaseException:
            self._unlock()
            raise

    def _lock_folder(self) -> None:
        while True:
            self._is_new = self.location.is_local and not os.path.lexists(self.location.path)
            inside = self.location / OWN_FOLDER / WORK_FOLDER
            self._folder = _beside(self.location) if self._is_new else inside
            self._lock = take_lock(self._folder, self.location)
            if not (self._is_new and os.path.lexists(self.location.path)):
                break
            self._lock.release()  # The last holder has just published.
        if self.location.is_local and not self._is_new and _beside(self.location).exists():
            self._remove_work_beside()

    def _remove_work_beside(self) -> None:
        """Removes what a first write left, if it was killed just after it published."""
        try:
            lock = take_lock(_beside(self.location), self.location)
        except BaseException:
            self._unlock()
            raise
        atomic_files.remove_tree(_beside(self.location))
        lock.release()

    def current(self) -> Directory | None:
        """The dataset now at `target`, if there is one."""
        # Not `exists`, which may take a failure for an absence: the old shards would be litter.
        is_there = INFO_FILE in atomic_files.names_in(self.target)
        return read_directory(self.target) if is_there else None

    def require_empty(self) -> None:
        """Refuses a directory that holds files of someone else's."""
        _require_empty(self.location)

    def is_locked(self) -> bool:
        """Whether this write still has the dataset to itself."""
        return self._lock.is_held()

    def require_lock(self) -> None:
        """Stops a write that has lost its lock."""
        if not self.is_locked():
            raise BuildError(
                f"this write lost its lock on {self.location}, to another write or because "
                f"{self._folder} was removed; it has published nothing"
            )

    def reveal(self) -> None:
        """Gives a new local dataset its name."""
        if self._is_new:
            # File by file, the journal goes first and the commit last, as in any other directory.
            turns = {JOURNAL_FILE: -1, INFO_FILE: 1}
            try:
                atomic_files.move_folder(self.target, self.location, lambda n: turns.get(n, 0))
            finally:
                if not self.target.exists() or (self.location / JOURNAL_FILE).exists():
                    self.target = self.location

    def close(self, *, keep_scratch: bool) -> None:
        """Removes the work, unless it is to be resumed, and releases the lock."""
        try:
            if self.is_locked():
                if not keep_scratch:
                    atomic_files.remove_tree(self.scratch)
                    # A build that was stopped may have saved its work in another place.
                    atomic_files.remove_tree(self._folder / _SCRATCH)
                atomic_files.remove_if_empty(self.scratch)
                self._clear()
        finally:
            self._unlock()

    def _clear(self) -> None:
        for name in atomic_files.names_in(self._folder):
            if name != _SCRATCH and not is_lock(name):
                atomic_files.remove_tree(self._folder / name)

    def _unlock(self) -> None:
        self._lock.release()
        atomic_files.remove_if_empty(self._folder)
        if not self._is_new:
            atomic_files.remove_if_empty(self.location / OWN_FOLDER)


def is_at_rest(location: Location) -> bool:
    """Whether a dataset is at `location`, with no trace of a write that runs or was stopped."""
    traces = [location / JOURNAL_FILE, location / OWN_FOLDER / WORK_FOLDER]
    traces += [_beside(location)] if location.is_local else []
    return (location / INFO_FILE).exists() and not any(trace.exists() for trace in traces)


def _beside(location: Location) -> Location:
    return Location(f"{location.path}.{WORK_MARK}")


def _require_empty(location: Location) -> None:
    if location.exists() and not location.is_dir():
        raise ExistsError(f"{location} is a file; a dataset needs a directory of its own")
    names = [
        name for name in atomic_files.names_in(location) if name not in {OWN_FOLDER, *_CLUTTER}
    ]
    # Another write may have published since the caller looked.
    if names and INFO_FILE not in names:
        raise ExistsError(
            f"{location} holds files, such as {names[0]!r}, and is not a dataset (it has no "
            f"{INFO_FILE}); write to a new or empty directory"
        )
