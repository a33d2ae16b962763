"""One example in full: its pictures, its steps in time, its lists as tables, and the rest."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import features as F
from ..builders.messages import counted
from ..features.columns.types import Column
from ..report.render import text_format
from ..report.render.cards import Example, SoundUrl, short_number, sounds_of
from ..report.render.figures import Detail, Strip, frames_of, strips_of
from ..report.render.image_annotations import Canvas, canvases_of
from ..report.stats.fields import Field, Kind, values_of
from .plots import Plot, plot_of

_LARGE = Detail(side=1600, boxes=2_000, masks=500)
_MOST_SOUNDS = 50
_MOST_ROWS = 500
_MOST_VALUES, _MOST_VALUES_IN_A_CELL = 5_000, 12
_MOST_CHARACTERS = 100_000
_MOST_BYTES = 1_024


@dataclass(frozen=True)
class Value:
    """A feature's value, or one item of it, in words. `style` is as for a card's entry."""

    field: Field
    style: str
    text: str
    note: str = ""


@dataclass
class Timeline:
    """The features that have a value at each of `length` steps or frames."""

    length: int
    canvases: list[Canvas] = field(default_factory=list)
    written: list[Field] = field(default_factory=list)


@dataclass(frozen=True)
class Table:
    """A list of dicts, with a row for each of its first items."""

    path: str
    length: int
    fields: list[Field]
    rows: list[list[Value]]


class FullExample:
    """Sorts the features of a column of one row by how they are best shown."""

    def __init__(self, fields: list[Field], row: Column) -> None:
        self.fields, self.values = fields, Example(row)
        self._stills: list[Canvas] = []
        by_length: dict[int, Timeline] = {}
        canvases = canvases_of(fields)
        for canvas in canvases:
            if (length := len(frames_of(canvas.image, self.values))) > 1:
                by_length.setdefault(length, Timeline(length)).canvases.append(canvas)
            else:
                self._stills.append(canvas)
        pictured = {each for canvas in canvases for each in (canvas.image, *canvas.masks)}
        self._heard = [each for each in fields if each.kind is Kind.AUDIO]
        media = {each for each in [*pictured, *self._heard] if self._has_media(each)}
        self._written = [each for each in fields if each not in media]
        for each in self._written:
            length = len(self._steps(each))
            if length > 1 and self._is_in_time(each, by_length.get(length)):
                by_length.setdefault(length, Timeline(length)).written.append(each)
        for timeline in by_length.values():
            timeline.written.sort(key=lambda each: each.kind not in (Kind.TEXT, Kind.LABEL))
        self.timelines = list(by_length.values())

    def _has_media(self, field: Field) -> bool:
        return bool(frames_of(field, self.values))

    def _steps(self, field: Field) -> Any:
        """The values along a feature's first axis."""
        placed = self.values[field]
        if field.lists:
            is_whole = [at for at, _ in placed] == [(n,) for n in range(len(placed))]
            return [value for _, value in placed] if is_whole else []
        return placed[0][1] if placed and field.feature.shape else []

    def _is_in_time(self, field: Field, frames: Timeline | None) -> bool:
        if field.lists and isinstance(field.lists[0][1], F.Dataset):
            return True
        if frames and frames.canvases:
            return True
        is_series = field.kind is Kind.NUMBER and field.feature.dtype.kind == "f"
        is_alone = field.list_paths in ([], [field.path]) or "steps" in field.words
        return is_series and is_alone and len(field.shape) == 2 and field.shape[0] is None

    def strips(self) -> list[Strip]:
        """The pictures that stand alone."""
        return [s for canvas in self._stills for s in strips_of(canvas, self.values, _LARGE)]

    def sounds(self, url: SoundUrl) -> list[Any]:
        """The first of its clips."""
        return list(itertools.islice(sounds_of(self._heard, self.values, url), _MOST_SOUNDS))

    def plots(self, timeline: Timeline) -> list[Plot]:
        """Its numbers over time."""
        numbers = (each for each in timeline.written if each.kind is Kind.NUMBER)
        return list(filter(None, (plot_of(each.path, self._steps(each)) for each in numbers)))

    def step(self, timeline: Timeline, at: int) -> tuple[list[Strip], list[Value]]:
        """The pictures and the values at one step."""
        detail = Detail(960, at, _LARGE.boxes, _LARGE.masks)
        strips = [s for canvas in timeline.canvases for s in strips_of(canvas, self.values, detail)]
        return strips, [
            _value(f, self._steps(f)[at], _MOST_VALUES_IN_A_CELL) for f in timeline.written
        ]

    def _tabled(self) -> dict[str, list[Field]]:
        timed = {each for timeline in self.timelines for each in timeline.written}
        tabled = defaultdict(list)
        for each in self._written:
            if each.lists and each.list_paths[0] != each.path and each not in timed:
                tabled[each.list_paths[0]].append(each)
        return {path: own for path, own in tabled.items() if any(self.values[f] for f in own)}

    def tables(self) -> list[Table]:
        """The lists of dicts that are not in time."""
        tables = []
        for path, fields in self._tabled().items():
            columns = [_nested(self.values[each]) for each in fields]
            length = max(map(len, columns))
            rows = [
                [
                    _value(each, column[at] if at < len(column) else None, _MOST_VALUES_IN_A_CELL)
                    for each, column in zip(fields, columns, strict=True)
                ]
                for at in range(min(length, _MOST_ROWS))
            ]
            tables.append(Table(path, length, fields, rows))
        return tables

    def others(self) -> list[Value]:
        """The features that nothing else shows."""
        shown = {each for timeline in self.timelines for each in timeline.written}
        shown.update(*self._tabled().values())
        return [self._whole(each) for each in self._written if each not in shown]

    def _whole(self, field: Field) -> Value:
        found = values_of(field, self.values.row, 1)
        if not (placed := self.values[field]):
            return Value(field, "absent", "missing" if found.missing else "empty")
        return _value(field, _nested(placed) if placed[0][0] else placed[0][1], _MOST_VALUES)


