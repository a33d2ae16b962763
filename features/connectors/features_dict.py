"""Named features."""

from __future__ import annotations

import contextlib
import difflib
import functools
import operator
from collections.abc import Callable, ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Unpack

from ...records.errors import ExampleError, SchemaError, ValueAtError
from .. import hooks
from ..columns.allowance import one_batch
from ..columns.backends import named_ops
from ..columns.error_paths import map_values, under_key
from ..columns.types import Column
from ..connector import FeatureConnector
from ..connector_options import CommonOptions
from ..inputs.dict_rows import joined, transposed
from ..inputs.snapshots import Copier, copy_dict, deep_copy
from ..inputs.spellings import Spelling
from ..inputs.values import Table, Values, as_list, describe
from ..registry import register
from ..schema import layout
from ..schema.dtypes import Shape, as_dtype
from .tensor import Scalar

# Saving, comparing and sending a schema all recurse, and Python's stack holds no more.
_DEEPEST = 128
_PROBLEMS_SHOWN = 8


class UnknownFeatureError(SchemaError, KeyError):
    """No feature has the given name or path."""

    __str__ = Exception.__str__


def as_connector(declared: Any) -> FeatureConnector:
    """The connector that a bare dict or dtype stands for. A TFDS connector is converted."""
    if isinstance(declared, FeatureConnector):
        return declared
    if isinstance(declared, Mapping):
        return FeaturesDict(declared)
    if hasattr(declared, "get_serialized_info") and not isinstance(declared, type):
        return hooks.from_tfds(declared)
    if isinstance(declared, type) and issubclass(declared, FeatureConnector):
        raise SchemaError(f"{declared.__name__} is a class; call it: {declared.__name__}(...)")
    return Scalar(as_dtype(declared))


def nesting_depth(declared: Any) -> int:
    """How many dicts and Sequences the deepest feature is inside. Refuses too many."""
    level = [declared]
    for depth in range(_DEEPEST + 1):
        level = list({id(child): child for node in level for child in _children(node)}.values())
        if not level:
            return depth
    raise SchemaError(
        f"the features nest more than {_DEEPEST} deep, which cannot be stored; "
        "a name such as 'a/b' needs no nesting"
    )


def _children(node: Any) -> Iterable[Any]:
    if isinstance(node, Mapping | FeaturesDict):
        return node.values()
    inner = vars(node).get("feature") if isinstance(node, FeatureConnector) else None
    return () if inner is None or node.is_media else (inner,)


def dict_taken_by(feature: FeatureConnector) -> FeaturesDict | None:
    """The dict that `feature` is, or is a list of, if users' values reach it as they are."""
    while not feature._takes_other_values:
        if isinstance(feature, FeaturesDict):
            return feature
        if not isinstance(inner := vars(feature).get("feature"), FeatureConnector):
            break
        feature = inner
    return None


