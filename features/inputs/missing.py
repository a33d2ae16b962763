"""The marks that stand for a missing value, in Python, NumPy, Arrow and pandas."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import pyarrow as pa


class _Gap(float):
    """NaN from a pandas column of floats, which has no other way to say that a value is missing.

    A feature that may be missing takes it for that. To any other it is NaN.
    """

    def __reduce__(self) -> str:
        return "GAP"  # Copies and pickles give back the one instance.


GAP = _Gap("nan")


def _type_of_na() -> type:
    """pandas' own mark can occur only once pandas is imported."""
    return type(getattr(sys.modules.get("pandas"), "NA", None))


def is_missing(value: Any) -> bool:
    """Whether `value` is None, or a mark that means the same."""
    if isinstance(value, np.ma.MaskedArray):
        return not value.ndim and np.ma.is_masked(value)
    if isinstance(value, pa.Scalar):
        return not value.is_valid
    return value is None or isinstance(value, (_Gap, _type_of_na()))


def may_have_marks(values: list[Any]) -> bool:
    """Whether any value has the type of a mark. Quicker than asking `is_missing` of each."""
    marks = (_Gap, np.ma.MaskedArray, pa.Scalar, _type_of_na())
    return any(issubclass(kind, marks) for kind in set(map(type, values)))


def has_gaps(value: Any) -> bool:
    """Whether `value` is a pandas column, index or array in which pandas sees a missing value."""
    if not hasattr(value, "isna") or getattr(value, "ndim", None) != 1:
        return False
    # A complex number with one part NaN still has the other.
    return value.dtype.kind != "c" and bool(value.isna().any())


def with_gaps_marked(column: Any) -> list[Any]:
    """The values of a pandas column, with None or `GAP` where pandas sees none."""
    holds_floats = isinstance(column.dtype, np.dtype) and column.dtype.kind == "f"
    # Straight to NumPy, integer categories would pass through floats.
    values = np.array(column.astype(object))
    values[np.asarray(column.isna())] = GAP if holds_floats else None
    return list(values)
