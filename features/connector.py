"""The base of every feature."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypedDict

import numpy as np

from ..records.errors import ExampleError, MismatchError, SchemaError
from . import layout
from .backends import TENSORFLOW
from .batching import to_single
from .checks import warn_once
from .columns import Column, Masked, slice_rows, stack_arrays
from .display import Displayable
from .dtypes import Shape, dtype_name, fits
from .elements import AxisType, ElementType, as_axes
from .examples import to_examples
from .inputs import Values, among_present, as_list, map_values, without_missing
from .layout import Node
from .serializing import Serializing
from .snapshots import deep_copy, watching, with_scalars_copied
from .tensor_values import check_empty_shape
from .tf_rows import count_rows, stack_rows


@dataclass(frozen=True)
class Documentation:
    """What a feature means, and in words the range of its values."""

    desc: str | None = None
    value_range: str | None = None


class CommonOptions(TypedDict, total=False):
    """The keyword arguments that every connector takes."""

    optional: bool
    doc: str | Documentation | None
    element: ElementType | None
    axes: Sequence[str | AxisType] | None


class FeatureConnector(Serializing, Displayable):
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
    # Whether an array that is written must have the shape that is read.
    _takes_its_shape: ClassVar[bool] = False

    def __init__(
        self,
        *,
        optional: bool = False,
        doc: str | Documentation | None = None,
        element: ElementType | None = None,
        axes: Sequence[str | AxisType] | None = None,
    ) -> None:
        if not isinstance(optional, bool):
            raise SchemaError(f"optional must be True or False, not {optional!r}")
        if element is not None and not isinstance(element, ElementType):
            raise SchemaError(f"element must be an instance of an ElementType, not {element!r}")
        self.optional = optional
        self.doc = _as_documentation(doc)
        self._element = element
        self._axes = None if axes is None else as_axes(axes)
        if self._axes is not None and len(self._axes) != len(self.shape):
            raise SchemaError(f"{len(self._axes)} axes are named for the shape {self.shape}")

    # What readers return.

    @property
    def shape(self) -> Shape:
        """The shape of one value as it is read, with None where a size varies."""
        return self.storage.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype of a value as it is read; `object` for strings."""
        return self.storage.dtype

    @property
    def element(self) -> ElementType | None:
        """What the values are, as declared or as follows from the connector."""
        return self._implied_element() if self._element is None else self._element

    @property
    def axes(self) -> tuple[AxisType, ...] | None:
        """What each axis of one value is, as declared or as follows from the connector."""
        return self._implied_axes() if self._axes is None else self._axes

    def _implied_element(self) -> ElementType | None:
        return None

    def _implied_axes(self) -> tuple[AxisType, ...] | None:
        return None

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
        rows = to_examples(stored, 0)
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

        return stack_rows(row, count_rows(stored), self.shape, self.dtype)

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
        return array

    def _object_to(self, error: ExampleError, what: str) -> None:
        """Refuses a value that could be stored as it is, unless TFDS's rules apply."""
        if not self._lenient:
            raise error
        warn_once(f"{what} is stored as it was given, as TFDS would store it")

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(FeatureConnector, method)

    @functools.cached_property
    def changes_when_read(self) -> bool:
        """Whether readers convert the stored values."""
        return any(map(self._overrides, _DECODERS))

    def _decodes_rows(self, method: str, reader: str) -> bool:
        if self._overrides(method):
            return True
        if self.changes_when_read:
            # Handing back stored values would make the two readers disagree.
            raise SchemaError(f"{type(self).__name__} needs {method}() to be read in {reader}")
        return False

    # The walk through nested connectors. Only containers and `Tensor` override the inner steps.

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
        with among_present(column.present):
            return Masked(self._from_stored(column.values, tf), column.present)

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

    def undecoded(self) -> FeatureConnector:
        """The connector that reads the same records, but leaves media as the stored bytes."""
        if not self.is_media:
            return self
        return self.storage.undecoded().replace(optional=self.optional, doc=self.doc)

    @property
    def is_scalar(self) -> bool:
        """Whether a user's value is one number or string, and so needs no snapshot."""
        return False

    def snapshot(self, value: Any) -> Any:
        """A copy of a user's value that stays as it is until it is encoded."""
        return deep_copy(value)

    def snapshot_all(self, values: Iterable[Any]) -> list[Any]:
        """The snapshot of each value."""
        if isinstance(values, Iterator):
            # It may change an item before it gives the next, and there is no second look.
            return [with_scalars_copied(self.snapshot(value)) for value in values]
        return list(map(self.snapshot, values))

    def snapshotter(self) -> Callable[[Any], Any]:
        """What takes the snapshots of one stream of examples."""
        return watching(self.snapshot)

    # A connector is a plain value, made of its constructor's arguments.

    def options(self) -> dict[str, Any]:
        """The arguments that make this connector again, leaving out defaults."""
        options = {}
        for name, default in _parameters(type(self)).items():
            if name not in CommonOptions.__annotations__:
                if not hasattr(self, name):
                    raise SchemaError(
                        f"{type(self).__name__} must keep its argument {name!r} in an attribute "
                        "of that name, or override options()"
                    )
                value = getattr(self, name)
                if not _is_default(value, default):
                    options[name] = value
        return options | self._common_options()

    def _common_options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"optional": True} if self.optional else {}
        if self.doc != Documentation():
            options["doc"] = self.doc if self.doc.value_range else self.doc.desc
        if self.element != self._implied_element():
            options["element"] = self.element
        if self.axes != self._implied_axes():
            options["axes"] = self.axes
        return options

    def replace(self, **changes: Any) -> Self:
        """A copy with some constructor arguments changed."""
        return type(self)(**(self.options() | changes))

    def to_config(self) -> dict[str, Any]:
        """This connector as JSON, which `from_config` reads."""
        from .registry import to_config

        return to_config(self)

    def to_tfds(self) -> Any:
        """The nearest TFDS connector that reads the same records."""
        from .tfds import to_tfds

        return to_tfds(self)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, FeatureConnector):
            return NotImplemented
        return type(self) is type(other) and _comparable(self) == _comparable(other)

    def __hash__(self) -> int:
        return hash((type(self), self.optional))

    def __repr__(self) -> str:
        from .printing import source_of

        return source_of(self, abridge=True)

    def __getstate__(self) -> dict[str, Any]:
        # Cached values may hold functions, and are quick to make again.
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), functools.cached_property)
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)