def _nested(placed: list[tuple[tuple[int, ...], Any]]) -> list[Any]:
    """Values in their lists again. None stands where a list has no value."""
    items: list[Any] = []
    for position, group in itertools.groupby(placed, lambda pair: pair[0][0]):
        inner = [(at[1:], value) for at, value in group]
        items += [None] * (position - len(items)) + [_nested(inner) if inner[0][0] else inner[0][1]]
    return items


def _value(field: Field, value: Any, most: int) -> Value:
    if value is None:
        return Value(field, "absent", "none")
    if not isinstance(value, list | np.ndarray):
        style = {Kind.LABEL: "label", Kind.TEXT: "text"}.get(field.kind, "number")
        note = f"class {value}" if field.kind is Kind.LABEL else ""
        return Value(field, style, _word(field, value, most), note)
    pieces = _pieces(field, value, most)
    shown = list(itertools.islice(pieces, most))
    note = f"shape {value.shape}" if isinstance(value, np.ndarray) else counted(len(value), "item")
    is_cut = next(pieces, None) is not None
    text = ", ".join(shown) + ", …" * is_cut
    return Value(field, "number", text, note if is_cut or most == _MOST_VALUES else "")


def _pieces(field: Field, value: Any, most: int) -> Iterator[str]:
    """Each value of nested lists, with the brackets that open before it and close after it."""
    if not isinstance(value, list | np.ndarray):
        word = "null" if value is None else _word(field, value, most)
        yield f"“{word}”" if field.kind is Kind.TEXT and value is not None else word
        return
    inner = (piece for item in value for piece in _pieces(field, item, most))
    last = "[" + next(inner, "")
    for piece in inner:
        yield last
        last = piece
    yield last + "]"


def _word(field: Field, value: Any, most: int) -> str:
    if field.kind is Kind.LABEL:
        return field.class_name(int(value))
    is_roomy = most == _MOST_VALUES
    if not isinstance(value, str | bytes):
        return str(value) if is_roomy else short_number(value)
    if (text := text_format.as_text(value)) is not None:
        return text_format.clip(text, _MOST_CHARACTERS if is_roomy else 400) or "“”"
    assert isinstance(value, bytes)
    return text_format.hex_dump(value, _MOST_BYTES if is_roomy else 16)
