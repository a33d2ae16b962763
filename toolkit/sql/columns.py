"""The columns that an expression names, and their values in some records."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ..features import FeatureConnector, Scalar
from ..features.columns.backends import NUMPY
from ..features.columns.to_arrow import to_arrow
from ..features.columns.types import Column, pick
from ..features.connectors.features_dict import did_you_mean
from ..features.deferred import to_stored
from ..features.stored_values import stored_values
from ..pipelines.feature_paths import paths_of
from ..pipelines.steps.view import View
from ..pipelines.stored_scan import for_stored_columns
from ..records.record_batch import Records
from ..report.stats.fields import Field, Kind, fields_of
from .database import Node, QueryError, nodes_in, string_in
from .measures import depth_of, measures_of

# What every example has beside its features. A feature of the same name comes first.
INDEX, RECORD, DAMAGE = "index", "record", "damage"
_NAMES = "names"
_LOGIC = ("CONJUNCTION_AND", "CONJUNCTION_OR", "OPERATOR_NOT", "CASE_EXPR")
_EQUALITIES = ("COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_IN", "COMPARE_NOT_IN")
_MEMBERSHIPS = ("contains", "list_contains", "list_has")


@dataclass(frozen=True)
class Reference:
    """A feature or a built-in column, perhaps with its classes' names or as one of its measures."""

    path: str
    form: str = ""


def built_in(name: str, taken: set[str]) -> str:
    """What a built-in column is called beside features at these paths."""
    return built_in(f"_{name}", taken) if name in taken else name


class Columns:
    """Finds what expressions name, and reads only that.

    Args:
        view: Reads the records, and leaves their media undecoded.
        features: Those of the view, perhaps with names for more classes.

    Attributes:
        used: The name that each column has in the table that DuckDB is given.
    """

    def __init__(self, view: View, features: FeatureConnector) -> None:
        self._view = view
        self._keys = {path: found.keys for path, found in paths_of(features).items()}
        self._fields = {field.path: field for field in fields_of(features)}
        self._built_in = {built_in(name, {*self._keys}): name for name in (INDEX, RECORD, DAMAGE)}
        for path, name in self._built_in.items():
            if name == RECORD:
                self._fields[path] = Field((path,), Scalar(bytes), Kind.BYTES, (), False)
        self._known = [*self._keys, *self._built_in]
        self.used: dict[Reference, str] = {}

    @property
    def names_damage(self) -> bool:
        """Whether an expression asks about records that cannot be read."""
        return any(self._built_in.get(reference.path) == DAMAGE for reference in self.used)

    def bind(self, expression: Node) -> None:
        """Points an expression at the table's columns.

        A class label is its number, but its name in a comparison that holds a string.
        """
        lambdas = (node["lhs"] for node in nodes_in(expression) if node.get("class") == "LAMBDA")
        own = {node["column_names"][0].lower() for node in _references(list(lambdas))}
        for comparison in _comparisons(expression):
            wants_names = _holds_a_string(comparison)
            for node in nodes_in(comparison):
                self._check_classes(node)
            for node in _references(comparison):
                if node["column_names"][0].lower() not in own or self._is_argument(
                    node, expression
                ):
                    node["column_names"] = self._bound(node["column_names"], wants_names)

    def _is_argument(self, reference: Node, expression: Node) -> bool:
        """Whether a name that some lambda has for a parameter stands outside all lambdas."""
        lambdas = [node for node in nodes_in(expression) if node.get("class") == "LAMBDA"]
        return not any(node is reference for node in nodes_in(lambdas))

    def _find(self, words: list[str]) -> tuple[str, list[str]] | None:
        """The longest path that dotted words start with, and the words after it."""
        for length in range(len(words), 0, -1):
            path = "/".join(words[:length])
            alike = [known for known in self._known if known.lower() == path.lower()]
            if alike:
                return path if path in alike else alike[0], words[length:]
        return None

    def _bound(self, words: list[str], wants_names: bool) -> list[str]:
        if (found := self._find(words)) is None:
            if words[0].lower() in ("current_date", "current_timestamp"):
                return words
            path = "/".join(words)
            hint = did_you_mean(path, self._known) or "; a text goes in single quotes"
            raise QueryError(f"there is no feature {path!r}{hint}")
        path, rest = found
        form = _NAMES if wants_names and any(self._labels_under(path)) else ""
        if rest:
            known = measures_of(self._fields[path]) if path in self._fields else {}
            if rest[0].lower() in known:
                form, rest = rest[0].lower(), rest[1:]
            elif known or path not in self._fields:
                missing = "/".join(words)
                hint = (
                    f"; it has {', '.join(known)}" if known else did_you_mean(missing, self._known)
                )
                raise QueryError(f"{path!r} has no {rest[0]!r}{hint}")
        reference = Reference(path, form)
        if reference not in self.used:
            # DuckDB takes names that differ only in case for the same.
            taken = {name.lower() for name in self.used.values()}
            name = f"{path}.{form}" if form else path
            while name.lower() in taken:
                name += "_"
            self.used[reference] = name
        return [self.used[reference], *rest]

    def _labels_under(self, path: str) -> Iterator[Field]:
        for field in self._fields.values():
            if field.kind is Kind.LABEL and f"{field.path}/".startswith(f"{path}/"):
                yield field

    def _check_classes(self, node: Node) -> None:
        """Refuses a misspelt class, which would quietly match nothing."""
        if node.get("type") not in _EQUALITIES and node.get("function_name") not in _MEMBERSHIPS:
            return
        operands = node.get("children") or [a["expression"] for a in node.get("arguments", [])]
        operands = operands or [node["left"], node["right"]]
        found = (self._find(each["column_names"]) for each in operands if "column_names" in each)
        for field in (self._fields.get(each[0]) for each in found if each and not each[1]):
            if field is None or field.kind is not Kind.LABEL:
                continue
            if "function_name" in node and not field.shape:
                continue  # This looks for a part of the name.
            names = getattr(field.feature, "names", None) or []
            for text in filter(None, map(string_in, operands)):
                if names and text not in names and text != field.class_name(-1):
                    hint = did_you_mean(text, names)
                    raise QueryError(f"{field.path!r} has no class {text!r}{hint}")

    @functools.cached_property
    def view(self) -> View:
        """Reads what the expressions that have been bound need."""
        paths = frozenset(used.path for used in self.used if used.path in self._keys)
        return for_stored_columns(self._view if self.names_damage else self._view.narrowed(paths))

    def read(self, records: Records) -> dict[str, Any]:
        """The Arrow array of each column but the index. Raises a `RecordError` for a bad record."""

        def arrays(features: FeatureConnector, column: Column) -> dict[str, Any]:
            values = stored_values(features, to_stored(features, column))
            paths = {used.path for used in self.used if used.path in self._keys}
            return {p: to_arrow(pick(values, self._keys[p], NUMPY), len(records)) for p in paths}

        is_needed = self.names_damage or any(used.path in self._keys for used in self.used)
        stored = self.view.finished(arrays, records) if is_needed else {}
        columns = {}
        for reference, name in self.used.items():
            if (kind := self._built_in.get(reference.path)) is None:
                columns[name] = self._in_form(reference, stored[reference.path])
            elif kind == RECORD:
                columns[name] = self._in_form(reference, records.to_arrow())
            elif kind == DAMAGE:
                columns[name] = pa.nulls(len(records), pa.string())
        return columns

    def name_of(self, kind: str) -> str | None:
        """The name of a built-in column in the table, if it is used."""
        names = (name for used, name in self.used.items() if self._built_in.get(used.path) == kind)
        return next(names, None)

    def _in_form(self, reference: Reference, array: Any) -> Any:
        if reference.form == _NAMES:
            return self._with_names(array, reference.path)
        if not reference.form:
            return _inside_lists(array, None, lambda values: values)
        field = self._fields[reference.path]
        return _inside_lists(array, depth_of(field), measures_of(field)[reference.form])

    def _with_names(self, array: Any, path: str) -> Any:
        def named(values: Any) -> Any:
            if pa.types.is_struct(values.type) and values.type.num_fields:
                keys = [member.name for member in values.type]
                members = [self._with_names(values.field(key), f"{path}/{key}") for key in keys]
                return pa.StructArray.from_arrays(members, keys, mask=values.is_null())
            if (field := self._fields.get(path)) is None or field.kind is not Kind.LABEL:
                return values
            codes = values.dictionary_encode()
            names = pa.array(map(field.class_name, codes.dictionary.to_pylist()), pa.string())
            return names.take(codes.indices)

        return _inside_lists(array, None, named)


