"""File names that differ only in case or in Unicode form, which macOS and Windows take for one."""

from __future__ import annotations

import unicodedata

from ...records.errors import UsageError
from ...records.io import atomic_files
from .workspace import Workspace


def folded(name: str) -> str:
    """What two names have in common if some file system takes them for the same."""
    return unicodedata.normalize("NFD", unicodedata.normalize("NFD", name).upper().casefold())


class FileNames:
    """The names of one kind that a dataset's files carry.

    Attributes:
        notes: A warning for each name that would collide on another file system.
    """

    def __init__(self, workspace: Workspace, kind: str) -> None:
        self._workspace, self._kind = workspace, kind
        self._names: dict[str, list[str]] = {}
        self.notes: list[str] = []

    def keep(self, name: str) -> None:
        """Notes a name that the dataset has already."""
        self._names.setdefault(folded(name), []).append(name)

    def claim(self, name: str) -> None:
        """Notes a name, and refuses it if this file system takes it for an earlier one."""
        alike = self._names.setdefault(folded(name), [])
        if name in alike:
            return
        for other in alike:
            if self._are_one_file(other, name):
                raise UsageError(
                    f"{self._pair(other, name)}, so their files would overwrite each other in "
                    f"{self._workspace.location}; rename one"
                )
        if alike:
            self.notes.append(
                f"{self._pair(alike[0], name)}, so their files would overwrite each other in a "
                "copy on macOS or Windows; rename one"
            )
        alike.append(name)

    def _pair(self, first: str, second: str) -> str:
        return f"the {self._kind} {first!a} and {second!a} differ only in case or Unicode form"

    def _are_one_file(self, first: str, second: str) -> bool:
        folder = self._workspace.staging
        atomic_files.put(folder / first, b"")
        try:
            return (folder / second).exists()
        finally:
            atomic_files.remove(folder / first)
