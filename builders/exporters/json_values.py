"""A table's values as JSON holds them, and back."""

from __future__ import annotations

import base64
import json
import math
from typing import Any

import numpy as np

from ...features import ClassLabel
from ...features.connectors.class_label import UNLABELLED
from ...features.schema.dtypes import is_float, is_text
from .leaves import Convert, is_file

_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


def dumped(value: Any) -> str:
    """One line of JSON."""
    return json.dumps(value, ensure_ascii=False)


def to_json(path: str, leaf: Any, *, is_strict: bool = True) -> Convert | None:
    """The rule that names classes, and spells out bytes.

    Args:
        is_strict: Make text of the floats that JSON lacks. Arrow's reader refuses text among
            numbers, and takes a bare NaN or Infinity.
    """
    if isinstance(leaf, ClassLabel):
        if not leaf.has_names:
            return None
        # Readers of tables refuse a column that mixes numbers and text.
        names = dict(enumerate(leaf.names)) | ({} if "-1" in leaf.names else {UNLABELLED: "-1"})
        return lambda index: names.get(index, index)
    if _holds_bytes(leaf):
        return _each(bytes, lambda data: {"base64": base64.b64encode(data).decode()})
    if _holds_floats(leaf):
        is_single = leaf.dtype.itemsize // (1 + (leaf.dtype.kind == "c")) <= 4
        digits = _shortest if is_single else float
        return _each(float, (lambda number: _spelled(digits(number))) if is_strict else digits)
    return None


def from_json(path: str, leaf: Any) -> Convert | None:
    """The rule that undoes `to_json`. A label takes its name as it is."""
    if isinstance(leaf, ClassLabel) and "-1" not in leaf.names:
        return lambda name: UNLABELLED if name == "-1" else name
    if _holds_bytes(leaf):
        return _unpacked
    return _each(str, lambda text: _NOT_FINITE.get(text, text)) if _holds_floats(leaf) else None


def _holds_bytes(leaf: Any) -> bool:
    return is_file(leaf) or (leaf.dtype.kind == "O" and not is_text(leaf.dtype))


def _holds_floats(leaf: Any) -> bool:
    return bool(is_float(leaf.dtype) or leaf.dtype.kind == "c")


def _each(kind: type, convert: Convert) -> Convert:
    """What converts the values of one type, inside a tensor's lists and dicts."""

    def visit(value: Any) -> Any:
        if type(value) is list:
            return list(map(visit, value))
        if type(value) is dict:
            return {key: visit(item) for key, item in value.items()}
        return convert(value) if type(value) is kind else value

    return visit


def _unpacked(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_unpacked, value))
    if isinstance(value, dict) and "base64" not in value:
        return value | {"data": _unpacked(value.get("data"))}
    if not isinstance(value, dict) or not isinstance(value["base64"], str):
        raise ValueError(f'expected {{"base64": "..."}}, found {value!r:.60}')
    return base64.b64decode(value["base64"], validate=True)


def _spelled(number: float) -> float | str:
    return number if math.isfinite(number) else json.dumps(number)


def _shortest(number: float) -> float:
    """The fewest digits that give the same float32: 0.1, and not 0.10000000149011612."""
    return float(str(np.float32(number)))
