"""Measuring and scaling the objects of COCO's entries."""

from __future__ import annotations

from .reader import Entry

# Finer than any tool draws, and coarse enough that fractions give back the pixels they came from.
_DECIMALS = 8


def scaled(annotation: Entry, across: float, down: float) -> Entry:
    """An object with its x multiplied by `across`, and its y by `down`.

    >>> scaled({"bbox": [0.1, 0.5, 0.2, 0.5], "keypoints": [0.1, 0.5, 2]}, 30, 10)
    {'bbox': [3.0, 5.0, 6.0, 5.0], 'keypoints': [3.0, 5.0, 2]}
    """

    def points(values: list[float], stride: int = 2) -> list[float]:
        factors = (across, down, 1)
        return [round(v * factors[at % stride], _DECIMALS) for at, v in enumerate(values)]

    changed = {"bbox": points(annotation["bbox"])}
    if isinstance(keypoints := annotation.get("keypoints"), list):
        changed["keypoints"] = points(keypoints, 3)
    result = annotation | changed
    if isinstance(outlines := annotation.get("segmentation"), list):
        result["segmentation"] = list(map(points, outlines))
    if annotation.get("area") is not None:
        result["area"] = annotation["area"] * across * down
    return result


def area_of(annotation: Entry) -> float:
    """The area within an object's outlines or, if it has none, of its box.

    >>> area_of({"bbox": [0, 0, 4, 2], "segmentation": [[0, 0, 4, 0, 0, 2]]})
    4.0
    """
    outlines = annotation.get("segmentation")
    if not outlines or not isinstance(outlines, list):
        return float(annotation["bbox"][2] * annotation["bbox"][3])
    area = 0.0
    for outline in outlines:
        xs, ys = outline[::2], outline[1::2]
        area += abs(sum(xs[at - 1] * ys[at] - xs[at] * ys[at - 1] for at in range(len(ys)))) / 2
    return area


def fit_of(box: list[float], width: int, height: int) -> str:
    """Where a box lies in its image."""
    x, y, across, down = box
    right, below = width - x, height - y
    # Fractions with six digits, as YOLO's tools write them, miss the edge by this much.
    if min(x, y, right - across, below - down) >= -1e-6 * max(width, height):
        return "as fractions" if max(box) <= 1 < min(width, height) else "inside"
    return "outside" if min(x + across, y + down, right, below) <= 0 else "over the edge"
