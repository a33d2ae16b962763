"""Examples as cards."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...builders.messages import counted
from ...features.columns.types import Column
from ...records.errors import Error
from ..stats.collect import Survey
from ..stats.feature_stats import flat
from ..stats.fields import Field, FieldValues, Kind, values_of
from . import audio_preview, text_format
from .audio_preview import Sound
from .figures import Detail, Placed, Strip, strips_of
from .image_annotations import canvases_of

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
_PROSE_WORDS = {
    "caption", "captions", "instruction", "sentence", "text", "transcript", "transcription"
}  # fmt: skip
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
        notes: What was left out, and why.
    """

    cards: list[Card]
    is_table: bool
    notes: list[str]

    @property
    def fits_rows(self) -> bool:
        """Whether many cards would read well as rows, also if they hold short lists."""
        entries = [entry for card in self.cards for entry in card.entries]
        return (
            not any(card.strips or card.sounds for card in self.cards)
            and len({tuple(entry.name for entry in card.entries) for card in self.cards}) == 1
            and all(sum(map(len, entry.parts)) <= _LONGEST_IN_A_TABLE for entry in entries)
        )

    @property
    def is_roomy(self) -> bool:
        """Whether cards need to be wide, for a row of frames or for long text."""
        strips = [strip for card in self.cards for strip in card.strips]
        has_media = strips or any(card.sounds for card in self.cards)
        return not has_media or any(len(strip.figures) > 1 for strip in strips)


# Gives the address of a feature's clip, by its position among them.
SoundUrl = Callable[[Field, int], str]


class CardLayout:
    """Which features a card draws, plays and writes out.

    Args:
        first: The paths of features that belong in view.
    """

    def __init__(
        self,
        fields: list[Field],
        detail: Detail,
        most_canvases: int = _MOST_CANVASES,
        first: Collection[str] = (),
    ) -> None:
        self._detail = detail
        canvases = canvases_of(fields)
        pictured = {field for canvas in canvases for field in (canvas.image, *canvas.masks)}
        heard = [field for field in fields if field.kind is Kind.AUDIO]
        written = [f for f in fields if f not in pictured and f.kind is not Kind.AUDIO]
        self._left_out = len(canvases[most_canvases:])
        self._left_out += len(heard[_MOST_SOUNDS:] + written[_MOST_ENTRIES:])
        self._is_flat = not (canvases or heard or any(field.shape for field in written))
        self._canvases, self._heard = canvases[:most_canvases], heard[:_MOST_SOUNDS]
        self._written = written[:_MOST_ENTRIES]
        if canvases or heard:
            self._written.sort(key=_prominence)
            self._written.sort(key=lambda field: field.path not in first)

    def card(self, split: int, caption: str, row: Column, url: SoundUrl | None = None) -> Card:
        """The card of a column of one row. Without `url`, it holds the start of its sounds."""
        example = Example(row)
        strips = [s for canvas in self._canvases for s in strips_of(canvas, example, self._detail)]
        sounds = list(itertools.islice(sounds_of(self._heard, example, url), _MOST_SOUNDS))
        media = [*(canvas.image for canvas in self._canvases), *self._heard]
        written = [field for field in media if not example[field]] + self._written
        entries = [entry_of(field, values_of(field, row, 1)) for field in written]
        return Card(split, caption, strips, sounds, entries)

    def gallery(self, cards: list[Card], notes: Sequence[str] = ()) -> Gallery:
        """Some of its cards, as a page shows them."""
        parts = (part for card in cards for entry in card.entries for part in entry.parts)
        is_table = self._is_flat and all(len(part) <= _LONGEST_IN_A_TABLE for part in parts)
        left_out = [f"{counted(self._left_out, 'feature')} left out of each example."]
        return Gallery(cards, is_table, [*notes, *left_out * bool(self._left_out)])


