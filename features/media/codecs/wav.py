"""WAV files that hold plain integers or floats."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

INTEGER, FLOAT, EXTENSIBLE = 1, 3, 0xFFFE
# A program that writes to a pipe cannot go back for the size, and leaves about 2**31 or 2**32.
UNKNOWN_SIZE_FROM = 0x7FFF_0000

PLAIN_DTYPES = {
    (INTEGER, 8): "u1",
    (INTEGER, 16): "<i2",
    (INTEGER, 24): "V3",
    (INTEGER, 32): "<i4",
    (FLOAT, 32): "<f4",
    (FLOAT, 64): "<f8",
}


@dataclass(frozen=True, slots=True)
class Wav:
    """The format of a WAV file, and where its samples are.

    Attributes:
        size: The bytes of samples that the header claims.
        is_tidy: Simple readers find the samples too: their size is given, and only a few
            chunks, none of them padded, come first.
    """

    codec: int
    channels: int
    rate: int
    bits: int
    start: int
    size: int
    is_tidy: bool

    @property
    def is_plain(self) -> bool:
        """Whether `read_samples` reads it."""
        return (self.codec, self.bits) in PLAIN_DTYPES

    @property
    def length(self) -> int:
        """The number of samples in each channel of a plain file."""
        return self.size // (self.channels * self.bits // 8)


def parse(data: bytes) -> Wav:
    """Reads the chunks before the samples."""
    at, format, paddings = 12, b"", []
    while True:
        kind, size = data[at : at + 4], int.from_bytes(data[at + 4 : at + 8], "little")
        at += 8
        if at > len(data):
            raise ValueError(f"the WAV file is cut short: it ends at byte {len(data):,}")
        if kind == b"data":
            break
        if kind == b"fmt ":
            format = data[at : at + size]
        at += size + size % 2
        paddings.append(size % 2)
    if len(format) < 16:
        raise ValueError("the WAV file is damaged: it has no format before its samples")
    codec, channels, rate, _, block, bits = struct.unpack_from("<HHIIHH", format)
    if codec == EXTENSIBLE:
        codec = int.from_bytes(format[24:26], "little")
    if (
        not channels
        or not rate
        or ((codec, bits) in PLAIN_DTYPES and block != channels * bits // 8)
    ):
        raise ValueError(
            f"the WAV header is not valid: {channels} channels of {bits} bits at {rate} Hz"
        )
    # A size of 0 is open too, if the size of the whole file leaves out what follows.
    is_open = size >= UNKNOWN_SIZE_FROM or (
        size == 0 and not at < int.from_bytes(data[4:8], "little") + 8 <= len(data)
    )
    is_tidy = not (is_open or any(paddings)) and len(paddings) < 10
    return Wav(codec, channels, rate, bits, at, len(data) - at if is_open else size, is_tidy)


def check_end(wav: Wav, data: bytes) -> None:
    """Refuses a file with fewer samples than its header claims."""
    if wav.start + wav.size > len(data):
        raise ValueError(
            f"the WAV file is cut short: it has {len(data) - wav.start:,} of its "
            f"{wav.size:,} bytes of samples"
        )


def read_samples(wav: Wav, data: bytes) -> NDArray[Any]:
    """Samples of shape (length, channels): floats, or int8, int16 or int32 at full range."""
    count = wav.length * wav.channels
    samples = np.frombuffer(data, PLAIN_DTYPES[wav.codec, wav.bits], count, wav.start)
    if wav.bits == 8:
        samples = (samples ^ 0x80).view(np.int8)
    elif wav.bits == 24:
        wide = np.zeros((count, 4), np.uint8)
        wide[:, 1:] = samples.view(np.uint8).reshape(count, 3)
        samples = wide.view("<i4")
    return samples.reshape(-1, wav.channels)


def encode_wav(samples: NDArray[Any], rate: int) -> bytes:
    """The WAV file of int16, int32, float32 or float64 `samples` of shape (length, channels)."""
    channels, codec = samples.shape[1], FLOAT if samples.dtype.kind == "f" else INTEGER
    block = channels * samples.itemsize
    if samples.nbytes >= UNKNOWN_SIZE_FROM or block >= 2**16 or rate * block >= 2**32:
        raise ValueError(f"a WAV file cannot hold samples of shape {samples.shape} at {rate} Hz")
    format = struct.pack(
        "<HHIIHH", codec, channels, rate, rate * block, block, 8 * samples.itemsize
    )
    header = struct.pack(
        "<4sI8sI16s4sI",
        b"RIFF",
        36 + samples.nbytes,
        b"WAVEfmt ",
        16,
        format,
        b"data",
        samples.nbytes,
    )
    return header + samples.astype(samples.dtype.newbyteorder("<"), copy=False).tobytes()
