"""Why a kernel stopped, as `kernels/fault.h` has it."""

from __future__ import annotations

import enum
from typing import TypeAlias


class FaultCode(enum.IntEnum):
    """What is wrong with a record."""

    MALFORMED = 1
    WRONG_KIND = 2
    UNDECLARED = 3
    TOO_MANY_KEYS = 4
    TOO_LARGE = 5


# The code, the record, the key, the kind expected, and the kind, count or size found.
Fault: TypeAlias = tuple[int, int, str, int, int]
