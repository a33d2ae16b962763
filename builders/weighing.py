"""How much memory an example takes while it waits in a chunk."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..features.cells import Cells
from ..features.media.sources import SourceFile

# An object of an unknown kind may be a whole picture.
_UNKNOWN_BYTES = 1 << 16
_NUMBERS = frozenset({int, float, bool, type(None)})


def weight_of(value: Any) -> int:
    """Roughly the bytes in a snapshot. Its record says little: a huge mask makes a tiny PNG."""
    if type(value) in _NUMBERS:
        return 32
    if isinstance(value, SourceFile):
        return len(value.data)
    if isinstance(value, (str, bytes)):
        return len(value)
    if isinstance(value, (dict, Mapping)):
        return sum(map(weight_of, value.values()))
    if isinstance(value, (list, tuple)):
        are_numbers = _NUMBERS.issuperset(map(type, value))
        return 32 * len(value) if are_numbers else sum(map(weight_of, value))
    if isinstance(value, Cells):
        return weight_of(value.values)
    return int(getattr(value, "nbytes", _UNKNOWN_BYTES))
