"""Checking, decoding and encoding JPEG files."""

from __future__ import annotations

import io
import re
import struct
from dataclasses import dataclass

import numpy as np

from .pixels import ImageHeader, Picture, Pixels

SIGNATURE = b"\xff\xd8\xff"
MAX_SIDE = 65_500
# TensorFlow's default, and so TFDS's.
QUALITY = 95
# What a decoder can divide the sides by. Below the least side, two of these may give one size.
REDUCTIONS = (1, 2, 4, 8)
LEAST_REDUCED_SIDE = 16

_END, _SCAN, _QUANTIZATION, _EXIF, _ADOBE = 0xFFD9, 0xFFDA, 0xFFDB, 0xFFE1, 0xFFEE
_CODING_TABLES = frozenset({0xFFC4, 0xFFCC})
_FRAMES = frozenset(range(0xFFC0, 0xFFD0)) - _CODING_TABLES - {0xFFC8}
_SEQUENTIAL_FRAMES = (0xFFC0, 0xFFC1)
# Baseline, extended and progressive, which every decoder reads.
COMMON_FRAMES = (*_SEQUENTIAL_FRAMES, 0xFFC2)
_NOTES = frozenset({*range(0xFFE0, 0xFFF0), 0xFFFE})
_SEGMENTS = _FRAMES | _CODING_TABLES | _NOTES | {*range(_SCAN, 0xFFDE)}
_PASSED_OVER = _SEGMENTS - _FRAMES - {_SCAN, _QUANTIZATION, _EXIF, _ADOBE}
_COLOURS = {1: "grey", 3: "rgb", 4: "cmyk"}
_SPACES = {"grey": "GRAY", "rgb": "RGB", "cmyk": "CMYK"}
# Any marker but a restart. Decoders skip stray bytes on the way to one.
_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0xd9")
_marker_and_length = struct.Struct(">HH").unpack_from
_frame_fields = struct.Struct(">BHHB").unpack_from


@dataclass(slots=True)
class Jpeg:
    """A JPEG file, read up to its first scan.

    Attributes:
        kind: The marker of its frame, which says how the pixels are coded.
        is_adobe: It has Adobe's marker, which means that CMYK is stored inverted.
        scan: Where the compressed pixels start.
    """

    data: bytes
    header: ImageHeader
    kind: int
    is_adobe: bool
    scan: int


def parse(data: bytes) -> Jpeg:
    """Reads and checks the segments before the pixels."""
    frame = exif = b""
    has_tables = is_adobe = False
    kind = marker = 0
    at, last = 2, len(data) - 4
    while marker != _SCAN:
        # Nearly every segment starts where the last one ends, and needs no search.
        marker, length = _marker_and_length(data, at) if at <= last else (0, 0)
        if marker in _PASSED_OVER and length > 1:
            at += length + 2
            continue
        start, end = at + 4, at + length + 2
        if marker not in _SEGMENTS or not start <= end <= last:
            marker, start, end = _next_segment(data, at)
        at = end
        if marker == _QUANTIZATION:
            has_tables = True
        elif marker in _FRAMES and not frame:
            kind, frame = marker, data[start:end]
        elif marker in _FRAMES or marker == _END:
            raise ValueError(f"the JPEG file is damaged: a marker at byte {start:,} is misplaced")
        elif marker == _EXIF and not exif and data.startswith(b"Exif\0\0", start):
            exif = data[start:end]
        elif marker == _ADOBE and data.startswith(b"Adobe", start):
            is_adobe = True
    if len(frame) < 6 or len(frame) != 6 + 3 * frame[5] or not has_tables:
        raise ValueError("the JPEG file is damaged: its frame header or its tables are missing")
    depth, height, width, components = _frame_fields(frame)
    if depth != 8 or components not in _COLOURS or not (height and width):
        raise ValueError(
            "expected a JPEG file with 1, 3 or 4 components of 8 bits, found "
            f"{width}x{height} pixels with {components} of {depth}"
        )
    channels, colour = 1 if components == 1 else 3, _COLOURS[components]
    header = ImageHeader("jpeg", height, width, channels, 8, colour, False, False, exif)
    return Jpeg(data, header, kind, is_adobe, at)


def _next_segment(data: bytes, at: int) -> tuple[int, int, int]:
    """The next marker, and where its content starts and ends."""
    found = _MARKER.search(data, at)
    if found is None:
        raise _cut_short(data)
    at, marker = found.end(), int.from_bytes(found[0])
    if marker == _END:
        return marker, at - 2, at
    if marker not in _SEGMENTS:
        raise ValueError(f"the JPEG file is damaged: byte {at - 1:,} is an unknown marker")
    end = at + max(2, int.from_bytes(data[at : at + 2]))
    if end > len(data):
        raise _cut_short(data)
    return marker, at + 2, end


