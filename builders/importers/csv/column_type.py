"""A CSV column: the type that holds all of its cells unchanged, and which cells are missing."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....records.errors import SourceError
from ...messages import brief
from ..columns.base import Column, Context, present
from ..options import DateOrder, option
from ..source_rows import Place, among, as_mask
from . import dates, numerals
from .cell_statistics import CellStatistics, CitedCell

MARKERS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "\\N")
_DATE_COLUMN = re.compile(r"(?<![a-z])(date|day)(?![a-z])|_at$", re.IGNORECASE)
_KINDS = {
    "int64": {"integer"},
    "float64": {"integer", "float"},
    "bool": {"bool"},
    "date": {"date"},
}


class CsvColumn(Column):
    """Text cells, which become numbers, booleans, dates or text.

    Args:
        delimiter: That of the file.
        wanted: A NumPy dtype's name or "text", if the user has chosen. "name" is for text that
            names a class or a file, and has no use for spaces around it.
    """

    def __init__(self, path: str, context: Context, delimiter: str, wanted: str | None) -> None:
        super().__init__(path, context)
        options = context.options
        self._wanted, self._type = wanted, "text"
        self._statistics = CellStatistics(
            options, doubts_points=delimiter == ";" and not options.decimal
        )
        self._candidates = list(MARKERS if options.missing is None else options.missing)
        self._markers: dict[str, CitedCell] = {}
        self._has_blanks = False
        self._spaced: CitedCell | None = None
        self._only_capitals: bool | None = None
        self._order: DateOrder = options.date_order or "dmy"
        self._absent: list[str] = []

    def observe(self, array: Any, place: Place) -> None:
        cells, place = self._note_missing(array, place)
        if not len(cells):
            return
        is_plain = not self._markers and not self._spaced and self.context.options.missing is None
        if is_plain and self._statistics.add_if_numbers(cells, place):
            return
        are_trim = numerals.Numerals(cells).have_plain_ends
        trimmed = cells if are_trim else pc.utf8_trim_whitespace(cells)
        lengths = pc.binary_length(trimmed).to_numpy()
        spaced = lengths != pc.binary_length(cells).to_numpy()
        if self._spaced is None and spaced.any():
            self._spaced = CitedCell(place, at := int(spaced.argmax()), cells[at].as_py())
        self._has_blanks |= not lengths.all()
        marked = lengths <= max((len(word.encode()) for word in self._candidates), default=-1)
        if marked.any():
            short = trimmed.filter(marked)
            marked[marked.copy()] = as_mask(
                pc.is_in(short, pa.array(self._candidates, pa.string()))
            )
        if marked.any():
            for marker in set(trimmed.filter(marked).unique().to_pylist()) - self._markers.keys():
                self._markers[marker] = CitedCell(place, trimmed.index(marker).as_py(), marker)
        kept = ~marked & (lengths > 0)
        if not kept.all():
            trimmed, place = trimmed.filter(kept), among(place, kept)
        if self._only_capitals is not False and len(trimmed):
            self._only_capitals = all(
                numerals.matches(some, "[A-Z]{2,4}").all() for some in (trimmed[:1], trimmed)
            )
        if self._wanted not in (None, "text", "name"):
            self._parse_wanted(trimmed, place)
        elif self._wanted is None and len(trimmed) and not self._statistics.is_text:
            self._statistics.add(trimmed, place)

    def settle(self) -> None:
        self._type = self._wanted or self._choose_type()
        if self._type not in ("text", "name"):
            self.context.markers.update(self._markers)

    def _choose_type(self) -> str:
        statistics, first = self._statistics, self._statistics.first
        kinds = set(statistics.counts)
        self._require_clear_numbers(kinds)
        chosen = next((name for name, held in _KINDS.items() if kinds and kinds <= held), "text")
        if chosen == "date":
            return self._choose_date_order()
        if chosen == "int64" and "huge" in first:
            self.context.notes.tell(self._stays_text(f"{first['huge']} does not fit int64"))
        elif chosen == "float64" and "inexact" in first:
            self._warn_of_text(f"a float64 would round {first['inexact']}", "float64")
        elif chosen == "float64" and statistics.has_dotted_codes:
            reason = f"{first['padded']} is written as a code, with a zero that others lack"
            self._warn_of_text(reason, "float64")
        elif chosen != "text":
            self._mention_serial_dates()
            return chosen
        elif "code" in kinds and kinds <= {"code", "integer", "float"}:
            self.context.notes.tell(self._stays_text(f"{first['code']} would change as a number"))
        elif kinds == {"short date"}:
            reason = f"{first['short date']} has no century; write years with four digits"
            self.context.notes.warn(self._stays_text(reason))
        elif "quantity" in kinds and kinds <= {"quantity", "integer", "float"}:
            self.context.notes.warn(self._stays_text(f"{first['quantity']} has a unit in the cell"))
        else:
            self._explain_mixture(kinds)
        return "text"

    def _require_clear_numbers(self, kinds: set[str]) -> None:
        statistics, first = self._statistics, self._statistics.first
        if not kinds <= {"integer", "float", "comma"}:
            return
        unclear = first.get("comma") or first.get("point")
        if statistics.doubts_points and "ungrouped" not in first:
            unclear = unclear or first.get("float")
        if unclear is None:
            return
        mark = self.context.options.decimal
        problem = (
            f"is not a number with the decimal mark {mark!r}; correct it, or pass"
            if mark
            else f"depends on the decimal mark; pass {option('decimal', ',')} or "
            f"{option('decimal', '.')}, or"
        )
        raise SourceError(
            f"{unclear.where}, column {self.path!r}: {brief(unclear.value)} {problem} "
            f"{self._fix('text')} to keep it as it is"
        )

    def _choose_date_order(self) -> str:
        first, given = self._statistics.first, self.context.options.date_order
        orders: list[DateOrder] = [given] if given else ["dmy", "mdy"]
        possible = [order for order in orders if f"not {order}" not in first]
        if not possible:
            cells = dict.fromkeys(str(first[f"not {order}"]) for order in orders)
            reason = "are not in one order" if len(cells) > 1 else "is not a date"
            if given:
                raise SourceError(
                    f"column {self.path!r}: {next(iter(cells))} {reason} in the order {given}; "
                    f"correct it, or pass {self._fix('text')} to keep it as it is"
                )
            self.context.notes.warn(self._stays_text(f"{' and '.join(cells)} {reason}"))
            return "text"
        if len(possible) > 1 and (unclear := first.get("year last")):
            raise SourceError(
                f"{unclear.where}, column {self.path!r}: {brief(unclear.value)} may have the day "
                f"or the month first; pass {option('date_order', 'dmy')} or "
                f"{option('date_order', 'mdy')}, or {self._fix('text')} to keep it as it is"
            )
        self._order = possible[0]
        example = first.get("year last") or first.get("respelled")
        if example and (iso := dates.to_iso(example.value, self._order)) != example.value:
            self.context.notes.tell(f"column {self.path!r}: {example.value!r} is stored as {iso!r}")
        return "date"

    def _mention_serial_dates(self) -> None:
        seen = self._statistics.first.get("integer") or self._statistics.first.get("float")
        if seen and _DATE_COLUMN.search(self.path) and 20_000 < float(seen.value) < 60_000:
            self.context.notes.warn(
                f"column {self.path!r} is kept as numbers, though {seen} may be a spreadsheet's "
                "count of days; if so, format the column as dates and save it again"
            )

    def _explain_mixture(self, kinds: set[str]) -> None:
        counts, first = self._statistics.counts, self._statistics.first
        for name, noun in (("float64", "number"), ("date", "date"), ("bool", "boolean")):
            if kinds and 2 * sum(counts[kind] for kind in _KINDS[name]) >= counts.total():
                odd = first[max(sorted(kinds - _KINDS[name]), key=counts.__getitem__)]
                self.context.notes.warn(
                    f"{self._stays_text(f'{odd} is not a {noun}')}; correct it, or if it stands "
                    f"for no value, pass {option('missing', [odd.value])}"
                )
                return

    def _stays_text(self, reason: str) -> str:
        return f"column {self.path!r} is kept as text, since {reason}"

    def _warn_of_text(self, reason: str, instead: str) -> None:
        self.context.notes.warn(f"{self._stays_text(reason)}; {self._fix(instead)} converts it")

    def _fix(self, wanted: str) -> str:
        return option("types", {self.path: wanted})

    def feature(self) -> Any:
        is_text = self._type in ("text", "name")
        self._absent = [m for m in self._markers if not is_text or self._is_missing_in_text(m)]
        if self._has_blanks and self._type != "text":
            self._absent.append("")
        self.has_missing |= bool(self._absent)
        if not is_text and self.context.options.missing is None:
            for marker in self._markers:
                self.context.notes.tell(f"{marker!r} among numbers, dates or booleans is missing")
        if self._type == "text" and self._spaced and not self._wanted:
            self.context.notes.tell(f"column {self.path!r} keeps the spaces around {self._spaced}")
        if self._type == "date":
            return self._leaf("text", "ISO 8601")
        return self._leaf("text" if is_text else self._type)

    def _is_missing_in_text(self, marker: str) -> bool:
        """A marker among text is missing only if the table's other columns show that it is one."""
        if self.context.options.missing is not None:
            return True
        if self._wanted == "text":
            return False
        seen, notes = self._markers[marker], self.context.notes
        # Among other short words in capitals, NA may well be Namibia or North America.
        if marker in self.context.markers and not (self._only_capitals and marker.isalpha()):
            notes.warn(
                f"column {self.path!r}: took {seen} as missing, as it is in columns of numbers; "
                f"{self._fix('text')} keeps it, and {option('missing', [marker])} confirms it"
            )
            return True
        (notes.warn if marker in self.context.markers else notes.tell)(
            f"column {self.path!r}: kept {seen} as text; {option('missing', [marker])} would "
            "make it missing"
        )
        return False

    def convert(self, array: Any) -> Any:
        if self._absent or self._spaced:
            trimmed = pc.utf8_trim_whitespace(array) if self._spaced else array
            absent = pc.is_in(trimmed, pa.array(self._absent, pa.string()))
            array = pc.if_else(absent, None, array if self._type == "text" else trimmed)
        if self._type in ("text", "name"):
            return array
        if self._type == "date":
            respelled = "respelled" in self._statistics.first
            return dates.column_to_iso(array, self._order) if respelled else array
        if self._wanted:
            return self._parse_wanted(array, str)
        return numerals.with_point(array, self.context.options.decimal).cast(self._type)

    def _parse_wanted(self, cells: Any, place: Place) -> Any:
        assert self._wanted is not None
        cells = numerals.with_point(cells, self.context.options.decimal)
        return parse_as(cells, self._wanted, self.path, place)


def parse_as(texts: Any, dtype: str, path: str, place: Place) -> Any:
    """Text as the numbers or booleans that the user has asked for."""
    kind = "f" if "float" in dtype or "complex" in dtype else np.dtype(dtype).kind
    target = pa.float64() if kind == "f" else pa.from_numpy_dtype(np.dtype(dtype))
    plain = pc.replace_substring_regex(texts, r"^\+|\.0*$", "") if kind in "iu" else texts
    try:
        return plain.cast(target)
    except pa.ArrowInvalid:
        plain, place = present(plain, place)
        for index in range(len(plain)):
            try:
                plain.slice(index, 1).cast(target)
            except pa.ArrowInvalid:
                value = texts.drop_null()[index].as_py()
                raise SourceError(
                    f"{place(index)}, column {path!r}: expected {dtype}, found {brief(value)}; "
                    "correct it, or give the column another type"
                ) from None
        raise
