"""Tensors stored as their little-endian buffer, plain or deflated."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...records.buffers import binary_array
from ...records.errors import ExampleError, LimitError, MismatchError
from ...records.example.value_lists import offsets_of
from ..columns.allowance import Allowance, decoding_allowance
from ..columns.backends import NUMPY, TENSORFLOW, after_check, import_tensorflow, may_call_python
from ..columns.error_paths import map_values
from ..columns.types import Column, column_of
from ..inputs.scalars import to_strings
from ..inputs.tensors import FlatArrays
from ..schema.dtypes import BYTES, Shape, known_sizes
from ..schema.layout import Group, Leaf, Node, join_key
from ..tf.parse import tf_dtype

# No Example can be larger, so only a deflated tensor could pass it.
MAX_TENSOR_BYTES = 2**31

_PIECE_BYTES = 1 << 20
# A byte inflates to 1,032 at most, so such a stream makes no more than a piece.
_SHORT_STREAM_BYTES = _PIECE_BYTES // 1032
# Where only inflating tells the size, more than this is first measured and thrown away.
_UNMEASURED_BYTES = 128 << 20

TOO_LARGE = f"the stored shape claims more than the {MAX_TENSOR_BYTES:,} values of a tensor"
_WRONG_SIZE = "the stored bytes do not make an array of shape {} and dtype {}"


def _stores_shape(shape: Shape) -> bool:
    return shape.count(None) > 1


def _are_huge(shapes: NDArray[np.int64]) -> NDArray[np.bool_]:
    # The other sizes of an empty array count too, so that no product of them wraps around.
    sizes: NDArray[np.float64] = np.maximum(shapes, 1).prod(axis=1, dtype=np.float64)
    return sizes > MAX_TENSOR_BYTES


def layout_of(key: str, shape: Shape) -> Node:
    """One bytes value, and beside it the shape if its size does not give the shape away."""
    if not _stores_shape(shape):
        return Leaf(key, BYTES, ())
    sizes = Leaf(join_key(key, "shape"), np.dtype(np.int64), (len(shape),))
    return Group({"shape": sizes, "value": Leaf(join_key(key, "value"), BYTES, ())})


def check_sizes(arrays: FlatArrays, item_bytes: int, *, stores_shape: bool) -> None:
    """Refuses arrays that a reader would find too large."""
    lengths = arrays.sizes * item_bytes
    if lengths.max(initial=0) > MAX_TENSOR_BYTES:
        raise ExampleError(
            f"a tensor may hold {MAX_TENSOR_BYTES} bytes at most", int(lengths.argmax())
        )
    if stores_shape and (huge := _are_huge(arrays.shapes)).any():
        raise ExampleError(
            f"the sizes of a tensor, without any of 0, may multiply to {MAX_TENSOR_BYTES} at most",
            int(huge.argmax()),
        )


def encode(arrays: FlatArrays, shape: Shape, deflate: bool) -> Column:
    """The stored column for validated arrays."""
    values = np.ascontiguousarray(arrays.values)
    check_sizes(arrays, values.itemsize, stores_shape=_stores_shape(shape))
    buffers = binary_array(values.view(np.uint8), offsets_of(arrays.sizes * values.itemsize))
    if deflate:
        buffers = to_strings([zlib.compress(buffer.as_buffer()) for buffer in buffers])
    return {"shape": arrays.shapes, "value": buffers} if _stores_shape(shape) else buffers


def refuse_rows(wrong: NDArray[np.bool_], reason: str) -> None:
    """Raises for the first wrong row, if there is one."""
    if wrong.any():
        raise MismatchError(reason, int(wrong.argmax()))


def _buffers_and_shapes(stored: Column) -> tuple[Any, Any]:
    """The shapes are None unless they are stored."""
    return (stored["value"], stored["shape"]) if isinstance(stored, dict) else (stored, None)


def decode(stored: Column, shape: Shape, dtype: np.dtype[Any], deflated: bool) -> Column:
    """The NumPy column for a stored one."""
    strings, stored_shapes = _buffers_and_shapes(stored)
    buffers = strings.tolist()
    count, reason = len(buffers), _WRONG_SIZE.format(shape, dtype)
    step = math.prod(known_sizes(shape)) * dtype.itemsize
    shapes = np.empty((count, len(shape)), np.int64)
    shapes[:] = [size or 0 for size in shape]
    if _stores_shape(shape):
        known = [size is not None for size in shape]
        wrong = (stored_shapes[:, known] != shapes[:, known]).any(axis=1)
        shapes = stored_shapes
        refuse_rows(wrong | (shapes < 0).any(axis=1), reason)
        if (huge := _are_huge(shapes)).any():
            raise LimitError(TOO_LARGE, int(huge.argmax()))
    sizes = None if shape.count(None) == 1 else shapes.prod(axis=1, dtype=float) * dtype.itemsize
    if deflated:
        data, lengths = _inflated(buffers, sizes, decoding_allowance())
    else:
        data, lengths = bytearray().join(buffers), np.fromiter(map(len, buffers), np.int64, count)
    if sizes is None:
        shapes[:, shape.index(None)] = lengths // step
    refuse_rows(lengths % step != 0 if sizes is None else lengths != sizes, reason)
    return column_of(np.frombuffer(data, dtype), shapes, shape, NUMPY)


def _inflated(
    buffers: list[bytes], sizes: NDArray[Any] | None, allowance: Allowance
) -> tuple[bytearray, NDArray[np.int64]]:
    """The buffers inflated end to end, and the length of each. None passes its entry of `sizes`."""
    data, total, bounds = bytearray(), 0, [MAX_TENSOR_BYTES] * len(buffers)
    if sizes is not None:
        allowance.spend_rows(sizes)
        bounds = np.minimum(sizes, MAX_TENSOR_BYTES).astype(np.int64).tolist()

    def inflate(row: int) -> int:
        nonlocal total
        start = total
        for piece in _pieces(buffers[row], bounds[row]):
            total += len(piece)
            if sizes is None:
                allowance.spend(len(piece))
            if sizes is not None or total <= _UNMEASURED_BYTES:
                data.extend(piece)
        return total - start

    lengths = np.array(map_values(inflate, range(len(buffers)), MismatchError), np.int64)
    if len(data) < total:
        data.clear()
        for buffer in buffers:
            for piece in _pieces(buffer, MAX_TENSOR_BYTES):
                data.extend(piece)
    return data, lengths


def _pieces(buffer: bytes, most: int) -> Iterable[bytes]:
    """What a stream inflates to. A short and sound one takes a single call."""
    if len(buffer) <= _SHORT_STREAM_BYTES:
        inflater = zlib.decompressobj()
        try:
            whole = inflater.decompress(buffer, most + 1)
        except zlib.error:
            pass
        else:
            if inflater.eof and len(whole) <= most:
                return (whole,)
    return _piece_by_piece(buffer, most)


def _piece_by_piece(buffer: bytes, most: int) -> Iterator[bytes]:
    inflater, view, size = zlib.decompressobj(), memoryview(buffer), 0
    pending: Any = b""
    while not inflater.eof:
        if not pending:
            # zlib copies the input that it has not used, so it is given a little at a time.
            pending, view = view[:_PIECE_BYTES], view[_PIECE_BYTES:]
        try:
            piece = inflater.decompress(pending, min(most + 1 - size, _PIECE_BYTES))
        except zlib.error as error:
            raise MismatchError(f"the stored bytes are not a zlib stream: {error}") from None
        if not (piece or pending or inflater.eof):
            raise MismatchError("the tensor's zlib stream is cut short")
        if (size := size + len(piece)) > most:
            raise MismatchError(f"the tensor inflates to more than the {most} bytes it may hold")
        pending = inflater.unconsumed_tail
        yield piece


def decode_tf(stored: Column, shape: Shape, dtype: np.dtype[Any], deflated: bool) -> Column:
    """The TensorFlow column for a stored one."""
    tf = import_tensorflow()
    buffers, stored_shapes = _buffers_and_shapes(stored)
    allowance, reason = decoding_allowance(), _WRONG_SIZE.format(shape, dtype)
    step = math.prod(known_sizes(shape)) * dtype.itemsize
    sizes = shapes = None
    if _stores_shape(shape):
        shapes = checked_shapes_tf(stored_shapes, shape, reason)
        sizes = tf.reduce_prod(shapes, axis=1) * dtype.itemsize
    elif None not in shape:
        sizes = tf.fill(tf.shape(buffers), tf.constant(min(step, 2**62), tf.int64))
    if sizes is not None:
        buffers = TENSORFLOW.afforded(buffers, allowance, sizes, 1)
    if deflated and may_call_python():
        joined, lengths = _inflated_in_python(buffers, sizes, allowance)
    else:
        if deflated:
            buffers = _inflated_by_tensorflow(buffers, sizes, reason)
        lengths = tf.cast(tf.strings.length(buffers), tf.int64)
        joined = tf.strings.reduce_join(buffers) if None in shape else buffers
    if sizes is None:
        joined = TENSORFLOW.afforded(joined, allowance, lengths, 1)
        shapes = tf.stack([lengths // step if n is None else lengths * 0 + n for n in shape], 1)
    joined = after_check(
        joined, lengths % step == 0 if sizes is None else lengths == sizes, [reason]
    )
    values = numbers_tf(joined, dtype)
    return column_of(values, lengths if shapes is None else shapes, shape, TENSORFLOW)


def numbers_tf(buffers: Any, dtype: np.dtype[Any]) -> Any:
    """The numbers in buffers of one size, end to end."""
    tf = import_tensorflow()
    # TensorFlow cannot decode wide unsigned integers, but their bits are those of signed ones.
    signed = np.dtype(f"i{dtype.itemsize}") if dtype.kind == "u" and dtype.itemsize > 2 else dtype
    values = tf.reshape(tf.io.decode_raw(buffers, tf_dtype(signed)), [-1])
    return values if signed == dtype else tf.bitcast(values, tf_dtype(dtype))


def checked_shapes_tf(shapes: Any, shape: Shape, reason: str) -> Any:
    """Stored shapes, once they are known to fit the declared one and not to be huge."""
    tf = import_tensorflow()
    declared = tf.constant([size or 0 for size in shape], tf.int64)
    varies = tf.constant([size is None for size in shape], tf.bool)
    fits = tf.where(varies, shapes >= 0, shapes == declared)
    claims = tf.reduce_prod(tf.cast(tf.maximum(shapes, 1), tf.float64), axis=1)
    return after_check(after_check(shapes, fits, [reason]), claims <= MAX_TENSOR_BYTES, [TOO_LARGE])


def _inflated_in_python(buffers: Any, sizes: Any, allowance: Allowance) -> tuple[Any, Any]:
    """TensorFlow's own op cannot be told where to stop."""
    tf = import_tensorflow()
    verb, limits = allowance.verb, allowance.limits

    def inflate(buffers: Any, sizes: Any = None) -> tuple[Any, Any]:
        data, lengths = _inflated(buffers.tolist(), sizes, Allowance(verb, limits))
        return np.array([bytes(data)], object), lengths

    inputs = [buffers] if sizes is None else [buffers, sizes]
    joined, lengths = tf.numpy_function(inflate, inputs, [tf.string, tf.int64], stateful=False)
    return tf.ensure_shape(joined, [1]), tf.ensure_shape(lengths, buffers.shape)


def _inflated_by_tensorflow(buffers: Any, sizes: Any, reason: str) -> Any:
    tf = import_tensorflow()
    if sizes is not None:
        # No writer's stream is this much longer than its content.
        plausible = tf.cast(tf.strings.length(buffers), tf.int64) <= 2 * sizes + 1024
        buffers = after_check(buffers, plausible, [reason])
    return tf.io.decode_compressed(buffers, "ZLIB")