def _cut_short(data: bytes) -> ValueError:
    return ValueError(
        f"the JPEG file is cut short: it ends at byte {len(data):,}, with no end marker"
    )


def check_end(jpeg: Jpeg) -> None:
    """Refuses a file with no end marker. Cameras often put more data after it."""
    if not jpeg.data.endswith(b"\xff\xd9"):
        _end_of_scans(jpeg)


def _end_of_scans(jpeg: Jpeg) -> int:
    at = jpeg.scan
    while True:
        marker, start, at = _next_segment(jpeg.data, at)
        if marker == _END:
            return start


def decode(
    jpeg: Jpeg,
    as_grey: bool = False,
    thorough: bool = False,
    room: Pixels | None = None,
    reduction: int = 1,
) -> Picture:
    """The pixels in grey or RGB.

    Args:
        thorough: Also refuse damage that decoders paint over.
        room: Flat uint8 memory that the pixels may be put in, if they fill it.
        reduction: Divide both sides by 1, 2, 4 or 8 and round them up, which saves work.
    """
    import simplejpeg

    header = jpeg.header
    space = "GRAY" if as_grey and header.colour == "rgb" else _SPACES[header.colour]
    height, width = -(-header.height // reduction), -(-header.width // reduction)
    least = {"min_height": height, "min_width": width} if reduction > 1 else {}
    size = height * width * (1 if space == "GRAY" else len(space))
    try:
        buffer = room if room is not None and room.size == size else None
        pixels = simplejpeg.decode_jpeg(jpeg.data, space, buffer=buffer, strict=True, **least)
    except ValueError:
        pixels = _decoded_despite_flaws(jpeg, "L" if space == "GRAY" else space, reduction)
        if thorough:
            _check_scans(jpeg, space)
    if header.colour == "cmyk":
        light = (pixels if jpeg.is_adobe else 255 - pixels).astype(np.uint16)
        pixels = (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)
    return Picture(pixels)


def _decoded_despite_flaws(jpeg: Jpeg, mode: str, reduction: int) -> Pixels:
    """Like TensorFlow, Pillow reads past flaws and takes any subsampling, but refuses a cut."""
    import PIL.Image

    height, width = (-(-side // reduction) for side in jpeg.header.shape[:2])
    try:
        image = PIL.Image.frombytes(mode, (width, height), jpeg.data, "jpeg", mode, "", reduction)
    except (OSError, ValueError) as error:
        raise ValueError(f"the JPEG file is damaged or cut short: {error}") from None
    return np.frombuffer(image.tobytes(), np.uint8).reshape(height, width, -1)


def _check_scans(jpeg: Jpeg, space: str) -> None:
    """Refuses a flawed file, unless its flaws are all outside the compressed pixels."""
    import simplejpeg

    data = _with_tidy_header(jpeg) + jpeg.data[jpeg.scan : _end_of_scans(jpeg)]
    file = data + _END.to_bytes(2)
    try:
        simplejpeg.decode_jpeg(file, space, strict=False)
    except ValueError:
        return  # It is of a rare kind that only Pillow reads.
    try:
        simplejpeg.decode_jpeg(file, space, strict=True)
    except ValueError as error:
        # Some encoders pad the end. Only libjpeg's message tells the padding from the data.
        unused = _LEFT_OVER.search(str(error))
        if not unused or data.rstrip(b"\xff")[-int(unused[1]) :].strip(b"\0\xff"):
            raise ValueError(f"the JPEG file is damaged: {error}") from None


def _with_tidy_header(jpeg: Jpeg) -> bytes:
    """All before the pixels, without what libjpeg warns of though it does the picture no harm."""
    kept, at = bytearray(SIGNATURE[:2]), 2
    while at < jpeg.scan:
        marker, start, at = _next_segment(jpeg.data, at)
        if marker not in _NOTES:
            kept += jpeg.data[start - 4 : at]
    # Some phones leave zeros in the three fields that only progressive files use.
    if jpeg.kind in _SEQUENTIAL_FRAMES:
        kept[-3:] = b"\0\x3f\0"
    return bytes(kept)


def encode_jpeg(pixels: Pixels) -> bytes:
    """The JPEG file of uint8 `pixels` with one channel or three."""
    import PIL.Image

    if pixels.shape[2] not in (1, 3) or max(pixels.shape) > MAX_SIDE:
        raise ValueError(
            f"JPEG holds 1 or 3 channels and sides up to {MAX_SIDE:,}, found shape {pixels.shape}"
        )
    file = io.BytesIO()
    image = PIL.Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.save(file, "JPEG", quality=QUALITY)
    return file.getvalue()
