"""Dates as people spell them, as ISO 8601 text."""

from __future__ import annotations

import datetime
import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..options import DateOrder

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_MONTH_NUMBERS = {"sept": 9} | {
    spelled: number for number, name in enumerate(_MONTHS, 1) for spelled in (name, name[:3])
}
_NAME = rf"(?i:{'|'.join(_MONTH_NUMBERS)})\.?"

# These patterns are read by both `re` and Arrow.
_YEAR_FIRST = r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)"
_YEAR_LAST = r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
_DAY_AND_NAME = rf"(\d\d?)\.?[- ]({_NAME})[- ](\d{{4}})"
_NAME_AND_DAY = rf"({_NAME}) (\d\d?),? (\d{{4}})"
_TIME = (
    r"(?:(?:T|,? )(\d\d?):(\d\d)(:\d\d(?:\.\d+)?)?(?: ?([AaPp])[Mm])?(Z| ?[-+]\d\d(?::?\d\d)?)?)?"
)

DATE = f"(?:{_YEAR_FIRST}|{_YEAR_LAST}|{_DAY_AND_NAME}|{_NAME_AND_DAY}){_TIME}"
SHORT_YEAR = rf"\d\d?/\d\d?/\d\d{_TIME}"
_ISO = r"^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?Z?)?$"
_DATE = re.compile(DATE, re.ASCII)


def is_year_last(text: str) -> bool:
    """Whether a date leaves open which of its numbers is the day."""
    return re.match(_YEAR_LAST, text) is not None


def are_iso(dates: Any) -> Any:
    """For each date of an Arrow array, whether it needs at most a T before its time."""
    return pc.match_substring_regex(dates, _ISO)


def to_iso(text: str, order: DateOrder) -> str | None:
    """A date that matches `DATE` in ISO 8601, or None if there is no such day or time.

    >>> to_iso("1/2/2024 3:05 PM", "mdy"), to_iso("31 Jan 2024", "mdy"), to_iso("31.1.2024", "mdy")
    ('2024-01-02T15:05', '2024-01-31', None)
    """
    match = _DATE.fullmatch(text)
    assert match is not None
    *fields, hour, minute, seconds, half, offset = match.groups()
    form = next(at for at in range(4) if fields[3 * at])
    named = dict(zip(("ymd", order, "dmy", "mdy")[form], fields[3 * form :], strict=False))
    month = _MONTH_NUMBERS.get(named["m"].lower().rstrip(".")) or int(named["m"])
    try:
        day = datetime.date(int(named["y"]), month, int(named["d"])).isoformat()
        if hour is None:
            return day
        if half and int(hour) > 12:
            return None
        hours = int(hour) % 12 + 12 * (half in "Pp") if half else int(hour)
        time = datetime.time(hours, int(minute)).isoformat("minutes")
    except ValueError:
        return None
    return f"{day}T{time}{seconds or ''}{_offset(offset or '')}"


def _offset(text: str) -> str:
    text = text.strip().replace(":", "")
    if len(text) < 3:
        return text
    return "Z" if not int(text) else f"{text[:3]}:{text[3:] or '00'}"


def column_to_iso(dates: Any, order: DateOrder) -> Any:
    """An Arrow array of dates in ISO 8601. One that does not exist stays as it is written."""
    if not are_iso(dates).false_count:
        return pc.replace_substring(dates, " ", "T")
    encoded = dates.dictionary_encode()
    spelled = [to_iso(text, order) or text for text in encoded.dictionary.to_pylist()]
    return pa.array(spelled, pa.string()).take(encoded.indices)
