"""Pictures and masks as small files inside the page."""

from __future__ import annotations

import base64
import io
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageDraw
from numpy.typing import NDArray

from ... import features as F
from ...features.media import image_header

# Twelve hues that stay apart on a photograph, each light enough for black lettering.
PALETTE = (
    "#ffc53d", "#4cc3ff", "#ff7a85", "#52d98f", "#c79bff", "#ff9d4d",
    "#3fe0d0", "#ff8fd8", "#bde04a", "#8fa8ff", "#e6c9a0", "#d9dde3",
)  # fmt: skip
_RGB = np.array([list(bytes.fromhex(colour[1:])) for colour in PALETTE], np.uint8)
_MASK_OPACITY = 110
_LARGEST_LOSSLESS = 48
_LEAST_OUTLINED = 96
_DARKEST_UNSTRETCHED = 32

Pixels = NDArray[Any]


def data_url(media_type: str, data: bytes) -> str:
    """A file as a URL that holds it."""
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def size_of(image: bytes | Pixels) -> tuple[int, int] | None:
    """The width and height of a file or an array, or None if it is no picture."""
    if not isinstance(image, bytes):
        return image.shape[1], image.shape[0]
    header = image_header(image)
    return None if header is None else (header.width, header.height)


def pixels_of(image: bytes | Pixels, feature: Any) -> Pixels:
    """A picture as (height, width, channels). Raises an `Error` if it cannot be decoded."""
    if not isinstance(image, bytes):
        return np.atleast_3d(image)
    if not isinstance(feature, F.Image | F.Video):
        feature = F.Image(shape=(None, None, None), decode=False)
    return (feature.feature if isinstance(feature, F.Video) else feature).to_array(image)


def labels_of(mask: bytes | Pixels) -> Pixels:
    """The class of each pixel, as (height, width). Raises an `Error` for a picture in colour."""
    if isinstance(mask, bytes):
        header = image_header(mask)
        dtype = np.uint16 if header and header.depth > 8 else np.uint8
        mask = F.LabeledImage(labels=None, dtype=dtype).to_array(mask)
    return np.atleast_3d(mask)[..., 0]


def visible(pixels: Pixels) -> tuple[Pixels, bool]:
    """A picture in eight bits, and whether its contrast was stretched to get there."""
    if pixels.dtype == np.uint8 and not 0 < pixels.max() < _DARKEST_UNSTRETCHED:
        return pixels, False
    values = pixels.astype(np.float64)
    is_finite = np.isfinite(values)
    low, high = (values[is_finite].min(), values[is_finite].max()) if is_finite.any() else (0, 0)
    scaled = (np.where(is_finite, values, low) - low) / (high - low or 1)
    return (scaled * 255).round().astype(np.uint8), True


def fitted(width: int, height: int, side: int) -> tuple[int, int]:
    """A size, made smaller if need be so that no side is longer than `side`."""
    scale = min(side / max(width, height), 1)
    return max(round(width * scale), 1), max(round(height * scale), 1)


def thumbnail(pixels: Pixels, side: int) -> str:
    """The URL of a picture of eight bits, no larger than `side`."""
    image = PIL.Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image = image.resize(fitted(*image.size, side), PIL.Image.Resampling.LANCZOS, reducing_gap=2)
    if max(image.size) <= _LARGEST_LOSSLESS:
        return _saved(image, "png")
    return _saved(image, "webp" if image.has_transparency_data else "jpeg", quality=85)


def centres(length: int, count: int) -> NDArray[np.int64]:
    """The middle pixel of each of `count` equal parts of a side."""
    return ((np.arange(count) + 0.5) * length / count).astype(np.int64)


def shrunk(labels: Pixels, width: int, height: int) -> Pixels:
    """A mask at another size. Classes are never blended."""
    rows, columns = centres(labels.shape[0], height), centres(labels.shape[1], width)
    picked: Pixels = labels[np.ix_(rows, columns)]
    return picked


def filled(polygons: list[tuple[Pixels, int]], size: tuple[int, int]) -> NDArray[np.int64]:
    """Each pixel's colour, or -1, given polygons in fractions of the picture and their colours."""
    layer = PIL.Image.new("L", size)
    for points, colour in polygons:
        corners = (points.clip(-1, 2) * size).reshape(-1).tolist()
        PIL.ImageDraw.Draw(layer).polygon(corners, colour % len(PALETTE) + 1)
    return np.asarray(layer).astype(np.int64) - 1


def overlay(colours: NDArray[np.int64]) -> str:
    """The URL of a translucent layer, given each pixel's colour, or -1 where it is clear."""
    is_edge = np.zeros(colours.shape, bool)
    if min(colours.shape) >= _LEAST_OUTLINED:
        for axis in (0, 1):
            is_edge |= np.diff(colours, axis=axis, prepend=colours.take([0], axis)) != 0
            is_edge |= np.diff(colours, axis=axis, append=colours.take([-1], axis)) != 0
    alpha = np.where(colours < 0, 0, np.where(is_edge, 255, _MASK_OPACITY)).astype(np.uint8)
    return _saved(PIL.Image.fromarray(np.dstack([_RGB[colours % len(_RGB)], alpha])), "png")


def _saved(image: PIL.Image.Image, format: str, **options: Any) -> str:
    file = io.BytesIO()
    image.save(file, format, **options)
    return data_url(f"image/{format}", file.getvalue())
