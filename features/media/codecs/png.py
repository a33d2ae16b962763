"""Checking, decoding and encoding PNG files.

Pillow's PNG reader drops the low byte of 16-bit colour, so the chunks are read here, zlib-ng
inflates the rows, and the core unfilters them. zlib deflates, so that written bytes never change.

A general encoder tries five filters on every row, and then searches for repeated strings, which
photographs do not have. Here a few sample rows choose one filter, and whether to search.
"""

from __future__ import annotations

import struct
import zlib
from dataclasses import dataclass

import numpy as np

from ....records.core import kernels
from .pixels import ImageHeader, Picture, Pixels

SIGNATURE = b"\x89PNG\r\n\x1a\n"
# libpng, and so TensorFlow, reads no picture with a longer side.
MAX_SIDE = 1_000_000

GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
_SAMPLES = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
_DEPTHS = {GREY: (1, 2, 4, 8, 16), PALETTE: (1, 2, 4, 8)}
_COLOURS = {GREY: "grey", GREY_ALPHA: "grey", PALETTE: "palette"}
# The first column and row of each interlaced pass, and its steps across and down.
_PASSES = (
    (0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2)
)  # fmt: skip
_MOST_DEFLATE_SAVES = 1032
_length_and_kind = struct.Struct(">I4s").unpack_from
_header_fields = struct.Struct(">IIBBHB").unpack

