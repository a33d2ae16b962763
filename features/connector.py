"""The base of every feature, and the walk that takes columns through nested ones."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import numpy as np

from ..records.errors import ExampleError, MismatchError, SchemaError
from . import hooks, registry
from .columns.backends import NUMPY, TENSORFLOW
from .columns.error_paths import among_present, map_values
from .columns.to_batch import to_single
from .columns.to_examples import to_examples
from .columns.types import Column, Masked, count_rows, slice_rows, stack_arrays
from .connector_options import Declaration
from .example_codec import Serializing
from .inputs.check_level import warn_once
from .inputs.missing import is_missing
from .inputs.scalars import cast_exactly
from .inputs.snapshots import Copier, deep_copy
from .inputs.tensors import check_empty_shape
from .inputs.values import Values, as_list, without_missing
from .schema import layout
from .schema.dtypes import Shape, fits
from .schema.layout import Node
from .schema.to_source import source_of
from .tf.map_rows import stack_rows

_DECODERS = ("decode_example_np", "decode_example", "decode_column", "decode_column_tf")


class FeatureConnector(Declaration, Serializing):
    """Says what one feature accepts, how it is stored, and what readers return.

    A connector of your own names the connector that it is stored as, and converts to it:

    >>> from recordloom import features as F
    >>> @F.register
    ... class Percent(F.FeatureConnector):
    ...     storage = F.Scalar("float32")
    ...     def encode_example(self, value):
    ...         return float(value.removesuffix("%")) / 100
    >>> features = F.FeaturesDict({"shares": F.Sequence(Percent())})
    >>> features.deserialize_example_np(features.serialize_example({"shares": ["25%", "50%"]}))
    {'shares': array([0.25, 0.5 ], dtype=float32)}

    To return something other than the stored value, also give `shape`, `dtype`,
    `decode_example_np` and `decode_example`. For speed, override the `*_column` methods instead,
    which convert many values at once. Keep each constructor argument in an attribute of the same
    name, and call `super().__init__` last: the connector then prints, compares and saves.

    Args:
        optional: Whether a value may be missing.
        doc: What the feature means.
        element: What its values are, from `recordloom.features.elements`.
        axes: What each axis of one value is.
    """

    storage: FeatureConnector
    is_media: ClassVar[bool] = False
    # Set on connectors that came from TFDS: a check that TFDS does not make then only warns.
    _lenient = False
    # Set on what `undecoded` gives: the connector that it stands for.
    _decoding_form: FeatureConnector | None = None
    # Whether an array that is written must have the shape that is read.
    _takes_its_shape: ClassVar[bool] = False

    # What readers return.

    @property
    def shape(self) -> Shape:
        """The shape of one value as it is read, with None where a size varies."""
        return self.storage.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype of a value as it is read; `object` for strings."""
        return self.storage.dtype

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

    # Conversion of many values. By default, each applies the method for one, if it is overridden.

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
        return getattr(type(self), method) is not getattr(FeatureConnector, method)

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

    # The walk. Only containers and `Tensor` override the inner steps.

    def layout(self, key: str) -> Node:
        """Where this feature's values stand in an Example, under `key`."""
        node = self._layout(key)
        return layout.optional(key, node, self._omits_missing_key) if self.optional else node

    def to_stored(self, values: Values) -> Column:
        """Validates users' values, and gives the column that `layout` describes."""
        if not self.optional:
            return self._to_stored(values)
        values, present = without_missing(values)
        with among_present(present):
            return Masked(self._to_stored(values), present)

    def from_stored(self, column: Column, *, tf: bool = False) -> Column:
        """The column that readers return, from the one that `layout` describes."""
        if not self.optional:
            return self._from_stored(column, tf)
        assert isinstance(column, Masked)
        with among_present(column.present):
            return Masked(self._from_stored(column.values, tf), column.present)

    def _object_to(self, error: ExampleError, what: str) -> None:
        """Refuses a value that could be stored as it is, unless TFDS's rules apply."""
        if not self._lenient:
            raise error
        warn_once(f"{what} is stored as it was given, as TFDS would store it")

    def _check_empty(self, given: Any, outer: Shape) -> None:
        """Checks what stands for a list of no values, under lists of the sizes `outer`."""
        if self._takes_its_shape and not self._overrides("encode_example"):
            check_empty_shape(given, (*outer, *self.shape))

    @property
    def _omits_missing_key(self) -> bool:
        return False

    def _layout(self, key: str) -> Node:
        return self.storage.layout(key)

    def _to_stored(self, values: Values) -> Column:
        return self.storage.to_stored(self.encode_column(values))

    def _from_stored(self, column: Column, tf: bool) -> Column:
        return self._decoded(self.storage.from_stored(column, tf=tf), tf)

    def _decoded(self, stored: Column, tf: bool) -> Column:
        if not self.changes_when_read:
            return stored
        return self.decode_column_tf(stored) if tf else self.decode_column(stored)

    def walk(self, path: str = "") -> Iterator[tuple[str, FeatureConnector]]:
        """This connector and every one declared inside it, each with its path."""
        yield path, self

    @functools.cached_property
    def has_media(self) -> bool:
        """Whether any value is an image, a clip or the like."""
        stored_as = (getattr(feature, "storage", None) for _, feature in self.walk())
        return any(feature.is_media for _, feature in self.walk()) or any(
            storage is not None and storage.has_media for storage in stored_as
        )

    @functools.cached_property
    def _is_thread_safe(self) -> bool:
        """Whether threads may decode with it at once. Only the built-in connectors promise it."""
        return all(
            (registry.is_built_in(type(feature)) or not feature._has_own_decoding)
            and (not hasattr(feature, "storage") or feature.storage._is_thread_safe)
            for _, feature in self.walk()
        )

    def undecoded(self) -> FeatureConnector:
        """The connector that reads the same records, but leaves media as the stored bytes."""
        if not self.is_media:
            return self
        plain = self.storage.undecoded().replace(optional=self.optional, doc=self.doc)
        plain._decoding_form = self
        return plain

    def _as_optional(self) -> FeatureConnector:
        # A subclass may have a constructor of its own, which `replace` could not call.
        other = copy.copy(self)
        other.optional = True
        return self if self.optional else other

    # Copies of users' values; `snapshots` says why.

    def snapshot(self, value: Any) -> Any:
        """A copy of a user's value that stays as it is until it is encoded."""
        return self.storage._copier(value) if self._leaves_it_to_storage else deep_copy(value)

    def snapshot_all(self, values: Iterable[Any]) -> Any:
        """The snapshots of a list or an iterator of values, in a form that a Sequence takes."""
        if self._has_own_snapshot or not isinstance(values, (list, tuple)):
            return list(map(self._copier, values))
        return deep_copy(values)

    @functools.cached_property
    def _copier(self) -> Copier:
        """Does what `snapshot` does, and takes a missing value too."""
        if not self._has_own_snapshot:
            return deep_copy
        return self._snapshot_if_present if self.optional else self.snapshot

    def _snapshot_if_present(self, value: Any) -> Any:
        return deep_copy(value) if is_missing(value) else self.snapshot(value)

    @functools.cached_property
    def _has_own_snapshot(self) -> bool:
        return type(self).snapshot is not FeatureConnector.snapshot or self._leaves_it_to_storage

    @functools.cached_property
    def _leaves_it_to_storage(self) -> bool:
        passes_on = hasattr(self, "storage") and not self._takes_other_values
        return passes_on and self.storage._has_own_snapshot

    @functools.cached_property
    def _takes_other_values(self) -> bool:
        """Whether users' values are converted before the connectors inside see them."""
        return self._overrides("encode_example") or self._overrides("encode_column")

    # Other forms of the connector itself.

    def to_config(self) -> dict[str, Any]:
        """This connector as JSON, which `from_config` reads."""
        return registry.to_config(self)

    def _stand_in(self) -> FeatureConnector:
        parent = next(kind for kind in type(self).__mro__ if registry.is_built_in(kind))
        if parent is FeatureConnector:
            return self.storage.replace(optional=True) if self.optional else self.storage
        plain: FeatureConnector = object.__new__(parent)
        vars(plain).update(self.__getstate__())
        return plain

    def to_tfds(self) -> Any:
        """The nearest TFDS connector that reads the same records."""
        return hooks.to_tfds(self)

    def __repr__(self) -> str:
        return source_of(self, abridge=True)

    def _repr_html_(self) -> str:
        return hooks.to_html(self)