def _inside_lists(array: Any, depth: int | None, convert: Callable[[Any], Any]) -> Any:
    """Converts what lies inside so many levels of lists, or inside all.

    Lists of a fixed size become plain ones, which more of DuckDB's functions take.
    """
    is_list = pa.types.is_large_list(array.type) or pa.types.is_fixed_size_list(array.type)
    if depth == 0 or not is_list:
        return convert(array)
    lists = array.cast(pa.large_list(array.type.value_type))
    inner = _inside_lists(lists.values, depth and depth - 1, convert)
    return pa.LargeListArray.from_arrays(lists.offsets, inner, mask=lists.is_null())


def _references(tree: Any) -> list[Node]:
    return [node for node in nodes_in(tree) if node.get("class") == "COLUMN_REF"]


def _comparisons(tree: Any) -> Iterator[Node]:
    """The parts of an expression that AND, OR, NOT and CASE join."""
    if isinstance(tree, dict) and "class" in tree and tree["type"] not in _LOGIC:
        yield tree
    elif isinstance(tree, dict | list):
        for part in tree.values() if isinstance(tree, dict) else tree:
            yield from _comparisons(part)


def _holds_a_string(tree: Node) -> bool:
    """The keys in `box.name` and `box['name']` do not count."""
    nodes = list(nodes_in(tree))
    keys = [
        n["children"][-1] for n in nodes if n.get("type") in ("STRUCT_EXTRACT", "ARRAY_EXTRACT")
    ]
    return any(string_in(n) is not None and not any(n is key for key in keys) for n in nodes)
