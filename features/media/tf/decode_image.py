"""Decoding images in a TensorFlow graph.

TensorFlow's own operations decode the PNG and JPEG files that we write. Whatever they would get
wrong or fail on goes to the NumPy decoder, which gives the right pixels or says what is amiss.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...columns.allowance import decoding_allowance
from ...columns.backends import TENSORFLOW, after_check, import_tensorflow, must_stand_alone
from ...columns.types import Column
from ...schema.dtypes import Shape
from ...tf.map_rows import RowMaker, stack_cases, stack_rows
from ...tf.parse import tf_dtype
from ..codecs.jpeg import REDUCTIONS
from ..codecs.pixels import Pixels
from ..codecs.png import GREY, GREY_ALPHA, RGBA
from .image_sizes import is_jpeg, jpeg_headers, png_headers

_PRECHECKED: ContextVar[Sequence[tuple[Any, list[Any]]]] = ContextVar("prechecked", default=())


@contextlib.contextmanager
def prechecked(images: Sequence[tuple[Any, Any]]) -> Iterator[None]:
    """Graphs made inside get only files that pass these features' precheck.

    Beside each feature of no fixed shape stands a tensor of the bytes that its files decode to.
    """
    token = _PRECHECKED.set([(image, [sizes]) for image, sizes in images])
    try:
        yield
    finally:
        _PRECHECKED.reset(token)


@dataclass(frozen=True)
class GraphDecoder:
    """Decodes the files of one `Image` feature.

    Attributes:
        uses_python: If False, the graph can be saved, and fails at a file that needs NumPy.
    """

    shape: Shape
    dtype: np.dtype[Any]
    max_pixels: int
    holds_labels: bool
    to_array: Callable[[bytes], Pixels]
    decoded_bytes: Callable[[bytes], int]
    uses_python: bool = field(default_factory=lambda: not must_stand_alone())

    def afforded(self, files: Any) -> Any:
        """`files`, once their headers show that they fit in a batch."""
        tf = import_tensorflow()
        allowance = decoding_allowance()
        if None not in self.shape:
            each = self.decoded_bytes(b"")
            return TENSORFLOW.afforded(files, allowance, tf.size(files), each)
        for image, unspent in _PRECHECKED.get():
            # One feature may stand at several paths, which are decoded in this order.
            if unspent and image._decoded_bytes == self.decoded_bytes:
                return TENSORFLOW.afforded(files, allowance, unspent.pop(), 1)

        def size(height: Any, width: Any, channels: Any) -> Any:
            values = height * width * (self.shape[2] or channels) * self.dtype.itemsize
            return tf.where(self._allows(height, width), values, tf.zeros_like(values))

        def of_jpeg(file: Any) -> Any:
            return size(*tf.unstack(tf.io.extract_jpeg_shape(file, tf.int64), 3))

        def of_other(file: Any) -> Any:
            if not self.uses_python:
                # Decoding will refuse it.
                return tf.zeros([], tf.int64)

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

        is_png, png_shape, _, _ = png_headers(files)
        is_usual_jpeg, jpeg_shape = jpeg_headers(files)
        rest = ~(is_png | is_usual_jpeg)
        is_other_jpeg = rest & is_jpeg(files)
        sizes = [
            size(*png_shape) * tf.cast(is_png, tf.int64),
            size(*jpeg_shape) * tf.cast(is_usual_jpeg, tf.int64),
            each_of(is_other_jpeg, of_jpeg),
            each_of(rest & ~is_other_jpeg, of_other),
        ]
        return TENSORFLOW.afforded(files, allowance, tf.concat(sizes, 0), 1)

    def column(self, files: Any, feature: object) -> Column:
        """The column for a vector of `feature`'s files."""
        tf = import_tensorflow()
        is_prechecked = any(image is feature for image, _ in _PRECHECKED.get())
        listed = tf.TensorArray(tf.string, tf.size(files), element_shape=[]).unstack(files)

        def by_row(decode: Callable[[Any], Any]) -> RowMaker:
            return lambda row: decode(listed.read(row))

        if is_prechecked and self._takes_jpeg and self.shape[2] != 1:
            # Despite its name, that op reads PNG too.
            return stack_rows(by_row(self._decode_jpeg), tf.size(files), self.shape, self.dtype)
        cases = [(self._is_plain_png(files), by_row(self._png))]
        if self._takes_jpeg:
            cases.append((is_jpeg(files), by_row(self._jpeg)))
        others = ~(cases[0][0] | cases[-1][0])
        return stack_cases([*cases, (others, by_row(self._in_python))], self.shape, self.dtype)

    def one(self, file: Any) -> Any:
        """The pixels of one file."""
        tf = import_tensorflow()

        def png_or_other() -> Any:
            is_png = self._is_plain_png(tf.reshape(file, [1]))[0]
            return tf.cond(is_png, lambda: self._png(file), lambda: self._in_python(file))

        if self._takes_jpeg:
            pixels = tf.cond(is_jpeg(file), lambda: self._jpeg(file), png_or_other)
        else:
            pixels = png_or_other()
        return tf.ensure_shape(pixels, self.shape)

    def measure(self, file: Any) -> Any:
        """One file's height and width, and 1 if it can be decoded at a reduced scale."""
        tf = import_tensorflow()

        def of_jpeg() -> Any:
            height, width, channels = tf.unstack(tf.io.extract_jpeg_shape(file, tf.int64), 3)
            is_plain = self._is_plain_jpeg(height, width, channels) & self._takes_jpeg
            return tf.stack([height, width, tf.cast(is_plain, tf.int64)])

        def of_other() -> Any:
            is_png, (height, width, _), _, _ = png_headers(file[None])
            size = tf.cond(
                is_png[0],
                lambda: tf.concat([height, width], 0),
                lambda: tf.shape(self._in_python(file), tf.int64)[:2],
            )
            return tf.pad(size, [[0, 1]])

        return tf.cond(is_jpeg(file), of_jpeg, of_other)

    def reduced(self, file: Any, reduction: Any) -> Any:
        """One file's pixels, with both sides divided by `reduction` if `measure` allows that."""
        tf = import_tensorflow()
        if not self._takes_jpeg:
            return self.one(file)
        smaller = [functools.partial(self._decode_jpeg, file, ratio) for ratio in REDUCTIONS[1:]]
        chosen = tf.argmax(tf.equal(reduction, REDUCTIONS), output_type=tf.int32)
        return tf.switch_case(chosen, [lambda: self.one(file), *smaller])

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
        plain, (height, width, _), depth, colour_type = png_headers(files)
        plain &= self._allows(height, width)
        if self.dtype.kind == "f":
            plain &= (depth == 8) & (colour_type == RGBA)
        elif self.holds_labels:
            plain &= (depth == 8 * self.dtype.itemsize) & (colour_type == GREY)
        elif self.shape[2] == 2:
            plain &= colour_type == GREY_ALPHA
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
        shape = tf.unstack(tf.io.extract_jpeg_shape(file), 3)
        plain = self._is_plain_jpeg(*shape) if self.uses_python else self._allows(*shape[:2])
        return tf.cond(plain, lambda: self._decode_jpeg(file), lambda: self._in_python(file))

    def _is_plain_jpeg(self, height: Any, width: Any, channels: Any) -> Any:
        plain = self._allows(height, width)
        # The header does not show whether three channels are CMYK, which has no grey here.
        return plain & (channels == 1) if self.shape[2] == 1 else plain

    def _decode_jpeg(self, file: Any, ratio: int = 1) -> Any:
        tf = import_tensorflow()
        return tf.io.decode_jpeg(file, self.shape[2] or 0, ratio, dct_method="INTEGER_ACCURATE")

    def _in_python(self, file: Any) -> Any:
        tf = import_tensorflow()
        if not self.uses_python:
            wanted = f"{self.dtype} pixels of shape {self.shape}, at most {self.max_pixels:,}"
            refused = after_check(file, False, [f"expected a PNG or JPEG file of {wanted}"])
            # This never runs. It gives the branch a result of the right type.
            pixels = tf.io.parse_tensor(refused, tf_dtype(self.dtype))
            return tf.ensure_shape(pixels, self.shape)

        def decode(data: Any) -> Pixels:
            # A graph passes bytes, and eager execution an array that holds them.
            return self.to_array(np.asarray(data, object).item())

        pixels = tf.numpy_function(decode, [file], tf_dtype(self.dtype), stateful=False)
        return tf.ensure_shape(pixels, self.shape)