_COLOUR_TYPES = {1: GREY, 2: GREY_ALPHA, 3: RGB, 4: RGBA}
_NONE, _SUB, _UP, _AVERAGE, _PAETH = range(5)
_PHOTO_FILTERS, _DRAWING_FILTERS = (_UP, _AVERAGE, _PAETH), (_NONE, _SUB, _UP, _PAETH)
_ONE_ROW_IN, _LEAST_ROWS = 64, 3
_DRAWING_SHRINKS, _SMALL_DRAWING_SHRINKS = 8, 5
# Below this many bytes, sampling costs more time than it can save space.
_SMALL = 4096
# A slower method must leave at most this share of the size.
_WORTHWHILE = 0.93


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
        if not self.interlaced:
            return self.header.height * (1 + (self.header.width * bits + 7) // 8)
        size = 0
        for left, top, across, down in _PASSES:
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
    from zlib_ng.zlib_ng import crc32

    view, at, size = memoryview(data), len(SIGNATURE), len(data)
    chunks: dict[bytes, memoryview] = {}
    compressed: list[memoryview] = []
    previous = exif = b""
    while True:
        length, kind = _length_and_kind(data, at) if at + 8 <= size else (0, b"")
        end = at + 8 + length
        if kind == b"IDAT" and not whole:
            break
        if end + 4 > size:
            raise ValueError(f"the PNG file is cut short: it ends at byte {size:,}")
        if not kind.isalpha() or (not previous) != (kind == b"IHDR"):
            raise ValueError(f"the PNG file is damaged: it has the chunk {kind!r} at byte {at:,}")
        needed = kind[:1].isupper()
        if crc32(view[at + 4 : end]) != int.from_bytes(data[end : end + 4]):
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
    width, height, depth, kind, methods, interlace = _header_fields(chunks[b"IHDR"])
    valid = kind in _SAMPLES and depth in _DEPTHS.get(kind, (8, 16))
    if not (valid and width and height) or methods or interlace > 1:
        raise ValueError(
            f"the PNG header is not valid: {width}x{height}, colour type {kind}, depth {depth}"
        )
    channels = _SAMPLES[kind]
    if kind == PALETTE:
        colours, rest = divmod(len(chunks.get(b"PLTE", b"")), 3)
        if rest or not 0 < colours <= 256:
            raise ValueError("the PNG file has no valid palette")
        if not 0 < len(chunks.get(b"tRNS", b"")) <= min(colours, 2**depth):
            chunks.pop(b"tRNS", None)
        channels = 3 + (b"tRNS" in chunks)
    elif b"tRNS" in chunks and (channels % 2 == 0 or len(chunks[b"tRNS"]) != 2 * channels):
        del chunks[b"tRNS"]
    animated = b"acTL" in chunks and int.from_bytes(chunks[b"acTL"][:4]) > 1
    colour = _COLOURS.get(kind, "rgb")
    header = ImageHeader("png", height, width, channels, depth, colour, False, animated, exif)
    return Png(header, kind, bool(interlace), chunks, compressed)


def check_size(png: Png) -> None:
    """Refuses a file with too little data for the size in its header, without inflating it."""
    if sum(map(len, png.compressed)) * _MOST_DEFLATE_SAVES < png.filtered_size:
        raise ValueError(_too_few_pixels(png))


def _too_few_pixels(png: Png) -> str:
    return f"the PNG file has too little data for its {png.header.width}x{png.header.height} pixels"


def decode(png: Png, thorough: bool = False, room: Pixels | None = None) -> Picture:
    """The samples of a file.

    Args:
        thorough: Also check the end of the compressed stream.
        room: Flat uint8 memory that the samples may be put in, if they fill it.
    """
    header, depth = png.header, png.header.depth
    lines = _inflated(png, thorough)
    if png.interlaced:
        pixels = np.empty((header.height, header.width, _SAMPLES[png.colour_type]), header.dtype)
        for left, top, across, down in _PASSES:
            if (part := pixels[top::down, left::across]).size:
                part[...], lines = _unfiltered(png, lines, len(part), part.shape[1], None)
    else:
        pixels, _ = _unfiltered(png, lines, header.height, header.width, room)
    alpha = png.chunks.get(b"tRNS")
    if png.colour_type != PALETTE:
        key = None if alpha is None else np.frombuffer(alpha, ">u2") & (2**depth - 1)
        return Picture(pixels, depth, transparent=key)
    colours = np.frombuffer(png.chunks[b"PLTE"], np.uint8).reshape(-1, 3)
    palette = np.zeros((256, png.header.channels), np.uint8)
    palette[: len(colours), :3] = colours
    if alpha is not None:
        palette[:, 3] = np.frombuffer(bytes(alpha).ljust(256, b"\xff"), np.uint8)
    return Picture(pixels, depth, palette)


def _inflated(png: Png, thorough: bool) -> Pixels:
    from zlib_ng import zlib_ng

    inflater, size = zlib_ng.decompressobj(), png.filtered_size
    try:
        lines = inflater.decompress(b"".join(png.compressed), size + thorough)
    except zlib_ng.error as error:  # type: ignore[misc]  # Its stub has an instance.
        raise ValueError(f"the PNG file's pixels are damaged: {error}") from None
    if len(lines) < size or (thorough and len(lines) == size and not inflater.eof):
        raise ValueError(_too_few_pixels(png))
    return np.frombuffer(lines, np.uint8)


def _unfiltered(
    png: Png, lines: Pixels, height: int, width: int, room: Pixels | None
) -> tuple[Pixels, Pixels]:
    """The samples of the first `height` lines, and the lines that remain."""
    depth = png.header.depth
    bits = depth * _SAMPLES[png.colour_type]
    row_size = (width * bits + 7) // 8
    size = height * row_size
    rows = room if room is not None and room.size == size else np.empty(size, np.uint8)
    if not kernels.unfilter_png(lines[: size + height], row_size, (bits + 7) // 8, rows):
        raise ValueError("the PNG file's pixels are damaged: a row has an unknown filter")
    if depth == 16:
        rows = rows.view(">u2").astype(np.uint16)
    elif depth < 8:
        shifts = np.arange(8 - depth, -1, -depth, dtype=np.uint8)
        rows = ((rows[:, None] >> shifts) & (2**depth - 1)).reshape(height, -1)[:, :width]
    return rows.reshape(height, width, -1), lines[size + height :]


def encode_png(pixels: Pixels) -> bytes:
    """The PNG file of uint8 or uint16 `pixels` of shape (height, width, channels)."""
    height, width, channels = pixels.shape
    step = channels * pixels.itemsize
    # The filters look at a row above and a pixel to the left, which are zero at the edges.
    padded = np.zeros((height + 1, (width + 1) * step), np.uint8)
    stored = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">"))
    padded[1:, step:] = stored.view(np.uint8).reshape(height, -1)
    rows, above = padded[1:], padded[:-1]
    if pixels.nbytes < _SMALL:
        compressed = _deflate_small(_filtered(_UP, rows, above, step))
    else:
        kind, level, strategy = _best_method(rows, above, step)
        compressed = _deflate(_filtered(kind, rows, above, step), level, strategy)
    header = struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, _COLOUR_TYPES[channels])
    chunks = (*_chunk(b"IHDR", header), *_chunk(b"IDAT", compressed), *_chunk(b"IEND", b""))
    return b"".join((SIGNATURE, *chunks))


