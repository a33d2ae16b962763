"""A feature's vectors over time, drawn in a square of 100 that the page stretches."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..report.render import text_format, thumbnails

_MOST_LANES = 16
_MOST_POINTS = 1_000


@dataclass(frozen=True)
class Lane:
    """One dimension on a scale of its own, as an SVG path; or all of them as a heat map."""

    name: str
    span: str
    path: str = ""
    colour: str = ""
    heat_map: str = ""


@dataclass(frozen=True)
class Plot:
    """The lanes of one feature."""

    name: str
    lanes: list[Lane]


def plot_of(name: str, steps: Any) -> Plot | None:
    """The plot of a number or an array at each step, unless they differ in size or never change."""
    if len({np.shape(step) for step in steps}) > 1 or np.iscomplexobj(steps[0]):
        return None
    values = np.asarray(steps, np.float64).reshape(len(steps), -1)
    if (values == values[0]).all():
        return None
    if values.shape[1] > _MOST_LANES:
        pixels, _ = thumbnails.visible(values.T[::-1])
        url = thumbnails.thumbnail(pixels[..., None], _MOST_POINTS)
        return Plot(name, [Lane(f"0\N{EN DASH}{values.shape[1] - 1}", _span(values), heat_map=url)])
    lanes = []
    for at, (series, colour) in enumerate(zip(values.T, itertools.cycle(thumbnails.PALETTE))):
        low, high = (end / 2 for end in _ends(series))
        heights = 50 - 84 * (series / 2 - (low + high) / 2) / (high - low or 1)
        lanes.append(Lane(str(at) * (values.shape[1] > 1), _span(series), _line(heights), colour))
    return Plot(name, lanes)


def _ends(values: NDArray[np.float64]) -> tuple[float, float]:
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if finite.size else (math.nan, math.nan)


def _span(values: NDArray[np.float64]) -> str:
    return " to ".join(dict.fromkeys(text_format.number(end, 3) for end in _ends(values)))


def _line(heights: NDArray[np.float64]) -> str:
    """A gap stands for what is not finite. Of many points, each stretch keeps its extremes."""
    steps = np.arange(len(heights))
    if len(steps) > _MOST_POINTS:
        stretches = np.array_split(steps, _MOST_POINTS // 2)
        steps = np.unique([s[[heights[s].argmin(), heights[s].argmax()]] for s in stretches])
    path, is_drawing = [], False
    for step, height in zip(steps.tolist(), heights[steps].tolist(), strict=True):
        if is_finite := np.isfinite(height):
            point = f"{100 * step / (len(heights) - 1):.4g} {height:.3g}"
            path.append(f"L{point}" if is_drawing else f"M{point}h0")
        is_drawing = is_finite
    return "".join(path)
