"""Columns of sounds. Their headers choose the feature."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from ....features import Audio, FeatureConnector, FeaturesDict, Scalar
from ....features.media import audio_header
from ....records.errors import UsageError
from ...messages import some
from ..options import option
from ..source_rows import Place
from .media import Files
from .scalar import Declared, Wrapper, optional_if


class Sounds(Wrapper):
    """Sounds as floats in [-1, 1]. If their rates differ, each has its rate beside it."""

    def __init__(self, files: Files, sample_rate: int | None) -> None:
        super().__init__(files)
        options = self.context.options
        self._files = files
        self._wanted_rate = options.sample_rate or (None if options.keep_audio else sample_rate)
        self._rates: set[int] = set()
        self._channels: set[int] = set()
        self._needs_float64 = False
        self.context.used_options |= {"sample_rate", "keep_audio"}

    def observe(self, array: Any, place: Place) -> None:
        super().observe(array, place)
        for header in filter(None, self._files.headers(array, audio_header)):
            self._rates.add(header.sample_rate)
            self._channels.add(header.channels)
            self._needs_float64 |= (header.depth or 0) > (32 if header.is_float else 24)

    @property
    def _rates_differ(self) -> bool:
        return len(self._rates) > 1 and self._wanted_rate is None

    def feature(self) -> FeatureConnector:
        notes, rates, keeps = (
            self.context.notes,
            sorted(self._rates),
            self.context.options.keep_audio,
        )
        channels = max(self._channels, default=1) if len(self._channels) < 2 else None
        rate = self._wanted_rate or (rates[0] if len(rates) == 1 else None)
        resample = rate is not None and bool(self._rates - {rate})
        if resample and keeps:
            raise UsageError(
                f"column {self.path!r} has sounds at {some(rates)} Hz, so give "
                f"{option('sample_rate', rate)} or {option('keep_audio', True)}, not both"
            )
        if resample:
            why = "" if self.context.options.sample_rate else ", as its source declares"
            notes.tell(f"column {self.path!r} is resampled to {rate} Hz{why}")
        audio = Audio(
            shape=(None,) if channels == 1 else (None, channels),
            dtype="float64" if self._needs_float64 else "float32",
            sample_rate=rate,
            lazy_decode=keeps or self._rates_differ,  # A file carries its rate, for players to use.
            decode=not keeps,
            resample=resample,
        )
        if not self._rates_differ:
            return optional_if(self._is_optional(), audio)
        notes.tell(f"column {self.path!r}: each sound keeps its own rate ({some(rates)} Hz)")
        if cutter := self.context.rewriters.pop(self.path, None):
            self.context.rewriters[f"{self.path}/samples"] = cutter
        parts = {"samples": audio, "sample_rate": Scalar("int32")}
        return FeaturesDict(parts, optional=self._is_optional())

    def convert(self, array: Any) -> Any:
        files = super().convert(array)
        if not self._rates_differ:
            return files
        headers = self._files.headers(array, audio_header)
        rates = pa.array([header.sample_rate if header else 0 for header in headers], pa.int32())
        names = ["samples", "sample_rate"]
        return pa.StructArray.from_arrays([files, rates], names, mask=files.is_null())


class DeclaredSounds(Declared):
    """Sounds for a given `Audio`, which itself says how they are stored."""

    def __init__(self, files: Files, audio: Audio) -> None:
        super().__init__(files, audio)
        options = self.context.options
        for name, instead in (
            ("sample_rate", f"sample_rate={options.sample_rate}, resample=True"),
            ("keep_audio", "lazy_decode=True, decode=False"),
        ):
            if value := getattr(options, name):
                raise UsageError(
                    f"column {self.path!r} is given an Audio, so declare that with {instead}, "
                    f"and leave out {option(name, value)}"
                )
