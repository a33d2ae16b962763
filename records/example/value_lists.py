"""One key of many `tf.train.Example`s, held as a column."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Offsets = NDArray[np.int64]


class Kind(enum.IntEnum):
    """The three kinds of list in an Example, under their protobuf field numbers."""

    BYTES = 1
    FLOAT = 2
    INT64 = 3


@dataclass(slots=True)
class ValueLists:
    """The list that each of several records holds under one key.

    Attributes:
        kind: The kind of every list.
        values: All the lists, end to end. Bytes are a `pyarrow.LargeBinaryArray` without nulls
            and floats a flat float32 array. Integers are a flat int64 array; the encoder also
            takes bool and narrower integers, and reinterprets uint64 as signed.
        offsets: Record `i` holds `values[offsets[i]:offsets[i + 1]]`. Runs from 0 to
            `len(values)`.
        present: Whether each record has the key, or None if all do. A record without the key
            has an empty range.
        width: The length of every list, where the maker knows that they are all equal. It only
            saves work: `offsets` is always valid.
    """

    kind: Kind
    values: Any
    offsets: Offsets
    present: NDArray[np.bool_] | None = None
    width: int | None = None


@dataclass(slots=True)
class FeatureLists:
    """The feature list that each of several SequenceExamples holds under one key.

    Attributes:
        steps: A row for each step of each record. A step without a kind is not present.
        offsets: Record `i` holds the steps from `offsets[i]` to `offsets[i + 1]`.
        present: Whether each record has the key, or None if all do.
    """

    steps: ValueLists
    offsets: Offsets
    present: NDArray[np.bool_] | None = None


def offsets_of(lengths: NDArray[Any]) -> Offsets:
    """The running total of `lengths`, with a leading 0."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def row_of(offsets: Offsets, position: int) -> int:
    """The row whose range holds `position`."""
    return int(np.searchsorted(offsets, position, side="right")) - 1
