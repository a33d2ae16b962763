"""Columns that name stretches of recordings, as speech corpora do."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from ....features import FeatureConnector
from ....features.media import AudioHeader
from ...messages import counted
from ..media.cut import Cutter, recording_header
from ..source_rows import Place
from .base import Context
from .media import Files

# Times are in seconds. No end is the recording's, and no channel is all of them. With no start,
# the end is only the length that the source states for the whole file.
STRETCH = pa.struct(
    {"recording": pa.string(), "start": pa.float64(), "end": pa.float64(), "channel": pa.int64()}
)
_IN_SAMPLES = pa.struct(
    {"recording": pa.string(), "first": pa.int64(), "stop": pa.int64(), "channel": pa.int64()}
)
# In seconds: how far past its recording a stretch may end, as in Kaldi, and how far a stated length
# may fall short by rounding.
_MOST_OVERSHOOT, _MOST_ROUNDING = 0.5, 0.1


def files_for(path: str, context: Context, kind: Any) -> Files:
    """The column for media whose values have the Arrow type `kind`."""
    return Stretches(path, context) if kind == STRETCH else Files(path, context)


class Stretches(Files):
    """Values of the type `STRETCH`, each of which is stored as a file of its own."""

    def __init__(self, path: str, context: Context) -> None:
        super().__init__(path, context)
        context.rewriters[path] = Cutter(keeps_flac=context.options.keep_audio)
        # By what is to be said of them, where the first stretch is and how many there are.
        self._doubts: dict[str, tuple[str, int]] = {}

    def observe(self, array: Any, place: Place) -> None:
        super().observe(array.flatten()[0], place)
        for index, (stretch, header) in enumerate(self._described(array)):
            if header and (doubt := self._doubt_about(stretch, header)):
                where, count = self._doubts.get(doubt) or (place(index), 0)
                self._doubts[doubt] = where, count + 1

    def _doubt_about(self, stretch: dict[str, Any], header: AudioHeader) -> str | None:
        if (span := _span(stretch, header)) is None:
            return None
        if stretch["start"] is None:
            return "the file is longer than the stated duration, and only that much is imported"
        if span[1] is None and (_overshoot(stretch, header) or 0) > _MOST_ROUNDING:
            return "the stated end is after the recording's, where the sound now ends"
        if header.depth is None and self.context.options.keep_audio:
            return "a part of a lossy file cannot keep its bytes, and is stored as WAV"
        return None

    def feature(self) -> FeatureConnector:
        for doubt, (where, count) in self._doubts.items():
            self.context.notes.warn(f"{counted(count, 'sound')} (first at {where}): {doubt}")
        return super().feature()

    def headers(self, array: Any, read: Callable[[bytes], Any]) -> Iterator[Any]:
        for stretch, header in self._described(array):
            if header and stretch["channel"] is not None:
                header = dataclasses.replace(header, channels=1)
            yield header

    def convert(self, array: Any) -> Any:
        def in_samples(stretch: dict[str, Any], header: AudioHeader | None) -> dict[str, Any]:
            first, stop = (header and _span(stretch, header)) or (None, None)
            return stretch | {"first": first, "stop": stop}

        described = self._described(array)
        return pa.array(
            [each and in_samples(each, header) for each, header in described], _IN_SAMPLES
        )

    def _described(self, array: Any) -> Iterator[tuple[Any, AudioHeader | None]]:
        """Each stretch, with the full path of its recording, and that recording's header."""
        header_of = functools.cache(recording_header)
        paths = self._values(array.flatten()[0])
        for stretch, path in zip(array.to_pylist(), paths, strict=True):
            yield (stretch | {"recording": path}, header_of(path)) if path else (None, None)


def _overshoot(stretch: dict[str, Any], header: AudioHeader) -> float | None:
    """The seconds by which a stretch ends after its recording, if both ends are known."""
    if stretch["end"] is None or header.length is None:
        return None
    return float(stretch["end"] - header.length / header.sample_rate)


def _span(stretch: dict[str, Any], header: AudioHeader) -> tuple[int, int | None] | None:
    """A stretch's first sample, and the one after its last if any is. None for the whole file."""
    start, end, overshoot = stretch["start"], stretch["end"], _overshoot(stretch, header)
    if start is None and (overshoot is None or overshoot >= -_MOST_ROUNDING):
        return None
    first = round((start or 0) * header.sample_rate)
    if end is not None and not (overshoot is not None and 0 <= overshoot <= _MOST_OVERSHOOT):
        return first, round(end * header.sample_rate)
    return (first, None) if first or stretch["channel"] is not None else None
