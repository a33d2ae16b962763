"""Reads a vocabulary's `word,index` file."""

from __future__ import annotations

import csv
import io
import os
import re
import warnings
from collections.abc import Iterator

from ...records.errors import DataWarning, NotFoundError, UsageError
from ...records.storage import Location

_HEADER = re.compile(r'\s*"?(word|index)"?[ ]*([,;\t|])[ ]*"?(?!\1)(?:word|index)\b', re.IGNORECASE)
_INDEX = re.compile(r"\s*\+?([0-9]{1,18})(\.0)?\s*")


def read_pairs(path: str | os.PathLike[str], encoding: str) -> dict[str, int]:
    """Returns each word's index. Of two rows for one word the last wins, with a warning."""
    try:
        text = Location(path).read_bytes().decode(encoding).removeprefix("\ufeff")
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


def _pairs(text: str, path: object) -> Iterator[tuple[int, str, int]]:
    # The header, where there is one, gives the delimiter and the order of the columns.
    header = _HEADER.match(text)
    delimiter = header[2] if header else ","
    word_column = int(header[1].lower() == "index") if header else 0
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
    rows = (row for row in reader if "".join(row).strip())
    try:
        if header:
            next(rows)
        for row in rows:
            is_pair = len(row) >= 2 and not "".join(row[2:]).strip()
            if not is_pair or not (index := _INDEX.fullmatch(row[1 - word_column])):
                raise UsageError(
                    f"{path}, line {reader.line_num}: expected a word and a whole number of 0 or "
                    f"more, separated by {delimiter!r} (or the header word,index as the first "
                    f"line), found {row!r:.120}"
                )
            yield reader.line_num, row[word_column], int(index[1])
    except csv.Error as error:
        raise UsageError(f"{path}, line {reader.line_num}: not valid CSV: {error}") from None
