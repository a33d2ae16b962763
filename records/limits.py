"""How much a reader accepts before it refuses."""

from __future__ import annotations

import contextvars
from dataclasses import dataclass, fields

from .errors import LimitError, UsageError


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on what is read, so that a bad file is refused before it exhausts the machine.

    Attributes:
        record_bytes: The size of one record. The default, 2 GiB, is protobuf's own limit.
        decompressed_bytes: The size of one compressed file after decompression; 1 TiB.
        nesting_depth: The levels of nesting in a schema.
        keys: The distinct keys in the records that are decoded together.
        batch_bytes: The size that one batch may decode or be padded to; 8 GiB.

    Example:
        >>> Limits(record_bytes=1 << 20).record_bytes
        1048576
    """

    record_bytes: int = 1 << 31
    decompressed_bytes: int = 1 << 40
    nesting_depth: int = 64
    keys: int = 100_000
    batch_bytes: int = 1 << 33

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, bool) or not isinstance(value, int) or value < 1:
                raise UsageError(f"Limits.{field.name} must be a positive integer, not {value!r}")

    def refusal(self, name: str, found: str) -> LimitError:
        """The error for input past the limit `name`, which `found` describes."""
        return LimitError(
            f"{found}, past the limit of {getattr(self, name):,}; "
            f"if that is right, raise it with limits=recordloom.Limits({name}=...)"
        )


DEFAULT_LIMITS = Limits()
_CURRENT = contextvars.ContextVar("limits", default=DEFAULT_LIMITS)


def current_limits() -> Limits:
    """The limits of the read in progress. Connectors' methods have no argument for them."""
    return _CURRENT.get()


class limited_by:  # A class, since a generator would cost as much as decoding a small record.
    """A context that makes `limits` the current ones."""

    __slots__ = ("_limits", "_token")

    def __init__(self, limits: Limits) -> None:
        self._limits = limits

    def __enter__(self) -> None:
        self._token = _CURRENT.set(self._limits)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        _CURRENT.reset(self._token)
