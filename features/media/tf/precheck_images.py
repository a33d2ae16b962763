"""Looking at stored image files in Python, before a TensorFlow graph decodes them.

A graph cannot say which record it failed on. A look at a file's structure costs a fraction of
decoding it, finds most damage while the record is still known, and spares the graph its own checks.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ....records.errors import RecordError
from ....records.example.value_lists import ValueLists, row_of
from ....records.record_batch import Records
from ...connector import FeatureConnector
from ...schema.dtypes import fits
from ...schema.layout import slots
from ..codecs.image_file import ImageFile
from ..codecs.png import encode_png
from ..image import Image
from ..labeled_image import LabeledImage


class ImagePrecheck:
    """The image features of a schema that are decoded in the usual way.

    Attributes:
        images: Those features, by path.
    """

    def __init__(self, features: FeatureConnector) -> None:
        self._keys = {
            leaf.key: leaf.values_key(len(above)) for leaf, above in slots(features.root_layout)
        }
        self.images = {
            path: feature
            for path, feature in features.walk()
            if isinstance(feature, Image) and feature.decode and path in self._keys
            if type(feature) in (Image, LabeledImage)
        }

    def passed(self, lists: Mapping[str, ValueLists]) -> Mapping[str, ValueLists]:
        """The lists, where each file is of an allowed size, and is PNG or JPEG if it gives uint8.

        Raises:
            RecordError: What the NumPy reader says of a file that is cut, damaged or a misfit.
        """
        lists = dict(lists)
        for path, image in self.images.items():
            stored = lists[self._keys[path]]
            files, is_changed = stored.values.to_pylist(), False
            for at, file in enumerate(files):
                if _is_plain(image, file):
                    continue
                try:
                    # Decoders forgive some flaws, so the decoder has the last word.
                    pixels = image.to_array(file)
                except RecordError as error:
                    error.index, error.path = row_of(stored.offsets, at), (path,)
                    raise
                if pixels.dtype == np.uint8:
                    files[at], is_changed = encode_png(pixels), True
            if is_changed:
                lists[self._keys[path]] = replace(stored, values=Records.of(files).to_arrow())
        return lists


def _is_plain(image: Image, data: bytes) -> bool:
    try:
        file = ImageFile(data, image.max_pixels, strict=True)
    except ValueError:
        return False
    return file.is_common and fits(file.header.shape[:2], image.decoded_shape[:2])
