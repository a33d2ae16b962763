"""Reads a vocabulary's `word,index` file."""

from __future__ import annotations

import csv
import io
import os
import re
import warnings
from collections.abc import Iterator

from ...records.errors import DataWarning, NotFoundError, UsageError
from ...records.sources import explaining
from ...records.storage import Location

_INDEX = re.compile(r"\s*\+?([0-9]{1,18})(\.0)?\s*")


def read_pairs(path: str | os.PathLike[str], encoding: str) -> dict[str, int]:
    """Returns each word's index. Of two rows for one word the last wins, with a warning."""
    try:
        with explaining(location := Location(path)):
            content = location.read_bytes()
        text = content.decode(encoding).removeprefix("\ufeff")
    except FileNotFoundError:
        raise NotFoundError(f"{path}: no such vocabulary file") from None
    except (UnicodeError, LookupError) as error:
        raise UsageError(f"{path}: not {encoding} text ({error}); pass its encoding=") from None
    indices: dict[str, int] = {}
    repeated = []
    for line, word, index in _pairs(text, path):
        if indices.get(word, index) != index:
            repeated.append(f"line {line} moves {word!r} from index {indices[word]} to {index}")
        indices[word] = index
    if repeated:
        more = f", and {len(repeated) - 1} more rows repeat a word" if repeated[1:] else ""
        warnings.warn(f"{path}: {repeated[0]}{more}", DataWarning, stacklevel=3)
    if not indices:
        raise UsageError(f"{path}: expected rows of word,index, found none")
    return indices


def _header(text: str) -> tuple[str, list[str]] | None:
    """The delimiter and the columns' names, if the first line names both `word` and `index`."""
    line = text.lstrip().partition("\n")[0].partition("\r")[0].lower()
    for delimiter in ",;\t|":
        names = [name.strip('" ') for name in line.rstrip(delimiter).split(delimiter)]
        if names.count("word") == names.count("index") == 1:
            return delimiter, names
    return None


def _pairs(text: str, path: object) -> Iterator[tuple[int, str, int]]:
    header = _header(text)
    delimiter, names = header or (",", ["word", "index"])
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
    rows = (row for row in reader if "".join(row).strip())
    try:
        if header:
            next(rows)
        for row in rows:
            cells = dict(zip(names, row, strict=False))
            fits = len(row) >= len(names) and not "".join(row[len(names) :]).strip()
            if not fits or not (index := _INDEX.fullmatch(cells["index"])):
                wanted = delimiter.join(names) if header else "the header word,index, or such a row"
                raise UsageError(
                    f"{path}, line {reader.line_num}: found {row!r:.120}, but expected {wanted}, "
                    "where the index is a whole number of 0 or more"
                )
            yield reader.line_num, cells["word"], int(index[1])
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: not valid CSV: {error}") from None
