"""Tensors stored as `tf.io.serialize_tensor` stores them: with their dtype and their shape."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...records.errors import LimitError, MismatchError
from ...records.example import tensor_protos
from ...records.example.tensor_protos import WIRE_TYPES, TensorProto
from ...records.example.value_lists import offsets_of
from ..columns.allowance import decoding_allowance
from ..columns.backends import NUMPY, TENSORFLOW, after_check, import_tensorflow
from ..columns.error_paths import map_values
from ..columns.types import Column, Lists, column_of
from ..inputs.scalars import cast_exactly, to_strings
from ..inputs.tensors import FlatArrays
from ..schema.dtypes import BYTES, Shape, dtype_name, fits
from ..tf.map_rows import stack_rows
from ..tf.parse import tf_dtype
from . import tensor_bytes

_EXPECTED = "expected a TensorProto of dtype {} and shape {}"


def encode(arrays: FlatArrays, dtype: np.dtype[Any]) -> Column:
    """The stored column for validated arrays."""
    tensor_bytes.check_sizes(arrays, dtype.itemsize, stores_shape=True)
    name, shapes = dtype_name(dtype), map(tuple, arrays.shapes.tolist())
    if dtype == BYTES:
        strings = iter(arrays.values.to_pylist())
        protos = [
            tensor_protos.serialize(name, s, string_val=itertools.islice(strings, math.prod(s)))
            for s in shapes
        ]
    else:
        data = np.ascontiguousarray(arrays.values).view(np.uint8).data
        ranges = itertools.pairwise(offsets_of(arrays.sizes * dtype.itemsize).tolist())
        protos = [
            tensor_protos.header_of(name, shape) + data[start:stop]
            for shape, (start, stop) in zip(shapes, ranges, strict=True)
        ]
    column: Column = to_strings(protos)
    return column


def checked(values: Iterable[bytes], shape: Shape, dtype: np.dtype[Any]) -> list[TensorProto]:
    """The parsed tensors, which all have the declared shape and dtype."""
    name, known = dtype_name(dtype), set()

    def check(tensor: TensorProto) -> TensorProto:
        if (form := tensor[:2]) not in known:
            if tensor.dtype != name or not fits(tensor.shape, shape):
                found = f"found dtype {tensor.dtype} and shape {tensor.shape}"
                raise MismatchError(f"{_EXPECTED.format(name, shape)}, {found}")
            if math.prod(filter(None, tensor.shape)) > tensor_bytes.MAX_TENSOR_BYTES:
                raise LimitError(tensor_bytes.TOO_LARGE)
            known.add(form)
        if tensor.content is None:
            return tensor._replace(listed=_listed_values(tensor, dtype))
        return tensor

    return map_values(check, tensor_protos.parse_all(values), MismatchError)


def _listed_values(tensor: TensorProto, dtype: np.dtype[Any]) -> NDArray[Any]:
    wire, listed = WIRE_TYPES[tensor.dtype], list(tensor.listed)
    if wire.field == "half_val":  # These are the bits of each value.
        return cast_exactly(np.array(listed, np.int32), np.dtype("u2"), MismatchError).view(dtype)
    if wire.field == "int_val":
        return cast_exactly(np.array(listed, np.int32), dtype, MismatchError)
    if dtype.kind == "c":
        return np.array(listed, f"f{dtype.itemsize // 2}").view(dtype)
    return np.array(listed, dtype)


def decode(stored: Any, shape: Shape, dtype: np.dtype[Any]) -> Column:
    """The NumPy column for a stored one."""
    tensors = checked(stored.tolist(), shape, dtype)
    shapes = np.array([t.shape for t in tensors], np.int64).reshape(len(tensors), len(shape))
    sizes = shapes.prod(axis=1)
    decoding_allowance().spend_rows(sizes * dtype.itemsize)
    contents = [tensor.content for tensor in tensors if tensor.content is not None]
    if contents and len(contents) == len(tensors):
        return column_of(np.frombuffer(bytearray().join(contents), dtype), shapes, shape, NUMPY)
    values = np.full(sizes.sum(), b"" if dtype == BYTES else 0, dtype)
    ranges = itertools.pairwise(offsets_of(sizes).tolist())
    for tensor, (start, stop) in zip(tensors, ranges, strict=True):
        given = tensor.listed if tensor.content is None else np.frombuffer(tensor.content, dtype)
        if len(given):
            values[start : start + len(given)] = given
            values[start + len(given) : stop] = given[-1:]
    return column_of(values, shapes, shape, NUMPY)


def decode_tf(stored: Any, shape: Shape, dtype: np.dtype[Any]) -> Column:
    """The TensorFlow column for a stored one.

    `tf.io.parse_tensor` allocates whatever a shape claims, so the headers are checked first.
    """
    tf = import_tensorflow()
    wire, reason = WIRE_TYPES[dtype_name(dtype)], _EXPECTED.format(dtype_name(dtype), shape)
    fields = {"dtype": tf.int32, "tensor_shape": tf.string, "tensor_content": tf.string}
    codes, headers, contents = (rows[:, 0] for rows in _fields_tf(stored, "TensorProto", fields)[1])
    shapes = _shapes_tf(after_check(headers, codes == wire.code, [reason]), len(shape), reason)
    shapes = tensor_bytes.checked_shapes_tf(shapes, shape, reason)
    sizes = tf.reduce_prod(shapes, axis=1)
    shapes = TENSORFLOW.afforded(shapes, decoding_allowance(), sizes, dtype.itemsize)

    def one_by_one() -> Any:
        def row(index: Any) -> Any:
            return tf.reshape(tf.io.parse_tensor(stored[index], tf_dtype(dtype)), [-1])

        rows = stack_rows(row, TENSORFLOW.count(stored), (None,), dtype)
        assert isinstance(rows, Lists)
        return rows.values

    with tf.control_dependencies([shapes]):
        stored = tf.identity(stored)
    if dtype == BYTES:
        return column_of(one_by_one(), shapes, shape, TENSORFLOW)
    are_buffers = tf.cast(tf.strings.length(contents), tf.int64) == sizes * dtype.itemsize
    values = tf.cond(
        tf.reduce_all(are_buffers),
        lambda: tensor_bytes.numbers_tf(tf.strings.reduce_join(contents), dtype),
        one_by_one,
    )
    return column_of(values, shapes, shape, TENSORFLOW)


def _fields_tf(messages: Any, name: str, fields: dict[str, Any]) -> tuple[Any, list[Any]]:
    """How often each field stands in each message of TensorFlow's, and its values in rows."""
    tf = import_tensorflow()
    # The op refuses to decode no messages at all.
    messages = tf.concat([tf.reshape(messages, [-1]), [b""]], 0)
    found = tf.io.decode_proto(messages, f"tensorflow.{name}", list(fields), list(fields.values()))
    return found.sizes[:-1], [values[:-1] for values in found.values]


def _shapes_tf(headers: Any, rank: int, reason: str) -> Any:
    """The sizes in each `TensorShapeProto`, as a matrix."""
    tf = import_tensorflow()
    ranks, [dims] = _fields_tf(headers, "TensorShapeProto", {"dim": tf.string})
    dims = after_check(dims, ranks == rank, [reason])[:, :rank]
    _, [sizes] = _fields_tf(dims, "TensorShapeProto.Dim", {"size": tf.int64})
    return TENSORFLOW.reshape(sizes, [TENSORFLOW.count(headers), rank])
