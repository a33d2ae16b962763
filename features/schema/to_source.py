"""Connectors as the Python source that declares them."""

from __future__ import annotations

import enum
import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..connector_options import Declaration, Documentation
from ..elements import AxisType, ElementType
from .dtypes import dtype_name

_INDENT = "    "
_ITEMS_WHEN_ABRIDGED = 10


def source_of(value: Any, *, prefix: str = "", abridge: bool = False, depth: int = 0) -> str:
    """An expression for a connector, or for one of its options.

    Args:
        prefix: What stands before each class name, such as "F.".
        abridge: Cut long lists, such as class names, short.
        depth: How far the expression's first line is indented.
    """

    def inner(item: Any, deeper: int = 0) -> str:
        return source_of(item, prefix=prefix, abridge=abridge, depth=depth + deeper)

    if isinstance(value, Declaration):
        first = next(iter(inspect.signature(type(value)).parameters.values()), None)
        positional = first.name if first and first.kind is first.POSITIONAL_OR_KEYWORD else None
        arguments = [
            inner(option) if (at, name) == (0, positional) else f"{name}={inner(option)}"
            for at, (name, option) in enumerate(value.options().items())
        ]
        return f"{prefix}{type(value).__name__}({', '.join(arguments)})"
    if isinstance(value, Mapping) and value:
        lines = [
            f"{_INDENT * (depth + 1)}{key!r}: {inner(item, 1)},\n" for key, item in value.items()
        ]
        return f"{{\n{''.join(lines)}{_INDENT * depth}}}"
    if isinstance(value, list) and abridge and len(value) > _ITEMS_WHEN_ABRIDGED:
        return f"[{', '.join(map(inner, value[:3]))}, ... {len(value) - 3} more]"
    if isinstance(value, Documentation):
        return f"{prefix}{value!r}"
    if isinstance(value, ElementType):
        call = value.describe() if value.describe().endswith(")") else f"{value!r}()"
        return f"{prefix}elements.{call}" if prefix else call
    if isinstance(value, tuple) and value and isinstance(value[0], AxisType):
        return f"[{', '.join(map(inner, value))}]"
    if isinstance(value, AxisType):
        if value == AxisType(value.kind):
            return repr(str(value.kind))
        module = f"{prefix}elements." if prefix else ""
        return f"{module}AxisType('{value.kind}', {value.size}, {value.is_list})"
    if isinstance(value, np.dtype):
        # Readers return strings as bytes, which "string" would hide.
        return "bytes" if (name := dtype_name(value)) == "string" else repr(name)
    if isinstance(value, enum.Enum):
        return repr(value.value)
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    return repr(value.tolist() if isinstance(value, np.ndarray | np.generic) else value)
