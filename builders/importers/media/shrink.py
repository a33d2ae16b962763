"""Making picture files smaller, as `max_side` and `jpeg_quality` ask."""

from __future__ import annotations

import contextlib
import io
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....features.media.codecs import jpeg
from ....features.media.codecs.image_file import ImageFile
from ....features.media.codecs.pixels import Pixels, turned_upright
from ....features.media.codecs.png import encode_png
from ....features.media.file_input import SourceFile, as_file
from ....features.media.image import MAX_PIXELS

_MASK_NAME = re.compile(
    r"(?<![a-z])(mask|seg|segmentation|segmap|label|labelmap|annotation|trimap|depth)s?(?![a-z])"
)


def fitted(height: int, width: int, max_side: int | None) -> tuple[int, int]:
    """The height and width of a picture once its longer side is at most `max_side`.

    >>> fitted(3000, 4000, 640), fitted(30, 40, 640), fitted(1, 4000, 640)
    ((480, 640), (30, 40), (1, 640))
    """
    longer = max(height, width)
    if max_side is None or longer <= max_side:
        return height, width
    return max(round(height * max_side / longer), 1), max(round(width * max_side / longer), 1)


def nearest(pixels: Pixels, height: int, width: int) -> Pixels:
    """The picture at another size, with only values that it already has."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(pixels.shape, (height, width), strict=False)
    )
    chosen: Pixels = pixels[np.ix_(rows, columns)]
    return chosen


def names_masks(column: str) -> bool:
    """Whether a column's name says that its pixels are values, which must not be blended.

    >>> names_masks("seg.png"), names_masks("gt_masks"), names_masks("damask")
    (True, True, False)
    """
    return _MASK_NAME.search(column.rpartition("/")[2].lower()) is not None


@dataclass(frozen=True)
class Shrinker:
    """Rewrites the pictures of one column.

    Attributes:
        is_mask: Whether their pixels are values, which are picked and never blended.
        holds_labels: Whether the feature wants a palette's indices, and not its colours.
        upright: Whether to apply the EXIF orientation, which a rewritten file does not have.
    """

    max_side: int | None
    jpeg_quality: int | None
    is_mask: bool = False
    holds_labels: bool = False
    upright: bool = False
    max_pixels: int = MAX_PIXELS

    def __call__(self, value: str | bytes) -> SourceFile | None:
        """The file to store, or why there is none, for the write to name or skip."""
        source = as_file(value)
        if source is None or source.problem is not None:
            return source
        try:
            return SourceFile(self.rewritten(source.data), source.name)
        except ValueError as error:
            return SourceFile(name=source.name, problem=str(error))

    def rewritten(self, data: bytes) -> bytes:
        """A picture's file as it is to be stored. Raises `ValueError` for a damaged one."""
        file = ImageFile(data, self.max_pixels, strict=True)
        header = file.header
        size = fitted(header.height, header.width, self.max_side)
        fits = size == (header.height, header.width)
        if fits and self.max_side is not None:
            return data
        if header.is_animated:
            raise ValueError(f"the {header.format.upper()} file has several frames; use a Video")
        pixels = self._resized(file, *size)
        if self.upright:
            pixels = turned_upright(pixels, header.orientation)
        quality = self.jpeg_quality or (jpeg.QUALITY if file.jpeg else None)
        suits_jpeg = pixels.dtype == np.uint8 and pixels.shape[2] in (1, 3) and not self.is_mask
        if quality is None or not suits_jpeg or max(size) > jpeg.MAX_SIDE:
            return data if fits else _lossless_file(pixels)
        smaller = _saved(pixels, "JPEG", quality=quality)
        return data if fits and file.is_common and len(data) <= len(smaller) else smaller

    def _resized(self, file: ImageFile, height: int, width: int) -> Pixels:
        if file.jpeg and not self.is_mask and file.header.colour != "cmyk":
            with contextlib.suppress(ValueError):  # The full decoder judges a flawed file.
                return _scaled_jpeg(file, height, width)
        picture = file.decode(thorough=True)
        pixels = picture.labels() if self.holds_labels else picture.colours(file.header.channels)
        return (nearest if self.is_mask else _blended)(pixels, height, width)


def _scaled_jpeg(file: ImageFile, height: int, width: int) -> Pixels:
    """libjpeg decodes at a half, a quarter or an eighth of the size in far less time."""
    import simplejpeg

    header = file.header
    most = min(header.height // height, header.width // width)
    divisor = next(each for each in (8, 4, 2, 1) if each <= most)
    # The decoded picture is rounded up to whole pixels, and only this much of it is the original.
    box = (0, 0, header.width / divisor, header.height / divisor)
    least = {"min_width": math.ceil(box[2]), "min_height": math.ceil(box[3])}
    space = "GRAY" if header.channels == 1 else "RGB"
    pixels = simplejpeg.decode_jpeg(file.data, space, strict=True, **least)
    return _blended(pixels, height, width, box)


def _blended(pixels: Pixels, height: int, width: int, box: Any = None) -> Pixels:
    def resized(samples: Pixels) -> Pixels:
        image = _as_image(samples).resize((width, height), box=box)  # Bicubic.
        return np.atleast_3d(np.asarray(image))

    if pixels.dtype == np.uint8:
        return resized(pixels)
    # Pillow has wider samples only as one channel of floats.
    planes = np.dsplit(pixels.astype(np.float32), pixels.shape[2])
    wide = np.dstack(list(map(resized, planes))).clip(pixels.min(), pixels.max())
    blended: Pixels = (wide if pixels.dtype.kind == "f" else np.rint(wide)).astype(pixels.dtype)
    return blended


def _as_image(pixels: Pixels) -> Any:
    import PIL.Image

    return PIL.Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _lossless_file(pixels: Pixels) -> bytes:
    return encode_png(pixels) if pixels.dtype.kind == "u" else _saved(pixels, "TIFF")


def _saved(pixels: Pixels, format: str, **options: Any) -> bytes:
    file = io.BytesIO()
    _as_image(pixels).save(file, format, **options)
    return file.getvalue()
