"""Looking at stored image files in Python, before a TensorFlow graph decodes them.

A graph cannot say which record it failed on. A look at a file's structure costs a fraction of
decoding it, finds most damage while the record is still known, and spares the graph its own checks.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....records.errors import RecordError
from ...connector import FeatureConnector
from ...schema.dtypes import fits
from ..codecs.image_file import ImageFile
from ..codecs.png import encode_png
from ..image import Image
from ..labeled_image import LabeledImage


def plain_images(features: FeatureConnector) -> dict[str, Image]:
    """By path, the image features that are decoded in the usual way."""
    return {
        path: feature
        for path, feature in features.walk()
        if isinstance(feature, Image) and feature.decode and type(feature) in (Image, LabeledImage)
    }


def precheck(image: Image, files: NDArray[Any]) -> None:
    """Sees that each file is of an allowed size, and makes it PNG or JPEG if it gives uint8.

    Raises:
        RecordError: What the NumPy reader says of a file that is cut, damaged or a misfit.
    """
    for at, file in enumerate(files.tolist()):
        if _is_plain(image, file):
            continue
        try:
            # Decoders forgive some flaws, so the decoder has the last word.
            pixels = image.to_array(file)
        except RecordError as error:
            error.index = at
            raise
        if pixels.dtype == np.uint8:
            files[at] = encode_png(pixels)


def decoded_sizes(image: Image, files: NDArray[Any]) -> NDArray[np.int64]:
    """The bytes that each file decodes to, going by its header."""
    return np.fromiter(map(image._decoded_bytes, files.tolist()), np.int64, len(files))


def _is_plain(image: Image, data: bytes) -> bool:
    try:
        file = ImageFile(data, image.max_pixels, strict=True)
    except ValueError:
        return False
    return file.is_common and fits(file.header.shape[:2], image.decoded_shape[:2])
