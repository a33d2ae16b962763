"""A connector as a plain value, made of its constructor's arguments."""

from __future__ import annotations

import abc
import functools
import inspect
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, Self, TypedDict

import numpy as np

from ..records.errors import SchemaError
from .elements import AxisType, ElementType, as_axes
from .inputs.check_level import warn_once
from .schema.dtypes import Shape, dtype_name


@dataclass(frozen=True)
class Documentation:
    """What a feature means, and in words the range of its values."""

    desc: str | None = None
    value_range: str | None = None


class CommonOptions(TypedDict, total=False):
    """The keyword arguments that every connector takes."""

    optional: bool
    doc: str | Documentation | None
    element: ElementType | None
    axes: Sequence[str | AxisType] | None


class Declaration(abc.ABC):
    """Holds the common options, and compares, copies and pickles by its `options()`."""

    def __init__(
        self,
        *,
        optional: bool = False,
        doc: str | Documentation | None = None,
        element: ElementType | None = None,
        axes: Sequence[str | AxisType] | None = None,
    ) -> None:
        if not isinstance(optional, bool | np.bool_):
            raise SchemaError(f"optional must be True or False, not {optional!r}")
        if element is not None and not isinstance(element, ElementType):
            raise SchemaError(f"element must be an instance of an ElementType, not {element!r}")
        self.optional = bool(optional)
        self.doc = _as_documentation(doc)
        self._element = element
        self._axes = None if axes is None else _as_axes_of(self.shape, axes)

    @property
    @abc.abstractmethod
    def shape(self) -> Shape: ...

    @abc.abstractmethod
    def _stand_in(self) -> Declaration:
        """What reads a user's connector where its class is not defined."""

    @property
    def element(self) -> ElementType | None:
        """What the values are, as declared or as follows from the connector."""
        return self._implied_element() if self._element is None else self._element

    @property
    def axes(self) -> tuple[AxisType, ...] | None:
        """What each axis of one value is, as declared or as follows from the connector."""
        return self._implied_axes() if self._axes is None else self._axes

    def _implied_element(self) -> ElementType | None:
        return None

    def _implied_axes(self) -> tuple[AxisType, ...] | None:
        return None

    def options(self) -> dict[str, Any]:
        """The arguments that make this connector again, leaving out defaults."""
        options = {}
        for name, default in _parameters(type(self)).items():
            if name not in CommonOptions.__annotations__:
                if not hasattr(self, name):
                    raise SchemaError(
                        f"{type(self).__name__} must keep its argument {name!r} in an attribute "
                        "of that name, or override options()"
                    )
                value = getattr(self, name)
                if not _is_default(value, default):
                    options[name] = value
        return options | self._common_options()

    def _common_options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"optional": True} if self.optional else {}
        if self.doc != Documentation():
            options["doc"] = self.doc if self.doc.value_range else self.doc.desc
        if self.element != self._implied_element():
            options["element"] = self.element
        if self.axes != self._implied_axes():
            options["axes"] = self.axes
        return options

    def replace(self, **changes: Any) -> Self:
        """A copy with some constructor arguments changed."""
        return type(self)(**(self.options() | changes))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Declaration):
            return NotImplemented
        return type(self) is type(other) and _comparable(self) == _comparable(other)

    def __hash__(self) -> int:
        return hash((type(self), self.optional))

    def __getstate__(self) -> dict[str, Any]:
        # Cached values may hold functions, and are quick to make again.
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), functools.cached_property)
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)


def _as_axes_of(shape: Shape, given: Any) -> tuple[AxisType, ...]:
    if isinstance(given, Set):
        raise SchemaError(f"axes must be in order, so not a set: {given!r}")
    axes = as_axes(given)
    if len(axes) != len(shape):
        raise SchemaError(f"{len(axes)} axes are named for the shape {shape}")
    for axis, size in zip(axes, shape, strict=True):
        if isinstance(size, int) and axis.size not in (None, size):
            # Stored schemas may hold such an axis, so it cannot be refused.
            warn_once(f"axes has {axis!r} where the shape {shape} has {size}; the shape holds")
    return axes


def _as_documentation(doc: Any) -> Documentation:
    if doc is None or isinstance(doc, str):
        return Documentation(doc or None)
    if hasattr(doc, "desc") and hasattr(doc, "value_range"):
        desc, span = doc.desc or None, doc.value_range or None
        # TFDS reads only text, and a range is often given as numbers.
        if isinstance(span, tuple | list | int | float):
            span = str(span)
        if isinstance(desc, str | None) and isinstance(span, str | None):
            return Documentation(desc, span)
    raise SchemaError(f"doc must be text, or a Documentation of text, not {doc!r}")


@functools.cache
def _parameters(connector: type) -> dict[str, Any]:
    return {
        name: parameter.default
        for name, parameter in inspect.signature(connector).parameters.items()
        if parameter.kind is not parameter.VAR_KEYWORD
    }


def _is_default(value: Any, default: Any) -> bool:
    if default is inspect.Parameter.empty:
        return False
    if isinstance(value, np.dtype):
        return isinstance(default, type | np.dtype | str) and value == default
    return not isinstance(value, np.ndarray) and bool(value == default)


def _comparable(connector: Declaration) -> dict[str, Any]:
    # NumPy holds that a dtype equals None, and compares arrays entry by entry.
    def plain(value: Any) -> Any:
        if isinstance(value, np.dtype):
            return dtype_name(value)
        return value.tolist() if isinstance(value, np.ndarray) else value

    return {name: plain(value) for name, value in connector.options().items()}
