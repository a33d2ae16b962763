"""Arrays of numbers or strings."""

from __future__ import annotations

import enum
import math
from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from ...records.errors import ExampleError, SchemaError
from ...records.example.value_lists import offsets_of, row_of
from ..columns.backends import NUMPY, TENSORFLOW, after_check
from ..columns.types import Column, Lists, dense, with_one_unknown
from ..connector import FeatureConnector
from ..connector_options import CommonOptions
from ..inputs.check_level import warn_once
from ..inputs.scalars import cast_exactly
from ..inputs.tensors import FlatArrays, flat_arrays
from ..inputs.values import Values, describe
from ..registry import register
from ..schema import layout
from ..schema.dtypes import BYTES, Shape, as_dtype, as_shape, dtype_name, known_sizes
from . import tensor_bytes, tensor_proto


class Encoding(enum.Enum):
    """How a tensor is stored: as a list, as its raw or deflated buffer, or as a TensorProto."""

    NONE = "none"
    BYTES = "bytes"
    ZLIB = "zlib"
    TENSOR_PROTO = "tensor_proto"


def as_encoding(encoding: Any) -> Encoding:
    """An `Encoding` from its name, or from TFDS's own enum."""
    try:
        return Encoding(str(getattr(encoding, "value", encoding)).lower())
    except ValueError:
        raise SchemaError(
            f"encoding must be 'none', 'bytes', 'zlib' or 'tensor_proto', not {encoding!r}"
        ) from None


