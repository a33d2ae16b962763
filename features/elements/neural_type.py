"""An element type together with its axes."""

from __future__ import annotations

from dataclasses import dataclass

from ...records.arguments import as_flag, require_kind
from ...records.errors import SchemaError
from .axes import AxesLike, AxisType, as_axes
from .builtin_types import VoidType
from .element_type import ElementType, NeuralTypeComparisonResult

_VOID = VoidType()


@dataclass(frozen=True, init=False, repr=False)
class NeuralType:
    """What a value means: its axes and the type of its elements.

    >>> from recordloom.features.elements import MFCCSpectrogramType, SpectrogramType
    >>> needed = NeuralType(("t", "d"), SpectrogramType())
    >>> needed.compare(NeuralType(("t", "d"), MFCCSpectrogramType())).name
    'GREATER'

    Attributes:
        axes: One axis for each dimension, given all as labels or all as `AxisType`s; or `None`.
        elements_type: An instance of an element type.
        optional: Whether an input of this type may be left out.
    """

    axes: tuple[AxisType, ...] | None
    elements_type: ElementType
    optional: bool

    def __init__(
        self,
        axes: AxesLike | None = None,
        elements_type: ElementType = _VOID,
        optional: bool = False,
    ) -> None:
        if not isinstance(elements_type, ElementType):
            raise SchemaError(
                "elements_type must be an instance of an element type, such as LogitsType(), "
                f"found {elements_type!r}"
            )
        if isinstance(axes, list | tuple) and len({isinstance(axis, str) for axis in axes}) > 1:
            raise SchemaError(f"axes must be all labels or all AxisTypes, found {axes!r}")
        object.__setattr__(self, "axes", None if axes is None else as_axes(axes))
        object.__setattr__(self, "elements_type", elements_type)
        object.__setattr__(self, "optional", as_flag("optional", optional, SchemaError))

    def compare(self, second: NeuralType) -> NeuralTypeComparisonResult:
        """Compares this type, as an input, with the type of an output."""
        require_kind("second", second, NeuralType, "a NeuralType")
        result = NeuralTypeComparisonResult
        elements = self.elements_type.compare(second.elements_type)
        if self.axes is None:
            if second.axes is None or isinstance(self.elements_type, VoidType):
                return elements
            return result.INCOMPATIBLE
        if second.axes is None or len(self.axes) != len(second.axes):
            return result.INCOMPATIBLE
        if all(map(AxisType.accepts, self.axes, second.axes)):
            return elements
        mine, theirs = (
            {axis.kind: axis.size for axis in axes} for axes in (self.axes, second.axes)
        )
        if mine.keys() != theirs.keys() or elements is not result.SAME:
            return result.INCOMPATIBLE
        return result.TRANSPOSE_SAME if mine == theirs else result.DIM_INCOMPATIBLE

    def __repr__(self) -> str:
        optional = ", optional=True" if self.optional else ""
        return f"NeuralType({self.axes}, {self.elements_type.describe()}{optional})"
