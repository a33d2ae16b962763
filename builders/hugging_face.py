"""Hugging Face's description of a dataset's features, as the types of columns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..features import ClassLabel, Tensor

_ARRAYS = ("Array2D", "Array3D", "Array4D", "Array5D")


@dataclass(frozen=True)
class Resampled:
    """The type of sounds that their source asks to have at one rate."""

    sample_rate: int


def is_hugging_face(source: Any) -> bool:
    """Whether `source` is one of its datasets. It imports nothing."""
    return hasattr(source, "with_format") and hasattr(source, "iter")


def types_in(node: Any, path: str = "") -> dict[str, Any]:
    """By path, the types that say more than Arrow's do.

    >>> types_in({"pages": {"_type": "List", "feature": {"scan": {"_type": "Image"}}}})
    {'pages/scan': 'image'}
    """
    if isinstance(node, list) and node:
        return types_in(node[0], path)
    if not isinstance(node, dict):
        return {}
    kind = node.get("_type")
    if not isinstance(kind, str):
        inner = (types_in(child, f"{path}/{name}".lstrip("/")) for name, child in node.items())
        return {name: wanted for types in inner for name, wanted in types.items()}
    if kind == "ClassLabel":
        return {path: ClassLabel(names=node["names"])}
    if kind == "Image":
        return {path: "image"}
    if kind == "Audio":
        return {path: Resampled(rate) if (rate := node.get("sampling_rate")) else "audio"}
    if kind in _ARRAYS:
        return {path: Tensor(shape=node["shape"], dtype=node["dtype"])}
    return types_in(node.get("feature"), path)
