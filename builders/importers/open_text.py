"""Opening a source's text files."""

from __future__ import annotations

import codecs
import contextlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import pyarrow as pa

from ...records.errors import Error, SourceError
from .options import option

_COMPRESSED = (".gz", ".bz2", ".zst", ".lz4")


def extension_of(path: Path) -> str:
    """The extension that says what a file holds.

    >>> extension_of(Path("Pets.CSV.gz"))
    '.csv'
    """
    return (path.with_suffix("") if path.suffix in _COMPRESSED else path).suffix.lower()


@contextlib.contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """A file's text, with its line ends as they are. What goes wrong in reading names the file."""
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    try:
        with io.TextIOWrapper(pa.input_stream(path), codec, newline="") as file:
            yield file
    except UnicodeError as error:
        raise SourceError(
            f"{path} is not {encoding} text ({getattr(error, 'reason', error)}); save it as UTF-8, "
            f"or name its encoding, such as {option('encoding', 'cp1252')} or "
            f"{option('encoding', 'utf-16')}"
        ) from None
    except OSError as error:
        if isinstance(error, Error):
            raise
        raise SourceError(f"cannot read {path}: {error}") from error


def numbered_lines(path: Path, encoding: str) -> Iterator[tuple[str, str]]:
    """The place and the stripped text of each line that is not blank."""
    with open_text(path, encoding) as file:
        for number, line in enumerate(file, 1):
            if text := line.strip():
                yield f"{path}, line {number}", text


def first_bytes(path: Path, count: int) -> bytes:
    """The start of a file, or nothing. It has no zero bytes, so that UTF-16 reads as ASCII does."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return file.read(count).replace(b"\0", b"")
    return b""