def _filtered(kind: int, rows: Pixels, above: Pixels, step: int) -> Pixels:
    """Each row as its filter's number, and then the differences from what the filter predicts."""
    left, up = rows[:, :-step], above[:, step:]
    if kind == _NONE:
        predicted = np.zeros_like(up)
    elif kind in (_SUB, _UP):
        predicted = left if kind == _SUB else up
    elif kind == _AVERAGE:
        predicted = (left & up) + ((left ^ up) >> 1)
    else:
        # Paeth's choice of the nearest neighbour, as two comparisons with one threshold.
        corner, low, high = above[:, :-step], np.minimum(left, up), np.maximum(left, up)
        threshold = corner.astype(np.int16) * 3 - left - up
        predicted = corner + (low - corner) * (high <= threshold)
        predicted += (high - predicted) * (threshold <= low)
    lines = np.empty((len(rows), 1 + up.shape[1]), np.uint8)
    lines[:, 0] = kind
    np.subtract(rows[:, step:], predicted, out=lines[:, 1:])
    return lines


def _best_method(rows: Pixels, above: Pixels, step: int) -> tuple[int, int, int]:
    """The filter, and zlib's level and strategy."""
    # An odd stride does not fall in step with the blocks of a picture that was once a JPEG.
    stride = min(_ONE_ROW_IN, len(rows) // _LEAST_ROWS) | 1
    some = slice(stride // 2, None, stride)
    some_rows, their_above = np.ascontiguousarray(rows[some]), np.ascontiguousarray(above[some])
    samples = {kind: _filtered(kind, some_rows, their_above, step) for kind in _PHOTO_FILTERS}
    sizes = {kind: len(_deflate(sample, 1, zlib.Z_RLE)) for kind, sample in samples.items()}
    kind = min(sizes, key=lambda kind: sizes[kind] / (_WORTHWHILE if kind == _PAETH else 1))
    searched = len(_deflate(samples[kind], 2))
    if searched * _DRAWING_SHRINKS < samples[kind].size:
        # A drawing or a mask repeats itself from row to row, and a thorough search is quick.
        start = (len(rows) - len(some_rows) * 2) // 2
        band = slice(max(0, start), len(rows) - start)
        sizes = {
            k: len(_deflate(_filtered(k, rows[band], above[band], step), 6))
            for k in _DRAWING_FILTERS
        }
        return min(sizes, key=sizes.__getitem__), 6, zlib.Z_DEFAULT_STRATEGY
    if searched < _WORTHWHILE * sizes[kind]:
        return kind, 2, zlib.Z_DEFAULT_STRATEGY
    return kind, 1, zlib.Z_RLE


def _deflate_small(lines: Pixels) -> bytes:
    quick = _deflate(lines, 1, zlib.Z_RLE)
    if len(quick) * _SMALL_DRAWING_SHRINKS > lines.size:
        return quick
    return min(quick, _deflate(lines, 2), key=len)


def _deflate(lines: Pixels, level: int, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> bytes:
    deflater = zlib.compressobj(level, strategy=strategy)
    return deflater.compress(lines.data) + deflater.flush()


def _chunk(kind: bytes, content: bytes) -> tuple[bytes, ...]:
    checksum = zlib.crc32(content, zlib.crc32(kind))
    return len(content).to_bytes(4), kind, content, checksum.to_bytes(4)
