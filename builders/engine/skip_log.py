"""Keeping count of a write: its progress, the examples it skips and the warnings it gives."""

from __future__ import annotations

import builtins
import contextlib
import contextvars
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ...features.inputs.check_level import checking, warn_once
from ...records.errors import DataWarning, ExampleError
from ..shards.keys import keys_from_json, keys_to_json

# A warning as the name of its class and its text, which any process can send to any other.
WorkerWarning = tuple[str, str]


@dataclass(frozen=True)
class Skipped:
    """An example that was left out because it does not fit the features.

    Attributes:
        split: Its split.
        key: Its key, or its position where examples have no keys.
        feature: The path of the value at fault; empty if the fault is the whole example's.
        reason: What was expected and what was found.
    """

    split: str
    key: Any
    feature: str
    reason: str


def error_to_json(error: ExampleError) -> dict[str, Any]:
    """An error about an example, as JSON."""
    is_plain = isinstance(error.key, int | str | bytes | None)
    key = keys_to_json([error.key if is_plain else str(error.key)]).decode()
    return {"split": error.split, "key": key, "path": error.path, "reason": error.reason}


def error_from_json(content: dict[str, Any]) -> ExampleError:
    """The inverse of `error_to_json`."""
    error = ExampleError(content["reason"], path=tuple(content["path"]))
    error.split, (error.key,) = content["split"], keys_from_json(content["key"])
    return error


class SkipLog:
    """What one write, or one worker's share of it, has met so far.

    Attributes:
        errors: The errors of the examples that were skipped.
        advance: Takes a number of examples just encoded, and their bytes.
        scope: Code that runs in this context gives each `warn_once` message once for all of it.
            It is apart from the caller's context, since a `Writer` stays open around any code.
    """

    def __init__(self, skip_bad: int, advance: Callable[[int, int], None]) -> None:
        self._skip_bad = skip_bad
        self._said: set[WorkerWarning] = set()
        self.errors: list[ExampleError] = []
        self.advance = advance
        with checking("structure"):
            self.scope = contextvars.copy_context()

    def skip(self, error: ExampleError) -> None:
        """Notes a bad example, or raises its error if it is one too many."""
        if len(self.errors) >= self._skip_bad:
            if self._skip_bad:
                error.reason += f" (this is one more bad example than skip_bad={self._skip_bad})"
            raise error
        # A fresh error, since a traceback would keep the whole chunk alive.
        self.errors.append(error_from_json(error_to_json(error)))

    @property
    def skipped(self) -> list[Skipped]:
        """The examples that were skipped."""
        return [Skipped(e.split or "", e.key, e.feature, e.reason) for e in self.errors]

    def repeat(self, said: Iterable[WorkerWarning]) -> None:
        """Gives here, once each, the warnings that a worker gave."""
        for name, message in said:
            if name == DataWarning.__name__:
                self.scope.copy().run(warn_once, message)
            elif (name, message) not in self._said:
                self._said.add((name, message))
                category = getattr(builtins, name, None)
                is_warning = isinstance(category, type) and issubclass(category, Warning)
                warnings.warn(message, category if is_warning else UserWarning, stacklevel=2)


@contextlib.contextmanager
def recording_warnings() -> Iterator[list[WorkerWarning]]:
    """Collects the warnings that this process would have shown, for `SkipLog.repeat`."""
    said: list[WorkerWarning] = []

    def record(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        if (entry := (category.__name__, str(message))) not in said:
            said.append(entry)

    with warnings.catch_warnings():
        warnings.simplefilter("always", DataWarning)
        warnings.showwarning = record
        yield said
