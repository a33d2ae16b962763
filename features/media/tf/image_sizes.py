"""The sizes that image files' headers give, read in a TensorFlow graph for a batch at a time."""

from __future__ import annotations

from typing import Any

from ...columns.backends import import_tensorflow
from ..codecs import jpeg, png

_PNG_START = png.SIGNATURE + b"\0\0\0\x0dIHDR"
_CHANNELS_BY_COLOUR_TYPE = (1, 0, 3, 3, 2, 0, 4)
# The JPEG markers of tables, comments and applications' data.
_BEFORE_THE_FRAME = (0xC4, 0xDB, 0xDD, *range(0xE0, 0xF0), 0xFE)
_MOST_SEGMENTS = 64


def is_jpeg(files: Any) -> Any:
    """Whether each file starts as a JPEG file does."""
    return import_tensorflow().strings.substr(files, 0, len(jpeg.SIGNATURE)) == jpeg.SIGNATURE


def png_headers(files: Any) -> tuple[Any, tuple[Any, Any, Any], Any, Any]:
    """Whether each file is a PNG, and if so its shape, depth and colour type."""
    tf = import_tensorflow()
    head = _bytes_at(files, 0, 26)
    places = [2**24, 2**16, 2**8, 1]
    width, height = (tf.reduce_sum(head[:, at : at + 4] * places, 1) for at in (16, 20))
    table = tf.constant(_CHANNELS_BY_COLOUR_TYPE, tf.int64)
    channels = tf.gather(table, tf.minimum(head[:, 25], len(_CHANNELS_BY_COLOUR_TYPE) - 1))
    is_png = tf.strings.substr(files, 0, len(_PNG_START)) == _PNG_START
    return is_png, (height, width, channels), head[:, 24], head[:, 25]


def jpeg_headers(files: Any) -> tuple[Any, tuple[Any, Any, Any]]:
    """Whether each file is a JPEG with nothing unusual before its frame, and if so its shape."""
    tf = import_tensorflow()
    ends = tf.strings.length(files)
    skipped = tf.constant([marker in _BEFORE_THE_FRAME for marker in range(256)])

    def step(at: Any, _: Any) -> tuple[Any, Any]:
        marker, kind, high, low = tf.unstack(_bytes_at(files, at, 4), 4, axis=1)
        goes_on = (marker == 0xFF) & tf.gather(skipped, kind)
        after = tf.minimum(at + tf.cast(2 + 256 * high + low, tf.int32), ends)
        return tf.ensure_shape(tf.where(goes_on, after, at), at.shape), tf.reduce_any(goes_on)

    start = tf.minimum(ends, 2), tf.constant(True)
    at, _ = tf.while_loop(lambda _, more: more, step, start, maximum_iterations=_MOST_SEGMENTS)
    frame = tf.unstack(_bytes_at(files, at, 10), 10, axis=1)
    is_found = is_jpeg(files) & (frame[0] == 0xFF) & (frame[1] >= 0xC0) & (frame[1] <= 0xC2)
    return is_found, (256 * frame[5] + frame[6], 256 * frame[7] + frame[8], tf.minimum(frame[9], 3))


def _bytes_at(files: Any, at: Any, count: int) -> Any:
    """A row of `count` numbers for each file, with zeros past its end."""
    tf = import_tensorflow()
    pieces = tf.strings.substr(files, at, at * 0 + count)
    return tf.cast(tf.io.decode_raw(pieces, tf.uint8, fixed_length=count), tf.int64)
