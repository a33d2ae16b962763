"""Pictures as their files hold them, and conversions between channels and depths."""

from __future__ import annotations

import struct
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]

# The weights of red, green and blue in grey (ITU-R 601), out of 2**15, as libpng rounds them.
GREY_WEIGHTS = np.array([9797, 19234, 3737], np.uint32)

_UINT8, _UINT16, _FLOAT32 = map(np.dtype, ("uint8", "uint16", "float32"))
_ORIENTATION_TAG = 0x0112
_BYTE_ORDERS = {b"II": "<", b"MM": ">"}
_INTEGER_TYPES = {3: "H", 4: "I", 8: "h", 9: "i"}


@dataclass(slots=True)
class ImageHeader:
    """What the header of an image file says.

    Attributes:
        format: "png", "jpeg", "gif", "webp", "bmp" or "tiff".
        channels: 1 for grey, 2 for grey and alpha, 3 for colour, 4 for colour and alpha. A palette
            or CMYK counts as colour.
        depth: The bits in one sample, or in one palette index.
        colour: "grey", "rgb", "palette" or "cmyk".
        is_float: Whether samples are floating-point numbers.
        is_animated: Whether the file holds more than one frame or page.
    """

    format: str
    height: int
    width: int
    channels: int
    depth: int
    colour: str
    is_float: bool = False
    is_animated: bool = False
    exif: bytes = field(default=b"", repr=False)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of the `Image` that loses nothing of the picture."""
        return self.height, self.width, self.channels

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of that `Image`."""
        return _FLOAT32 if self.is_float else _UINT16 if self.depth > 8 else _UINT8

    @property
    def orientation(self) -> int:
        """The EXIF orientation, from 1 to 8. 1 means that the pixels are stored upright."""
        return orientation_in(self.exif)


@dataclass(slots=True)
class Picture:
    """Decoded samples of shape (height, width, channels), before any conversion.

    Attributes:
        depth: The bits in use, where those are fewer than the dtype's.
        palette: The colour of each of the 256 indices, if `samples` are indices.
        transparent: The one colour that stands for no colour, if there is one.
    """

    samples: Pixels
    depth: int = 8
    palette: Pixels | None = None
    transparent: Pixels | None = None

    def colours(self, channels: int | None) -> Pixels:
        """Samples at the full range of their dtype, with alpha if `channels` has room for it."""
        if self.palette is not None:
            return self.palette.take(self.samples[..., 0], axis=0)
        pixels = self.samples
        if self.depth < 8:
            pixels = pixels * np.uint8(255 // (2**self.depth - 1))
        if self.transparent is not None and channels in (2, 4):
            shown = (self.samples != self.transparent).any(axis=2, keepdims=True)
            pixels = np.dstack([pixels, shown.astype(pixels.dtype) * np.iinfo(pixels.dtype).max])
        return pixels

    def labels(self) -> Pixels:
        """The samples as class indices: not scaled, and not looked up in a palette."""
        colour = self.samples[..., : 3 if self.samples.shape[2] > 2 else 1]
        if colour.shape[2] > 1 and (colour != colour[..., :1]).any():
            raise ValueError(
                "expected a grey or palette image of class indices, found one in colour; "
                "map its colours to indices, or declare it as an Image"
            )
        return colour[..., :1]


def to_grey(rgb: Pixels) -> Pixels:
    """One channel from three, rounded as libpng does: down for 8 bits, to nearest for 16."""
    half = 0 if rgb.dtype == np.uint8 else 2**14
    grey: Pixels = ((rgb @ GREY_WEIGHTS + half) >> 15).astype(rgb.dtype)
    return grey[..., None]


def with_channels(pixels: Pixels, channels: int | None) -> Pixels:
    """Repeats grey or weighs colour, and drops alpha or adds an opaque one."""
    found = pixels.shape[2]
    if channels is None or channels == found:
        return pixels
    colour = pixels[..., : 3 if found > 2 else 1]
    if (channels > 2) != (found > 2):
        colour = colour.repeat(3, axis=2) if channels > 2 else to_grey(colour)
    if channels % 2:
        return colour
    opaque = np.full(pixels.shape[:2], np.iinfo(pixels.dtype).max, pixels.dtype)
    return np.dstack([colour, opaque if found % 2 else pixels[..., -1]])


def with_depth(pixels: Pixels, dtype: np.dtype[Any]) -> Pixels:
    """Keeps the high byte of 16 bits, or stretches 8 bits over 16."""
    if pixels.dtype == dtype:
        return pixels
    return (pixels >> 8).astype(dtype) if dtype == np.uint8 else pixels * np.uint16(257)


def orientation_in(exif: bytes) -> int:
    """The orientation in an EXIF block. As in a viewer, one that cannot be read counts as 1."""
    # Pillow's reader warns of every flaw in the tags that are not needed here.
    block = exif.removeprefix(b"Exif\0\0")
    try:
        order = _BYTE_ORDERS[block[:2]]
        (start,) = struct.unpack_from(f"{order}I", block, 4)
        (count,) = struct.unpack_from(f"{order}H", block, start)
        for at in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind, values, field = struct.unpack_from(f"{order}HHI4s", block, at)
            if tag == _ORIENTATION_TAG and values:
                form = f"{order}{values}{_INTEGER_TYPES[kind]}"
                if struct.calcsize(form) > 4:
                    field = block[struct.unpack(f"{order}I", field)[0] :]
                orientation: int = struct.unpack_from(form, field)[0]
                return orientation if 1 <= orientation <= 8 else 1
    except (KeyError, struct.error):
        pass
    return 1


def turned_upright(pixels: Pixels, orientation: int) -> Pixels:
    """The pixels as a viewer shows them."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    rows = -1 if orientation in (3, 4, 7, 8) else 1
    columns = -1 if orientation in (2, 3, 6, 7) else 1
    return pixels[::rows, ::columns]
