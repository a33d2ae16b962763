"""Element types and axes as JSON."""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
from typing import Any

import numpy as np

from ...records.errors import SchemaError
from .axes import AxesLike, AxisType, as_axes
from .element_type import REGISTRY, ElementType, Lineage, frozen, is_built_in


def element_to_config(element: ElementType) -> dict[str, Any]:
    """Returns an element type's name, ancestors, parameters and fields as JSON."""
    config: dict[str, Any] = {"name": element.lineage[0], "ancestors": element.lineage[1:-1]}
    config |= {"parameters": element.type_parameters, "fields": element.fields}
    config = {key: value for key, value in config.items() if value not in (None, (), {})}
    with contextlib.suppress(TypeError, ValueError):
        saved: dict[str, Any] = json.loads(json.dumps(config, default=_plain, allow_nan=False))
        if frozen(saved) == frozen(config):
            return saved
    raise SchemaError(
        f"{element.describe()} cannot be saved: its parameters must be None, booleans, finite "
        "numbers, strings, lists of these, or dicts of these with string keys"
    )


def element_from_config(config: Any) -> ElementType:
    """Returns the element type that `element_to_config` described.

    The result is an instance of the original class if that class is defined, and takes its
    parameters and `fields` as keyword arguments. Otherwise it is a stand-in, which compares,
    prints and saves as the original does.
    """
    if not (
        isinstance(config, dict)
        and _are_names([config.get("name")])
        and _are_names(config.get("ancestors", []))
        and isinstance(config.get("parameters", {}), dict)
        and isinstance(config.get("fields", []), list)
    ):
        raise SchemaError(f"expected the description of an element type, found {config!r:.200}")
    lineage: Lineage = (config["name"], *config.get("ancestors", []), "ElementType")
    if lineage == ("ElementType", "ElementType"):
        lineage = ElementType.lineage
    parameters = config.get("parameters", {})
    fields = tuple(config["fields"]) if "fields" in config else None
    stand_in: ElementType = _stand_in_class(lineage)(parameters, fields)
    if cls := REGISTRY.get(lineage):
        accepted = inspect.signature(cls).parameters
        arguments = {**parameters, "fields": fields}
        with contextlib.suppress(TypeError, ValueError):
            element = cls(**{name: arguments[name] for name in accepted if name in arguments})
            if element == stand_in:
                return element
    return stand_in


def axes_to_config(axes: AxesLike) -> list[dict[str, Any]]:
    """Returns axes as JSON."""
    return [
        {"kind": str(axis.kind)}
        | ({} if axis.size is None else {"size": axis.size})
        | ({"is_list": True} if axis.is_list else {})
        for axis in as_axes(axes)
    ]


def axes_from_config(config: Any) -> tuple[AxisType, ...]:
    """Returns the axes that `axes_to_config` described."""
    try:
        return as_axes([AxisType(**axis) for axis in config])
    except TypeError:
        raise SchemaError(f"expected the description of axes, found {config!r:.200}") from None


class _StandIn:
    """Holds what was saved of a type whose class is not at hand."""

    def __init__(self, parameters: dict[str, Any], fields: tuple[str, ...] | None) -> None:
        self._saved = parameters, fields

    @property
    def type_parameters(self) -> dict[str, Any]:
        return dict(self._saved[0])

    @property
    def fields(self) -> tuple[str, ...] | None:
        return self._saved[1]

    def __reduce__(self) -> tuple[Any, ...]:
        assert isinstance(self, ElementType)
        return element_from_config, (element_to_config(self),)


@functools.lru_cache(maxsize=256)
def _stand_in_class(lineage: Lineage) -> Any:
    known = (REGISTRY.get(lineage[start:]) for start in range(len(lineage)))
    base = next(cls for cls in known if cls and is_built_in(cls))
    return type(lineage[0], (_StandIn, base), {"lineage": lineage})


def _are_names(names: Any) -> bool:
    return isinstance(names, list) and all(isinstance(n, str) and n.isidentifier() for n in names)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(value)
