"""Taking the warnings of one call for oneself."""

from __future__ import annotations

import contextlib
import threading
import warnings
from collections.abc import Iterator
from typing import Any

from .records.errors import DataWarning

# Two threads inside `catch_warnings` at once would leave one's filters in place for good.
_LOCK = threading.RLock()


@contextlib.contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Collects this thread's `DataWarning`s. All other warnings are shown as usual."""
    warned: list[str] = []
    thread = threading.get_ident()
    with _LOCK, warnings.catch_warnings():
        show = warnings.showwarning

        def collect(message: Warning | str, category: type[Warning], *more: Any) -> None:
            if threading.get_ident() == thread and issubclass(category, DataWarning):
                warned.append(str(message))
            else:
                show(message, category, *more)

        warnings.simplefilter("always", DataWarning)
        warnings.showwarning = collect  # type: ignore[assignment]
        yield warned
