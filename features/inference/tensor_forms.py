"""Whether the strings under one key are what `tf.io.serialize_tensor` makes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ...records.errors import MismatchError
from ...records.example import tensor_protos
from ..connectors.tensor import Encoding, Tensor
from ..schema.dtypes import Shape

# TensorFlow writes the dtype first, in two bytes, and then the shape.
_DTYPE_TAG, _SHAPE_TAG = b"\x08", b"\x12"


@dataclass
class TensorForms:
    """A running summary of strings, which stops at the first that is no tensor.

    Attributes:
        shapes: By dtype and rank, the shape that the tensors share, with None where they differ.
    """

    shapes: dict[tuple[str, int], Shape] = field(default_factory=dict)
    has_others: bool = False

    def add(self, values: Any) -> None:
        """Takes in an Arrow array of bytes."""
        if self.has_others:
            return
        try:
            strings = (_plausible(value.as_py()) for value in values)
            for dtype, shape, *_ in tensor_protos.parse_all(strings):
                known = self.shapes.setdefault((dtype, len(shape)), shape)
                if known != shape:
                    sizes = zip(known, shape, strict=True)
                    self.shapes[dtype, len(shape)] = tuple(a if a == b else None for a, b in sizes)
        except MismatchError:
            self.has_others = True

    @property
    def doubt(self) -> str | None:
        """Why no connector holds the strings, though some are tensors."""
        if self.shapes and self.has_others:
            return "only some of its values are serialized tensors"
        forms = [f"{dtype} and rank {rank}" for dtype, rank in sorted(self.shapes)[:2]]
        return f"it holds tensors of {', and of '.join(forms)}" if forms[1:] else None

    def connector(self) -> Tensor | None:
        """The connector that holds every string, if there is one."""
        if not self.shapes or self.doubt:
            return None
        [((dtype, _), shape)] = self.shapes.items()
        return Tensor(shape=shape, dtype=dtype, encoding=Encoding.TENSOR_PROTO)


def _plausible(data: bytes) -> bytes:
    """Many other messages would parse as a tensor of zeros."""
    if data[:1] != _DTYPE_TAG or data[2:3] != _SHAPE_TAG:
        raise MismatchError("expected a serialized TensorProto, found other bytes")
    return data
