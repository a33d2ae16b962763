"""A column of single values in a declared dtype, exactly or not at all."""

from __future__ import annotations

import contextlib
import decimal
import numbers
import struct
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...records.buffers import binary_array, binary_parts, is_utf8
from ...records.errors import ExampleError, ValueAtError
from ...records.example.value_lists import offsets_of
from ..columns.error_paths import map_values
from ..schema.dtypes import dtype_name, is_float
from .arrow import ArrowArray, dense_numbers
from .missing import is_missing
from .values import Values, as_array, as_list, describe, lengths_of

_FLOAT_TYPES = frozenset({float, np.float16, np.float32, np.float64})
_STRING_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_PLAIN_NUMBERS = (int, float, np.generic)
# Arrow has no complex numbers, so a table holds structs of these.
_COMPLEX_PARTS = {"real", "imag"}


def to_numbers(values: Values, dtype: np.dtype[Any]) -> NDArray[Any]:
    """`values` as a vector of `dtype`. Floats round; any other change is an error."""
    if isinstance(values, ArrowArray) and (numbers := dense_numbers(values)) is not None:
        values = numbers
    if isinstance(values, np.ndarray) and values.ndim == 1 and _is_number(values.dtype):
        return cast_exactly(values, dtype)
    items = as_list(values)
    packed = _pack(items, dtype)
    if packed is None:
        wide = _widest(dtype)
        packed = np.array(map_values(lambda item: _one_number(item, dtype), items), wide)
    return cast_exactly(packed, dtype)


