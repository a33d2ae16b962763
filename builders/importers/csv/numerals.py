"""Numbers written as text, and whether a number type holds them exactly."""

from __future__ import annotations

import decimal
import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..options import DecimalMark
from ..source_rows import as_mask

# A leading zero or plus sign marks a code, such as 007 or a telephone number.
INTEGER = r"0|-?[1-9]\d*"
FLOAT = r"-?(?:(?:(?:0|[1-9]\d*)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity|nan))"
WITH_COMMAS = r"-?(?:0|[1-9]\d*|[1-9]\d{0,2}(?:[. \x{a0}\x{202f}]\d{3})+),\d+(?:[eE][-+]?\d+)?"
GROUPED = {
    ".": r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?",
    ",": r"-?[1-9]\d{0,2}(?:[. \x{a0}\x{202f}]\d{3})+",
}
# Any decimal of up to 15 digits comes back from a float64.
SAFE_DIGITS = 15


def matches(cells: Any, pattern: str) -> Any:
    """For each cell, whether all of it matches."""
    return as_mask(pc.match_substring_regex(cells, rf"\A(?:{pattern})\z"))


def with_point(cells: Any, mark: DecimalMark | None) -> Any:
    """The cells, with numbers that use the decimal mark `mark` as a program would write them."""
    if mark is None:
        return cells
    if mark == ".":
        return pc.if_else(matches(cells, GROUPED["."]), pc.replace_substring(cells, ",", ""), cells)
    ungrouped = pc.replace_substring_regex(cells, r"[. \x{a0}\x{202f}]", "")
    is_number = matches(cells, f"{WITH_COMMAS}|{GROUPED[',']}")
    return pc.if_else(is_number, pc.replace_substring(ungrouped, ",", "."), cells)


def fits_float(text: str) -> bool:
    """Whether a float64 gives back this number, to as many digits as it has.

    >>> fits_float("0.1"), fits_float("9007199254740993"), fits_float("1e999")
    (True, False, False)
    """
    value = float(text)
    if (len(text) <= SAFE_DIGITS and 1e-300 < abs(value) < math.inf) or repr(value) == text:
        return True
    try:
        written = decimal.Decimal(text)
    except decimal.InvalidOperation:
        return False
    if not written.is_finite() or written == decimal.Decimal(repr(value)):
        return True
    return written == decimal.Decimal(f"{value:.{len(written.as_tuple().digits) - 1}e}")


class Numerals:
    """An Arrow array of strings, none missing, looked at as bytes. The methods expect numbers."""

    def __init__(self, cells: Any) -> None:
        self._cells = cells
        _, offsets, data = cells.buffers()
        bounds = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
        self._bytes = np.frombuffer(data, np.uint8)
        self._starts, self._stops = bounds[:-1], bounds[1:]
        self._lengths = self._stops - self._starts

    @property
    def are_short_digits(self) -> bool:
        """Whether all are digits alone, and so few that any number type of 64 bits holds them."""
        text = self._bytes[self._starts[0] : self._stops[-1]]
        are_short = 0 < self._lengths.min() <= self._lengths.max() <= SAFE_DIGITS
        return bool(are_short and ord("0") <= text.min() <= text.max() <= ord("9"))

    @property
    def have_plain_ends(self) -> bool:
        """Whether each starts and ends with a visible ASCII character, and so needs no trim."""
        if not self._lengths.all():
            return False
        ends = self._bytes.take(np.concatenate([self._starts, self._stops - 1]))
        return bool(ord(" ") < ends.min() <= ends.max() <= ord("~"))

    def has_codes(self, *, whole: bool) -> bool:
        """Whether any fails `INTEGER` or `FLOAT`, which are stricter than Arrow's parser."""
        first = self._bytes.take(self._starts)
        if (first == ord("+")).any():
            return True
        signed = first == ord("-")
        starts = self._starts
        if signed.any():
            starts = starts + signed
            first = self._bytes.take(starts)
        zeros = first == ord("0")
        if whole:
            return bool((zeros & (self._lengths > 1)).any())
        second = self._bytes.take(starts + 1, mode="clip")
        is_digit = (second >= ord("0")) & (second <= ord("9"))
        return bool((zeros & is_digit & (self._stops - starts > 1)).any())

    def first_inexact(self, floats: Any) -> int | None:
        """The index of the first that its float64, in `floats`, does not give back."""
        sizes = np.abs(floats.to_numpy())
        # The shortest number that is too small for a float64 is 1e-324.
        doubtful = (self._lengths > SAFE_DIGITS) | np.isinf(sizes)
        doubtful |= (sizes < 1e-300) & (self._lengths > 5)
        if not doubtful.any():
            return None
        cells, indices = self._cells.filter(doubtful), np.flatnonzero(doubtful)
        differ = as_mask(pc.not_equal(floats.filter(doubtful).cast(pa.string()), cells))
        texts = cells.filter(differ).to_pylist()
        unfit = (
            at for at, text in zip(indices[differ], texts, strict=True) if not fits_float(text)
        )
        return next(map(int, unfit), None)

    def fractions(self) -> tuple[Any, Any]:
        """The number of characters after each point, or 0, and whether the last is a zero."""
        points = pc.find_substring(self._cells, ".").to_numpy()
        digits = np.where(points < 0, 0, self._lengths - points - 1)
        return digits, self._bytes.take(self._stops - 1) == ord("0")
