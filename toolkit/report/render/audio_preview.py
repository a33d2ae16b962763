"""Sounds as a short playable file and a waveform."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...builders.messages import counted
from ...features.media import audio_header
from ...features.media.audio import MAX_SAMPLES
from ...features.media.base import reading
from ...features.media.codecs.audio_file import AudioFile
from ...features.media.codecs.wav import encode_wav
from . import svg
from .thumbnails import data_url

_MOST_SECONDS = 10
_ASSUMED_RATE = 16_000
# Browsers play this range of rates. Inside a page, a lower one bounds the size of a clip.
_LOWEST_RATE, _HIGHEST_PLAYED_RATE = 8_000, 96_000
_HIGHEST_RATE = 24_000


@dataclass(frozen=True)
class Sound:
    """A clip on a card: the URL of its WAV file, and the SVG path of its waveform."""

    name: str
    note: str
    url: str = ""
    waveform: str = ""


def length_of(clip: bytes | NDArray[Any], rate: int | None) -> tuple[int, int | None] | None:
    """The samples in each channel and their rate, or None if a file does not tell."""
    if not isinstance(clip, bytes):
        return len(clip), rate
    header = audio_header(clip)
    return None if header is None else (header.length or 0, header.sample_rate)


def sound_of(name: str, clip: bytes | NDArray[Any], rate: int | None, url: str = "") -> Sound:
    """The start of a clip in mono, or all of one that has a `url`. A bad one raises an `Error`."""
    clip, rate = _decoded(clip, rate)
    if not clip.size:
        return Sound(name, "no samples")
    if rate is None:
        notes = [counted(len(clip), "sample"), "no rate declared, played at 16 kHz"]
        rate = _ASSUMED_RATE
    else:
        notes = [f"{len(clip) / rate:,.2f} s", f"{rate / 1000:g} kHz"]
    samples = clip.reshape(len(clip), -1)[: None if url else _MOST_SECONDS * rate]
    if samples.shape[1] > 1:
        notes.append(f"{samples.shape[1]} channels" + ", mixed" * (not url))
    if len(samples) < len(clip):
        notes.append(f"first {_MOST_SECONDS} s")
    mono = _in_unit_range(samples).mean(axis=1, keepdims=True)
    url = url or data_url("audio/wav", _wav(mono, rate, _HIGHEST_RATE))
    return Sound(name, " · ".join(notes), url, svg.waveform(mono))


def playable(clip: bytes | NDArray[Any], rate: int | None) -> bytes:
    """A whole clip as a WAV file that browsers play."""
    samples, rate = _decoded(clip, rate)
    channels = _in_unit_range(samples.reshape(len(samples), -1))
    return _wav(channels, rate or _ASSUMED_RATE, _HIGHEST_PLAYED_RATE)


def _decoded(clip: bytes | NDArray[Any], rate: int | None) -> tuple[NDArray[Any], int | None]:
    if not isinstance(clip, bytes):
        return clip, rate
    with reading():
        file = AudioFile(clip)
        return file.decode(MAX_SAMPLES), file.header.sample_rate


def _in_unit_range(samples: NDArray[Any]) -> NDArray[np.float64]:
    """The dtype does not tell the scale: TFDS keeps 16-bit values in int64 and in floats."""
    values = np.nan_to_num(samples.astype(np.float64), posinf=0, neginf=0)
    peak = np.abs(values).max()
    scales = [2.0**15, 2.0**31] if samples.dtype.kind in "iu" or peak > 8 else [1.0]
    if samples.itemsize == 1:
        scales = [2.0**7]
    scaled: NDArray[np.float64] = values / next((s for s in scales if peak <= s), peak)
    return scaled


def _wav(samples: NDArray[np.float64], rate: int, highest_rate: int) -> bytes:
    played = min(max(rate, _LOWEST_RATE), highest_rate)
    if played != rate:
        import soxr

        samples = soxr.resample(samples, rate, played)
    integers = (samples * 2**15).round().clip(-(2**15), 2**15 - 1).astype(np.int16)
    return encode_wav(integers, played)
