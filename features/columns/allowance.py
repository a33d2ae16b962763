"""Counting the bytes that one batch is about to take, against `Limits.batch_bytes`."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...records.errors import LimitError
from ...records.limits import Limits, current_limits

_SHARED: contextvars.ContextVar[Allowance | None] = contextvars.ContextVar("shared", default=None)


class Allowance:
    """A running total, which is told of each array before that is made.

    Args:
        verb: What is done to the batch, to complete "the batch would ... N bytes".

    Attributes:
        spent: The total so far: a number, or in a graph a float64 tensor.
    """

    __slots__ = ("limits", "spent", "verb")

    def __init__(self, verb: str, limits: Limits | None = None) -> None:
        self.verb, self.limits = verb, limits or current_limits()
        self.spent: Any = 0

    def refusal(self, size: float | None, path: str = "") -> LimitError:
        """The error for a batch of `size` bytes, or of a size that only a graph knows."""
        found = "too many bytes" if size is None else f"{int(size):,} bytes or more"
        error = self.limits.refusal("batch_bytes", f"the batch would {self.verb} {found}")
        error.path = (path,) if path else ()
        return error

    def spend(self, size: float, path: str = "") -> None:
        """Counts `size` bytes of the feature at `path`."""
        self.spent += size
        if self.spent > self.limits.batch_bytes:
            raise self.refusal(self.spent, path)

    def spend_rows(self, sizes: NDArray[Any] | list[int]) -> None:
        """Counts the bytes of each row of a column. The error is about the first that is over."""
        totals = self.spent + np.cumsum(sizes, dtype=np.float64)
        if len(totals):
            self.spent = float(totals[-1])
        if self.spent > self.limits.batch_bytes:
            error = self.refusal(self.spent)
            error.index = int((totals > self.limits.batch_bytes).argmax())
            raise error


def decoding_allowance() -> Allowance:
    """The allowance of the batch that is being decoded."""
    return _SHARED.get() or Allowance("decode to")


@contextlib.contextmanager
def one_batch(allowance: Allowance | None = None) -> Iterator[None]:
    """Makes the features that are decoded inside share an allowance: by default the current one."""
    token = _SHARED.set(allowance or decoding_allowance())
    try:
        yield
    finally:
        _SHARED.reset(token)
