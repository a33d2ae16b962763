"""What the numbers in a feature mean, and whether one meaning can stand for another."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

import numpy as np

from ...records.arguments import require_kind

Lineage = tuple[str, ...]

# Stored names are looked up here, and never imported.
REGISTRY: dict[Lineage, type[ElementType]] = {}


class NeuralTypeComparisonResult(enum.Enum):
    """The outcome of `a.compare(b)`. `b` may feed `a` when it is `SAME` or `GREATER`."""

    SAME = 0
    LESS = 1
    GREATER = 2
    DIM_INCOMPATIBLE = 3
    TRANSPOSE_SAME = 4
    CONTAINER_SIZE_MISMATCH = 5
    INCOMPATIBLE = 6
    SAME_TYPE_INCOMPATIBLE_PARAMS = 7
    UNCHECKED = 8


class ElementType:
    """The meaning of a feature's values, and the root of all element types.

    To add a type, subclass the nearest one, and override `type_parameters` or `fields` if it has
    any. A type is identified by its class name and those of its ancestors, so a saved one is
    still understood where its class is not defined.

    >>> class Celsius(ElementType):
    ...     "A temperature."
    >>> ElementType().compare(Celsius()).name
    'GREATER'

    Attributes:
        lineage: The class's name, then its ancestors' names, nearest first.
    """

    lineage: ClassVar[Lineage] = ("ElementType",)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "lineage" in vars(cls):  # A stand-in for a saved type.
            return
        cls.lineage = tuple(base.__name__ for base in cls.__mro__ if issubclass(base, ElementType))
        if cls.lineage not in REGISTRY or not is_built_in(REGISTRY[cls.lineage]):
            REGISTRY[cls.lineage] = cls

    @property
    def type_parameters(self) -> dict[str, Any]:
        """Values that tell instances apart, such as a sample rate. `None` matches anything."""
        return {}

    @property
    def fields(self) -> tuple[str, ...] | None:
        """The names of the entries of the last axis, if they have names."""
        return None

    def compare(self, second: ElementType) -> NeuralTypeComparisonResult:
        """Compares this type, as an input, with the type of an output, by NeMo's rules.

        Parameters and fields count only between instances of one class. `Dataset.require` checks
        them between a class and its subclasses too.
        """
        require_kind("second", second, ElementType, "an instance of an element type")
        result = NeuralTypeComparisonResult
        if "VoidType" in self.lineage:
            return result.SAME
        if self.lineage != second.lineage:
            if _descends(self.lineage, second.lineage):
                return result.LESS
            return (
                result.GREATER if _descends(second.lineage, self.lineage) else result.INCOMPATIBLE
            )
        if self.type_parameters.keys() != second.type_parameters.keys() or conflicts(self, second):
            return result.SAME_TYPE_INCOMPATIBLE_PARAMS
        return result.SAME if frozen(self.fields) == frozen(second.fields) else result.INCOMPATIBLE

    def describe(self) -> str:
        """Returns the name with any parameters and fields, such as `AudioSignal(freq=16000)`."""
        settings = {**self.type_parameters, "fields": self.fields}
        shown = [f"{name}={value!r}" for name, value in settings.items() if value is not None]
        return f"{self!r}({', '.join(shown)})" if shown else repr(self)

    def __repr__(self) -> str:
        return self.lineage[0]

    def __str__(self) -> str:
        return inspect.cleandoc(self.__doc__ or repr(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ElementType) and _identity(self) == _identity(other)

    def __hash__(self) -> int:
        return hash(_identity(self))


REGISTRY[ElementType.lineage] = ElementType


def is_built_in(cls: type[ElementType]) -> bool:
    """Says whether this package defines the class."""
    return cls.__module__.rpartition(".")[0] == __package__


def conflicts(first: ElementType, second: ElementType) -> list[str]:
    """Returns the parameters that both types set, to different values."""
    theirs = second.type_parameters
    return [
        name
        for name, value in first.type_parameters.items()
        if value is not None
        and theirs.get(name) is not None
        and frozen(value) != frozen(theirs[name])
    ]


def frozen(value: Any) -> Hashable:
    """Returns a hashable form of a parameter that is the same before and after saving."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return frozenset((key, frozen(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(frozen(item) for item in value)
    return frozenset(value) if isinstance(value, set) else value


def _identity(element: ElementType) -> Hashable:
    return element.lineage, frozen(element.type_parameters), frozen(element.fields)


def _descends(lineage: Lineage, ancestor: Lineage) -> bool:
    remaining = iter(lineage)
    return all(name in remaining for name in ancestor)
