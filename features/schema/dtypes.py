"""The dtypes and shapes that a feature can declare."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from ...records.errors import SchemaError

Shape = tuple[int | None, ...]

# Strings are held in object arrays, since NumPy's own string dtypes drop trailing zero bytes.
# The metadata tells text from bytes even where an array is empty.
BYTES: np.dtype[Any] = np.dtype(object)
TEXT: np.dtype[Any] = np.dtype(object, metadata={"text": True})

_NUMERIC_NAMES = frozenset(
    {"bool", "bfloat16", "float16", "float32", "float64", "complex64", "complex128"}
    | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
)


def as_dtype(dtype: Any) -> np.dtype[Any]:
    """The NumPy dtype for a Python type, a name, or a NumPy or TensorFlow dtype."""
    spelled = dtype.name if hasattr(dtype, "as_numpy_dtype") else dtype
    if isinstance(spelled, str) and spelled == "string":
        return BYTES
    if isinstance(spelled, str) and spelled == "bfloat16":
        import ml_dtypes

        spelled = np.dtype(ml_dtypes.bfloat16)
    if isinstance(spelled, str | np.dtype) or _is_scalar_type(spelled):
        try:
            found: np.dtype[Any] = np.dtype(spelled)
        except (TypeError, ValueError):
            pass
        else:
            if found.kind in "OSUT":
                return BYTES
            if found.name in _NUMERIC_NAMES:
                return found.newbyteorder("=") if not found.isnative else found
    raise SchemaError(
        f"{dtype!r} is not a dtype that can be stored; use a string, bool, integer, float or "
        "complex dtype"
    )


def _is_scalar_type(candidate: Any) -> bool:
    # NumPy would take any other class for `object`, and so for a string.
    return isinstance(candidate, type) and (
        candidate in (bool, int, float, complex, str, bytes, object)
        or issubclass(candidate, np.generic)
    )


def dtype_name(dtype: np.dtype[Any]) -> str:
    """The name that TFDS and TensorFlow use for `dtype`."""
    return "string" if dtype.kind == "O" else dtype.name


def is_text(dtype: np.dtype[Any]) -> bool:
    """Whether arrays of `dtype` hold `str` and not `bytes`."""
    return bool(dtype.metadata and dtype.metadata.get("text"))


def is_float(dtype: np.dtype[Any]) -> bool:
    """Whether `dtype` is a real floating-point type, bfloat16 included."""
    return dtype.kind == "f" or dtype.name == "bfloat16"


def as_size(size: Any, what: str) -> int | None:
    """Checks one declared size: a whole number from 0, or None for unknown."""
    if size is None:
        return None
    with contextlib.suppress(TypeError):
        if not isinstance(size, bool) and (number := operator.index(size)) >= 0:
            return number
    raise SchemaError(f"{what} must be a whole number from 0, or None if it varies: {size!r}")


def as_shape(shape: Any) -> Shape:
    """Checks a declared shape."""
    sizes = None
    if isinstance(shape, Iterable) and not isinstance(shape, str | bytes | Mapping | Set):
        # An array of rank 0 and a `tf.TensorShape` of unknown rank only seem to be iterable.
        with contextlib.suppress(TypeError, ValueError):
            sizes = tuple(shape)
    if sizes is None:
        raise SchemaError(f"a shape is a tuple such as (), (3,) or (None, 4), not {shape!r}")
    return tuple(as_size(size, f"each size in the shape {sizes}") for size in sizes)


def fits(found: tuple[int, ...], declared: Shape) -> bool:
    """Whether an array of shape `found` has the `declared` shape."""
    return len(found) == len(declared) and all(
        size is None or size == actual for actual, size in zip(found, declared, strict=True)
    )


def known_sizes(shape: Shape) -> tuple[int, ...]:
    """The sizes in `shape` that do not vary."""
    return tuple(size for size in shape if size is not None)
