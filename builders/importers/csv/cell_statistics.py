"""What kinds of value the cells of one CSV column hold."""

from __future__ import annotations

import collections
import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...messages import brief
from ..options import DateOrder, ImportOptions
from ..source_rows import Place, among, as_mask
from . import dates, numerals
from .numerals import Numerals, matches

# In the order in which they are tried. A cell that matches none is "text".
_PATTERNS = {
    "integer": numerals.INTEGER,
    "float": numerals.FLOAT,
    "bool": "(?i:true|false)",
    "comma": f"{numerals.WITH_COMMAS}|{numerals.GROUPED['.']}",
    "code": r"[-+]?\d+(?:\.\d+)?",
    "date": dates.DATE,
    "short date": dates.SHORT_YEAR,
    "quantity": r"-?(?:[$€£¥] ?\d[\d.,]*|\d[\d.,]*(?: ?[%$€£¥]| [\pL°/]{1,5}))",
}
# After this many cells of text, and more than of all else, a column is not looked at further.
_ENOUGH_TEXT = 100
_FIRST_CELLS = 256


@dataclass(frozen=True)
class CitedCell:
    """One cell, as evidence."""

    place: Place
    index: int
    value: str

    @property
    def where(self) -> str:
        """Its file and line."""
        return self.place(self.index)

    def __str__(self) -> str:
        return f"{brief(self.value)} ({self.where})"


class CellStatistics:
    """Sorts cells into kinds, and keeps the first of each kind and of each oddity.

    Attributes:
        counts: The number of cells of each kind.
        first: By kind or oddity, the first such cell. The oddities are "huge" (past int64),
            "inexact" (as a float64), "padded" (1.10), "ungrouped" (a point that cannot divide
            thousands), "respelled" (a date not in ISO 8601), "year last", "not dmy" and "not mdy".
    """

    def __init__(self, options: ImportOptions, *, doubts_points: bool) -> None:
        self._options, self.doubts_points = options, doubts_points
        self.counts: collections.Counter[str] = collections.Counter()
        self.first: dict[str, CitedCell] = {}
        self._longest_padded, self._shortest_unpadded = 0, np.inf

    @property
    def is_text(self) -> bool:
        """Whether the column is plainly one of text."""
        return self.counts["text"] >= max(_ENOUGH_TEXT, self.counts.total() / 2)

    @property
    def has_dotted_codes(self) -> bool:
        """Whether cells are like both 1.9 and 1.10, which no way of printing numbers gives."""
        return bool(self._longest_padded > self._shortest_unpadded)

    def add_if_numbers(self, cells: Any, place: Place) -> bool:
        """Quickly takes cells that are all plain numbers, as those before them were."""
        if not self.counts or self.counts.keys() - {"integer", "float"} or self._options.decimal:
            return False
        whole, written = "float" not in self.counts, Numerals(cells)
        if whole and written.are_short_digits and not written.has_codes(whole=True):
            self.counts["integer"] += len(cells)
            return True
        try:
            parsed = cells.cast(pa.int64() if whole else pa.float64())
        except pa.ArrowInvalid:
            return False
        if written.has_codes(whole=whole):
            return False
        self.counts["integer" if whole else "float"] += len(cells)
        if not whole:
            self._look_at_floats(cells, parsed, place)
        elif np.abs(parsed.to_numpy().astype(np.float64)).max() > 2**53 - 1:
            self._look_at_floats(cells, cells.cast(pa.float64()), place)
        return True

    def add(self, cells: Any, place: Place) -> None:
        """Takes cells that have no spaces around them, none of which is missing."""
        if self.add_if_numbers(cells, place):
            return
        if len(cells) > 2 * _FIRST_CELLS and not self.counts:
            # The first few show whether the rest can go the quick way, or need no look.
            self.add(cells[:_FIRST_CELLS], place)
            if not self.is_text:
                self.add(cells[_FIRST_CELLS:], lambda index: place(_FIRST_CELLS + index))
            return
        if self._options.decimal == ",":
            dotted = matches(cells, r"-?\d*\.\d+") & ~matches(cells, numerals.GROUPED[","])
            self._see("point", dotted, cells, place)
        cells = numerals.with_point(cells, self._options.decimal)
        for kind, pattern in [*_PATTERNS.items(), ("text", None)]:
            if not len(cells):
                break
            found = matches(cells, pattern) if pattern else np.ones(len(cells), np.bool_)
            if self._see(kind, found, cells, place):
                self.counts[kind] += int(found.sum())
                self._look_at(kind, cells.filter(found), among(place, found))
                cells, place = cells.filter(~found), among(place, ~found)

    def _see(self, what: str, found: Any, cells: Any, place: Place) -> bool:
        if not found.any():
            return False
        self._see_at(what, int(found.argmax()), cells, place)
        return True

    def _see_at(self, what: str, index: int, cells: Any, place: Place) -> None:
        if what not in self.first:
            self.first[what] = CitedCell(place, index, cells[index].as_py())

    def _look_at(self, kind: str, cells: Any, place: Place) -> None:
        if kind == "integer" and "huge" not in self.first:
            long = pc.binary_length(cells).to_numpy() > 18
            with contextlib.suppress(pa.ArrowInvalid):
                cells.filter(long).cast(pa.int64())
                long[:] = False
            for index in map(int, np.flatnonzero(long)):
                text = cells[index].as_py()
                if len(text) > 20 or not -(2**63) <= int(text) < 2**63:
                    self._see_at("huge", index, cells, place)
                    break
        if kind in ("integer", "float"):
            self._look_at_floats(cells, cells.cast(pa.float64()), place)
        elif kind == "date":
            self._look_at_dates(cells, place)

    def _look_at_floats(self, cells: Any, floats: Any, place: Place) -> None:
        written = Numerals(cells)
        if "inexact" not in self.first and (index := written.first_inexact(floats)) is not None:
            self._see_at("inexact", index, cells, place)
        digits, ends_in_zero = written.fractions()
        padded = ends_in_zero & (digits > 1)
        if padded.any():
            padded &= ~as_mask(pc.match_substring(cells, "e", ignore_case=True))
            if self._see("padded", padded, cells, place):
                self._longest_padded = max(self._longest_padded, digits[padded].max())
        if len(unpadded := digits[~ends_in_zero & (digits > 0)]):
            self._shortest_unpadded = min(self._shortest_unpadded, unpadded.min())
        if self.doubts_points and "ungrouped" not in self.first:
            plain = matches(cells, f"{numerals.INTEGER}|{numerals.GROUPED[',']}")
            self._see("ungrouped", ~plain, cells, place)

    def _look_at_dates(self, cells: Any, place: Place) -> None:
        others = ~as_mask(dates.are_iso(cells))
        self._see("respelled", others | as_mask(pc.match_substring(cells, " ")), cells, place)
        orders: tuple[DateOrder, ...] = ("dmy", "mdy")
        for text in cells.filter(others).unique().to_pylist():
            readings = {f"not {order}": dates.to_iso(text, order) for order in orders}
            oddities = [what for what, reading in readings.items() if reading is None]
            if dates.is_year_last(text) and len(set(readings.values())) > 1:
                oddities.append("year last")
            for what in oddities:
                if what not in self.first:
                    self._see_at(what, cells.index(text).as_py(), cells, place)
