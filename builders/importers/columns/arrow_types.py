"""Arrow's many types as the few that features take, with no value changed."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa

from ..source_rows import as_mask

_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())


def is_text(kind: Any) -> bool:
    """Whether a type is any of Arrow's strings."""
    return kind in _TEXT


def is_bytes(kind: Any) -> bool:
    """Whether a type is any of Arrow's binary types."""
    return kind in _BYTES or bool(pa.types.is_fixed_size_binary(kind))


def stored_as(kind: Any) -> tuple[str, str | None] | None:
    """The type that holds the values of a scalar type, and how it does. None if there is none."""
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return str(kind), None
    if pa.types.is_floating(kind):
        return f"float{kind.bit_width}", None
    if is_text(kind) or pa.types.is_null(kind):
        return "text", None
    if is_bytes(kind):
        return "bytes", None
    if pa.types.is_timestamp(kind) and kind.tz not in (None, "UTC"):
        return "text", f"ISO 8601, in UTC; the source shows it in {kind.tz}"
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_time(kind):
        return "text", "ISO 8601"
    if pa.types.is_decimal(kind):
        return "text", f"decimal({kind.precision}, {kind.scale})"
    if pa.types.is_duration(kind):
        return "int64", _UNITS[kind.unit]
    return None


def to_stored(array: Any) -> Any:
    """An array of scalars in the type that `stored_as` names."""
    kind = array.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _iso_text(array)
    if pa.types.is_time(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
        return array.cast(pa.string())
    if pa.types.is_duration(kind):
        return as_counts(array)
    return array.cast(pa.large_binary()) if isinstance(kind, pa.FixedSizeBinaryType) else array


def as_counts(array: Any) -> Any:
    """Dates, times or durations as the integers that Arrow holds."""
    return array.view(pa.int32() if array.type.bit_width == 32 else pa.int64()).cast(pa.int64())


def count_unit(kind: Any) -> str:
    """What the integers of `as_counts` count."""
    unit = "days" if kind == pa.date32() else _UNITS[getattr(kind, "unit", "ms")]
    if pa.types.is_duration(kind):
        return unit
    return f"{unit} since {'midnight' if pa.types.is_time(kind) else '1970-01-01'}"


def _iso_text(array: Any) -> Any:
    # Arrow's own formatting wraps around after the year 32767.
    kind = array.type
    unit = "D" if kind == pa.date32() else getattr(kind, "unit", "ms")
    moments = as_counts(array).fill_null(0).to_numpy().view(f"datetime64[{unit}]")
    spelled = (moments.astype("datetime64[D]") if kind == pa.date64() else moments).astype("S")
    if getattr(kind, "tz", None):
        spelled = np.char.add(spelled, b"Z")
    return pa.array(spelled, pa.binary(), mask=as_mask(array.is_null())).cast(pa.string())
