"""Names for the dimensions of a value."""

from __future__ import annotations

import enum
from collections.abc import Iterable
from dataclasses import dataclass

from ...records.arguments import as_count, as_flag, as_list, require_kind
from ...records.errors import SchemaError


class AxisKind(enum.Enum):
    """What runs along an axis. `Channel` is another name for `Dimension`."""

    Batch = 0
    Time = 1
    Dimension = 2
    Channel = 2
    Width = 3
    Height = 4
    Any = 5
    Sequence = 6
    FlowGroup = 7
    Singleton = 8

    @classmethod
    def from_str(cls, label: str) -> AxisKind:
        """Returns the kind that a label such as `"t"` or `"Channel"` stands for."""
        lowered = label.lower() if isinstance(label, str) else ""
        kind = cls.Time if lowered.startswith("t_") else _LABELS.get(lowered)
        if kind is None:
            raise SchemaError(
                f"expected an axis label ({', '.join(_LABELS)}, or t_<name>), found {label!r}"
            )
        return kind

    def __str__(self) -> str:
        return self.name.lower()


_LABELS = {name.lower(): kind for name, kind in AxisKind.__members__.items()} | {
    "b": AxisKind.Batch,
    "n": AxisKind.Batch,
    "t": AxisKind.Time,
    "d": AxisKind.Dimension,
    "c": AxisKind.Channel,
    "w": AxisKind.Width,
    "h": AxisKind.Height,
    "seq": AxisKind.Sequence,
    "s": AxisKind.Singleton,
}


@dataclass(frozen=True, init=False, repr=False)
class AxisType:
    """One named axis.

    >>> AxisType("d", 13)
    dimension:13

    Attributes:
        kind: What runs along the axis. A label is accepted too.
        size: Its length, or `None` to leave that open.
        is_list: Whether it is a list, whose items may differ in shape. A list has no size.
    """

    kind: AxisKind
    size: int | None
    is_list: bool

    def __init__(self, kind: AxisKind | str, size: int | None = None, is_list: bool = False):
        size = None if size is None else as_count("an axis size", size, 0, SchemaError)
        is_list = as_flag("is_list", is_list, SchemaError)
        if size is not None and is_list:
            raise SchemaError(f"a list axis has no size, found {size}")
        kind = kind if isinstance(kind, AxisKind) else AxisKind.from_str(kind)
        object.__setattr__(self, "kind", kind)
        object.__setattr__(self, "size", size)
        object.__setattr__(self, "is_list", is_list)

    def accepts(self, other: AxisType) -> bool:
        """Says whether an output's axis can feed this one."""
        require_kind("other", other, AxisType, "an AxisType")
        return self.kind is AxisKind.Any or (
            (self.kind, self.is_list) == (other.kind, other.is_list)
            and self.size in (None, other.size)
        )

    def __repr__(self) -> str:
        size = "" if self.size is None else f":{self.size}"
        return f"{self.kind}{size}{':list' if self.is_list else ''}"


AxesLike = Iterable[AxisType | AxisKind | str]


def as_axes(axes: AxesLike) -> tuple[AxisType, ...]:
    """Turns labels, kinds or axes, one for each dimension, into axes.

    >>> as_axes(["T", AxisType("c", 2)])
    (time, dimension:2)
    """
    if isinstance(axes, str) or not isinstance(axes, Iterable):
        raise SchemaError(f"expected one axis per dimension, such as ('t', 'd'), found {axes!r}")
    axes = as_list("axes", axes, SchemaError)
    result = tuple(axis if isinstance(axis, AxisType) else AxisType(axis) for axis in axes)
    lists = [axis.is_list for axis in result]
    if lists != sorted(lists, reverse=True):
        raise SchemaError(f"list axes must come before tensor axes, found {result}")
    return result
