"""Tracing an error about a value in a flat column back to its example and its path."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ...records.errors import Error, ExampleError, ValueAtError
from ...records.example.value_lists import Offsets, row_of

T = TypeVar("T")


def map_values(
    convert: Callable[[Any], T], values: Iterable[Any], error: type[ValueAtError] = ExampleError
) -> list[T]:
    """Converts each value, and notes in a `ValueError` or `TypeError` which one it was about."""
    results: list[T] = []
    try:
        for value in values:
            results.append(convert(value))
    except ValueAtError as problem:
        problem.index = len(results)
        raise
    except Error:
        raise
    except (ValueError, TypeError) as problem:
        raise error(str(problem), len(results)) from problem
    return results


@contextlib.contextmanager
def under_key(key: str) -> Iterator[None]:
    """Adds `key` to the path of an error about a dict's child."""
    try:
        yield
    except ValueAtError as error:
        error.path = (key, *error.path)
        raise


@contextlib.contextmanager
def inside_lists(offsets: Offsets) -> Iterator[None]:
    """Turns an error about a flat item into one about its list, at its position."""
    try:
        yield
    except ValueAtError as error:
        row = row_of(offsets, error.index)
        error.index, error.path = row, (error.index - int(offsets[row]), *error.path)
        raise


@contextlib.contextmanager
def among_present(present: NDArray[np.bool_]) -> Iterator[None]:
    """Turns an error's index among the present values into its index among all."""
    try:
        yield
    except ValueAtError as error:
        error.index = int(np.flatnonzero(present)[error.index])
        raise


@contextlib.contextmanager
def among_rows(rows: NDArray[np.int64]) -> Iterator[None]:
    """Turns an error's index among some rows into its index among all."""
    try:
        yield
    except ValueAtError as error:
        error.index = int(rows[min(error.index, len(rows) - 1)])
        raise
