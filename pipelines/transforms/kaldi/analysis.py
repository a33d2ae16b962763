"""What follows from a descriptor alone: its dimension, context, constant and reads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .parser import DescriptorError
from .terms import (
    Append,
    Const,
    Failover,
    IfDefined,
    Node,
    Offset,
    ReplaceIndex,
    Round,
    Sum,
    Switch,
    Term,
    modulus_of,
    walk,
)


def moved(term: Term, t: Any, x: int) -> tuple[Any, int]:
    """The index at which a term reads its arguments.

    `t` is an array or tensor of times, or an int. It is an int from a `ReplaceIndex` of t on.
    """
    match term:
        case Offset():
            return t + term.dt, x + term.dx
        case Round():
            return t - t % term.multiple, x
        case ReplaceIndex():
            return (term.value, x) if term.index == "t" else (t, term.value)
    return t, x


def arguments_at(term: Term, t: Any) -> tuple[Term, ...]:
    """The arguments that a term may read at `t`: only one, for a `Switch` at a single time."""
    if isinstance(term, Switch) and isinstance(t, int):
        return (term.arguments[t % len(term.arguments)],)
    return term.arguments


def dim_of(term: Term, dims: Mapping[str, int]) -> int:
    """The width of a term's rows."""
    if isinstance(term, Node):
        return dims[term.name]
    if isinstance(term, Const):
        return term.dim
    widths = [dim_of(argument, dims) for argument in term.arguments]
    if isinstance(term, Append):
        return sum(widths)
    if len(set(widths)) > 1:
        raise DescriptorError(
            f"{term!s:.200}: expected arguments of one dimension, "
            f"found {', '.join(map(str, widths))}"
        )
    return widths[0]


def dtype_of(term: Term, dtypes: list[np.dtype[Any]]) -> np.dtype[Any]:
    """The dtype of the output. Integers stay integers unless there is arithmetic."""
    numbers = [
        inner.scale if isinstance(inner, Node) else inner.value
        for inner in walk(term)
        if isinstance(inner, Const) or (isinstance(inner, Node) and inner.scale != 1)
    ]
    if len(set(dtypes)) == 1 and dtypes[0].kind not in "biu":
        if dtypes[0] == np.float16 and max(map(abs, numbers), default=0) > 65504:
            raise DescriptorError(f"{term!s:.200} holds a number too large for float16 frames")
        return dtypes[0]
    computes = numbers or any(isinstance(inner, Sum) for inner in walk(term))
    if computes or any(dtype.kind not in "biu" for dtype in dtypes):
        return np.result_type(np.float32, *(np.result_type(np.float32, d) for d in dtypes))
    return np.result_type(*dtypes)


def constant_of(term: Term) -> float:
    """The sum of the constants that a term adds to every entry of every row."""
    if isinstance(term, Node | Const):
        return term.value if isinstance(term, Const) else 0.0
    constants = [constant_of(argument) for argument in term.arguments]
    if isinstance(term, Sum):
        return sum(constants)
    choices = {*constants, 0.0} if isinstance(term, IfDefined) else set(constants)
    if len(choices) > 1:
        listed = " or ".join(f"{choice:g}" for choice in sorted(choices))
        raise DescriptorError(f"{term!s:.200} has no single constant term: it adds {listed}")
    return constants[0]


class Read(NamedTuple):
    """One mention of a node.

    Attributes:
        node: The node's name.
        t: The one time that is read, or `None` if the time follows the output's.
        x: The x that is read for an output at x = 0.
        optional: Whether the output can do without it.
    """

    node: str
    t: int | None
    x: int
    optional: bool


def reads_of(term: Term) -> list[Read]:
    """Every mention of a node that some output at x = 0 may read."""

    def visit(term: Term, t: Any, x: int, optional: bool) -> Iterator[Read]:
        if isinstance(term, Node):
            yield Read(term.name, t if isinstance(t, int) else None, x, optional)
        optional = optional or isinstance(term, IfDefined | Failover)
        for argument in arguments_at(term, t):
            yield from visit(argument, *moved(term, t, x), optional)

    return list(visit(term, np.zeros(0, np.int64), 0, False))


def context_of(term: Term) -> tuple[int, int]:
    """How far from each end of a run of frames an output can be lost, at the worst phase."""
    t = np.arange(modulus_of(term, exact=True))

    def lost(sign: int) -> int:
        reach = _reach(term, t, 0, sign, other_x=False)
        if np.isposinf(reach).any():  # Frames at x = 0 are not enough, so assume every x exists.
            reach = _reach(term, t, 0, sign, other_x=True)
        return int(max(0, np.max(reach - sign * t)))

    return lost(-1), lost(1)


def _reach(term: Term, t: Any, x: int, sign: int, other_x: bool) -> Any:
    """The greatest `sign * time` that must exist for the term to be computable at each `t`."""
    if isinstance(term, Const | IfDefined):
        return -np.inf
    if isinstance(term, Node):
        if x and not other_x:
            return np.inf
        return -np.inf if isinstance(t, int) else sign * t
    inner_t, inner_x = moved(term, t, x)
    result = None
    for number, argument in enumerate(arguments_at(term, t)):
        reach = _reach(argument, inner_t, inner_x, sign, other_x)
        if result is None:
            result = reach
        elif isinstance(term, Switch):
            result = np.where(t % len(term.arguments) == number, reach, result)
        else:
            result = (np.minimum if isinstance(term, Failover) else np.maximum)(result, reach)
    return result
