"""Audio files of any supported format. Their first bytes alone choose the decoder."""

from __future__ import annotations

import contextlib
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..file_input import TooLargeError, unknown_format
from . import wav

_SIGNATURES = re.compile(
    rb"(?P<wav>RIFF....WAVE)|(?P<flac>fLaC)|(?P<ogg>OggS\0)"
    rb"|(?P<mp3>\xff[\xe2\xe3\xf2\xf3\xfa\xfb][^\xf0-\xff])",
    re.DOTALL,
)
_ID3_TAG = re.compile(rb"ID3[\x02-\x04]\0(.)([\0-\x7f]{4})", re.DOTALL)
_DEPTHS = {"PCM_S8": 8, "PCM_U8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}
_UNKNOWN_LENGTH = 2**63 - 1
_BLOCK = 2**20


@dataclass(frozen=True, slots=True)
class AudioHeader:
    """What the header of an audio file says.

    Attributes:
        format: "wav", "flac", "ogg" or "mp3".
        length: The number of samples in each channel, or None if the file does not say.
        depth: The bits in one sample, or None for a lossy codec, which has no depth.
        is_float: Whether the file stores floating-point numbers.
    """

    format: str
    sample_rate: int
    channels: int
    length: int | None
    depth: int | None
    is_float: bool = False

    @property
    def shape(self) -> tuple[int | None, ...]:
        """The shape of the `Audio` that loses nothing of the sound."""
        return (self.length,) if self.channels == 1 else (self.length, self.channels)


def sniff_audio(data: bytes) -> str | None:
    """The audio format whose signature `data` starts with, after any ID3 tag, or None.

    >>> sniff_audio(b"fLaC"), sniff_audio(b"<html>")
    ('flac', None)
    """
    start = _after_tags(data)
    if start and start >= len(data):
        return "mp3"
    found = _SIGNATURES.match(data, start)
    return found.lastgroup if found and not (start and found.lastgroup == "wav") else None


def _after_tags(data: bytes) -> int:
    at = 0
    while tag := _ID3_TAG.match(data, at):
        size = sum(byte << shift for byte, shift in zip(tag[2], (21, 14, 7, 0), strict=True))
        at = tag.end() + size + (10 if tag[1][0] & 0x10 else 0)
        while at < len(data) and not data[at]:
            at += 1
    return at


def audio_header(data: bytes) -> AudioHeader | None:
    """Describes an audio file without decoding it. None if `data` has no valid audio header."""
    try:
        return AudioFile(data).header
    except ValueError:
        return None


def check_samples(length: int, channels: int, max_samples: int) -> None:
    """Refuses a sound that is past the limit."""
    if length * channels > max_samples:
        raise TooLargeError(
            f"the sound has {length * channels:,} samples, and the limit is {max_samples:,}; "
            "declare the feature with a larger max_samples to allow it"
        )


class AudioFile:
    """An audio file whose header is valid."""

    def __init__(self, data: bytes) -> None:
        format = sniff_audio(data)
        if format is None:
            raise unknown_format("a WAV, FLAC, OGG or MP3 file", data)
        self._data, self._format = data[_after_tags(data) :], format
        self.wav = riff = wav.parse(data) if format == "wav" else None
        if riff and riff.is_plain:
            is_float = riff.codec == wav.FLOAT
            self.header = AudioHeader(
                format, riff.rate, riff.channels, riff.length, riff.bits, is_float
            )
            return
        with self._opened() as file:
            length = None if file.frames == _UNKNOWN_LENGTH else file.frames
            # Telephone codecs and ADPCM in a WAV file decode to 16 bits.
            depth = _DEPTHS.get(file.subtype, 16 if riff and "MPEG" not in file.subtype else None)
            self.header = AudioHeader(format, file.samplerate, file.channels, length, depth)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        import soundfile

        class Stream(soundfile.SoundFile):  # type: ignore[misc]
            def seekable(self) -> bool:
                # Otherwise each read ends with a seek, which fails where the length is unknown.
                return False

        try:
            with Stream(io.BytesIO(self._data)) as file:
                yield file
        except soundfile.LibsndfileError as error:
            raise ValueError(
                f"the {self._format.upper()} file is damaged or cut short: {error.error_string}"
            ) from None

    def decode(self, max_samples: int) -> NDArray[Any]:
        """Samples of shape (length, channels): floats, or int8, int16 or int32 at full range."""
        header = self.header
        check_samples(header.length or 0, header.channels, max_samples)
        if self.wav:
            wav.check_end(self.wav, self._data)
            if self.wav.is_plain:
                return wav.read_samples(self.wav, self._data)
        if self._format == "ogg":
            _check_ogg_pages(self._data)
        dtype = "float32" if header.depth is None else "int16" if header.depth <= 16 else "int32"
        blocks, length = [np.empty((0, header.channels), dtype)], 0
        with self._opened() as file:
            size = min(header.length or _BLOCK, _BLOCK // header.channels)
            while len(block := file.read(size, dtype, always_2d=True)):
                blocks.append(block)
                length += len(block)
                check_samples(length, header.channels, max_samples)
        if length < (header.length or 0) and self._knows_its_length:
            raise ValueError(
                f"the {self._format.upper()} file is damaged or cut short: it has {length:,} of "
                f"its {header.length:,} samples"
            )
        samples = np.concatenate(blocks)
        return (samples >> 8).astype(np.int8) if header.depth == 8 else samples

    @property
    def _knows_its_length(self) -> bool:
        # Without this tag in its first frame, the length of an MP3 file is a guess from its size.
        return self._format != "mp3" or re.search(b"Xing|Info", self._data[:48]) is not None


def _check_ogg_pages(data: bytes) -> None:
    """libsndfile reads a cut file as a shorter one, and of chained streams only the first."""
    at, ended = 0, False
    while data.startswith(b"OggS", at) and at + 27 <= len(data):
        if ended and data[at + 5] & 2:
            raise ValueError("the OGG file has several streams in a chain; split it or convert it")
        ended = bool(data[at + 5] & 4)
        table = at + 27 + data[at + 26]
        at = table + sum(data[at + 27 : table])
    if not ended or at > len(data):
        raise ValueError("the OGG file is damaged or cut short: its last page is missing")
