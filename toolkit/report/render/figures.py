"""The pictures of one example, with its boxes and masks on them."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...builders.messages import counted
from ...records.errors import Error
from ..stats.choose_records import spread
from ..stats.fields import Field, Kind
from . import image_annotations, text_format, thumbnails
from .image_annotations import BoxSource, Canvas, is_mask

# One example's values of a field, each with its position in the lists around it.
Placed = list[tuple[tuple[int, ...], Any]]
Example = Mapping[Field, Placed]

_SIDE_AMONG_SEVERAL = 200
_MOST_FRAMES = 4
# About the room that a label takes, in percent of a picture.
_LABEL_HEIGHT, _LETTER_WIDTH = 7, 2.6
_MOST_IN_LEGEND = 8
# Coordinates that are fractions may overshoot the image a little; pixels overshoot this by far.
_LARGEST_FRACTION = 2
_BACKGROUND_NAMES = ("0", "background", "bg", "void")
_ASPECT_TOLERANCE = 0.05


@dataclass(frozen=True)
class Box:
    """A box in percent of its picture."""

    left: float
    top: float
    width: float
    height: float
    label: str
    colour: str
    shows_label: bool

    def hides(self, left: float, top: float, label: str) -> bool:
        """Whether this box's label would collide with that of a box at that corner."""
        first = self.label if self.left < left else label
        is_level = self.shows_label and abs(self.top - top) < _LABEL_HEIGHT
        return is_level and abs(self.left - left) < _LETTER_WIDTH * (len(first) + 1)


@dataclass
class Figure:
    """One picture. Without a `url` it could not be decoded, and its note says why."""

    url: str = ""
    width: int = 1
    height: int = 1
    position: str = ""
    overlays: list[str] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    legend: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Strip:
    """The pictures of one feature, or some of them."""

    name: str
    figures: list[Figure]
    note: str

    @property
    def legend(self) -> dict[str, str]:
        """The colour of each class in its masks."""
        return {name: colour for figure in self.figures for name, colour in figure.legend.items()}


@dataclass(frozen=True)
class Detail:
    """How much of a feature of pictures is drawn.

    Attributes:
        side: The longest side of a picture that stands alone.
        frame: The one picture to draw, of several. By default a few are spaced evenly.
        boxes: The most on one picture, as for `masks`.
    """

    side: int = 560
    frame: int | None = None
    boxes: int = 100
    masks: int = 50


def strips_of(canvas: Canvas, example: Example, detail: Detail) -> list[Strip]:
    """The canvas's pictures in one example, and then any masks that do not fit on them."""
    painter = _Painter(canvas, example, detail)
    strips = [painter.strip()]
    strips += [_Painter(Canvas(mask), example, detail).strip() for mask in painter.misfits]
    return [strip for strip in strips if strip.figures]


def frames_of(image: Field, example: Example) -> Placed:
    """Each picture of a feature, also inside its videos."""
    if image.kind is not Kind.VIDEO:
        return example[image]
    return [((*at, n), frame) for at, clip in example[image] for n, frame in enumerate(clip)]


