"""Tensors stored as their little-endian buffer, plain or deflated."""

from __future__ import annotations

import math
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..records.byte_ranges import binary_array
from ..records.errors import ExampleError, MismatchError
from ..records.value_lists import offsets_of
from .backends import NUMPY, TENSORFLOW, after_check, import_tensorflow
from .columns import Column, column_of
from .dtypes import BYTES, Shape, known_sizes
from .layout import Group, Leaf, Node, join_key
from .locating import map_values
from .scalars import to_strings
from .tensor_values import FlatArrays
from .tf_parsing import tf_dtype

# No Example can be larger, so only a deflated tensor could pass it.
MAX_TENSOR_BYTES = 2**31

_WRONG_SIZE = "the stored bytes do not make an array of shape {} and dtype {}"


def _stores_shape(shape: Shape) -> bool:
    return shape.count(None) > 1


def layout_of(key: str, shape: Shape) -> Node:
    """One bytes value, and beside it the shape if its size does not give the shape away."""
    if not _stores_shape(shape):
        return Leaf(key, BYTES, ())
    sizes = Leaf(join_key(key, "shape"), np.dtype(np.int64), (len(shape),))
    return Group({"shape": sizes, "value": Leaf(join_key(key, "value"), BYTES, ())})


def encode(arrays: FlatArrays, shape: Shape, deflate: bool) -> Column:
    """The stored column for validated arrays."""
    values = np.ascontiguousarray(arrays.values)
    lengths = arrays.sizes * values.itemsize
    if lengths.max(initial=0) > MAX_TENSOR_BYTES:
        raise ExampleError(
            f"a tensor may hold {MAX_TENSOR_BYTES} bytes at most", int(lengths.argmax())
        )
    buffers = binary_array(values.view(np.uint8), offsets_of(lengths))
    if deflate:
        buffers = to_strings([zlib.compress(buffer.as_buffer()) for buffer in buffers])
    return {"shape": arrays.shapes, "value": buffers} if _stores_shape(shape) else buffers


def refuse_rows(wrong: NDArray[np.bool_], reason: str) -> None:
    """Raises for the first wrong row, if there is one."""
    if wrong.any():
        raise MismatchError(reason, int(wrong.argmax()))


def decode(stored: Column, shape: Shape, dtype: np.dtype[Any], deflated: bool) -> Column:
    """The NumPy column for a stored one."""
    buffers = (stored["value"] if _stores_shape(shape) else stored).tolist()
    step = math.prod(known_sizes(shape)) * dtype.itemsize
    if deflated:
        limit = MAX_TENSOR_BYTES if None in shape else step
        buffers = map_values(lambda buffer: _inflate(buffer, limit), buffers, MismatchError)
    lengths = np.fromiter(map(len, buffers), np.int64, len(buffers))
    shapes = np.empty((len(buffers), len(shape)), np.int64)
    for axis, size in enumerate(shape):
        shapes[:, axis] = size if size is not None else 0 if not step else lengths // step
    wrong = np.zeros(len(buffers), np.bool_)
    if _stores_shape(shape):
        known = [size is not None for size in shape]
        wrong = (stored["shape"][:, known] != shapes[:, known]).any(axis=1)
        shapes = stored["shape"]
        wrong |= ((shapes < 0) | (shapes > MAX_TENSOR_BYTES)).any(axis=1)
        # An empty array may claim huge other sizes, which a batch would have to spell out.
        wrong |= np.maximum(shapes, 1).prod(axis=1, dtype=np.float64) > MAX_TENSOR_BYTES
    wrong |= shapes.prod(axis=1) * dtype.itemsize != lengths
    refuse_rows(wrong, _WRONG_SIZE.format(shape, dtype))
    return column_of(np.frombuffer(bytearray().join(buffers), dtype), shapes, shape, NUMPY)


def _inflate(buffer: bytes, limit: int) -> bytes:
    inflater = zlib.decompressobj()
    try:
        data = inflater.decompress(buffer, limit + 1)
    except zlib.error as error:
        raise MismatchError(f"the stored bytes are not a zlib stream: {error}") from None
    if len(data) > limit:
        raise MismatchError(f"the tensor inflates to more than the {limit} bytes it may hold")
    if not inflater.eof:
        raise MismatchError("the tensor's zlib stream is cut short")
    return data


def decode_tf(stored: Column, shape: Shape, dtype: np.dtype[Any], deflated: bool) -> Column:
    """The TensorFlow column for a stored one."""
    tf = import_tensorflow()
    buffers = stored["value"] if _stores_shape(shape) else stored
    if deflated:
        buffers = tf.io.decode_compressed(buffers, "ZLIB")
    # TensorFlow cannot decode wide unsigned integers, but their bits are those of signed ones.
    signed = np.dtype(f"i{dtype.itemsize}") if dtype.kind == "u" and dtype.itemsize > 2 else dtype
    lengths = tf.cast(tf.strings.length(buffers), tf.int64)
    step = math.prod(known_sizes(shape)) * dtype.itemsize
    if None not in shape:
        shapes, fits = lengths, lengths == step
    else:
        if _stores_shape(shape):
            shapes = stored["shape"]
        else:
            shapes = tf.stack([lengths // step if n is None else lengths * 0 + n for n in shape], 1)
        fits = tf.reduce_prod(shapes, axis=1) * dtype.itemsize == lengths
    buffers = after_check(buffers, fits, [_WRONG_SIZE.format(shape, dtype)])
    if None in shape:
        buffers = tf.strings.reduce_join(buffers)
    values = tf.reshape(tf.io.decode_raw(buffers, tf_dtype(signed)), [-1])
    if signed != dtype:
        values = tf.bitcast(values, tf_dtype(dtype))
    return column_of(values, shapes, shape, TENSORFLOW)
