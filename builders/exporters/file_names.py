"""Names for exported files that stay inside their folder, and are distinct on any file system."""

from __future__ import annotations

import itertools
import posixpath
import re
import sqlite3
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...features import Tensor
from ...features.media import sniff_audio, sniff_image
from ...features.schema.dtypes import is_text
from ..publishing.file_names import folded

# The first is given to a file whose name has none of its format's.
_EXTENSIONS = {
    "jpeg": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "tiff": (".tif", ".tiff"),
    "wav": (".wav", ".wave"),
    "ogg": (".ogg", ".oga", ".opus"),
}
_KNOWN_EXTENSION = re.compile(
    r"\.(jpe?g|jpe|jfif|png|gif|webp|bmp|tiff?|wave?|flac|og[ga]|opus|mp3|bin|txt|jsonl)$", re.I
)
_FORBIDDEN = re.compile(r'[\x00-\x1f\x7f<>:"|?*]')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)( *\..*)?", re.IGNORECASE)
_MOST_BYTES, _MOST_FOLDERS = 200, 3
_NAME_KEYS = ("file_name", "filename", "image/filename", "image/file_name", "path")


class SetOnDisk:
    """A set of names or numbers, kept on disk so that memory does not grow with the dataset."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.execute("CREATE TABLE claims (name TEXT PRIMARY KEY) WITHOUT ROWID")

    def take(self, name: str) -> bool:
        """Adds a name. False if it was there already."""
        insert = "INSERT OR IGNORE INTO claims VALUES (?)"
        return self._database.execute(insert, (name,)).rowcount == 1


class MediaFolder:
    """Saves pictures and sounds under the names that they ask for, as far as those are safe.

    Args:
        is_flat: Make no folders, and keep names apart even without their extensions.
    """

    def __init__(self, folder: Path, *, is_flat: bool = False) -> None:
        self._folder, self._is_flat = folder, is_flat
        self._taken, self._numbers = SetOnDisk(), itertools.count(2)
        folder.mkdir(parents=True, exist_ok=True)

    def save(self, content: bytes, wanted: str) -> str:
        """Writes a file, and returns its path in the folder."""
        *folders, name = list(filter(None, map(_safe, re.split(r"[/\\]", wanted)))) or ["_"]
        # No folder may have a name that a file could have.
        folders = [_KNOWN_EXTENSION.sub(r"_\1", each) for each in folders[-_MOST_FOLDERS:]]
        stem, extension = _with_extension(name, content)
        stem = free = posixpath.join(*(() if self._is_flat else folders), stem)
        while not self._taken.take(folded(free + extension * (not self._is_flat))):
            free = f"{stem}_{next(self._numbers)}"
        (path := self._folder / (free + extension)).parent.mkdir(parents=True, exist_ok=True)
        with open(path, "xb") as file:
            file.write(content)
        return free + extension


def name_key(features: Mapping[str, Any]) -> str | None:
    """Which of an example's features holds the name of its file."""
    tensors = (key for key in _NAME_KEYS if isinstance(features.get(key), Tensor))
    return next((k for k in tensors if is_text(features[k].dtype) and not features[k].shape), None)


def _safe(step: str) -> str:
    r"""One step of a path, as every system takes it. Empty for `..` and the like.

    >>> _safe(".."), _safe("C:"), _safe(".a\n.png"), _safe("nul.jpg")
    ('', 'C_', 'a_.png', '_nul.jpg')
    """
    step = _FORBIDDEN.sub("_", step).encode()[-_MOST_BYTES:].decode(errors="ignore").strip(". ")
    return f"_{step}" if _DEVICE.fullmatch(step) else step


def _with_extension(name: str, content: bytes) -> tuple[str, str]:
    """A name's stem, and an extension that is true of the content."""
    format = sniff_image(content) or sniff_audio(content) or "bin"
    fitting = _EXTENSIONS.get(format, (f".{format}",))
    if (found := _KNOWN_EXTENSION.search(name)) is None:
        return name, fitting[0]
    return name[: found.start()], found[0] if found[0].lower() in fitting else fitting[0]
