"""Calling a user's function on each example, or on each batch."""

from __future__ import annotations

import contextlib
import copy
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...features import FeatureConnector
from ...features.columns.backends import NUMPY
from ...features.columns.to_batch import to_batch
from ...features.columns.to_examples import to_examples
from ...features.columns.types import Arrays, Column, Lists, Masked, slice_rows
from ...features.deferred import to_decoded
from ...records.arguments import as_flag
from ...records.buffers import Positions
from ...records.errors import ExampleError, UsageError
from ...records.pickling import send_code_if_unimportable
from .select import Selection, pruned_column, select_inputs


class RowFunction:
    """The function of a `map` or a `filter`, with the features that it is given.

    Attributes:
        inputs: The paths of those features.
        given: The features themselves.
    """

    def __init__(
        self,
        role: str,
        function: Callable[..., Any],
        features: FeatureConnector,
        inputs: Selection | None,
        batched: bool,
    ) -> None:
        if not callable(function):
            raise UsageError(f"{role} takes a function, not {function!r:.60}")
        self._role, self._function = role, function
        self.inputs, self.given = select_inputs(features, inputs)
        self.batched = as_flag("batched", batched)

    def __getstate__(self) -> dict[str, Any]:
        # Plain pickle, which a DataLoader uses, cannot send a lambda.
        import cloudpickle

        send_code_if_unimportable(getattr(self._function, "func", self._function))
        return vars(self) | {"_function": cloudpickle.dumps(self._function)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _function=pickle.loads(state["_function"]))

    def arguments(self, column: Column) -> Column:
        """What the function is given of a deferred column: a copy, which it may change."""
        return _copied(to_decoded(self.given, pruned_column(self.given, column)))

    def on_examples(
        self, arguments: Column, rows: Positions, keep: Callable[[Any], Any], *more: Iterator[Any]
    ) -> list[Any]:
        """What `keep` makes of each result. `rows` name the examples, and `more` are arguments."""
        results: list[Any] = []
        examples = to_examples(arguments, len(rows))
        try:
            # `extend` keeps what came before an error, which shows whose it is.
            results.extend(map(keep, map(self._function, examples, *more)))
        except Exception as error:
            raise self._blamed(error, rows, len(results)) from _cause(error)
        if len(results) < len(rows):
            raise self._blamed(StopIteration(), rows, len(results))
        return results

    def on_batch(self, arguments: Column, rows: Positions, *more: Any) -> Any:
        """The result for a batch. After an error, its halves are tried, to find the example."""
        try:
            return self._function(to_batch(arguments, NUMPY), *more)
        except Exception as error:
            failure = error
        half = len(rows) // 2
        for start, stop in ((0, half), (half, len(rows))) if half else ():
            try:
                self.on_batch(slice_rows(arguments, start, stop, NUMPY), rows[start:stop], *more)
            except ExampleError as error:
                error.index += start
                raise
        blamed = self._blamed(failure, rows, 0)
        if half:
            blamed.reason += f", on the batch of {len(rows):,} that begins with this example"
        raise blamed from failure

    @contextlib.contextmanager
    def checking_results(self, rows: Positions) -> Iterator[None]:
        """Names the example and the operation in an error about a result."""
        try:
            yield
        except ExampleError as error:
            if error.key is None:
                error.key = int(rows[min(error.index, len(rows) - 1)])
                error.reason = f"in the result of {self._role}, {error.reason}"
            raise

    def _blamed(self, error: Exception, rows: Positions, at: int) -> ExampleError:
        if isinstance(error, BadResultError):
            blamed = ExampleError(f"in the result of {self._role}, {error.reason}", at, error.path)
        else:
            reason = f"the function of {self._role} raised {type(error).__name__}: {error}"
            if isinstance(error, KeyError) and "" not in self.inputs:
                reason += f"; it is given only inputs={list(self.inputs)}"
            blamed = ExampleError(reason, at)
        blamed.key = int(rows[at])
        return blamed


class BadResultError(ExampleError):
    """A function returned, but not what it must."""


def _cause(error: Exception) -> Exception | None:
    return None if isinstance(error, BadResultError) else error


def _copied(column: Column) -> Column:
    if isinstance(column, dict):
        return {name: _copied(child) for name, child in column.items()}
    if isinstance(column, Lists):
        return Lists(_copied(column.values), column.offsets.copy(), column.length)
    if isinstance(column, Masked):
        return Masked(_copied(column.values), column.present.copy())
    if isinstance(column, Arrays):
        return Arrays(column.values.copy(), column.shapes, column.shape)
    return copy.copy(column)


def generators(seed: tuple[int, ...], rows: Positions, salts: Positions) -> Iterator[Any]:
    """A random generator of its own for each row."""
    for row, salt in zip(rows.tolist(), salts.view(np.uint64).tolist(), strict=True):
        # Each number has a fixed width, so that no two lists of them give the same words.
        yield np.random.default_rng(
            np.array([row, salt, *seed], np.uint64).astype("<u8").view("<u4")
        )
