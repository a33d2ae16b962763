"""Where TensorFlow's conversions differ from the plain ones, the same results in NumPy.

Files that need any of this are transcoded when they are written here. Other tools store them
unchanged, and both readers must then still agree.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..codecs.image_file import ImageFile
from ..codecs.pixels import GREY_WEIGHTS, Picture, Pixels, with_channels, with_depth
from ..codecs.png import Png

# libpng holds gammas in units of 1/100,000, and ignores one within 5% of 1.
_ONE, _NEGLIGIBLE, _SRGB_GAMMA = 100_000, 5_000, 45_455


def as_tensorflow_decodes(
    file: ImageFile, picture: Picture, channels: int | None, dtype: np.dtype[Any]
) -> Pixels:
    """The pixels that `tf.io.decode_image` gives for these channels and this dtype."""
    pixels = picture.colours(channels)
    if file.png is None:
        pixels = with_channels(pixels, channels)
        widened = pixels.itemsize < dtype.itemsize
        return pixels.astype(dtype) << 8 if widened else with_depth(pixels, dtype)
    if channels in (1, 2) and pixels.shape[2] > 2 and (gamma := _gamma_of(file.png)):
        grey = _grey_in_linear_light(pixels[..., :3], gamma, file.png, dtype)
        pixels = np.dstack([grey, pixels[..., 3:]])
    adds_alpha = channels in (2, 4) and pixels.shape[2] % 2
    pixels = with_channels(pixels, channels)
    if adds_alpha and picture.depth < 8:
        # TensorFlow fills in the largest value of the file's depth, though it has widened the rest.
        pixels[..., -1] = 2**picture.depth - 1
    return with_depth(pixels, dtype)


def _gamma_of(png: Png) -> int | None:
    gamma = _SRGB_GAMMA if b"sRGB" in png.chunks else int.from_bytes(png.chunks.get(b"gAMA", b""))
    return gamma if 16 <= gamma <= 625_000_000 and abs(gamma - _ONE) > _NEGLIGIBLE else None


def _grey_in_linear_light(rgb: Pixels, gamma: int, png: Png, dtype: np.dtype[Any]) -> Pixels:
    """libpng weighs colours after undoing the file's gamma, through tables of limited size."""
    top = int(np.iinfo(rgb.dtype).max)
    shift = 0
    if rgb.dtype == np.uint16:
        significant = max(png.chunks.get(b"sBIT", b"")[:3], default=16)
        shift = min(8, max(16 - significant, 5 if dtype == np.uint8 else 0))

    def table(exponent: int) -> Pixels:
        levels = np.arange((top >> shift) + 1) / (top >> shift)
        power = exponent / _ONE if abs(exponent - _ONE) > _NEGLIGIBLE else 1
        entries: Pixels = np.floor(top * levels**power + 0.5).astype(np.uint32)
        return entries

    inverse = _reciprocal(gamma)
    linear = (table(inverse)[rgb >> shift] @ GREY_WEIGHTS + 2**14) >> 15
    grey = table(_reciprocal(inverse))[linear >> shift]
    is_grey = (rgb == rgb[..., :1]).all(axis=2)
    result: Pixels = np.where(is_grey, table(_ONE)[rgb[..., 0] >> shift], grey)
    return result.astype(rgb.dtype)


def _reciprocal(gamma: int) -> int:
    return int(_ONE * _ONE / gamma + 0.5)