def did_you_mean(name: Any, known: Iterable[str]) -> str:
    """A hint for the end of a message, if `name` looks like a misspelling."""
    close = difflib.get_close_matches(str(name), list(known), n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""


@register
class FeaturesDict(FeatureConnector):
    """Features by name. An example is a dict with these keys; optional ones may be left out.

    A nested value may be given as `{"size": {"width": 3}}` or as `{"size/width": 3}`, whichever
    way it is declared.

    >>> features = FeaturesDict({"id": "int64", "size": {"height": "int32", "width": "int32"}})
    >>> features["size/width"]
    Scalar('int32')

    Args:
        feature_dict: Each name's connector. A bare dict or dtype stands for its connector.
    """

    def __init__(self, feature_dict: Mapping[str, Any], **common: Unpack[CommonOptions]) -> None:
        # A Sequence of dicts has `items` too, and taking them would drop the list.
        is_list = isinstance(feature_dict, FeatureConnector) and "feature" in vars(feature_dict)
        if is_list or not hasattr(feature_dict, "items"):
            raise SchemaError(f"expected a dict of features, found {describe(feature_dict)}")
        nesting_depth(feature_dict)
        self.feature_dict: dict[str, FeatureConnector] = {}
        for name, declared in feature_dict.items():
            if not isinstance(name, str) or not name or not _is_utf8(name):
                raise SchemaError(f"a feature's name must be text and not empty, found {name!r}")
            try:
                # A member of an enum would be spelled one way in keys, and another in JSON.
                self.feature_dict[str.__str__(name)] = as_connector(declared)
            except SchemaError as error:
                raise SchemaError(f"feature {name!r}: {error}") from None
        if common.get("axes") is not None:
            raise SchemaError("a FeaturesDict has no axes; name those of its features")
        super().__init__(**common)
        if not layout.stored_kinds(self.layout("")) and self.optional:
            raise SchemaError("an optional FeaturesDict needs at least one feature")
        for name, feature in self.items():
            if feature.optional and f"{name}.present" in self.feature_dict:
                raise SchemaError(f"the name '{name}.present' is needed for the mask of {name!r}")

    @property
    def shape(self) -> Any:
        """Each feature's shape."""
        return {name: feature.shape for name, feature in self.items()}

    @property
    def dtype(self) -> Any:
        """Each feature's dtype."""
        return {name: feature.dtype for name, feature in self.items()}

    def keys(self) -> KeysView[str]:
        """The names."""
        return self.feature_dict.keys()

    def values(self) -> ValuesView[FeatureConnector]:
        """The connectors."""
        return self.feature_dict.values()

    def items(self) -> ItemsView[str, FeatureConnector]:
        """The names with their connectors."""
        return self.feature_dict.items()

    def __iter__(self) -> Iterator[str]:
        return iter(self.feature_dict)

    def __len__(self) -> int:
        return len(self.feature_dict)

    def __contains__(self, name: object) -> bool:
        return name in self.feature_dict

    def __getitem__(self, path: str) -> Any:
        """The feature with this name, or at this path through dicts and Sequences."""
        if path in self.feature_dict:
            return self.feature_dict[path]
        paths = self._paths
        if not path or path not in paths:
            raise UnknownFeatureError(f"there is no feature {path!r}{did_you_mean(path, paths)}")
        return paths[path]

    @functools.cached_property
    def _paths(self) -> dict[str, FeatureConnector]:
        return dict(reversed(list(self.walk())))

    def __or__(self, other: FeaturesDict | Mapping[str, Any]) -> FeaturesDict:
        """Both sets of features. A name that both have is an error."""
        if not isinstance(other, FeaturesDict | Mapping):
            return NotImplemented
        if clashes := [name for name in other if name in self]:
            raise SchemaError(
                f"cannot merge features: both sides have {', '.join(map(repr, clashes))}"
            )
        return FeaturesDict({**self, **other}, **self._common_options())

    def __ror__(self, other: Mapping[str, Any]) -> FeaturesDict:
        return FeaturesDict(other) | self if isinstance(other, Mapping) else NotImplemented

    def walk(self, path: str = "") -> Iterator[tuple[str, FeatureConnector]]:
        yield path, self
        for name, feature in self.items():
            yield from feature.walk(layout.join_key(path, name))

    def undecoded(self) -> FeatureConnector:
        if not self.has_media:
            return self
        features = {name: feature.undecoded() for name, feature in self.items()}
        return FeaturesDict(features, **self._common_options())

    def finish_example_tf(self, example: Any) -> Any:
        return example | {name: f.finish_example_tf(example[name]) for name, f in self.items()}

    @functools.cached_property
    def _copiers(self) -> dict[str, Copier]:
        return {name: f._copier for name, f in self.items() if f._has_own_snapshot}

    def snapshot(self, value: Any) -> Any:
        if self._takes_other_values:
            return deep_copy(value)
        if type(value) is dict or isinstance(value, Mapping):
            return self._copy(value, self._copiers)
        if hasattr(value, "_asdict"):
            return self._copy(value._asdict(), self._copiers)
        return deep_copy(value)

    def _copy(self, given: Mapping[str, Any], copiers: Mapping[str, Copier]) -> dict[str, Any]:
        if copiers and self._spelling.may_differ(given):
            # Encoding refuses it again, and knows its path.
            with contextlib.suppress(ExampleError):
                given = self._spelling.respelled(given)
        return copy_dict(given, copiers)

    @functools.cached_property
    def _spelling(self) -> Spelling:
        groups = [name for name, feature in self.items() if dict_taken_by(feature) is not None]
        return Spelling(self.keys(), groups)

    @functools.cached_property
    def _names(self) -> tuple[str, ...]:
        return tuple(self)

    def _check_empty(self, given: Any, outer: Shape) -> None:
        if hasattr(given, "columns"):
            given = {name: [] for name in getattr(given, "column_names", given.columns)}
        if self._overrides("encode_example") or not isinstance(given, Mapping) or not given:
            return
        given = self._spelling.respelled(given)
        self._check_keys(given)
        for name, column in given.items():
            with under_key(name):
                if column is None and name in self._required:
                    raise ExampleError(f"expected a list or an array, found {describe(None)}")
                self[name]._check_empty(column, outer)

    def _layout(self, key: str) -> layout.Node:
        return layout.Group({n: f.layout(layout.join_key(key, n)) for n, f in self.items()})

    def _to_stored(self, values: Values) -> Column:
        columns = self.columns_of(self.encode_column(values))
        return self._each(lambda name, feature: feature.to_stored(columns[name]))

    @one_batch()
    def _from_stored(self, column: Column, tf: bool) -> Column:
        assert isinstance(column, dict)

        def read(name: str, feature: FeatureConnector) -> Column:
            with named_ops(name) if tf else contextlib.nullcontext():
                return feature.from_stored(column[name], tf=tf)

        return self._decoded(self._each(read), tf)

    def _each(self, convert: Callable[[str, FeatureConnector], Column]) -> dict[str, Column]:
        columns = {}
        for name, feature in self.items():
            try:
                columns[name] = convert(name, feature)
            except ValueAtError as error:
                error.path = (name, *error.path)
                raise
        return columns

    def columns_of(self, values: Values) -> Mapping[str, Values]:
        """One column for each feature, from a column of dicts."""
        if not len(values):
            return {name: [] for name in self}
        if isinstance(values, Table):
            return self._columns_of_table(values)
        rows, names = as_list(values), self._names
        if (columns := transposed(rows, names)) is not None:
            return columns
        if operator.countOf(map(type, rows), dict) < len(rows):
            return self.columns_of(map_values(self._checked_dict, rows))
        if any(map(self._spelling.may_differ, rows)):
            rows = map_values(self._spelling.respelled, rows)
        # A row laid over the blank one has every key in order, and unexpected ones after them.
        filled = joined(map(dict.values, map(dict.fromkeys(names).__or__, rows)))
        lacks_one = self._required and not all(map(self._required.issubset, rows))
        if lacks_one or len(filled) > len(rows) * len(names):
            map_values(self._check_keys, rows)
        return {name: filled[at :: len(names)] for at, name in enumerate(names)}

    def _columns_of_table(self, table: Table) -> Mapping[str, Values]:
        given, count = table.columns, table.count
        if self._spelling.may_differ(given):
            if self._spelling.needs_rows(given):
                return self.columns_of(as_list(table))
            columns = self._spelling.respelled(given).items()
            given = {name: Table(c, count) if type(c) is dict else c for name, c in columns}
        self._check_keys(given)
        return {name: given[name] if name in given else [None] * count for name in self}

    @functools.cached_property
    def _required(self) -> frozenset[str]:
        return frozenset(name for name, feature in self.items() if not feature.optional)

    def _checked_dict(self, row: Any) -> dict[str, Any]:
        if hasattr(row, "_asdict"):
            return dict(row._asdict())
        if not isinstance(row, Mapping):
            raise ExampleError(f"expected a dict with the keys {list(self)}, found {describe(row)}")
        return dict(row)

    def _check_keys(self, given: Mapping[str, Any]) -> None:
        missing = [name for name in self if name in self._required and name not in given]
        unexpected = [name for name in given if name not in self]
        if not missing and not unexpected:
            return
        absent = [name for name in self if name not in given]
        problems = [f"missing key {name!r}" for name in missing[:_PROBLEMS_SHOWN]]
        problems += [
            f"unexpected key {name!r}{did_you_mean(name, absent)}"
            for name in unexpected[: _PROBLEMS_SHOWN - len(problems)]
        ]
        more = len(missing) + len(unexpected) - len(problems)
        raise ExampleError("; ".join(problems) + (f"; and {more} more" if more else ""))


def _is_utf8(name: str) -> bool:
    return name.encode(errors="replace").decode() == name
