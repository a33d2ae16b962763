"""The marks that stand for a missing value, in Python, NumPy and pandas."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np


class _Gap(float):
    """NaN from a pandas column of floats, which has no other way to say that a value is missing.

    A feature that may be missing takes it for that. To any other it is NaN.
    """

    def __reduce__(self) -> str:
        return "GAP"  # Copies and pickles give back the one instance.


GAP = _Gap("nan")


def missing_marks() -> tuple[Any, Any, Any]:
    """What means missing besides None. pandas' own mark can occur only once it is imported."""
    return GAP, np.ma.masked, getattr(sys.modules.get("pandas"), "NA", None)


def is_missing(value: Any) -> bool:
    """Whether `value` is None, or a mark that means the same."""
    return value is None or any(value is mark for mark in missing_marks())


def has_gaps(value: Any) -> bool:
    """Whether `value` is a pandas column, index or array in which pandas sees a missing value."""
    if not hasattr(value, "isna") or getattr(value, "ndim", None) != 1:
        return False
    # A complex number with one part NaN still has the other.
    return value.dtype.kind != "c" and bool(value.isna().any())


def with_gaps_marked(column: Any) -> list[Any]:
    """The values of a pandas column, with None or `GAP` where pandas sees none."""
    holds_floats = isinstance(column.dtype, np.dtype) and column.dtype.kind == "f"
    values = column.to_numpy(object, copy=True)
    values[np.asarray(column.isna())] = GAP if holds_floats else None
    return list(values)
