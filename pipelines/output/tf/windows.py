"""A plan's windows as a `tf.data.Dataset`, which is the only place where Python reads for it."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....features.columns.backends import import_tensorflow
from ....records.record_batch import Records
from ...order.read_plan import Plan
from .exit_hook import READ_OP

# Nothing tells of an iterator that was dropped, so the oldest reads under way are forgotten.
_MOST_READS = 8
_NOT_BEGUN, _ENDED = -1, -2
# Records, and the arrays in which they cross.
Load = tuple[Records, Sequence[NDArray[Any]]]
# The loads for a stream of windows, each of which may make several.
LoadsOf = Callable[[Iterator[Records]], Iterator[Load]]


class _Reads:
    """Goes from a place to the window there, and to the place after it.

    A place is a pass's first epoch, the number of batches taken, and a ticket. The graph holds it,
    so a checkpoint saves it and a failure leaves it as it was. The ticket finds the read that is
    under way. Without one, the plan resumes at the place.
    """

    def __init__(self, plan: Plan, loads_of: LoadsOf, advance_epochs: bool) -> None:
        self._plan, self._loads_of = plan, loads_of
        self._epochs = itertools.count(plan.epoch, (plan.repeat or 0) if advance_epochs else 0)
        self._tickets = itertools.count()
        self._under_way: dict[tuple[int, ...], Iterator[Load]] = {}
        self._lock = threading.Lock()

    def step(self, place: list[int]) -> tuple[tuple[int, ...], Sequence[NDArray[Any]] | None]:
        """The first step of a pass only draws its epoch, which a failed read then cannot lose."""
        epoch, taken, ticket = place
        with self._lock:
            if ticket == _NOT_BEGUN:
                return (next(self._epochs), 0, next(self._tickets)), None
            loads = self._under_way.pop(tuple(place), None)
        if ticket == _ENDED:
            return tuple(place), None
        loads = loads or self._loads_of(self._plan.windows(epoch, taken))
        if (load := next(loads, None)) is None:
            return (epoch, taken, _ENDED), None
        window, arrays = load
        with self._lock:
            after = epoch, taken + self._plan.batches_in(window), next(self._tickets)
            self._under_way[after] = loads
            if len(self._under_way) > _MOST_READS:
                del self._under_way[next(iter(self._under_way))]
        return after, arrays


def windows_of(
    plan: Plan,
    loads_of: LoadsOf,
    specs: Sequence[Any],
    *,
    advance_epochs: bool,
) -> Any:
    """A dataset of True and the arrays of each load, which fit `specs`. The first are empty."""
    tf = import_tensorflow()
    graph = tf.autograph.experimental.do_not_convert
    reads = _Reads(plan, loads_of, advance_epochs)
    empty = [np.empty([n or 0 for n in spec.shape], spec.dtype.as_numpy_dtype) for spec in specs]

    def read(place: NDArray[np.int64]) -> list[Any]:
        after, arrays = reads.step(place.tolist())
        return [np.array(after, np.int64), after[2] != _ENDED, *(arrays or empty)]

    def step(place: Any, _: Any) -> tuple[Any, tuple[Any, ...]]:
        outputs = [tf.TensorSpec([3], tf.int64), tf.TensorSpec([], tf.bool), *specs]
        dtypes = [spec.dtype for spec in outputs]
        results = tf.numpy_function(read, [place], dtypes, stateful=False, name=READ_OP)
        for result, spec in zip(results, outputs, strict=True):
            result.set_shape(spec.shape)
        return results[0], (results[1], tuple(results[2:]))

    start = np.array([0, 0, _NOT_BEGUN], np.int64)
    steps = tf.data.Dataset.from_tensors(0).repeat().scan(start, graph(step))
    return steps.take_while(graph(lambda goes_on, _: goes_on)).prefetch(1)
