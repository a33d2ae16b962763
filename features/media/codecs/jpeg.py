"""Checking, decoding and encoding JPEG files."""

from __future__ import annotations

import io
import re
import struct
from dataclasses import dataclass

import numpy as np

from .pillow import decoded_samples
from .pixels import ImageHeader, Picture, Pixels

SIGNATURE = b"\xff\xd8\xff"
MAX_SIDE = 65_500
# TensorFlow's default, and so TFDS's.
QUALITY = 95

_HUFFMAN_TABLES, _END, _SCAN, _QUANTIZATION, _EXIF, _ADOBE = 0xC4, 0xD9, 0xDA, 0xDB, 0xE1, 0xEE
_FRAMES = frozenset(range(0xC0, 0xD0)) - {_HUFFMAN_TABLES, 0xC8, 0xCC}
_COMMON_FRAMES = (0xC0, 0xC1, 0xC2)
_SEGMENTS = _FRAMES | {_HUFFMAN_TABLES, 0xCC, *range(_SCAN, 0xDE), *range(0xE0, 0xF0), 0xFE}
_OTHER_BYTES = bytes(range(1, 255, 4))
_COLOURS = {1: "grey", 3: "rgb", 4: "cmyk"}
_MODES = {"grey": "L", "rgb": "RGB", "cmyk": "CMYK"}
# Any marker but a restart. Decoders skip stray bytes on the way to one.
_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]")


@dataclass(slots=True)
class Jpeg:
    """A JPEG file, read up to its first scan.

    Attributes:
        is_common: It is baseline, extended or progressive, which every decoder reads.
        is_adobe: It has Adobe's marker, which means that CMYK is stored inverted.
        scan: Where the compressed pixels start.
    """

    data: bytes
    header: ImageHeader
    is_common: bool
    is_adobe: bool
    scan: int


def parse(data: bytes) -> Jpeg:
    """Reads and checks the segments before the pixels."""
    frame, exif, seen, at = b"", b"", set(), 2
    is_adobe = False
    while _SCAN not in seen:
        marker, start, at = _next_segment(data, at)
        if marker == _END or (frame and marker in _FRAMES):
            raise ValueError(f"the JPEG file is damaged: a marker at byte {start:,} is misplaced")
        if marker in _FRAMES:
            frame = data[start:at]
        elif marker == _EXIF and not exif and data.startswith(b"Exif\0\0", start):
            exif = data[start:at]
        elif marker == _ADOBE and data.startswith(b"Adobe", start):
            is_adobe = True
        seen.add(marker)
    if len(frame) < 6 or len(frame) != 6 + 3 * frame[5] or _QUANTIZATION not in seen:
        raise ValueError("the JPEG file is damaged: its frame header or its tables are missing")
    depth, height, width, components = struct.unpack_from(">BHHB", frame)
    if depth != 8 or components not in _COLOURS or not (height and width):
        raise ValueError(
            "expected a JPEG file with 1, 3 or 4 components of 8 bits, found "
            f"{width}x{height} pixels with {components} of {depth}"
        )
    header = ImageHeader("jpeg", height, width, min(components, 3), 8, _COLOURS[components])
    header.exif = exif
    return Jpeg(data, header, not seen.isdisjoint(_COMMON_FRAMES), is_adobe, at)


def _next_segment(data: bytes, at: int) -> tuple[int, int, int]:
    """The next marker, and where its content starts and ends."""
    found = _MARKER.search(data, at)
    if found is None:
        raise _cut_short(data)
    at = found.end()
    marker = data[at - 1]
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


def decode(jpeg: Jpeg, as_grey: bool = False, thorough: bool = False) -> Picture:
    """The pixels in grey or RGB. `thorough` also refuses damage that decoders paint over."""
    as_grey = as_grey and jpeg.header.colour == "rgb"
    pixels = _decoded(jpeg.data, jpeg.header, as_grey)
    if thorough:
        _check_scans(jpeg, _decoded(jpeg.data, jpeg.header) if as_grey else pixels)
    if jpeg.header.colour == "cmyk":
        light = (pixels if jpeg.is_adobe else 255 - pixels).astype(np.uint16)
        pixels = (light[..., :3] * light[..., 3:] // 255).astype(np.uint8)
    return Picture(pixels)


def _check_scans(jpeg: Jpeg, pixels: Pixels) -> None:
    """Damage makes the data and the pixels end at different points.

    libjpeg only warns of that, and Pillow drops the warning. It shows in whether other bytes at
    the end of the data change the picture.
    """
    data, end = jpeg.data, _end_of_scans(jpeg)

    def is_same_with_other_bytes(start: int) -> bool:
        return np.array_equal(
            pixels, _decoded(data[:start] + _OTHER_BYTES + data[end:], jpeg.header)
        )

    # Once the data runs out, libjpeg fills in mid-grey.
    if (np.abs(pixels[-1, -1].astype(int) - 128) < 3).all() and not is_same_with_other_bytes(end):
        raise ValueError("the JPEG file is damaged: its data ends before its pixels do")
    # Some encoders pad the end. A progressive file's last scan may rightly change nothing.
    tail = len(data[:end].rstrip(b"\0\xff")) - len(_OTHER_BYTES)
    has_one_scan = _next_segment(data, jpeg.scan)[0] == _END
    if has_one_scan and tail > jpeg.scan and is_same_with_other_bytes(tail):
        raise ValueError("the JPEG file is damaged: its pixels end before its data does")


def _decoded(data: bytes, header: ImageHeader, as_grey: bool = False) -> Pixels:
    """Goes straight to Pillow's decoder. Its reader of headers takes as long as a small picture."""
    mode = "L" if as_grey else _MODES[header.colour]
    try:
        return decoded_samples(data, header, mode, "jpeg", mode, "")
    except ValueError as error:
        raise ValueError(f"the JPEG file is damaged or cut short: {error}") from None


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
