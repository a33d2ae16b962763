"""Decoding images in a TensorFlow graph.

TensorFlow's own operations decode the PNG and JPEG files that we write. Whatever they would get
wrong or fail on goes to the NumPy decoder, which gives the right pixels or says what is amiss.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..allowance import decoding_allowance
from ..backends import TENSORFLOW, beside_python, import_tensorflow
from ..columns import Column
from ..dtypes import Shape
from ..tf_parsing import tf_dtype
from ..tf_rows import RowMaker, stack_cases, stack_rows
from . import jpeg, png
from .pictures import Pixels

_PNG_START = png.SIGNATURE + b"\0\0\0\x0dIHDR"
_GREY, _GREY_ALPHA, _RGBA = 0, 4, 6
_CHANNELS_BY_COLOUR_TYPE = (1, 0, 3, 3, 2, 0, 4)
_SCREENED: ContextVar[Collection[object]] = ContextVar("screened", default=())


@contextlib.contextmanager
def screened(images: Collection[object]) -> Iterator[None]:
    """Graphs made inside run here, and get only files that pass `screening` for these features."""
    token = _SCREENED.set(images)
    try:
        with beside_python():
            yield
    finally:
        _SCREENED.reset(token)


def _is_jpeg(files: Any) -> Any:
    return import_tensorflow().strings.substr(files, 0, len(jpeg.SIGNATURE)) == jpeg.SIGNATURE


def _png_heads(files: Any) -> tuple[Any, Any, Any]:
    """The first bytes of each file, and the height and width that they give if it is a PNG."""
    tf = import_tensorflow()
    head = tf.io.decode_raw(tf.strings.substr(files, 0, 26), tf.uint8, fixed_length=26)
    sizes = tf.bitcast(tf.reverse(tf.reshape(head[:, 16:24], [-1, 2, 4]), [2]), tf.uint32)
    sizes = tf.cast(sizes, tf.int64)
    return head, sizes[:, 1], sizes[:, 0]


def _is_png(files: Any) -> Any:
    return import_tensorflow().strings.substr(files, 0, len(_PNG_START)) == _PNG_START


@dataclass(frozen=True)
class GraphDecoder:
    """Decodes the files of one `Image` feature."""

    shape: Shape
    dtype: np.dtype[Any]
    max_pixels: int
    holds_labels: bool
    to_array: Callable[[bytes], Pixels]
    decoded_bytes: Callable[[bytes], int]

    def afforded(self, files: Any) -> Any:
        """`files`, once their headers show that they fit in a batch."""
        tf = import_tensorflow()
        allowance = decoding_allowance()
        if None not in self.shape:
            each = self.decoded_bytes(b"")
            return TENSORFLOW.afforded(files, allowance, tf.size(files), each)

        def size(height: Any, width: Any, channels: Any) -> Any:
            values = height * width * (self.shape[2] or channels) * self.dtype.itemsize
            return tf.where(self._allows(height, width), values, tf.zeros_like(values))

        def of_jpeg(file: Any) -> Any:
            return size(*tf.unstack(tf.io.extract_jpeg_shape(file, tf.int64), 3))

        def of_other(file: Any) -> Any:
            def measure(data: Any) -> np.int64:
                return np.int64(self.decoded_bytes(np.asarray(data, object).item()))

            return tf.numpy_function(measure, [file], tf.int64, stateful=False)

        def each_of(chosen: Any, measure: Callable[[Any], Any]) -> Any:
            rows = tf.where(chosen)[:, 0]
            return stack_rows(
                lambda at: measure(tf.gather(files, tf.gather(rows, at))),
                tf.size(rows),
                (),
                np.dtype(np.int64),
            )

        is_png, is_jpeg = _is_png(files), _is_jpeg(files) & self._takes_jpeg
        head, heights, widths = _png_heads(files)
        channels = tf.constant(_CHANNELS_BY_COLOUR_TYPE, tf.int64)
        channels = tf.gather(channels, tf.minimum(tf.cast(head[:, 25], tf.int32), _RGBA))
        sizes = [
            size(heights, widths, channels) * tf.cast(is_png, tf.int64),
            each_of(is_jpeg, of_jpeg),
            each_of(~(is_png | is_jpeg), of_other),
        ]
        return TENSORFLOW.afforded(files, allowance, tf.concat(sizes, 0), 1)

    def column(self, files: Any, feature: object) -> Column:
        """The column for a vector of `feature`'s files."""
        tf = import_tensorflow()
        is_screened = any(image is feature for image in _SCREENED.get())
        listed = tf.TensorArray(tf.string, tf.size(files), element_shape=[]).unstack(files)

        def by_row(decode: Callable[[Any], Any]) -> RowMaker:
            return lambda row: decode(listed.read(row))

        if is_screened and self._takes_jpeg and self.shape[2] != 1:
            # Despite its name, that op reads PNG too.
            return stack_rows(by_row(self._decode_jpeg), tf.size(files), self.shape, self.dtype)
        cases = [(self._is_plain_png(files), by_row(self._png))]
        if self._takes_jpeg:
            cases.append((_is_jpeg(files), by_row(self._jpeg)))
        others = ~(cases[0][0] | cases[-1][0])
        return stack_cases([*cases, (others, by_row(self._in_python))], self.shape, self.dtype)

    def one(self, file: Any) -> Any:
        """The pixels of one file."""
        tf = import_tensorflow()

        def png_or_other() -> Any:
            is_png = self._is_plain_png(tf.reshape(file, [1]))[0]
            return tf.cond(is_png, lambda: self._png(file), lambda: self._in_python(file))

        if self._takes_jpeg:
            pixels = tf.cond(_is_jpeg(file), lambda: self._jpeg(file), png_or_other)
        else:
            pixels = png_or_other()
        return tf.ensure_shape(pixels, self.shape)

    @property
    def _takes_jpeg(self) -> bool:
        return self.dtype == np.uint8 and self.shape[2] not in (2, 4) and not self.holds_labels

    def _allows(self, height: Any, width: Any) -> Any:
        tf = import_tensorflow()
        if self.shape[0] and self.shape[1] and self.shape[0] * self.shape[1] <= self.max_pixels:
            return (height == self.shape[0]) & (width == self.shape[1])
        allowed = tf.cast(height, tf.float64) * tf.cast(width, tf.float64) <= self.max_pixels
        for found, declared in zip((height, width), self.shape, strict=False):
            if declared is not None:
                allowed &= found == declared
        return allowed

    def _is_plain_png(self, files: Any) -> Any:
        head, heights, widths = _png_heads(files)
        plain = _is_png(files) & self._allows(heights, widths)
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
        return tf.cond(plain, lambda: self._decode_jpeg(file), lambda: self._in_python(file))

    def _decode_jpeg(self, file: Any) -> Any:
        tf = import_tensorflow()
        return tf.io.decode_jpeg(file, self.shape[2] or 0, dct_method="INTEGER_ACCURATE")

    def _in_python(self, file: Any) -> Any:
        tf = import_tensorflow()

        def decode(data: Any) -> Pixels:
            # A graph passes bytes, and eager execution an array that holds them.
            return self.to_array(np.asarray(data, object).item())

        pixels = tf.numpy_function(decode, [file], tf_dtype(self.dtype), stateful=False)
        return tf.ensure_shape(pixels, self.shape)
