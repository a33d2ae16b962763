"""Examples as cards."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...builders.result import counted
from ...features.columns.types import Column
from ...records.errors import Error
from ..stats.collect import Survey
from ..stats.feature_stats import flat
from ..stats.fields import Field, FieldValues, Kind, cells_of
from . import audio_preview, text_format
from .audio_preview import Sound
from .figures import Placed, Strip, strips_of
from .image_annotations import Canvas, canvases_of

_MOST_ENTRIES = 100
_MOST_CANVASES = 6
_MOST_SOUNDS = 4
_UNFOLDED, _UNFOLDED_BESIDE_MEDIA = 8, 3
_MOST_ITEMS = 8
_MOST_WORDS = 12
_LONGEST_WORD = 24
_MOST_TEXTS = 5
_MOST_REPEATS = 100_000
_MOST_CHARACTERS = 400
_BYTES_SHOWN = 16
_LONGEST_IN_A_TABLE = 100
_PROSE_WORDS = {"caption", "captions", "sentence", "text", "transcript", "transcription"}
_READING_ORDER = (Kind.LABEL, Kind.TEXT, Kind.NUMBER, Kind.BYTES, Kind.BOX)


@dataclass(frozen=True)
class Entry:
    """One feature's value in words.

    Attributes:
        style: `label`, `text`, `number`, `box` or `absent`.
        parts: Each label, each text, or one line of numbers.
        note: What was left out, or the shape.
        repeats: How many times in a row each part occurs.
    """

    name: str
    style: str
    parts: list[str]
    note: str = ""
    repeats: tuple[int, ...] = ()


@dataclass(frozen=True)
class Card:
    """One example of the split at position `split`."""

    split: int
    caption: str
    strips: list[Strip]
    sounds: list[Sound]
    entries: list[Entry]

    @property
    def unfolded(self) -> int:
        """How many entries are in view. The numbers of boxes that are drawn are not."""
        most = _UNFOLDED_BESIDE_MEDIA if self.strips or self.sounds else _UNFOLDED
        count = len(self.entries)
        if any(figure.boxes for strip in self.strips for figure in strip.figures):
            count -= sum(entry.style == "box" for entry in self.entries)
        return count if count <= most + 1 else most

    @property
    def nbytes(self) -> int:
        """About how much of the page it takes."""
        figures = [figure for strip in self.strips for figure in strip.figures]
        urls = [url for figure in figures for url in (figure.url, *figure.overlays)]
        words = [part for entry in self.entries for part in entry.parts]
        return sum(map(len, urls + words + [sound.url for sound in self.sounds]))


@dataclass(frozen=True)
class Gallery:
    """The cards of a page.

    Attributes:
        is_table: Whether all values are short and single, and so read best as rows.
        cards_left_out: How many did not fit the page's size.
        fields_left_out: How many features no card has room for.
    """

    cards: list[Card]
    is_table: bool
    cards_left_out: int
    fields_left_out: int

    @property
    def is_roomy(self) -> bool:
        """Whether cards need to be wide, for a row of frames or for long text."""
        strips = [strip for card in self.cards for strip in card.strips]
        has_media = strips or any(card.sounds for card in self.cards)
        return not has_media or any(len(strip.figures) > 1 for strip in strips)


def gallery_of(survey: Survey, most_bytes: int) -> Gallery:
    """The examples that the survey kept. The splits take turns until the page is full."""
    canvases = canvases_of(survey.fields)
    pictured = {field for canvas in canvases for field in (canvas.image, *canvas.masks)}
    heard = [field for field in survey.fields if field.kind is Kind.AUDIO]
    written = [f for f in survey.fields if f not in pictured and f.kind is not Kind.AUDIO]
    left_out = len(canvases[_MOST_CANVASES:]) + len(heard[_MOST_SOUNDS:] + written[_MOST_ENTRIES:])
    is_flat = not (canvases or heard or any(field.shape for field in written))
    written = written[:_MOST_ENTRIES]
    if canvases or heard:
        written.sort(key=_prominence)
    turns = sorted(
        (turn, split, caption, row)
        for split, surveyed in enumerate(survey.splits)
        for turn, (caption, row) in enumerate(surveyed.examples)
    )
    cards: list[Card] = []
    for _, split, caption, row in turns:
        if most_bytes <= 0:
            break
        example = _Example(row)
        parts = _parts(example, canvases[:_MOST_CANVASES], heard[:_MOST_SOUNDS], written)
        cards.append(Card(split, caption, *parts))
        most_bytes -= cards[-1].nbytes
    parts_shown = (part for card in cards for entry in card.entries for part in entry.parts)
    is_table = is_flat and all(len(part) <= _LONGEST_IN_A_TABLE for part in parts_shown)
    cards.sort(key=lambda card: card.split)
    return Gallery(cards, is_table, len(turns) - len(cards), left_out)


def _prominence(field: Field) -> tuple[int, bool, bool]:
    """Beside media, what it shows or says comes before file names, links and numbers."""
    is_prose = not _PROSE_WORDS.isdisjoint(field.words)
    return _READING_ORDER.index(field.kind), not is_prose, bool(field.shape)


class _Example(dict[Field, Placed]):
    """Takes each field's values out of a column of one row when they are first asked for."""

    def __init__(self, row: Column) -> None:
        self.row = row

    def __missing__(self, field: Field) -> Placed:
        cells = cells_of(field, self.row, 1)
        placed = list(zip(map(tuple, cells.places[:, 1:].tolist()), cells.items(), strict=True))
        if (
            field.kind in (Kind.IMAGE, Kind.AUDIO)
            and field.dtype == "string"
            and field.feature.shape
        ):
            placed = [((*at, n), file) for at, all in placed for n, file in enumerate(all.flat)]
        self[field] = placed
        return placed


