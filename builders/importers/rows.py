"""Rows on their way in, where each came from, and what there is to tell the user about them."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from ...records.errors import SourceError

# Says where the value at an index came from, such as "pets.csv, line 7". It may be slow.
Place = Callable[[int], str]

# Keys of an Arrow field's metadata. The first marks text cells whose type is yet to be found,
# and holds their delimiter. The second marks a column to leave out if it has no values.
CELLS = b"recordloom.cells"
UNNAMED = b"recordloom.unnamed"
DOC = b"recordloom.doc"

_BATCH_BYTES, _MOST_BATCH_ROWS = 8 << 20, 1 << 15

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 80
brief = _brief.repr


@dataclass(frozen=True)
class Rows:
    """Consecutive rows of a source.

    Attributes:
        table: An Arrow table or record batch.
        place: From a row's index in `table`, where it is in the source, for messages.
    """

    table: Any
    place: Place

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

    facts: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def tell(self, message: str) -> None:
        """Adds a fact."""
        if message not in self.facts:
            self.facts.append(message)

    def warn(self, message: str) -> None:
        """Adds a doubt."""
        if message not in self.doubts:
            self.doubts.append(message)


def some(names: Iterable[Any], most: int = 5) -> str:
    """The first few of many names.

    >>> some("abcd", 2)
    "'a', 'b' and 2 more"
    """
    names = list(names)
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(brief, names[:most])) + more


def distinct_names(names: Iterable[str], notes: Notes) -> list[str]:
    """Names that features can have: an empty one gets its position, and a repeat a number.

    >>> distinct_names(["a", "", "a", "a_2"], Notes())
    ['a', 'column_2', 'a_3', 'a_2']
    """
    names = list(names)
    given, chosen = set(names), dict[str, None]()
    for position, name in enumerate(names, 1):
        new = stem = name or f"column_{position}"
        number = 1
        while new in chosen or (new != name and new in given):
            number += 1
            new = f"{stem}_{number}"
        if name and new != name:
            notes.tell(f"column {position} repeats the name {name!r}, and is called {new!r}")
        chosen[new] = None
    return list(chosen)


def rows_per_batch(count: int, size: int) -> int:
    """How many rows to take at a time, of `count` rows that take `size` bytes."""
    return min(max(_BATCH_BYTES * count // max(size, 1), 1), _MOST_BATCH_ROWS)