def _is_number(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuc" or is_float(dtype)


def _widest(dtype: np.dtype[Any]) -> type:
    if dtype.kind == "c":
        return np.complex128
    return np.float64 if is_float(dtype) else np.uint64 if dtype == np.uint64 else np.int64


def _pack(items: list[Any], dtype: np.dtype[Any]) -> NDArray[Any] | None:
    """Converts ordinary numbers in one C call, which refuses whatever it would have to change."""
    wide = _widest(dtype)
    if items and type(items[0]) is np.bool_:
        return np.array(items) if set(map(type, items)) == {np.bool_} else None
    try:
        if wide is np.complex128 or (wide is np.float64 and not _all_real(items)):
            return None
        if wide is not np.float64 and not _has_no_arrays(items):
            return None
        code = "d" if wide is np.float64 else "Q" if wide is np.uint64 else "q"
        return np.frombuffer(struct.Struct(f"{len(items)}{code}").pack(*items), wide)
    except (struct.error, AttributeError, TypeError, OverflowError):
        return np.array(items) if _FLOAT_TYPES.issuperset(map(type, items)) else None


def _all_real(items: list[Any]) -> bool:
    # `struct` would take the real part of a NumPy complex number. A sum is the quickest way to
    # learn that all are Python numbers, since any other type spreads to the result.
    if items and type(items[0]) in (float, int):
        with np.errstate(all="ignore"):
            try:
                if type(sum(items, 0.0)) is float:
                    return True
            except (ValueError, RuntimeError):
                return False
    return all(issubclass(kind, (*_FLOAT_TYPES, int)) for kind in set(map(type, items)))


def _has_no_arrays(items: list[Any]) -> bool:
    # `struct` would take the one integer in a PyTorch tensor of any rank, or under a mask.
    if items and type(items[0]) is int:
        with np.errstate(all="ignore"), contextlib.suppress(ValueError, RuntimeError):
            if type(sum(items)) is int:
                return True
    return all(issubclass(kind, _PLAIN_NUMBERS) for kind in set(map(type, items)))


def _one_number(item: Any, dtype: np.dtype[Any]) -> int | float | complex:
    real: Any
    value = unwrap(item)
    if dtype.kind == "c" and isinstance(value, dict) and value.keys() == _COMPLEX_PARTS:
        real, imag = (_one_number(value[part], np.dtype(float)) for part in ("real", "imag"))
        return complex(real, imag)
    if not isinstance(value, numbers.Complex | decimal.Decimal) or isinstance(value, np.generic):
        raise ExampleError(f"expected {dtype_name(dtype)}, found {describe(item)}")
    try:
        if dtype.kind == "c":
            return complex(value)
        real = value.real
        if value.imag == 0 and is_float(dtype):
            rounded = float(real)
            if abs(rounded) != float("inf") or rounded == real:
                return rounded
        elif value.imag == 0 and int(real) == real:
            low, high = _bounds(dtype)
            if low <= real <= high:
                return int(real)
    except (ValueError, ArithmeticError):
        pass
    raise ExampleError(_does_not_fit(value, dtype))


def unwrap(item: Any) -> Any:
    """The Python value inside a NumPy or Arrow scalar, or inside an array or tensor of rank 0."""
    if is_missing(item) and not isinstance(item, float):
        return None
    if isinstance(item, pa.Scalar):
        return item.as_py()
    if hasattr(item, "__array__") and getattr(item, "ndim", None) == 0:
        array = as_array(item)
        # A datetime64 in nanoseconds would come out as a bare integer.
        return item if array.dtype.kind in "mM" else array.item()
    return item


def _bounds(dtype: np.dtype[Any]) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _does_not_fit(value: Any, dtype: np.dtype[Any]) -> str:
    holds = ""
    if dtype.kind in "biu":
        holds = ", which holds whole numbers from {} to {}".format(*_bounds(dtype))
    return f"{value} does not fit {dtype_name(dtype)}{holds}"


def cast_exactly(
    array: NDArray[Any], dtype: np.dtype[Any], error: type[ValueAtError] = ExampleError
) -> NDArray[Any]:
    """A numeric vector in `dtype`; the error's index is the first value that would change."""
    if array.dtype == dtype or not len(array):
        return array if array.dtype == dtype else np.empty(0, dtype)
    source = array.astype(np.float32) if array.dtype.name == "bfloat16" else array
    with np.errstate(all="ignore"):
        wrong: Any = False
        if source.dtype.kind == "c" and dtype.kind != "c":
            wrong, source = source.imag != 0, source.real
        result = source.astype(dtype)
        if dtype.kind in "biu":
            wrong = wrong | _outside_integers(source, dtype)
        elif not np.can_cast(source.dtype, dtype) and not np.isfinite(result).all():
            wrong = wrong | (np.isfinite(source) & ~np.isfinite(result))
    if wrong is not False and wrong.any():
        index = int(wrong.argmax())
        raise error(_does_not_fit(array[index], dtype), index)
    return result


def _outside_integers(source: NDArray[Any], dtype: np.dtype[Any]) -> Any:
    low, high = _bounds(dtype)
    if source.dtype.kind == "f":
        wide = source.astype(np.promote_types(source.dtype, np.float64), copy=False)
        # `high + 1` is a power of two, and so exact as a float where `high` is not.
        return ~((wide >= float(low)) & (wide < float(high + 1)) & (wide == np.trunc(wide)))
    # Most numbers are not negative, and for those one pass is enough.
    if np.can_cast(source.dtype, dtype) or 0 <= int(np.bitwise_or.reduce(source)) <= high:
        return False
    if low <= int(source.min()) <= int(source.max()) <= high:
        return False
    return (source < low) | (source > high)


def to_strings(values: Values, *, text: bool = False) -> Any:
    """`values` as an Arrow array of bytes, with `str` as UTF-8. `text` refuses other bytes."""
    if isinstance(values, ArrowArray) and not values.null_count and values.type in _STRING_TYPES:
        data, offsets = binary_parts(values)
        strings = binary_array(data, offsets)
        # Arrow does not check its own strings. Most are ASCII, which is quick to see.
        return _as_text(strings) if text and data.max(initial=0) > 127 else strings
    items = values.tolist() if isinstance(values, np.ndarray) else as_list(values)
    types = set(map(type, items))
    if types == {str}:
        joined = "".join(items)
        if joined.isascii():
            return _joined(joined.encode(), items)
    if types != {bytes}:
        items = map_values(_one_string, items)
    strings = _joined(b"".join(items), items)
    return _as_text(strings) if text and types != {str} else strings


def _as_text(strings: Any) -> Any:
    if not is_utf8(strings):
        map_values(_check_utf8, strings.to_pylist())
    return strings


def _joined(data: bytes, items: list[Any]) -> Any:
    return binary_array(data, offsets_of(lengths_of(items)))


def _one_string(item: Any) -> bytes:
    value = item if isinstance(item, str | bytes) else unwrap(item)
    if isinstance(value, str):
        return str.encode(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(memoryview(value))
    raise ExampleError(f"expected a string or bytes, found {describe(item)}")


def _check_utf8(item: bytes) -> None:
    try:
        item.decode()
    except UnicodeDecodeError as error:
        raise ExampleError(
            f"expected UTF-8 text, found byte {item[error.start]:#04x} at position {error.start}; "
            "decode it with its own encoding, or declare the feature as Scalar(bytes)"
        ) from None