def gallery_of(survey: Survey, most_bytes: int) -> Gallery:
    """The examples that the survey kept. The splits take turns until the page is full."""
    layout = CardLayout(survey.fields, Detail())
    turns = sorted(
        (turn, split, caption, row)
        for split, surveyed in enumerate(survey.splits)
        for turn, (caption, row) in enumerate(surveyed.examples)
    )
    cards: list[Card] = []
    notes, room = list(_shortfalls(survey)), most_bytes
    for _, split, caption, row in turns:
        if room <= 0:
            left_out = counted(len(turns) - len(cards), "example")
            notes.append(f"{left_out} left out to keep the page near {most_bytes // 10**6} MB.")
            break
        cards.append(layout.card(split, caption, row))
        room -= cards[-1].nbytes
    return layout.gallery(sorted(cards, key=lambda card: card.split), notes)


def _shortfalls(survey: Survey) -> Iterator[str]:
    for split in survey.splits:
        if len(split.examples) < (survey.asked or 0):
            reason = "it has no more"
            if split.mismatches:
                reason = "others are unreadable"
            elif split.is_sampled:
                reason = f"only {split.read:,} were read; a larger sample gives more"
            shown = f"{len(split.examples):,} of the {survey.asked:,} examples asked for"
            yield f"{split.name} gives {shown}: {reason}."


def _prominence(field: Field) -> tuple[int, bool, bool]:
    """Beside media, what it shows or says comes before file names, links and numbers."""
    is_prose = not _PROSE_WORDS.isdisjoint(field.words)
    return _READING_ORDER.index(field.kind), not is_prose, bool(field.shape)


class Example(dict[Field, Placed]):
    """Takes each field's values out of a column of one row when they are first asked for."""

    def __init__(self, row: Column) -> None:
        self.row = row

    def __missing__(self, field: Field) -> Placed:
        found = values_of(field, self.row, 1)
        placed = list(zip(map(tuple, found.places[:, 1:].tolist()), found.items(), strict=True))
        if (
            field.kind in (Kind.IMAGE, Kind.AUDIO)
            and field.dtype == "string"
            and field.feature.shape
        ):
            placed = [((*at, n), file) for at, all in placed for n, file in enumerate(all.flat)]
        self[field] = placed
        return placed


def sounds_of(heard: list[Field], example: Example, url: SoundUrl | None) -> Iterator[Sound]:
    """Each clip of some features."""
    for field in heard:
        rate = getattr(field.feature, "sample_rate", None)
        for number, (place, clip) in enumerate(example[field]):
            name = field.path + "".join(f"[{at}]" for at in place)
            try:
                yield audio_preview.sound_of(name, clip, rate, url(field, number) if url else "")
            except Error as error:
                yield Sound(name, text_format.clip(str(error), 200))


def entry_of(field: Field, found: FieldValues) -> Entry:
    """A feature's values in one example, cut short."""
    values = flat(found.values)
    if not values.size:
        return Entry(field.path, "absent", ["missing" if found.missing else "empty"])
    is_words = field.kind in (Kind.TEXT, Kind.BYTES, Kind.LABEL)
    entry = _words(field, values) if is_words else _numbers(field, values, found)
    notes = [entry.note, f"{found.missing:,} missing" if found.missing else ""]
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
        return text_format.hex_dump(value, _BYTES_SHOWN)
    return text_format.clip(text, _MOST_CHARACTERS) or "“”"


def _numbers(field: Field, values: NDArray[Any], found: FieldValues) -> Entry:
    if not field.shape:
        return Entry(field.path, "number", [str(values[0])])
    is_cut = len(values) > _MOST_ITEMS
    line = ", ".join([*map(short_number, values[:_MOST_ITEMS]), *"…" * is_cut])
    note = counted(len(values), "value")
    if not field.lists:
        note = f"shape {found.items()[0].shape}"
    elif len(field.lists) == 1 and isinstance(found.values, np.ndarray):
        note = f"shape {found.values.shape}"
    style = "box" if field.kind is Kind.BOX else "number"
    return Entry(field.path, style, [f"[{line}]"], note if is_cut or field.shape[1:] else "")


def short_number(value: Any) -> str:
    """A NumPy number among many."""
    if value.dtype.kind in "biuc":
        return str(value)
    return text_format.number(float(value)).replace(",", "")
