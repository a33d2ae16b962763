"""Reading the matrix that a line of Kaldi's `feats.scp` points to."""

from __future__ import annotations

import os
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np

from ....records.errors import SourceError
from ....records.optional_imports import import_extra
from ..options import option

_ENTRY = re.compile(
    r"(?P<file>.*?)(:(?P<offset>\d+))?(\[(?P<ranges>(\d+:\d+|:)(,(\d+:\d+|:))?)\])?"
)


def archive_of(entry: str) -> str:
    """The file in an entry.

    >>> archive_of("mfcc/raw.1.ark:20[0:99]")
    'mfcc/raw.1.ark'
    """
    return _parsed(entry)["file"]


def _parsed(entry: str) -> re.Match[str]:
    match = _ENTRY.fullmatch(entry)
    assert match is not None
    return match


def read_matrix(entry: str, folder: Path, where: str) -> Any:
    """The matrix or vector at `FILE:OFFSET[ROWS,COLUMNS]`.

    Given a name, kaldiio would run it if it is a command, and unpickle what it finds there. So the
    file is opened here, and only kaldiio's readers of numbers see it.
    """
    readers, match = import_extra("kaldiio.matio", "kaldi"), _parsed(entry)
    path = folder / match["file"]
    if not os.path.isfile(path):
        raise SourceError(
            f"{where}: there is no file {path}; say what the paths start from with "
            f"{option('media_root', 'DIR')}, or leave them out with "
            f"{option('types', {'features': 'skip'})}"
        )
    try:
        with open(path, "rb") as file:
            offset = file.seek(int(match["offset"] or 0))
            start = file.read(8)
            file.seek(offset)
            if start.startswith(b"\0B"):
                matrix = readers.read_matrix_or_vector(file)
            elif start.lstrip().startswith(b"["):
                matrix = readers.read_ascii_mat(file).astype(np.float32)
            else:
                raise ValueError(f"it starts with {start!r}")
    except OSError as error:
        raise SourceError(f"{where}: cannot read {path}: {error.strerror}") from error
    except (
        ValueError,
        AssertionError,
        RuntimeError,
        OverflowError,
        MemoryError,
        struct.error,
    ) as error:
        raise SourceError(f"{where}: there is no whole Kaldi matrix at {entry}: {error}") from error
    # Kaldi holds compressed matrices as floats.
    matrix = matrix if start.startswith(b"\0BD") else matrix.astype(np.float32, copy=False)
    return _part_of(matrix, match["ranges"], where) if match["ranges"] else matrix


def _part_of(matrix: Any, ranges: str, where: str) -> Any:
    """Kaldi's ranges include their ends, and one of rows may end up to three too late."""
    chosen = []
    for axis, text in enumerate(ranges.split(",")):
        size = matrix.shape[axis] if axis < matrix.ndim else 0
        first, last = (0, size - 1) if text == ":" else map(int, text.split(":"))
        if not first <= last < size + (0 if axis else 3) or first >= size:
            raise SourceError(f"{where}: [{ranges}] is no part of a matrix of shape {matrix.shape}")
        chosen.append(slice(first, last + 1))
    return matrix[tuple(chosen)]
