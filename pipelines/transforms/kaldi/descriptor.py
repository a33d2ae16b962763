"""`Descriptor`: a parsed expression, and what can be asked of it."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Container, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..ops import Ops
from . import analysis, evaluate_row
from .evaluate_batch import Edges, EvaluationPlan, Frames, NodeSpec, check_options
from .evaluate_row import Address, Existing, Rows
from .parser import DescriptorError, parse
from .terms import Node, Term, modulus_of, parts_of, walk


class Descriptor:
    """An expression of Kaldi's nnet3 descriptor language: how to build a row from other rows.

    Make one with `parse`. Descriptors are equal when their normal forms are.

    >>> d = Descriptor.parse("Offset(Append(u, Offset(u, 2)), -1)")
    >>> str(d), d.context, d.dim({"u": 13})
    ('Append(Offset(u, -1), Offset(u, 1))', (1, 1), 26)
    >>> d.evaluate({"u": [[1], [2], [3]]}).tolist()
    [[1, 2], [1, 3], [2, 3]]
    """

    def __init__(self, term: Term) -> None:
        if not isinstance(term, Term):
            raise DescriptorError("make a descriptor with Descriptor.parse(text)")
        self._term = term
        self._plans: dict[object, EvaluationPlan] = {}

    @classmethod
    def parse(cls, text: str) -> Descriptor:
        """Reads a descriptor. A syntax error is a `DescriptorError` that points at the column."""
        return cls(parse(text))

    @functools.cached_property
    def nodes(self) -> tuple[str, ...]:
        """The names of the nodes, in order of first mention."""
        return tuple(dict.fromkeys(t.name for t in walk(self._term) if isinstance(t, Node)))

    @property
    def parts(self) -> tuple[Descriptor, ...]:
        """What the normal form appends."""
        return tuple(map(Descriptor, parts_of(self._term)))

    @property
    def modulus(self) -> int:
        """The period of the pattern of reads, as Kaldi counts it."""
        return modulus_of(self._term)

    @property
    def context(self) -> tuple[int, int]:
        """How many outputs are lost at the start and the end of a run of frames, at worst."""
        return analysis.context_of(self._term)

    @property
    def constant(self) -> float:
        """The sum of the `Const` values. It is an error if that differs between rows or parts."""
        return analysis.constant_of(self._term)

    def scale(self, node: str) -> float:
        """Returns the factor on a node, or infinity if the node is absent.

        It is an error if the node has several factors. Ask each of `parts` where those differ.
        """
        if not isinstance(node, str):
            raise DescriptorError(f"expected the name of a node, found {node!r:.80}")
        found = {t.scale for t in walk(self._term) if isinstance(t, Node) and t.name == node}
        if len(found) > 1:
            listed = " and ".join(f"{scale:g}" for scale in sorted(found))
            raise DescriptorError(f"node {node!r} has no single scale in {self!s:.200}: {listed}")
        return found.pop() if found else math.inf

    def dim(self, dims: Mapping[str, int]) -> int:
        """Returns the width of an output row, given each node's."""
        self._check_nodes(dims)
        for name in self.nodes:
            if not isinstance(dims[name], int | np.integer) or dims[name] < 1:
                raise DescriptorError(
                    f"node {name!r}: expected a positive dimension, found {dims[name]!r}"
                )
        return int(analysis.dim_of(self._term, dims))

    def dependencies(self, t: int, x: int = 0) -> list[Address]:
        """Returns each `(node, t, x)` that an output might read, left to right, with repeats."""
        return evaluate_row.dependencies_of(self._term, *_index(t, x))

    def used_inputs(self, existing: Existing, t: int, x: int = 0) -> list[Address] | None:
        """Returns each `(node, t, x)` that an output does read, or `None` if it is not computable.

        Args:
            existing: For each node, the `(t, x)` of the rows that exist.
            t: The output's time.
            x: The output's spare index.
        """
        self._check_nodes(existing)
        for name in self.nodes:
            if not isinstance(existing[name], Container):
                raise DescriptorError(f"node {name!r}: expected a set of (t, x)")
        return evaluate_row.used_by(self._term, existing, *_index(t, x))

    def is_computable(self, existing: Existing, t: int, x: int = 0) -> bool:
        """Says whether an output can be made, given the `(t, x)` at which each node has rows."""
        return self.used_inputs(existing, t, x) is not None

    def row(self, rows: Rows, t: int, x: int = 0) -> NDArray[Any] | None:
        """Returns one output row without any padding, or `None` if it is not computable.

        Args:
            rows: For each node, its rows by `(t, x)`: at least one, and gaps are allowed.
            t: The output's time.
            x: The output's spare index.
        """
        self._check_nodes(rows)
        for name in self.nodes:
            if not isinstance(rows[name], Mapping):
                raise DescriptorError(f"node {name!r}: expected a dict from (t, x) to a row")
        samples = {name: _numbers(name, next(iter(rows[name].values()), ())) for name in self.nodes}
        dims = {name: sample.size for name, sample in samples.items()}
        self.dim(dims)
        dtype = analysis.dtype_of(self._term, [sample.dtype for sample in samples.values()])
        return evaluate_row.row_of(self._term, rows, *_index(t, x), dims, dtype)

    def evaluate(
        self, frames: Mapping[str, ArrayLike], *, edges: Edges = "pad", step: int = 1
    ) -> NDArray[Any]:
        """Returns the `[time, dim]` output for one example.

        Args:
            frames: Each node's `[time, dim]` array. A node that is only read at a fixed time may
                be a single row or a vector.
            edges: What to do about outputs that need frames from outside the example. `"pad"`
                repeats the first and last frame, as `nnet3-compute` does. `"trim"` drops those
                outputs. `"mask"` returns a `numpy.ma.MaskedArray` in which they are masked.
            step: Keeps only the outputs at t = 0, `step`, 2 * `step` and so on.
        """
        if not isinstance(frames, Mapping):
            raise DescriptorError(
                f"expected a dict from node name to frames, found {type(frames).__name__}"
            )
        self._check_nodes(frames)
        check_options(edges, step)
        names = self.nodes if self._follows_time else frames
        arrays = {name: _numbers(name, frames[name]) for name in names}
        if not arrays:
            raise DescriptorError(f"{self!s:.200} reads no node: give frames to set its length")
        specs = {}
        for name, array in arrays.items():
            if array.ndim not in (1, 2):
                raise DescriptorError(
                    f"node {name!r}: expected an array of shape [time, dim], found {array.shape}"
                )
            specs[name] = NodeSpec(array.shape[-1], array.dtype, is_vector=array.ndim == 1)
        # Planning takes longer than splicing a few hundred frames.
        if (key := (*specs.items(), edges, step)) not in self._plans:
            self._plans[key] = EvaluationPlan.of(self._term, specs, edges, step)
        plan = self._plans[key]
        if plan.window is not None:  # One example needs none of a batch's bookkeeping.
            name, shifts = plan.window
            positions = np.arange(0, len(arrays[name]), step)[:, None] + shifts
            rows = arrays[name].astype(plan.dtype, copy=False).take(positions, 0, mode="clip")
            return np.reshape(rows, (len(positions), len(shifts) * plan.dims[name]))
        matrices = {name: np.atleast_2d(array) for name, array in arrays.items()}
        batch = {name: Frames(m, np.array([0, len(m)], np.int64)) for name, m in matrices.items()}
        (values, _), ok = plan.run(batch, OneExampleOps())
        if ok is None:
            return np.asarray(values)
        return np.ma.MaskedArray(values, np.repeat(~ok[:, None], values.shape[1], axis=1))

    @functools.cached_property
    def _follows_time(self) -> bool:
        return any(read.t is None for read in analysis.reads_of(self._term))

    def _check_nodes(self, given: Mapping[str, Any]) -> None:
        if not hasattr(given, "keys"):
            raise DescriptorError(f"expected a dict by node name, found {type(given).__name__}")
        if unknown := [name for name in self.nodes if name not in given]:
            raise DescriptorError(
                f"the descriptor reads {', '.join(map(repr, unknown))}, but the nodes are "
                f"{', '.join(map(repr, given)) or 'none'}"
            )

    def __str__(self) -> str:
        return str(self._term)

    def __repr__(self) -> str:
        return f"Descriptor.parse({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Descriptor) and self._term == other._term

    def __hash__(self) -> int:
        return hash(self._term)


class OneExampleOps(Ops):
    """The operations where there is no batch."""

    def clip(self, values: Any, low: Any, high: Any) -> Any:
        # Every row has the same bounds, and one broadcasts faster than many.
        return super().clip(values, low[:1], high[:1])

    def _within_limit(self, value: Any, rows: Any, row_bytes: int) -> Any:
        return value  # `evaluate` takes no limits, so none could be raised.

    def _error(self, message: str, row: int) -> Exception:
        return DescriptorError(message)


def _index(t: int, x: int) -> tuple[int, int]:
    try:
        return operator.index(t), operator.index(x)
    except TypeError:
        raise DescriptorError(f"t and x must be whole numbers, found {t!r} and {x!r}") from None


def _numbers(name: str, value: ArrayLike) -> NDArray[Any]:
    if np.ma.is_masked(value):
        raise DescriptorError(f"node {name!r} has masked entries; fill or drop them first")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise DescriptorError(f"node {name!r}: expected rows of one width: {error}") from None
    if array.dtype.kind not in "biufc" and not np.can_cast(array.dtype, np.float32):
        raise DescriptorError(f"node {name!r}: expected numbers, found {array.dtype}")
    return array
