"""Files whose paths were written on another machine, found under `media_root` by name alone."""

from __future__ import annotations

import collections
import functools
from pathlib import Path

from ....records.errors import SourceError
from ...messages import brief, counted, some
from ..folders.scan import Listing
from ..options import option
from ..source_rows import Notes


def bare_name(path: str) -> str:
    r"""The last step of a path from any system.

    >>> bare_name("C:\\upload\\cup.jpg")
    'cup.jpg'
    """
    return path.strip().replace("\\", "/").rpartition("/")[2]


class BareNames:
    """Makes sure that a name stands for one file, and a file for one path of the source."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.taken: dict[str, str] = {}

    @functools.cached_property
    def _files(self) -> dict[str, list[Path]]:
        files = collections.defaultdict(list)
        for path in Listing.of(self._root).files if self._root.is_dir() else ():
            files[path.name].append(path)
        return dict(files)

    def search(self, written: str, where: str) -> Path | None:
        """The one file of that name at any depth."""
        found = self._files.get(bare_name(written), [])
        if len(found) > 1:
            raise SourceError(
                f"{where}: {brief(written)} may be any of {some(map(str, found))}; correct the "
                f"path, or name the one folder with {option('media_root', 'DIR')}"
            )
        return found[0] if found else None

    def take(self, file: str, written: str, where: str) -> None:
        """Records that `file` stands for the path `written`."""
        if (other := self.taken.setdefault(file, written)) != written:
            raise SourceError(
                f"{where}: {brief(written)} and {brief(other)} have the same bare name, so {file} "
                f"may be either; correct the paths to start from {option('media_root', 'DIR')}"
            )

    def explain(self, notes: Notes, *, are_all: bool) -> None:
        """Says what was found so. Beside paths that are right, a wrong one may be another file."""
        if self.taken:
            (notes.tell if are_all else notes.warn)(
                f"found {counted(len(self.taken), 'file')} in {self._root} by the bare name, since "
                f"there is nothing at {some(self.taken.values(), 2)}"
            )
