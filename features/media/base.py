"""What images and sounds have in common."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Unpack

import numpy as np
from numpy.typing import NDArray

from ...records import arguments
from ...records.errors import ExampleError, LimitError, MismatchError, SchemaError
from ..columns.allowance import decoding_allowance
from ..connector import FeatureConnector
from ..connector_options import CommonOptions
from ..inputs.tensors import flat_arrays, shape_of
from ..inputs.values import as_sequence
from ..schema.dtypes import BYTES, Shape
from .file_input import TooLargeError, as_file


class Media(FeatureConnector):
    """A feature whose values come from files, or are stored as files.

    Attributes:
        decode: Whether readers return arrays. If not, they return the stored bytes, and `shape`
            and `dtype` are those of one bytes value.
        decoded_shape: The `shape` that was declared.
        decoded_dtype: The `dtype` that was declared.
    """

    is_media: ClassVar[bool] = True
    _default_shape: ClassVar[Shape]
    _default_dtype: ClassVar[type]

    def __init__(
        self, shape: Shape, dtype: np.dtype[Any], decode: bool, **common: Unpack[CommonOptions]
    ) -> None:
        self.decoded_shape, self.decoded_dtype = shape, dtype
        self.decode = as_switch("decode", decode)
        super().__init__(**common)

    @property
    def shape(self) -> Shape:
        return self.decoded_shape if self.decode else ()

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.decoded_dtype if self.decode else BYTES

    def to_array(self, data: bytes) -> NDArray[Any]:
        """Decodes one stored file to the declared shape and dtype, whatever `decode` says.

        Raises:
            MismatchError: The file is damaged, or does not fit this feature.
            LimitError: Its header claims more than this feature allows.
        """
        with reading():
            return self._to_array(bytes(data))

    def verify(self, data: bytes) -> None:
        """Checks one stored file as closely as `check="decode"` does. Raises as `to_array`."""
        with reading():
            self._to_array(bytes(data), thorough=True)

    def _to_array(self, data: bytes, thorough: bool = False) -> NDArray[Any]:
        raise NotImplementedError

    def _decoded_bytes(self, data: bytes) -> int:
        """The size of `to_array(data)`, from the header. 0 for a file that it would refuse."""
        raise NotImplementedError

    def _afford(self, files: Iterable[bytes]) -> list[int]:
        """The bytes that each file decodes to, unless together they are more than a batch may."""
        sizes = [self._decoded_bytes(bytes(file)) for file in files]
        decoding_allowance().spend_rows(sizes)
        return sizes

    def snapshot(self, value: Any) -> Any:
        return value if type(value) is bytes else as_file(value) or super().snapshot(value)

    def undecoded(self) -> FeatureConnector:
        # A subclass may have a constructor of its own, which `replace` could not call.
        plain = copy.copy(self)
        plain.decode, plain._element, plain._axes = False, None, None
        plain._decoding_form = self
        return plain if self.decode else self

    def options(self) -> dict[str, Any]:
        return with_declared_form(super().options(), self, self._default_shape, self._default_dtype)


def with_declared_form(
    options: dict[str, Any], media: Any, default_shape: Shape, default_dtype: type
) -> dict[str, Any]:
    """`options` with the shape and dtype that were declared, which `decode=False` hides."""
    for name, declared, default in (
        ("shape", media.decoded_shape, default_shape),
        ("dtype", media.decoded_dtype, default_dtype),
    ):
        if declared == default:
            options.pop(name, None)
        elif name in options:
            options[name] = declared
    return options


@contextlib.contextmanager
def reading() -> Iterator[None]:
    """Turns a decoder's complaint into the error for a stored record."""
    try:
        yield
    except TooLargeError as error:
        raise LimitError(str(error)) from None
    except ValueError as error:
        raise MismatchError(str(error)) from error


def array_of(value: Any, dtype: np.dtype[Any]) -> NDArray[Any] | None:
    """A user's array as it is, or lists in `dtype`. None for any other value."""
    if np.ma.is_masked(value):
        raise ValueError("the array has masked values, which a file cannot hold; fill them")
    try:
        items = as_sequence(value)
    except ExampleError:
        return None
    if isinstance(items, np.ndarray):
        return items
    # NumPy would drop the masks inside a list, and round its integers if it also has floats.
    shape = shape_of(items)
    values: NDArray[Any] = flat_arrays([items], shape, dtype).values
    return values.reshape(shape)


def as_switch(name: str, value: Any) -> bool:
    """A flag whose default is on, so that None could mean either."""
    if value is None:
        raise SchemaError(f"{name} must be True or False, not None")
    return arguments.as_flag(name, value, SchemaError)
