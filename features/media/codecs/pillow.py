"""PIL images, and the formats that are left wholly to Pillow."""

from __future__ import annotations

import contextlib
import errno
import importlib
import io
import struct
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..file_input import StorageError, TooLargeError
from .pixels import ImageHeader, Picture

_BITS_PER_SAMPLE_TAG = 258
_PLUGINS = {"gif": "Gif", "webp": "WebP", "bmp": "Bmp", "tiff": "Tiff"}
_DIRECT_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "F", "I")


def is_pil_image(value: Any) -> bool:
    """Whether `value` is a PIL image, without importing Pillow to find out."""
    module = sys.modules.get("PIL.Image")
    return isinstance(value, getattr(module, "Image", ()))


@contextlib.contextmanager
def decoding(format_name: str) -> Iterator[None]:
    """Turns the many errors that Pillow has for a bad file into one."""
    import PIL.Image

    try:
        yield
    except PIL.Image.DecompressionBombError as error:
        raise TooLargeError(f"{error} (max_pixels cannot raise this limit of Pillow's)") from None
    except (OSError, SyntaxError, EOFError, LookupError, TypeError, struct.error) as error:
        # A lazy picture reads its file only now. A damaged one may also seek before its start.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise StorageError(str(error)) from error
        raise ValueError(f"the {format_name} file is damaged or cut short: {error}") from None


@contextlib.contextmanager
def _opened(data: bytes, format: str) -> Iterator[Any]:
    # `PIL.Image.open` would warn of sizes that `max_pixels` rules on, or refuse even their header.
    name = _PLUGINS[format]
    reader = getattr(importlib.import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")
    with decoding(format.upper()), reader(io.BytesIO(data)) as image:
        yield image


def read_header(data: bytes, format: str) -> ImageHeader:
    """The header of a GIF, WebP, BMP or TIFF file."""
    with _opened(data, format) as image:
        mode = image.mode
        grey = mode in ("1", "L", "LA", "F") or mode.startswith("I")
        colour = "grey" if grey else {"P": "palette", "CMYK": "cmyk"}.get(mode, "rgb")
        channels = (1 if grey else 3) + image.has_transparency_data
        depth = 1 if mode == "1" else 8
        if format == "tiff":
            depth = max(image.tag_v2.get(_BITS_PER_SAMPLE_TAG, (1,)))
        animated, exif = getattr(image, "is_animated", False), image.info.get("exif", b"")
        height, width = image.height, image.width
        return ImageHeader(
            format, height, width, channels, depth, colour, mode == "F", animated, exif
        )


def decode(data: bytes, format: str) -> Picture:
    """The first frame of a GIF, WebP, BMP or TIFF file."""
    with _opened(data, format) as image:
        return picture_of(image)


def picture_of(image: Any) -> Picture:
    """A copy of a PIL image's samples."""
    image.load()
    if image.mode not in _DIRECT_MODES and not image.mode.startswith("I;16"):
        plain = "LA" if image.mode == "La" else "RGBA" if image.has_transparency_data else "RGB"
        image = image.convert(plain)
    samples = np.atleast_3d(np.asarray(image))
    if image.mode == "1":
        return Picture((samples.view(np.uint8) > 0).view(np.uint8), depth=1)
    if image.mode == "P":
        strip = image.crop((0, 0, 256, 1))
        strip.frombytes(bytes(range(256)))
        palette = strip.convert("RGBA" if image.has_transparency_data else "RGB")
        return Picture(samples, palette=np.asarray(palette)[0])
    if image.mode.startswith("I;16"):
        samples = samples.astype(np.uint16)
    key = image.info.get("transparency") if image.mode in ("L", "RGB", "I;16") else None
    return Picture(samples, transparent=None if key is None else np.asarray(key))
