"""Checking and decoding PNG files.

Pillow's PNG reader drops the low byte of 16-bit colour, so the chunks are read here and Pillow
only inflates and unfilters the rows.
"""

from __future__ import annotations

import struct
import zlib
from dataclasses import dataclass

import numpy as np

from .pictures import ImageHeader, Picture, Pixels
from .pillow import decoded_samples

SIGNATURE = b"\x89PNG\r\n\x1a\n"
# libpng, and so TensorFlow, reads no picture with a longer side.
MAX_SIDE = 1_000_000

_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGBA = 0, 2, 3, 4, 6
_SAMPLES = {_GREY: 1, _RGB: 3, _PALETTE: 1, _GREY_ALPHA: 2, _RGBA: 4}
_DEPTHS = {_GREY: (1, 2, 4, 8, 16), _PALETTE: (1, 2, 4, 8)}
_COLOURS = {_GREY: "grey", _GREY_ALPHA: "grey", _PALETTE: "palette"}
_MODE_OF_BYTES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
# The first column and row of each interlaced pass, and its steps across and down.
_PASSES = (
    (0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)
)  # fmt: skip
_MOST_DEFLATE_SAVES = 1032


@dataclass(slots=True)
class Png:
    """A PNG file taken apart.

    Attributes:
        chunks: The first chunk of each other type that comes before the pixels.
        compressed: The contents of the IDAT chunks.
    """

    header: ImageHeader
    colour_type: int
    interlaced: bool
    chunks: dict[bytes, memoryview]
    compressed: list[memoryview]

    @property
    def filtered_size(self) -> int:
        """The number of bytes that the compressed pixels must inflate to."""
        bits = self.header.depth * _SAMPLES[self.colour_type]
        size = 0
        for left, top, across, down in _PASSES if self.interlaced else ((0, 0, 1, 1),):
            if columns := len(range(left, self.header.width, across)):
                size += len(range(top, self.header.height, down)) * (1 + (columns * bits + 7) // 8)
        return size


def read_header(data: bytes) -> ImageHeader:
    """The header, from the chunks before the pixels."""
    return parse(data, whole=False).header


def parse(data: bytes, *, whole: bool = True, strict: bool = False) -> Png:
    """Takes a file apart, checking its chunks and their checksums.

    Args:
        whole: Go on past the header, to the end marker.
        strict: Refuse a damaged chunk even if decoders would skip it.
    """
    view, at = memoryview(data), len(SIGNATURE)
    chunks: dict[bytes, memoryview] = {}
    compressed: list[memoryview] = []
    previous = exif = b""
    while True:
        kind = data[at + 4 : at + 8]
        end = at + 8 + int.from_bytes(data[at : at + 4])
        if kind == b"IDAT" and not whole:
            break
        if end + 4 > len(data):
            raise ValueError(f"the PNG file is cut short: it ends at byte {len(data):,}")
        if not kind.isalpha() or (not previous) != (kind == b"IHDR"):
            raise ValueError(f"the PNG file is damaged: it has the chunk {kind!r} at byte {at:,}")
        needed = kind[:1].isupper()
        if zlib.crc32(view[at + 4 : end]) != int.from_bytes(data[end : end + 4]):
            if needed or strict:
                raise ValueError(f"the PNG chunk {kind.decode()} at byte {at:,} fails its checksum")
        elif kind == b"IEND":
            break
        elif kind == b"IDAT" and (not compressed or previous == kind):
            compressed.append(view[at + 8 : end])
        elif needed and (compressed or kind in chunks or kind not in (b"IHDR", b"PLTE")):
            raise ValueError(
                f"the PNG chunk {kind.decode()} at byte {at:,} is unknown or misplaced"
            )
        elif kind == b"eXIf":
            exif = data[at + 8 : end]
        elif not compressed:
            chunks.setdefault(kind, view[at + 8 : end])
        previous, at = kind, end + 4
    png = _described(chunks, compressed, exif)
    if whole and not compressed:
        raise ValueError("the PNG file has no pixels")
    return png


def _described(chunks: dict[bytes, memoryview], compressed: list[memoryview], exif: bytes) -> Png:
    if len(chunks.get(b"IHDR", b"")) != 13:
        raise ValueError("the PNG file has no valid header")
    width, height, depth, kind, methods, interlace = struct.unpack(">IIBBHB", chunks[b"IHDR"])
    valid = kind in _SAMPLES and depth in _DEPTHS.get(kind, (8, 16))
    if not (valid and width and height) or methods or interlace > 1:
        raise ValueError(
            f"the PNG header is not valid: {width}x{height}, colour type {kind}, depth {depth}"
        )
    channels = _SAMPLES[kind]
    if kind == _PALETTE:
        colours, rest = divmod(len(chunks.get(b"PLTE", b"")), 3)
        if rest or not 0 < colours <= 256:
            raise ValueError("the PNG file has no valid palette")
        if not 0 < len(chunks.get(b"tRNS", b"")) <= min(colours, 2**depth):
            chunks.pop(b"tRNS", None)
        channels = 3 + (b"tRNS" in chunks)
    elif channels % 2 == 0 or len(chunks.get(b"tRNS", b"")) != 2 * channels:
        chunks.pop(b"tRNS", None)
    animated = int.from_bytes(chunks.get(b"acTL", b"")[:4]) > 1
    colour = _COLOURS.get(kind, "rgb")
    header = ImageHeader("png", height, width, channels, depth, colour, False, animated, exif)
    return Png(header, kind, bool(interlace), chunks, compressed)


def check_size(png: Png) -> None:
    """Refuses a file with too little data for the size in its header, without inflating it."""
    if sum(map(len, png.compressed)) * _MOST_DEFLATE_SAVES < png.filtered_size:
        raise ValueError(_too_few_pixels(png))


def _too_few_pixels(png: Png) -> str:
    return f"the PNG file has too little data for its {png.header.width}x{png.header.height} pixels"


def decode(png: Png, thorough: bool = False) -> Picture:
    """The samples of a file. `thorough` also checks the end of the compressed stream."""
    stream, depth = b"".join(png.compressed), png.header.depth
    samples = _SAMPLES[png.colour_type]
    if depth < 8:
        pixels = _unfiltered(png, stream, "P", f"P;{depth}")
    elif (size := samples * depth // 8) in _MODE_OF_BYTES:
        pixels = _unfiltered(png, stream, _MODE_OF_BYTES[size], _MODE_OF_BYTES[size])
        pixels = pixels if depth == 8 else pixels.view(">u2").astype(np.uint16)
    else:
        mode = _MODE_OF_BYTES[samples]
        high, low = (_unfiltered(png, stream, mode, f"{mode};16{order}") for order in "BL")
        pixels = high.astype(np.uint16) << 8 | low
    # Where a stream ends early between two rows, Pillow leaves the rest black.
    if thorough or png.interlaced or not pixels[-1].any():
        _check_stream(png, stream)
    alpha = png.chunks.get(b"tRNS")
    if png.colour_type != _PALETTE:
        key = None if alpha is None else np.frombuffer(alpha, ">u2") & (2**depth - 1)
        return Picture(pixels, depth, transparent=key)
    colours = np.frombuffer(png.chunks[b"PLTE"], np.uint8).reshape(-1, 3)
    palette = np.zeros((256, png.header.channels), np.uint8)
    palette[: len(colours), :3] = colours
    if alpha is not None:
        palette[:, 3] = np.frombuffer(bytes(alpha).ljust(256, b"\xff"), np.uint8)
    return Picture(pixels, depth, palette)


def _unfiltered(png: Png, stream: bytes, mode: str, layout: str) -> Pixels:
    try:
        return decoded_samples(stream, png.header, mode, "zip", layout, png.interlaced)
    except ValueError as error:
        raise ValueError(f"the PNG file's pixels are damaged: {error}") from None


def _check_stream(png: Png, stream: bytes) -> None:
    inflater, size = zlib.decompressobj(), png.filtered_size
    try:
        found = len(inflater.decompress(stream, size + 1))
    except zlib.error as error:
        raise ValueError(f"the PNG file's pixels are damaged: {error}") from None
    if found < size or (found == size and not inflater.eof):
        raise ValueError(_too_few_pixels(png))