_DECODERS = ("decode_example_np", "decode_example", "decode_column", "decode_column_tf")


def _as_documentation(doc: Any) -> Documentation:
    if doc is None or isinstance(doc, str):
        return Documentation(doc or None)
    if not hasattr(doc, "desc"):
        raise SchemaError(f"doc must be text or a Documentation, not {doc!r}")
    return Documentation(doc.desc or None, doc.value_range or None)


@functools.cache
def _parameters(connector: type) -> dict[str, Any]:
    return {
        name: parameter.default
        for name, parameter in inspect.signature(connector).parameters.items()
        if parameter.kind is not parameter.VAR_KEYWORD
    }


def _is_default(value: Any, default: Any) -> bool:
    if default is inspect.Parameter.empty:
        return False
    if isinstance(value, np.dtype):
        return isinstance(default, type | np.dtype | str) and value == default
    return not isinstance(value, np.ndarray) and bool(value == default)


def _comparable(connector: FeatureConnector) -> dict[str, Any]:
    # NumPy holds that a dtype equals None, and compares arrays entry by entry.
    def plain(value: Any) -> Any:
        if isinstance(value, np.dtype):
            return dtype_name(value)
        return value.tolist() if isinstance(value, np.ndarray) else value

    return {name: plain(value) for name, value in connector.options().items()}
