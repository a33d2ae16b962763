"""Rows on their way in, where each came from, and what there is to tell the user about them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...records.errors import LimitError, SourceError
from ...records.limits import DEFAULT_LIMITS

# Says where the value at an index came from, such as "pets.csv, line 7". It may be slow.
Place = Callable[[int], str]
PathsBySplit = Mapping[str, Sequence[Path]]

# Keys of an Arrow field's metadata. The first marks text cells whose type is yet to be found,
# and holds their delimiter. The second marks a column to leave out if it has no values.
CELLS = b"recordloom.cells"
UNNAMED = b"recordloom.unnamed"
DOC = b"recordloom.doc"

# A dataset with more could not be read back with the default limits.
MOST_COLUMNS = DEFAULT_LIMITS.keys


@dataclass(frozen=True)
class Rows:
    """Consecutive rows of a source.

    Attributes:
        table: An Arrow table or record batch.
        place: From a row's index in `table`, where it is in the source, for messages.
    """

    table: Any
    place: Place

    def slice(self, start: int, count: int) -> Rows:
        """At most `count` rows from `start` on."""
        return Rows(self.table.slice(start, count), lambda index: self.place(start + index))

    def where(self, mask: Any) -> Rows:
        """The rows for which a NumPy mask is true."""
        return self if mask.all() else Rows(self.table.filter(mask), among(self.place, mask))


def among(place: Place, mask: Any) -> Place:
    """The places of the values that a filter has kept."""
    return lambda index: place(int(np.flatnonzero(mask)[index]))


def counting(source: str, noun: str, before: int) -> Place:
    """Places that count from 1, for rows that follow `before` others."""
    return lambda index: f"{source}, {noun} {before + index + 1}"


def changed_source(where: str, how: object) -> SourceError:
    """The error for rows that are not those of the first reading."""
    return SourceError(
        f"from {where} on, the source has changed since its schema was chosen ({how}); "
        "import it when nothing is writing to it"
    )


def require_few_columns(count: int, where: object, most: int = MOST_COLUMNS) -> None:
    """Refuses a source before any work is done for each of its columns."""
    if count > most:
        raise LimitError(
            f"{where}: there are {count:,} columns or different keys, past the limit of {most:,}; "
            "put the values in one list, or write them as one Tensor with write()"
        )


def as_mask(booleans: Any) -> Any:
    """An Arrow array of booleans in NumPy, with null as false."""
    filled = booleans.fill_null(False) if booleans.null_count else booleans
    return filled.to_numpy(zero_copy_only=False)


def one_array(column: Any) -> Any:
    """A column of a table or record batch as one Arrow array."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


@dataclass
class Notes:
    """What an import did that the schema does not show. Each is said once.

    Attributes:
        facts: What was skipped, renamed or converted.
        doubts: What the user should check. These become warnings.
    """

    facts: dict[str, None] = field(default_factory=dict)
    doubts: dict[str, None] = field(default_factory=dict)

    def tell(self, message: str) -> None:
        """Adds a fact."""
        self.facts[message] = None

    def warn(self, message: str) -> None:
        """Adds a doubt."""
        self.doubts[message] = None


def distinct_names(names: Iterable[str], notes: Notes) -> list[str]:
    """Names that features can have: an empty one gets its position, and a repeat a number.

    >>> distinct_names(["a", "", "a", "a_2"], Notes())
    ['a', 'column_2', 'a_3', 'a_2']
    """
    names = list(names)
    given, chosen, numbers = set(names), dict[str, None](), dict[str, int]()
    for position, name in enumerate(names, 1):
        new = stem = name or f"column_{position}"
        while new in chosen or (new != name and new in given):
            numbers[stem] = numbers.get(stem, 1) + 1
            new = f"{stem}_{numbers[stem]}"
        if name and new != name:
            notes.tell(f"column {position} repeats the name {name!r}, and is called {new!r}")
        chosen[new] = None
    return list(chosen)


def plain_name(column: str) -> str:
    """A column's name without its case and punctuation."""
    return re.sub(r"[\W_]", "", column).lower()
