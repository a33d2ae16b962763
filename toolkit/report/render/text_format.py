"""Numbers, sizes and values as short text."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from ...builders.messages import counted


def number(value: float, digits: int = 4) -> str:
    """An integer in full, or a float to so many digits.

    >>> number(1234567), number(0.123456), number(4201.75), number(1e30), number(float("nan"))
    ('1,234,567', '0.1235', '4202', '1e+30', 'NaN')
    """
    if isinstance(value, int):
        # Years and small ids read better without a separator.
        return f"{value:,}" if abs(value) >= 10_000 else str(value)
    if math.isnan(value):
        return "NaN"
    is_long = 10 ** (digits - 1) <= abs(value) < 1e15
    return number(round(value)) if is_long else f"{value:.{digits}g}"


def percent(part: float, whole: float) -> str:
    """A share that rounds neither to nothing nor to everything.

    >>> percent(1, 3), percent(1, 40), percent(1, 10**6), percent(9999, 10**4), percent(0, 0)
    ('33%', '2.5%', '<0.1%', '>99%', '0%')
    """
    if part in (0, whole):
        return "100%" if part else "0%"
    share = 100 * part / whole
    if share < 0.1 or share > 99:
        return "<0.1%" if share < 1 else ">99%"
    return f"{share:.1f}%" if share < 9.95 else f"{share:.0f}%"


def clip(text: str, most: int = 120) -> str:
    """The start of a text that may be very long."""
    return text if len(text) <= most else text[: most - 1] + "…"


def quoted(text: str) -> str:
    """A name or value from the data, set off within a sentence."""
    return f"“{clip(text, 40)}”"


def listed(items: Sequence[str], most: int = 4) -> str:
    """Some items as a phrase.

    >>> listed(["a", "b", "c"]), listed(["a", "b", "c"], 1)
    ('a, b and c', 'a and 2 more')
    """
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else items
    return f"{', '.join(shown[:-1])} and {shown[-1]}" if len(shown) > 1 else "".join(shown)


def hex_dump(value: bytes, most: int) -> str:
    """The first bytes in hexadecimal, twice as many as letters, and how many there are."""
    legible = re.sub(rb"[^ -~]", b".", value[: 2 * most]).decode()
    dots = " …" * (len(value) > most)
    return f"{value[:most].hex(' ')}{dots} |{legible}| {counted(len(value), 'byte')}"


def as_text(value: str | bytes) -> str | None:
    """A string as text, or None if it is binary."""
    if isinstance(value, str):
        return value
    try:
        text = value.decode()
    except UnicodeDecodeError:
        return None
    return text if all(c >= " " or c in "\t\n\r" for c in text[:1000]) else None
