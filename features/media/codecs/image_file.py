"""Image files of any supported format. Their first bytes alone choose the decoder."""

from __future__ import annotations

import re

from ..file_input import TooLargeError, unknown_format
from . import jpeg, pillow, png
from .pixels import ImageHeader, Picture, Pixels

_SIGNATURES = re.compile(
    rb"(?P<jpeg>\xff\xd8\xff)|(?P<png>\x89PNG\r\n\x1a\n)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)"
    rb"|(?P<bmp>BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0)|(?P<tiff>II[*+]\0|MM\0[*+])",
    re.DOTALL,
)


def sniff_image(data: bytes) -> str | None:
    """The image format whose signature `data` starts with, or None. 32 bytes are enough.

    >>> sniff_image(b"GIF89a"), sniff_image(b"<html>")
    ('gif', None)
    """
    found = _SIGNATURES.match(data)
    return found.lastgroup if found else None


def image_header(data: bytes) -> ImageHeader | None:
    """Describes an image file without decoding it. None if `data` has no valid image header."""
    format = sniff_image(data)
    try:
        if format == "png":
            return png.read_header(data)
        if format == "jpeg":
            return jpeg.parse(data).header
        return None if format is None else pillow.read_header(data, format)
    except ValueError:
        return None


def check_pixels(height: int, width: int, max_pixels: int) -> None:
    """Refuses a picture that is past the limit."""
    if height * width > max_pixels:
        raise TooLargeError(
            f"the image has {width}x{height} pixels, and the limit is {max_pixels:,}; "
            f"to allow it, declare the feature with max_pixels={height * width:_} or more, "
            "in overrides= when you load"
        )
    if height > png.MAX_SIDE or width > png.MAX_SIDE:
        raise ValueError(
            f"the image has {width}x{height} pixels, and a side may have {png.MAX_SIDE:,} at most"
        )


class ImageFile:
    """An image file whose header is valid and within the limit.

    Args:
        strict: Check the whole structure, and not only what decoders need.

    Attributes:
        is_common: Whether it is a PNG or JPEG file that every decoder reads.
    """

    __slots__ = ("data", "header", "is_common", "jpeg", "png")

    def __init__(self, data: bytes, max_pixels: int, *, strict: bool) -> None:
        self.data = data
        self.jpeg: jpeg.Jpeg | None = None
        self.png: png.Png | None = None
        if data.startswith(jpeg.SIGNATURE):
            self.jpeg = jpeg.parse(data)
            header, self.is_common = self.jpeg.header, self.jpeg.kind in jpeg.COMMON_FRAMES
        elif data.startswith(png.SIGNATURE):
            self.png = png.parse(data, strict=strict)
            header, self.is_common = self.png.header, True
        elif format := sniff_image(data):
            header, self.is_common = pillow.read_header(data, format), False
        else:
            raise unknown_format("a PNG, JPEG, GIF, WebP, BMP or TIFF file", data)
        self.header = header
        check_pixels(header.height, header.width, max_pixels)
        if self.png:
            png.check_size(self.png)
        elif self.jpeg and strict:
            jpeg.check_end(self.jpeg)

    def decode(
        self, *, as_grey: bool = False, thorough: bool = False, room: Pixels | None = None
    ) -> Picture:
        """The first frame. `as_grey` asks a JPEG for the brightness that it stores.

        Args:
            room: Flat uint8 memory that a decoder may use for its result.
        """
        if self.png:
            return png.decode(self.png, thorough, room)
        if self.jpeg:
            return jpeg.decode(self.jpeg, as_grey, thorough, room)
        return pillow.decode(self.data, self.header.format)
