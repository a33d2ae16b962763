"""Streaming the files in a tar archive, which must be whole."""

from __future__ import annotations

import bz2
import contextlib
import functools
import gzip
import lzma
import tarfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from ...features.media.file_input import MAX_FILE_BYTES
from ...records.errors import SourceError

_OPENERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".tgz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": pa.input_stream,
}
_BLOCK = 1 << 16


class _WholeHeader(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the archive's end, and says nothing."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":  # The marker of the end.
                raise
            raise tarfile.TarError(f"{error} at byte {archive.offset:,}") from None


def members_of(path: Path) -> Iterator[tuple[str, Callable[[], bytes] | None]]:
    """The name of each file and link. With a file comes what reads it, until the next is drawn."""
    opener = _OPENERS.get(path.suffix.lower(), functools.partial(open, mode="rb"))
    with _reading(path), opener(path) as stream:
        mode: Any = "r:*" if stream.seekable() else "r|"
        with tarfile.open(None, mode, stream, tarinfo=_WholeHeader, errors="strict") as archive:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                if member.isreg():
                    yield member.name, functools.partial(_content, path, archive, member)
                elif not member.isdir():
                    yield member.name, None
            # Only at its end is a compressed file's checksum compared.
            rest: Any = archive.fileobj
            while block := rest.read(_BLOCK):
                if block.strip(b"\0"):
                    raise tarfile.TarError("more follows the marker of its end")


def _content(path: Path, archive: Any, member: tarfile.TarInfo) -> bytes:
    if member.size > MAX_FILE_BYTES:
        raise SourceError(
            f"{path}, file {member.name}: it has {member.size:,} bytes, and a record holds "
            f"{MAX_FILE_BYTES:,} at most"
        )
    with _reading(path):
        return bytes(archive.extractfile(member).read())


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError) as error:
        reason = str(error).splitlines()[-1:] or [type(error).__name__]
        raise SourceError(f"cannot read {path} as a whole tar file: {reason[0]}") from error
