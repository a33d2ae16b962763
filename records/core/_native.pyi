from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .faults import Fault

_Bytes: TypeAlias = NDArray[np.uint8]
_Integers: TypeAlias = NDArray[np.int64]
_Flags: TypeAlias = NDArray[np.bool_] | None
# Values, the offsets of strings in them, the offsets of rows, presence, and any common width.
_Column: TypeAlias = tuple[NDArray[Any], _Integers | None, _Integers, _Flags, int | None]

def encode(
    context: Sequence[tuple[Any, ...]],
    lists: Sequence[tuple[Any, ...]] | None,
    count: int,
    framed: bool,
    /,
) -> tuple[tuple[_Bytes, _Integers], Fault | None]:
    """The bytes and offsets of Examples or, given `lists`, of SequenceExamples.

    A column is a key, a kind, values, the offsets of strings in them, the offsets of rows, and
    presence. That of a feature list goes on with the offsets and presence of records.
    """

def decode(
    data: _Bytes,
    starts: _Integers,
    stops: _Integers,
    context: Mapping[str, int],
    lists: Mapping[str, int] | None,
    strict: bool,
    most_keys: int,
    /,
) -> tuple[list[_Column], list[tuple[_Column, _Integers, _Flags]], list[int], Fault | None]:
    """A column for each key of two dicts of kinds, and the records that have unknown fields.

    `strict` refuses values under other keys. After a fault there are no columns.
    """

def find_keys(
    data: _Bytes, starts: _Integers, stops: _Integers, with_lists: bool, most_keys: int, /
) -> tuple[dict[str, int], dict[str, int], int, Fault | None]:
    """The first kind, or 0, of each key of the context and of the lists; and a count of entries."""

def make_strings(
    data: _Bytes, offsets: _Integers, dtype: np.dtype[Any], as_text: bool, /
) -> tuple[NDArray[Any], int | None]:
    """An array of `bytes` or `str`, and the first that stays `bytes` since it is not UTF-8."""

def join_ranges(
    data: _Bytes, starts: _Integers, stops: _Integers, framed: bool, /
) -> tuple[_Bytes, _Integers]:
    """The ranges end to end in new memory, each in a TFRecord frame if `framed`; and offsets."""

def scan_frames(data: _Bytes, largest: int, /) -> _Integers:
    """The offsets of the intact frames of at most `largest` bytes that `data` starts with."""

def read_frames(
    descriptor: int, offsets: _Integers, numbers: _Integers, largest: int, /
) -> tuple[_Bytes, _Integers, _Integers, _Integers] | None:
    """The frames with these numbers in an open file, or None if anything is amiss.

    Returns:
        The bytes, the start and the stop in them of each payload, and for each a row of 0, its
        number and its offset.
    """

def assemble(plan: tuple[Any, ...], columns: Sequence[_Column], /) -> Any:
    """The stored column that `plan` makes of decoded ones, or None if they do not fit it.

    A plan is `(0, column, size, shape, convert, lengths)` for a leaf, `(1, {name: plan})` for a
    dict, `(2, plan, make, length)` for lists or `(3, plan, make)` for optional values. `column` is
    a place in `columns`. So is each of `lengths`, which is None outside any list. `shape`,
    `convert` and `length` may be None too.
    """

def split_rows(column: Any, count: int, simplify: Callable[[Any, int], Any], /) -> list[Any]:
    """The first `count` rows of a column.

    That is an array, a dict of columns, a pair of items and the offsets that slice them, or a pair
    of a column and the flags of the rows that it holds, where the others are None. `simplify` turns
    any other column into one of those, or into a list of its rows.
    """

def find_headers(data: _Bytes, /) -> _Integers:
    """Every position that holds an intact header for under 4 GiB."""

def hash_strings(
    salt: str, data: _Bytes, starts: _Integers, stops: _Integers, /
) -> NDArray[np.uint64]:
    """For each range, the high and the low half of the MD5 of `salt` and its bytes."""

def hash_integers(salt: str, keys: _Integers, /) -> NDArray[np.uint64]:
    """The same for the decimal digits of each key."""

def spread_rows(
    values: _Bytes, offsets: _Integers, places: _Integers, item_size: int, dense: _Bytes, /
) -> None:
    """Copies row `i` to item `places[i]` of `dense`. Offsets and places count items."""

def unfilter_png(lines: _Bytes, row_size: int, step: int, rows: _Bytes, /) -> bool:
    """Fills `rows` from PNG's filtered lines. A pixel has `step` bytes. False for a bad filter."""

def resample_pixels(
    pixels: NDArray[Any], starts: Sequence[float], steps: Sequence[float], out: NDArray[Any], /
) -> None:
    """Fills the picture `out` through a triangle filter, which widens with a step above 1.

    Along the height and the width, its pixel `i` is centred at `start + (i + 0.5) * step`. Both
    pictures are uint8, uint16 or float32.
    """

def empty_bytes(size: int, /) -> _Bytes:
    """Like `np.empty`, from memory that is reused, and so needs no page faults."""

class ColumnBuilder:
    """Copies rows into columns as they arrive. From one that it declines on, it keeps snapshots.

    A plan is `("dict", {name: plan})`, `("list", plan, length)`, `("optional", plan)`,
    `("number", dtype, {name: number})`, `("string",)` or `("opaque", snapshot, may_be_absent)`.
    A snapshot function gives what to keep of a value and its size in bytes. If one raises, nothing
    of the row stays.
    """

    def __init__(
        self, plan: tuple[Any, ...], snapshot: Callable[[Any], tuple[Any, int]], /
    ) -> None: ...
    def __len__(self) -> int: ...
    def append(self, row: Any, /) -> int:
        """Adds a row, and gives the bytes that are now held."""

    def fill(self, rows: Iterator[Any], most_rows: int, most_bytes: int, /) -> bool:
        """Adds rows until either bound is reached. False if they ran out first."""

    def take(self) -> tuple[list[tuple[int, Any, _Integers]], list[Any]]:
        """Empties the builder.

        Returns:
            The count, values and offsets of each node of the plan, parents first, or nothing if
            no row was copied; then the snapshots of the rows after those.
        """
