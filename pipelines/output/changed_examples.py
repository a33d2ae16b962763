"""Columns of values that no connector describes, such as those that augmentation makes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...features.columns.error_paths import map_values
from ...features.columns.pad_option import ArraySpec
from ...features.columns.types import Column, stack_arrays
from ...features.inputs.values import as_array, describe
from ...features.schema.dtypes import BYTES, TEXT, as_dtype, fits, is_text
from ...records.errors import ExampleError, SchemaError


def column_of_arrays(values: list[Any], declared: ArraySpec | None, *, is_named: bool) -> Column:
    """The column of values that agree in dtype and number of axes.

    They keep the declared shape if they fit it. Otherwise every axis varies, except that arrays
    of several axes and one shape are stacked.

    Args:
        is_named: Whether an option such as `pad` names them, so that they are never just stacked.
    """
    if set(map(type, values)) == {int, float}:
        values = map_values(float, values)
    arrays = map_values(_as_array, values)
    telling = [array for array in arrays if not _is_empty_list(array)]
    if telling:
        rank, dtype = telling[0].ndim, telling[0].dtype
    elif declared and declared.shape and all(isinstance(v, list | tuple) for v in values):
        rank, dtype = len(declared.shape), declared.dtype
    else:
        rank, dtype = 1, arrays[0].dtype
    if (
        declared
        and all(fits(a.shape, declared.shape) for a in telling)
        and len(declared.shape) == rank
    ):
        shape = declared.shape
    elif rank > 1 and not is_named and len({array.shape for array in telling}) == 1:
        shape = telling[0].shape
    else:
        shape = (None,) * rank
    if rank and len(telling) < len(arrays):
        shape = (None, *shape[1:])
    return stack_arrays(map_values(_conforming(ArraySpec(shape, dtype)), arrays), shape, dtype)


def _is_empty_list(array: NDArray[Any]) -> bool:
    """Whether it is what NumPy makes of `[]`, which tells nothing of its items."""
    return bool(array.shape == (0,) and array.dtype == np.float64)


def _conforming(spec: ArraySpec) -> Callable[[NDArray[Any]], NDArray[Any]]:
    shape, dtype = spec

    def conformed(array: NDArray[Any]) -> NDArray[Any]:
        if shape and _is_empty_list(array):
            return np.empty([size or 0 for size in shape], dtype)
        is_alike = array.dtype == dtype and is_text(array.dtype) == is_text(dtype)
        if not is_alike or not fits(array.shape, shape):
            raise ExampleError(
                f"expected shape {shape} and dtype {dtype}, as in the first example, "
                f"found {describe(array)}"
            )
        return array

    return conformed


def as_numpy(value: Any) -> NDArray[Any]:
    """Any library's array or number in NumPy, with the dtype that it has."""
    if type(value) is np.ndarray:
        return value
    array = as_array(value)
    if hasattr(value, "detach") and str(value.dtype) in ("torch.float16", "torch.bfloat16"):
        return array.astype(as_dtype(str(value.dtype).removeprefix("torch.")))
    return array


def _as_array(value: Any) -> NDArray[Any]:
    array = as_numpy(value)
    if array.dtype.kind in "OSUT":
        # NumPy's own strings lose trailing zero bytes, and would take in numbers beside them.
        array = array.astype(object) if hasattr(value, "dtype") else np.array(value, object)
        for kind, dtype in (str, TEXT), (bytes, BYTES):
            if all(isinstance(item, kind) for item in array.flat):
                return array.view(dtype)
        raise ExampleError(f"expected numbers, strings or an array, found {describe(value)}")
    try:
        return array.astype(as_dtype(array.dtype), copy=False)
    except SchemaError:
        raise ExampleError(f"expected numbers or strings, found {describe(value)}") from None