def _parts(
    example: _Example, canvases: list[Canvas], heard: list[Field], written: list[Field]
) -> tuple[list[Strip], list[Sound], list[Entry]]:
    strips = [strip for canvas in canvases for strip in strips_of(canvas, example)]
    clips = ((field, *item) for field in heard for item in example[field])
    played = list(itertools.starmap(_sound, itertools.islice(clips, _MOST_SOUNDS)))
    absent = [field for field in [*(c.image for c in canvases), *heard] if not example[field]]
    return strips, played, [_entry(f, cells_of(f, example.row, 1)) for f in absent + written]


def _sound(field: Field, place: tuple[int, ...], clip: Any) -> Sound:
    name = field.path + "".join(f"[{at}]" for at in place)
    try:
        return audio_preview.sound_of(name, clip, getattr(field.feature, "sample_rate", None))
    except Error as error:
        return Sound(name, text_format.clip(str(error), 200))


def _entry(field: Field, cells: FieldValues) -> Entry:
    values = flat(cells.values)
    if not values.size:
        return Entry(field.path, "absent", ["missing" if cells.missing else "empty"])
    is_words = field.kind in (Kind.TEXT, Kind.BYTES, Kind.LABEL)
    entry = _words(field, values) if is_words else _numbers(field, values, cells)
    notes = [entry.note, f"{cells.missing:,} missing" if cells.missing else ""]
    return replace(entry, note=", ".join(filter(None, notes)))


def _words(field: Field, array: NDArray[Any]) -> Entry:
    """Equal neighbours, such as the one instruction of a whole episode, are given once."""
    values = array[:_MOST_REPEATS].tolist()
    runs = [(value, sum(1 for _ in run)) for value, run in itertools.groupby(values)]
    is_short = field.kind is Kind.LABEL or (
        len(runs) > 1 and max(map(len, values)) <= _LONGEST_WORD
    )
    shown, repeats = zip(*runs[: _MOST_WORDS if is_short else _MOST_TEXTS], strict=True)
    more = len(array) - sum(repeats)
    style = "number" if field.kind is Kind.BYTES else "label" if is_short else "text"
    parts = [_word(field, value) for value in shown]
    return Entry(field.path, style, parts, f"and {more:,} more" if more else "", repeats)


def _word(field: Field, value: Any) -> str:
    if field.kind is Kind.LABEL:
        return text_format.clip(field.class_name(int(value)))
    text = text_format.as_text(value) if field.kind is Kind.TEXT else None
    if text is None:
        dots = " …" * (len(value) > _BYTES_SHOWN)
        legible = re.sub(rb"[^ -~]", b".", value[: 2 * _BYTES_SHOWN]).decode()
        return f"{value[:_BYTES_SHOWN].hex(' ')}{dots} |{legible}| {counted(len(value), 'byte')}"
    return text_format.clip(text, _MOST_CHARACTERS) or "“”"


def _numbers(field: Field, values: NDArray[Any], cells: FieldValues) -> Entry:
    if not field.shape:
        return Entry(field.path, "number", [str(values[0])])
    is_cut = len(values) > _MOST_ITEMS
    line = ", ".join([*map(_number, values[:_MOST_ITEMS]), *"…" * is_cut])
    note = counted(len(values), "value")
    if not field.lists:
        note = f"shape {cells.items()[0].shape}"
    elif len(field.lists) == 1 and isinstance(cells.values, np.ndarray):
        note = f"shape {cells.values.shape}"
    style = "box" if field.kind is Kind.BOX else "number"
    return Entry(field.path, style, [f"[{line}]"], note if is_cut or field.shape[1:] else "")


def _number(value: Any) -> str:
    if value.dtype.kind in "biuc":
        return str(value)
    return text_format.number(float(value)).replace(",", "")