@register
class Tensor(FeatureConnector):
    """An array of numbers or strings.

    Takes anything array-like. A value that the dtype cannot hold is an error; only floats round.

    Args:
        shape: The size of each axis, or None where it varies.
        dtype: A NumPy, TensorFlow or Python type, or its name.
        encoding: "none" stores a list of values, "bytes" the raw buffer, "zlib" that buffer
            deflated, and "tensor_proto" what `tf.io.serialize_tensor` makes. The default is "none"
            where a list holds the array exactly, and otherwise "bytes": for float64, bfloat16,
            complex, and more than one unknown size.
        minimum: The least value allowed: a number, or an array that broadcasts to one value.
        maximum: The greatest value allowed.
    """

    _takes_its_shape = True

    def __init__(
        self,
        *,
        shape: Any,
        dtype: Any,
        encoding: str | Encoding | None = None,
        minimum: Any = None,
        maximum: Any = None,
        **common: Unpack[CommonOptions],
    ) -> None:
        self._shape, self._dtype = as_shape(shape), as_dtype(dtype)
        self.encoding = self._default_encoding if encoding is None else as_encoding(encoding)
        self.minimum, self.maximum = self._as_bound(minimum), self._as_bound(maximum)
        super().__init__(**common)
        self._check_declaration()

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def _needs_bytes(self) -> bool:
        return self.dtype.kind == "c" or self.dtype.name == "bfloat16" or self.shape.count(None) > 1

    @property
    def _default_encoding(self) -> Encoding:
        inexact = self._needs_bytes or self.dtype == np.float64
        return Encoding.BYTES if inexact and self.dtype != BYTES else Encoding.NONE

    def _as_bound(self, bound: Any) -> Any:
        if bound is None:
            return None
        try:
            array = np.asarray(bound)
        except ValueError:
            raise SchemaError(f"a bound is a number or an array, not {bound!r}") from None
        if self.dtype.kind in "Oc" or array.dtype.kind not in "biuf" or np.isnan(array).any():
            raise SchemaError(f"{bound!r} cannot bound values of {dtype_name(self.dtype)}")
        axes = list(zip(reversed(array.shape), reversed(self.shape), strict=False))
        if array.ndim > len(self.shape) or any(size not in (1, own) for size, own in axes):
            raise SchemaError(f"a bound of shape {array.shape} does not broadcast to {self.shape}")
        return array.tolist()

    def _check_declaration(self) -> None:
        if self.encoding is not Encoding.TENSOR_PROTO:
            self._check_shape_can_be_stored()
        bounded = self.minimum is not None and self.maximum is not None
        if bounded and np.greater(self.minimum, self.maximum).any():
            raise SchemaError(f"minimum {self.minimum} is above maximum {self.maximum}")
        layout.stored_kinds(self.layout(type(self).__name__))

    def _check_shape_can_be_stored(self) -> None:
        what = f"a {dtype_name(self.dtype)} tensor of shape {self.shape}"
        if self.dtype == BYTES and (self._needs_bytes or self.encoding is not Encoding.NONE):
            raise SchemaError(
                f"{what} cannot be stored: strings take no encoding and one unknown size at most; "
                "nest Sequences instead, or use encoding='tensor_proto'"
            )
        if self._needs_bytes and self.encoding is Encoding.NONE:
            raise SchemaError(f"{what} needs the encoding 'bytes' or 'zlib'")
        if self.shape.count(None) == 1 and 0 in self.shape:
            raise SchemaError(f"{what} holds no values, so its unknown size cannot be stored")

    def options(self) -> dict[str, Any]:
        options = super().options()
        if self.encoding is self._default_encoding:
            options.pop("encoding", None)
        return options

    def _check_empty(self, given: Any, outer: Shape) -> None:
        if isinstance(given, Mapping) and not self._overrides("encode_example"):
            raise ExampleError(f"expected a list or an array, found {describe(given)}")
        super()._check_empty(given, outer)

    @property
    def _omits_missing_key(self) -> bool:
        return self.encoding in (Encoding.NONE, Encoding.TENSOR_PROTO)

    def _layout(self, key: str) -> layout.Node:
        if self.encoding is Encoding.TENSOR_PROTO:
            return layout.Leaf(key, BYTES, ())
        if self.encoding is not Encoding.NONE:
            return tensor_bytes.layout_of(key, self.shape)
        if None not in self.shape:
            return layout.Leaf(key, self.dtype, known_sizes(self.shape))
        if self.shape[0] is None:
            step = layout.Leaf(key, self.dtype, known_sizes(self.shape))
            return layout.Repeated(key, step, is_tensor_axis=True)
        return layout.Repeated(key, layout.Leaf(key, self.dtype, ()))

    def _to_stored(self, values: Values) -> Column:
        arrays = self._flat_arrays(self.encode_column(values))
        try:
            self._check_bounds(arrays)
            if self.encoding is Encoding.NONE and self.dtype == np.float64:
                arrays.values = _narrowed(arrays.values)
        except ExampleError as error:
            error.index = row_of(offsets_of(arrays.sizes), error.index)
            raise
        if self.encoding is Encoding.TENSOR_PROTO:
            return tensor_proto.encode(arrays, self.dtype)
        if self.encoding is not Encoding.NONE:
            return tensor_bytes.encode(arrays, self.shape, self.encoding is Encoding.ZLIB)
        if None not in self.shape:
            return dense(arrays.values)
        lengths = arrays.shapes[:, 0] if self.shape[0] is None else arrays.sizes
        return Lists(arrays.values, offsets_of(lengths))

    def _flat_arrays(self, values: Values) -> FlatArrays:
        return flat_arrays(values, self.shape, self.dtype)

    def _check_bounds(self, arrays: FlatArrays) -> None:
        bounds = (
            ("minimum", self.minimum, np.greater_equal),
            ("maximum", self.maximum, np.less_equal),
        )
        for name, bound, allows in bounds:
            if bound is None:
                continue
            limits = np.asarray(bound)
            if limits.ndim:
                each = [np.broadcast_to(limits, shape).ravel() for shape in arrays.shapes]
                limits = np.concatenate([*each, np.empty(0, limits.dtype)])
            with np.errstate(over="ignore"):
                # A value equal to the bound must still pass once both are rounded.
                rounded = limits if self.dtype.kind in "biu" else limits.astype(self.dtype)
            allowed = allows(arrays.values, rounded)
            if not allowed.all():
                at = int(allowed.argmin())
                limit = limits[at] if limits.ndim else limits
                error = ExampleError(f"{arrays.values[at]} is outside the {name}, {limit}", at)
                self._object_to(error, f"a value outside its feature's {name}")

    def _from_stored(self, column: Column, tf: bool) -> Column:
        if self.encoding is Encoding.TENSOR_PROTO:
            parse = tensor_proto.decode_tf if tf else tensor_proto.decode
            column = parse(column, self.shape, self.dtype)
        elif self.encoding is not Encoding.NONE:
            decode = tensor_bytes.decode_tf if tf else tensor_bytes.decode
            column = decode(column, self.shape, self.dtype, self.encoding is Encoding.ZLIB)
        elif None in self.shape[1:]:
            assert isinstance(column, Lists)
            column = self._with_inner_unknown(column, tf)
        return self._decoded(column, tf)

    def _with_inner_unknown(self, lists: Lists, tf: bool) -> Column:
        step = math.prod(known_sizes(self.shape))
        reason = f"expected a multiple of {step} values"
        if tf:
            lists.offsets = after_check(lists.offsets, lists.offsets % step == 0, [reason])
        else:
            tensor_bytes.refuse_rows(np.diff(lists.offsets) % step != 0, reason)
        return with_one_unknown(lists, self.shape, TENSORFLOW if tf else NUMPY)


def _narrowed(values: NDArray[np.float64]) -> NDArray[Any]:
    narrow = cast_exactly(values, np.dtype(np.float32))
    if not np.array_equal(narrow, values, equal_nan=True):
        warn_once(
            "a float64 feature with encoding='none' is stored as float32, as in TFDS, and digits "
            "were lost; declare it with encoding='bytes' to keep them"
        )
    return narrow


@register
class Scalar(Tensor):
    """One number or string: a `Tensor` of shape `()`."""

    def __init__(
        self,
        dtype: Any,
        *,
        encoding: str | Encoding | None = None,
        minimum: Any = None,
        maximum: Any = None,
        **common: Unpack[CommonOptions],
    ) -> None:
        super().__init__(
            shape=(), dtype=dtype, encoding=encoding, minimum=minimum, maximum=maximum, **common
        )
