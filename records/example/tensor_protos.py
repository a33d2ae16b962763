"""`TensorProto`, the message that `tf.io.serialize_tensor` makes and that Examples often hold."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..errors import MismatchError
from .protos import class_in


class WireType(NamedTuple):
    """How a TensorProto holds one dtype.

    Attributes:
        code: Its number in TensorFlow's `DataType`.
        item_bytes: The size of a value in `tensor_content`, which strings do not use.
        field: The list that holds the values where `tensor_content` does not.
        parts: How many entries of that list make one value.
    """

    code: int
    item_bytes: int
    field: str
    parts: int = 1


WIRE_TYPES = {
    "float32": WireType(1, 4, "float_val"),
    "float64": WireType(2, 8, "double_val"),
    "int32": WireType(3, 4, "int_val"),
    "uint8": WireType(4, 1, "int_val"),
    "int16": WireType(5, 2, "int_val"),
    "int8": WireType(6, 1, "int_val"),
    "string": WireType(7, 0, "string_val"),
    "complex64": WireType(8, 8, "scomplex_val", 2),
    "int64": WireType(9, 8, "int64_val"),
    "bool": WireType(10, 1, "bool_val"),
    "bfloat16": WireType(14, 2, "half_val"),
    "uint16": WireType(17, 2, "int_val"),
    "complex128": WireType(18, 16, "dcomplex_val", 2),
    "float16": WireType(19, 2, "half_val"),
    "uint32": WireType(22, 4, "uint32_val"),
    "uint64": WireType(23, 8, "uint64_val"),
}
_DTYPES = {wire.code: name for name, wire in WIRE_TYPES.items()}
# The number and the protobuf type of each list.
_LISTS = {
    "float_val": (5, "FLOAT"),
    "double_val": (6, "DOUBLE"),
    "int_val": (7, "INT32"),
    "string_val": (8, "BYTES"),
    "scomplex_val": (9, "FLOAT"),
    "int64_val": (10, "INT64"),
    "bool_val": (11, "BOOL"),
    "dcomplex_val": (12, "DOUBLE"),
    "half_val": (13, "INT32"),
    "uint32_val": (16, "UINT32"),
    "uint64_val": (17, "UINT64"),
}
_MOST_AXES = 32


class TensorProto(NamedTuple):
    """A parsed tensor. Nothing of the size that it claims has been allocated.

    Attributes:
        content: All values as a little-endian buffer, or None if they are `listed`.
        listed: The entries of the dtype's list. The last value stands for any that are left out,
            and an empty list for zeros.
    """

    dtype: str
    shape: tuple[int, ...]
    content: bytes | memoryview | None
    listed: Any = ()


@functools.cache
def _message_class() -> Any:
    from google.protobuf import descriptor_pb2

    file = descriptor_pb2.FileDescriptorProto(name="tensor.proto", syntax="proto3")

    def add(message: Any, name: str, number: int, of: str, label: str = "OPTIONAL") -> None:
        kind = {"type_name": of} if of.startswith(".") else {"type": f"TYPE_{of}"}
        message.field.add(name=name, number=number, label=f"LABEL_{label}", **kind)

    add(file.message_type.add(name="Dim"), "size", 1, "INT64")
    shape = file.message_type.add(name="Shape")
    add(shape, "dim", 2, ".Dim", "REPEATED")
    add(shape, "unknown_rank", 3, "BOOL")
    tensor = file.message_type.add(name="Tensor")
    add(tensor, "dtype", 1, "INT32")
    add(tensor, "tensor_shape", 2, ".Shape")
    add(tensor, "tensor_content", 4, "BYTES")
    for name, (number, of) in _LISTS.items():
        add(tensor, name, number, of, "REPEATED")
    return class_in(file, "Tensor")


def serialize(dtype: str, shape: Iterable[int], **values: Any) -> bytes:
    """The bytes that TensorFlow makes of a tensor, given its `tensor_content` or `string_val`."""
    sizes = {"dim": [{"size": size} for size in shape]}
    message = _message_class()(dtype=WIRE_TYPES[dtype].code, tensor_shape=sizes, **values)
    return bytes(message.SerializeToString())


def parse(data: bytes) -> TensorProto:
    """The tensor in `data`.

    Raises:
        MismatchError: It is no TensorProto, or its values do not fit its own shape.
    """
    from google.protobuf.message import DecodeError

    try:
        message = _message_class().FromString(data)
    except DecodeError:
        message = None
    if message is None or not message.dtype:
        raise MismatchError("expected a serialized TensorProto, found other bytes")
    if (dtype := _DTYPES.get(message.dtype)) is None:
        raise MismatchError(f"the TensorProto has the unsupported dtype number {message.dtype}")
    dims = message.tensor_shape.dim
    shape = tuple(dim.size for dim in dims[:_MOST_AXES])
    if message.tensor_shape.unknown_rank or len(dims) > _MOST_AXES or min(shape, default=0) < 0:
        raise MismatchError(f"the TensorProto's shape is unknown, or has over {_MOST_AXES} axes")
    wire, count = WIRE_TYPES[dtype], math.prod(shape)
    if content := message.tensor_content:
        if len(content) == count * wire.item_bytes:
            return TensorProto(dtype, shape, content)
        found = f"{len(content):,} bytes of tensor_content"
    else:
        listed = getattr(message, wire.field)
        others = {field.name for field, _ in message.ListFields()} & _LISTS.keys() - {wire.field}
        if not others and len(listed) <= count * wire.parts and not len(listed) % wire.parts:
            return TensorProto(dtype, shape, None, listed)
        found = f"values in {min(others)}" if others else f"{len(listed):,} of {wire.field}"
    raise MismatchError(f"a TensorProto of dtype {dtype} and shape {shape} cannot have {found}")


def parse_all(values: Iterable[bytes]) -> Iterator[TensorProto]:
    """Parses each value. One with the size and the header of an earlier one needs no parsing."""
    by_size: dict[int, tuple[bytes, str, tuple[int, ...]]] = {}
    for data in values:
        if (known := by_size.get(len(data))) and data.startswith(known[0]):
            header, dtype, shape = known
            yield TensorProto(dtype, shape, memoryview(data)[len(header) :])
            continue
        tensor = parse(data)
        if tensor.content is not None:
            header = header_of(tensor.dtype, tensor.shape)
            by_size[len(header) + len(tensor.content)] = header, tensor.dtype, tensor.shape
        yield tensor


@functools.lru_cache(maxsize=4096)
def header_of(dtype: str, shape: tuple[int, ...]) -> bytes:
    """What TensorFlow puts before the buffer of a tensor of numbers."""
    header = bytearray(serialize(dtype, shape))
    if size := math.prod(shape) * WIRE_TYPES[dtype].item_bytes:
        header += b"\x22"  # The tag of tensor_content. Its length follows as a varint.
        while size > 0x7F:
            header.append(size & 0x7F | 0x80)
            size >>= 7
        header.append(size)
    return bytes(header)
