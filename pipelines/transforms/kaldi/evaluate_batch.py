"""Evaluates a descriptor for a whole batch of examples, in NumPy or in a TensorFlow graph.

Each node's frames lie end to end. A read is one gather, at positions that are clamped to the
example's own range, so padding copies nothing and no read can reach another example.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from ..ops import Ops
from .analysis import arguments_at, context_of, dim_of, dtype_of, moved, reads_of
from .parser import MAX_INTEGER, DescriptorError
from .terms import Append, Const, Failover, IfDefined, Node, Offset, Sum, Term, parts_of

Edges = Literal["pad", "trim", "mask"]


class Frames(NamedTuple):
    """The `[rows, dim]` values of many examples, of which example `i` has `offsets[i:i + 2]`."""

    values: Any
    offsets: Any


class NodeSpec(NamedTuple):
    """What is known of a node before any data. A vector is one row with no time axis."""

    dim: int
    dtype: np.dtype[Any]
    is_vector: bool


@dataclass(frozen=True)
class EvaluationPlan:
    """A descriptor, checked against its nodes and ready to run.

    Attributes:
        clocks: The nodes that set how many frames an example has.
        strict: Whether the clocks must agree. Otherwise the longest counts.
        padding: How many copies of its first and last frame each node has.
    """

    term: Term
    dims: Mapping[str, int]
    dtype: np.dtype[Any]
    edges: Edges
    step: int
    clocks: tuple[str, ...]
    strict: bool
    padding: Mapping[str, tuple[int, int]]

    @classmethod
    def of(
        cls,
        term: Term,
        nodes: Mapping[str, NodeSpec],
        edges: Edges,
        step: int,
        clock: str | None = None,
    ) -> EvaluationPlan:
        reads = reads_of(term)
        for read in reads:
            if nodes[read.node].is_vector and read.t != 0:
                raise DescriptorError(
                    f"node {read.node!r} is one vector with no time axis, so it must be read as "
                    f"ReplaceIndex({read.node}, t, 0)"
                )
            if read.x and not read.optional:
                raise DescriptorError(
                    f"node {read.node!r} is needed at x = {read.x}, but frames exist at x = 0 only"
                )
        dims = {name: node.dim for name, node in nodes.items()}
        dim_of(term, dims)
        moving = dict.fromkeys(read.node for read in reads if read.t is None)
        needed = [read.node for read in reads if read.t is None and not read.optional]
        needed = list(dict.fromkeys([clock, *needed] if clock else needed))
        context = context_of(term) if edges == "pad" else (0, 0)
        padding = {name: context if name in moving else (0, 0) for name in nodes}
        dtype = dtype_of(term, [nodes[read.node].dtype for read in reads])
        clocks = tuple(needed or moving or nodes)
        return cls(term, dims, dtype, edges, int(step), clocks, bool(needed), padding)

    @functools.cached_property
    def window(self) -> tuple[str, Any] | None:
        """The node and its shifts, if the whole plan is one padded gather."""
        parts = parts_of(self.term)
        node, *others = {_shifted_node(part) for part in parts}
        if others or node is None or node.scale != 1 or self.edges != "pad":
            return None
        return node.name, np.array(_shifts(parts), np.int64)

    @functools.cached_property
    def row_bytes(self) -> int:
        """What an output row takes, or the positions that it is gathered from if they are more."""
        width = int(dim_of(self.term, self.dims)) * self.dtype.itemsize
        return max(width, 8 * len(parts_of(self.term)))

    def run(self, frames: Mapping[str, Frames], ops: Ops) -> tuple[Frames, Any]:
        """Returns the output and, where edges are masked, whether each row is computable."""
        run = _Run(self, frames, ops)
        values, ok = run.append(parts_of(self.term), run.t, 0, needed=True)
        offsets = run.offsets
        if self.edges == "mask":
            ok = run.constant_flags(True) if ok is None else ok
            return Frames(ops.where(ok[:, None], values, run.scalar(0)), offsets), ok
        if ok is not None and self.edges == "trim":
            kept = ops.offsets_of(ops.cast(ok, np.int64))
            values, offsets = ops.compress(values, ok), ops.take(kept, offsets)
        elif ok is not None:
            values = ops.check(
                values,
                ok,
                f"{self.term!s:.200} needs rows that edge padding does not supply; use "
                "edges='trim' or 'mask', or IfDefined. The first output that lacks them is at t =",
                run.t,
                rows=run.examples,
            )
        return Frames(values, offsets), None


def check_options(edges: object, step: object) -> None:
    """Refuses options of evaluation that have no meaning."""
    if not isinstance(edges, str) or edges not in ("pad", "trim", "mask"):
        raise DescriptorError(f"edges must be 'pad', 'trim' or 'mask', found {edges!r}")
    if (
        isinstance(step, bool)
        or not isinstance(step, int | np.integer)
        or not 1 <= step <= MAX_INTEGER
    ):
        raise DescriptorError(
            f"step must be a whole number from 1 to {MAX_INTEGER:,}, found {step!r}"
        )


# Rows, and whether each is computable. None says that all are.
_Result = tuple[Any, Any]


class _Run:
    """One batch's evaluation. Every array has one entry for each output row."""

    def __init__(self, plan: EvaluationPlan, frames: Mapping[str, Frames], ops: Ops) -> None:
        self.plan, self.frames, self.ops = plan, frames, ops
        self.sources: dict[str, tuple[Any, Any, Any]] = {}
        counts = self.frame_counts()
        self.offsets = ops.offsets_of(counts if plan.step == 1 else -(-counts // plan.step))
        self.offsets = ops._within_limit(self.offsets, self.offsets[-1], plan.row_bytes)
        self.examples = ops.rows_of(self.offsets)
        self.t = ops.arange(self.offsets[-1]) - ops.take(self.offsets, self.examples)
        if plan.step > 1:
            self.t *= plan.step

    def frame_counts(self) -> Any:
        offsets = {name: self.frames[name].offsets for name in self.plan.clocks}
        (first, counts), *others = ((name, ends[1:] - ends[:-1]) for name, ends in offsets.items())
        for name, lengths in others:
            if self.plan.strict:
                message = f"nodes {first!r} and {name!r} must have equally many frames, found"
                counts = self.ops.check(counts, lengths == counts, message, counts, lengths)
            else:
                counts = self.ops.maximum(counts, lengths)
        return counts

    def scalar(self, value: float) -> Any:
        return self.ops.constant(np.array(value, self.plan.dtype))

    def constant_flags(self, value: bool) -> Any:
        return self.t >= 0 if value else self.t < 0

    def is_clock(self, name: str) -> bool:
        return self.plan.strict and name in self.plan.clocks

    def source(self, name: str) -> tuple[Any, Any, Any]:
        """A node's values, and each output's first and last position in them, as columns."""
        if name not in self.sources:
            ops = self.ops
            values, offsets = self.frames[name]
            values = ops.cast(values, self.plan.dtype)
            if not self.is_clock(name):  # An example without frames reads this, to no effect.
                spare = np.zeros((1, self.plan.dims[name]), self.plan.dtype)
                values = ops.concat([values, ops.constant(spare)], 0)
            first = ops.take(offsets, self.examples)[:, None]
            last = ops.take(offsets[1:] - 1, self.examples)[:, None]
            self.sources[name] = values, first, last
        return self.sources[name]

    def read(self, node: Node, t: Any, shifts: list[int], x: int, needed: bool) -> _Result:
        """A node's rows at each of several shifts from `t`, side by side."""
        ops = self.ops
        values, first, last = self.source(node.name)
        fixed = isinstance(t, int)
        at = first + (t if fixed else t[:, None])
        positions = at + ops.constant(np.array(shifts, np.int64))
        rows = ops.take(values, ops.clip(positions, first, last))
        rows = ops.reshape(rows, [ops.length(self.t), len(shifts) * self.plan.dims[node.name]])
        if node.scale != 1:
            rows *= self.scalar(node.scale)
        if x:
            return rows, self.constant_flags(False)
        if needed and not fixed and self.plan.edges == "pad":
            return rows, None
        left, right = self.plan.padding[node.name]
        ok = (at + (min(shifts) + left) >= first) & (at + (max(shifts) - right) <= last)
        return rows, (ok & (last >= first))[:, 0]

    def append(self, terms: tuple[Term, ...], t: Any, x: int, needed: bool) -> _Result:
        results: list[_Result] = []
        for node, run in itertools.groupby(terms, _shifted_node):
            if node is None:
                results += [self.term(term, t, x, needed) for term in run]
            else:
                results.append(self.read(node, t, _shifts(run), x, needed))
        if len(results) == 1:
            return results[0]
        return self.ops.concat([rows for rows, _ in results], 1), _all(results)

    def term(self, term: Term, t: Any, x: int, needed: bool) -> _Result:
        ops = self.ops
        if isinstance(term, Node):
            return self.read(term, t, [0], x, needed)
        if isinstance(term, Const):
            return ops.full([ops.length(self.t), term.dim], self.scalar(term.value)), None
        if isinstance(term, Append):
            return self.append(term.arguments, t, x, needed)
        needed = needed and not isinstance(term, IfDefined | Failover)
        inner = moved(term, t, x)
        results = (self.term(argument, *inner, needed) for argument in arguments_at(term, t))
        rows, ok = next(results)
        if isinstance(term, IfDefined | Failover):
            if ok is None:
                return rows, None
            other, other_ok = next(results, (self.scalar(0), None))
            return ops.where(ok[:, None], rows, other), None if other_ok is None else ok | other_ok
        for number, (other, other_ok) in enumerate(results, 1):
            if isinstance(term, Sum):
                rows, ok = rows + other, _all([(rows, ok), (other, other_ok)])
                continue
            chosen = t % len(term.arguments) == number
            rows = ops.where(chosen[:, None], other, rows)
            if ok is not None or other_ok is not None:
                ok = ops.where(chosen, *(True if o is None else o for o in (other_ok, ok)))
        return rows, ok


def _shifted_node(term: Term) -> Node | None:
    """The node that a term reads, if all it does is to shift time."""
    if isinstance(term, Offset) and not term.dx:
        term = term.arguments[0]
    return term if isinstance(term, Node) else None


def _shifts(terms: Iterable[Term]) -> list[int]:
    return [term.dt if isinstance(term, Offset) else 0 for term in terms]


def _all(results: list[_Result]) -> Any:
    total = None
    for _, ok in results:
        if ok is not None:
            total = ok if total is None else total & ok
    return total
