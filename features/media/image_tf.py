"""Decoding images in a TensorFlow graph.

TensorFlow's own operations decode the PNG and JPEG files that we write. Whatever they would get
wrong or fail on goes to the NumPy decoder, which gives the right pixels or says what is amiss.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backends import import_tensorflow
from ..columns import Arrays, Column, Lists
from ..dtypes import Shape
from ..tf_parsing import tf_dtype
from ..tf_rows import count_rows, stack_rows
from . import jpeg, png
from .pictures import Pixels

_PNG_START = png.SIGNATURE + b"\0\0\0\x0dIHDR"
_GREY, _GREY_ALPHA, _RGBA = 0, 4, 6


@dataclass(frozen=True)
class GraphDecoder:
    """Decodes the files of one `Image` feature."""

    shape: Shape
    dtype: np.dtype[Any]
    max_pixels: int
    holds_labels: bool
    to_array: Callable[[bytes], Pixels]

    def column(self, files: Any) -> Column:
        """The column for a vector of files."""
        tf = import_tensorflow()

        def each(decode: Callable[[Any], Any]) -> Any:
            column = stack_rows(
                lambda row: decode(tf.gather(files, row)), count_rows(files), self.shape, self.dtype
            )
            if isinstance(column, Lists):
                return [column.values, column.offsets]
            return [column.values, column.shapes] if isinstance(column, Arrays) else column

        # Choosing once for the batch matters for small pictures, which are nearly always PNG.
        all_png = tf.reduce_all(self._is_plain_png(files))
        parts = tf.cond(all_png, lambda: each(self._png), lambda: each(self.one))
        if None in self.shape[1:]:
            return Arrays(parts[0], parts[1], self.shape)
        return Lists(*parts) if self.shape[0] is None else parts

    def one(self, file: Any) -> Any:
        """The pixels of one file."""
        tf = import_tensorflow()

        def png_or_other() -> Any:
            is_png = self._is_plain_png(tf.reshape(file, [1]))[0]
            return tf.cond(is_png, lambda: self._png(file), lambda: self._in_python(file))

        if self.dtype != np.uint8 or self.shape[2] in (2, 4) or self.holds_labels:
            pixels = png_or_other()
        else:
            is_jpeg = tf.strings.substr(file, 0, len(jpeg.SIGNATURE)) == jpeg.SIGNATURE
            pixels = tf.cond(is_jpeg, lambda: self._jpeg(file), png_or_other)
        return tf.ensure_shape(pixels, self.shape)

    def _allows(self, height: Any, width: Any) -> Any:
        tf = import_tensorflow()
        allowed = tf.cast(height, tf.float64) * tf.cast(width, tf.float64) <= self.max_pixels
        for found, declared in zip((height, width), self.shape, strict=False):
            if declared is not None:
                allowed &= found == declared
        return allowed

    def _is_plain_png(self, files: Any) -> Any:
        tf = import_tensorflow()
        head = tf.io.decode_raw(tf.strings.substr(files, 0, 26), tf.uint8, fixed_length=26)
        sizes = tf.bitcast(tf.reverse(tf.reshape(head[:, 16:24], [-1, 2, 4]), [2]), tf.uint32)
        sizes = tf.cast(sizes, tf.int64)
        plain = tf.strings.substr(files, 0, len(_PNG_START)) == _PNG_START
        plain &= self._allows(sizes[:, 1], sizes[:, 0])
        if self.dtype.kind == "f":
            plain &= (head[:, 24] == 8) & (head[:, 25] == _RGBA)
        elif self.holds_labels:
            plain &= (head[:, 24] == 8 * self.dtype.itemsize) & (head[:, 25] == _GREY)
        elif self.shape[2] == 2:
            plain &= head[:, 25] == _GREY_ALPHA
        return plain

    def _png(self, file: Any) -> Any:
        tf = import_tensorflow()
        if self.dtype.kind == "f":
            return tf.bitcast(tf.io.decode_png(file, 4), tf.float32)[..., None]
        # TensorFlow cannot be asked for two channels, but gives them if the file has them.
        channels = 0 if self.shape[2] in (None, 2) else self.shape[2]
        return tf.io.decode_png(file, channels, tf_dtype(self.dtype))

    def _jpeg(self, file: Any) -> Any:
        tf = import_tensorflow()
        height, width, channels = tf.unstack(tf.io.extract_jpeg_shape(file), 3)
        plain = self._allows(height, width)
        if self.shape[2] == 1:
            # The header does not show whether three channels are CMYK, which has no grey here.
            plain &= channels == 1
        return tf.cond(
            plain,
            lambda: tf.io.decode_jpeg(file, self.shape[2] or 0, dct_method="INTEGER_ACCURATE"),
            lambda: self._in_python(file),
        )

    def _in_python(self, file: Any) -> Any:
        tf = import_tensorflow()

        def decode(data: Any) -> Pixels:
            # A graph passes bytes, and eager execution an array that holds them.
            return self.to_array(np.asarray(data, object).item())

        pixels = tf.numpy_function(decode, [file], tf_dtype(self.dtype), stateful=False)
        return tf.ensure_shape(pixels, self.shape)
