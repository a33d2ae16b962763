"""One output row at a time, from any set of input rows: what it reads, and its value."""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .analysis import arguments_at, dim_of, moved
from .parser import DescriptorError
from .terms import Append, Const, Failover, IfDefined, Node, Term

Address = tuple[str, int, int]
Existing = Mapping[str, Container[tuple[int, int]]]
Rows = Mapping[str, Mapping[tuple[int, int], ArrayLike]]


def dependencies_of(term: Term, t: int, x: int) -> list[Address]:
    """Every row that the term might read."""
    if isinstance(term, Node):
        return [(term.name, t, x)]
    found = []
    for argument in arguments_at(term, t):
        found += dependencies_of(argument, *moved(term, t, x))
    return found


def used_by(term: Term, existing: Existing, t: int, x: int) -> list[Address] | None:
    """The rows that the term does read, or `None` if it is not computable."""
    if isinstance(term, Node):
        return [(term.name, t, x)] if (t, x) in existing[term.name] else None
    used = [used_by(argument, existing, *moved(term, t, x)) for argument in arguments_at(term, t)]
    if isinstance(term, IfDefined):
        return used[0] or []
    if isinstance(term, Failover):
        return used[1] if used[0] is None else used[0]
    return None if None in used else [address for some in used for address in some or ()]


def row_of(
    term: Term, rows: Rows, t: int, x: int, dims: Mapping[str, int], dtype: np.dtype[Any]
) -> NDArray[Any] | None:
    """The term's row, or `None` if it is not computable."""
    if isinstance(term, Const):
        return np.full(term.dim, term.value, dtype)
    if isinstance(term, Node):
        if (t, x) not in rows[term.name]:
            return None
        row = np.array(rows[term.name][t, x], dtype)
        if row.shape != (dims[term.name],):
            raise DescriptorError(
                f"node {term.name!r} at {(t, x)}: expected a row of shape ({dims[term.name]},), "
                f"found {row.shape}"
            )
        return row if term.scale == 1 else row * np.array(term.scale, dtype)
    arguments = arguments_at(term, t)
    results = [row_of(inner, rows, *moved(term, t, x), dims, dtype) for inner in arguments]
    found = [row for row in results if row is not None]
    if isinstance(term, IfDefined | Failover) and found:
        return found[0]
    if isinstance(term, IfDefined):
        return np.zeros(dim_of(term, dims), dtype)
    if len(found) < len(results):
        return None
    return np.concatenate(found) if isinstance(term, Append) else sum(found[1:], found[0])