class _Painter:
    def __init__(self, canvas: Canvas, example: Example, detail: Detail) -> None:
        self._canvas, self._example, self._detail = canvas, example, detail
        self.misfits: dict[Field, None] = {}
        # The colour of each object that has a labelled box, for its mask to have too.
        self._colours: dict[tuple[int, ...], int] = {}

    def strip(self) -> Strip:
        image = self._canvas.image
        frames = frames_of(image, self._example)
        if (frame := self._detail.frame) is not None:
            frames = frames[frame : frame + 1]
        shown = spread(frames, _MOST_FRAMES)
        side = self._detail.side if len(shown) == 1 else _SIDE_AMONG_SEVERAL
        figures = [self._figure(place, value, side) for place, value in shown]
        notes = dict.fromkeys(note for figure in figures for note in figure.notes)
        count = [f"{len(shown)} of {len(frames):,}"] * (len(shown) < len(frames))
        sizes = [note for note in notes if "\N{MULTIPLICATION SIGN}" in note]
        others = [note for note in notes if note not in sizes]
        return Strip(image.path, figures, " · ".join(count + sizes[: len(sizes) == 1] + others))

    def _figure(self, place: tuple[int, ...], value: Any, side: int) -> Figure:
        image = self._canvas.image
        figure = Figure(position=", ".join(map(str, place)))
        labels = _labels_or_none(value) if is_mask(image) else None
        try:
            pixels = thumbnails.pixels_of(value, image.feature) if labels is None else labels
        except Error as error:
            figure.notes.append(text_format.clip(str(error), 200))
            return figure
        figure.height, figure.width = pixels.shape[:2]
        figure.notes.append(f"{figure.width} \N{MULTIPLICATION SIGN} {figure.height}")
        if not pixels.size:
            return figure
        size = thumbnails.fitted(figure.width, figure.height, side)
        if labels is not None:
            figure.url = thumbnails.overlay(
                _classes(image, thumbnails.shrunk(labels, *size), figure)
            )
            return figure
        pixels, is_stretched = thumbnails.visible(pixels)
        figure.notes += ["contrast stretched"] * is_stretched
        figure.url = thumbnails.thumbnail(pixels, side)
        for source in self._canvas.boxes:
            self._draw_boxes(source, place, figure)
        for mask in self._canvas.masks:
            self._draw_masks(mask, place, size, figure)
        for runs in self._canvas.run_lengths:
            self._draw_run_lengths(runs, place, size, figure)
        for polygons in self._canvas.polygons:
            self._draw_polygons(polygons, place, size, figure)
        return figure

    def _within(self, field: Field, place: tuple[int, ...]) -> Placed:
        return [(at, value) for at, value in self._example[field] if at[: len(place)] == place]

    def _draw_boxes(self, source: BoxSource, place: tuple[int, ...], figure: Figure) -> None:
        placed = [self._within(field, place) for field in source.fields]
        values = [[value for _, value in items] for items in placed]
        if len(values) == 1:
            corners, is_relative = image_annotations.corners_of(source.fields[0].feature, values[0])
        else:
            sides = [np.concatenate([[], *map(np.ravel, side)]) for side in values]
            if len(set(map(len, sides))) > 1:
                figure.notes.append("the lists of box corners differ in length")
                return
            corners = np.stack(sides, axis=1)
            is_whole = source.fields[0].feature.dtype.kind in "iu"
            is_relative = not is_whole and not (np.abs(corners) > _LARGEST_FRACTION).any()
        names = self._box_names(source, place, [at for at, _ in placed[0]], len(corners))
        for (where, _), (name, colour) in zip(placed[0], names, strict=False):
            if name:
                self._colours[where] = colour
        percents = 100 * corners / (1 if is_relative else [figure.width, figure.height] * 2)
        drawn = np.flatnonzero(np.isfinite(percents).all(axis=1))[: self._detail.boxes]
        percents = percents[drawn].clip(0, 100)
        sizes = (percents[:, 2:] - percents[:, :2]).clip(0)
        # Small boxes go on top, where they can be pointed at.
        for at in np.argsort(-sizes.prod(axis=1), kind="stable").tolist():
            name, colour = names[drawn[at]]
            left, top, width, height = np.round([*percents[at, :2], *sizes[at]], 2).tolist()
            shows_label = not any(box.hides(left, top, name) for box in figure.boxes)
            figure.boxes.append(Box(left, top, width, height, name, _colour(colour), shows_label))
        shortfall = f"{len(drawn)} of " if len(drawn) < len(corners) else ""
        figure.notes += [shortfall + counted(len(corners), "box")] * (not place)

    def _box_names(
        self, source: BoxSource, place: tuple[int, ...], places: list[tuple[int, ...]], count: int
    ) -> list[tuple[str, int]]:
        """Each box's label and the number of its colour."""
        for label in source.labels:
            placed = self._within(label, place)
            if label.list_paths == source.fields[0].list_paths and len(places) == count:
                # Matching by position holds also where some boxes or labels are missing.
                by_place = {at: value for at, value in placed if not np.ndim(value)}
                values = [by_place.get(at) for at in places] if by_place else []
            else:
                values = []
            values = values or [item for _, v in placed for item in _scalars(v)]
            if len(values) == count:
                return [_named(label, value) for value in values]
        return [("", 0)] * count

    def _draw_masks(
        self, mask: Field, place: tuple[int, ...], size: tuple[int, int], figure: Figure
    ) -> None:
        placed = self._within(mask, place)
        is_per_object = len(mask.lists) > len(self._canvas.image.lists)
        colours = np.full(size[::-1], -1)
        for number, (at, value) in enumerate(placed[: self._detail.masks]):
            labels = _labels_or_none(value)
            if labels is None or not _has_aspect(labels, figure):
                self.misfits[mask] = None
                return
            labels = thumbnails.shrunk(labels, *size)
            if is_per_object:
                colours[labels > 0] = self._colours.get(at, number) % len(thumbnails.PALETTE)
            else:
                colours = _classes(mask, labels, figure)
        if placed:
            figure.overlays.append(thumbnails.overlay(colours))
        self._note_masks(len(placed), figure)

    def _draw_run_lengths(
        self, field: Field, place: tuple[int, ...], size: tuple[int, int], figure: Figure
    ) -> None:
        is_listed = field.kind is Kind.NUMBER and not field.feature.shape
        masks: defaultdict[tuple[int, ...], list[Any]] = defaultdict(list)
        for at, value in self._within(field, place):
            masks[at[:-1] if is_listed else at] += image_annotations.runs_of(value)
        colours = np.full(size[::-1], -1)
        for at, runs in list(masks.items())[: self._detail.masks]:
            mask = image_annotations.mask_of(runs, figure.height, figure.width, size)
            if mask is None:
                figure.notes.append("a run-length mask does not fit the image")
            else:
                colours[mask] = self._colours.get(at, at[-1] if at else 0) % len(thumbnails.PALETTE)
        if colours.max() >= 0:
            figure.overlays.append(thumbnails.overlay(colours))
        self._note_masks(len(masks), figure)

    def _note_masks(self, count: int, figure: Figure) -> None:
        figure.notes += [f"{self._detail.masks} of {count:,} masks"] * (count > self._detail.masks)

    def _draw_polygons(
        self, field: Field, place: tuple[int, ...], size: tuple[int, int], figure: Figure
    ) -> None:
        outlines: defaultdict[tuple[int, ...], list[Any]] = defaultdict(list)
        for at, value in self._within(field, place):
            outlines[at[: len(place) + 2]] += _scalars(value)
        polygons = []
        for at, numbers in outlines.items():
            if len(numbers) >= 6 and len(numbers) % 2 == 0 and np.isfinite(numbers).all():
                points = np.reshape(numbers, (-1, 2)) / [figure.width, figure.height]
                polygons.append((points, self._colours.get(at[:-1], at[len(place)])))
        if polygons:
            figure.overlays.append(thumbnails.overlay(thumbnails.filled(polygons, size)))


