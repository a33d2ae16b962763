"""The methods that a connector overrides to convert values, one at a time or by column."""

from __future__ import annotations

import abc
import functools
from typing import Any

import numpy as np

from ..records.errors import MismatchError, SchemaError
from .columns.backends import NUMPY, TENSORFLOW
from .columns.error_paths import map_values
from .columns.to_batch import to_single
from .columns.to_examples import to_examples
from .columns.types import Column, count_rows, slice_rows, stack_arrays
from .inputs.scalars import cast_exactly
from .inputs.values import Values, as_list
from .schema.dtypes import Shape, fits
from .tf.map_rows import stack_rows

_DECODERS = ("decode_example_np", "decode_example", "decode_column", "decode_column_tf")


class Converting(abc.ABC):
    """By default, a method for a column applies the one for a value, if that is overridden."""

    @property
    @abc.abstractmethod
    def shape(self) -> Shape: ...

    @property
    @abc.abstractmethod
    def dtype(self) -> np.dtype[Any]: ...

    # Conversion of one value.

    def encode_example(self, value: Any) -> Any:
        """A user's value as a value of `storage`. Raise `ValueError` to refuse it."""
        return value

    def decode_example_np(self, stored: Any) -> Any:
        """A NumPy value of `storage` as an array of `shape` and `dtype`."""
        return stored

    def decode_example(self, stored: Any) -> Any:
        """The same in a TensorFlow graph."""
        return stored

    # Conversion of many values.

    def encode_column(self, values: Values) -> Values:
        """Users' values, none of them missing, as values of `storage`."""
        if not self._overrides("encode_example"):
            return values
        return map_values(self.encode_example, as_list(values))

    def decode_column(self, stored: Column) -> Column:
        """A NumPy column of `storage` as the column that readers return."""
        if not self._decodes_rows("decode_example_np", "NumPy"):
            return stored
        rows = to_examples(stored, count_rows(stored, NUMPY))
        return stack_arrays(
            map_values(self._decode_row, rows, MismatchError), self.shape, self.dtype
        )

    def decode_column_tf(self, stored: Column) -> Column:
        """The same in a TensorFlow graph."""
        if not self._decodes_rows("decode_example", "TensorFlow"):
            return stored

        def row(index: Any) -> Any:
            single = slice_rows(stored, index, index + 1, TENSORFLOW)
            return self.decode_example(to_single(single, TENSORFLOW))

        return stack_rows(row, count_rows(stored, TENSORFLOW), self.shape, self.dtype)

    def _decode_row(self, stored: Any) -> Any:
        decoded = self.decode_example_np(stored)
        array = np.asarray(decoded, object if self.dtype.kind == "O" else None)
        if not fits(array.shape, self.shape) or not np.can_cast(
            array.dtype, self.dtype, "same_kind"
        ):
            raise MismatchError(
                f"{type(self).__name__} declares shape {self.shape} and dtype {self.dtype}, but "
                f"decoded shape {array.shape} and dtype {array.dtype}"
            )
        if array.dtype == self.dtype or self.dtype.kind == "O":
            return array
        return cast_exactly(array.ravel(), self.dtype, MismatchError).reshape(array.shape)

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Converting, method)

    @functools.cached_property
    def changes_when_read(self) -> bool:
        """Whether readers convert the stored values."""
        return self._has_own_decoding

    @property
    def _has_own_decoding(self) -> bool:
        return any(map(self._overrides, _DECODERS))

    def _decodes_rows(self, method: str, reader: str) -> bool:
        if self._overrides(method):
            return True
        if self.changes_when_read:
            # Handing back stored values would make the two readers disagree.
            raise SchemaError(f"{type(self).__name__} needs {method}() to be read in {reader}")
        return False