def _labels_or_none(mask: Any) -> NDArray[Any] | None:
    try:
        return thumbnails.labels_of(mask)
    except Error:
        return None


def _has_aspect(labels: NDArray[Any], figure: Figure) -> bool:
    ratio = labels.shape[1] * figure.height / max(labels.shape[0] * figure.width, 1)
    return bool(labels.size and abs(ratio - 1) <= _ASPECT_TOLERANCE)


def _classes(mask: Field, labels: NDArray[Any], figure: Figure) -> NDArray[np.int64]:
    """Each pixel's colour. The background and unlabelled pixels stay clear."""
    codes, inverse, areas = np.unique(labels, return_inverse=True, return_counts=True)
    classes = getattr(mask.feature, "num_classes", None)
    # Counting from after the background gives a class the colour that its boxes have.
    first = int(mask.class_name(0).strip("_").lower() in _BACKGROUND_NAMES)
    colours = np.full(len(codes), -1)
    for at in np.argsort(-areas, kind="stable").tolist():
        code = int(codes[at])
        name = mask.class_name(code)
        if code >= first and (classes is None or code < classes):
            colours[at] = code - first
            if len(figure.legend) < _MOST_IN_LEGEND:
                figure.legend[text_format.clip(name, 40)] = _colour(code - first)
    return colours[inverse].reshape(labels.shape)


def _scalars(value: Any) -> list[Any]:
    return value.reshape(-1).tolist() if isinstance(value, np.ndarray) else [value]


def _named(label: Field, value: Any) -> tuple[str, int]:
    if value is None:
        return "", 0
    if isinstance(value, int | np.integer):
        return text_format.clip(label.class_name(int(value)), 40), int(value)
    name = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return text_format.clip(name, 40), zlib.crc32(name.encode())


def _colour(number: int) -> str:
    return thumbnails.PALETTE[number % len(thumbnails.PALETTE)]
