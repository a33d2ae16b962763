"""Adding and replacing features with a user's function."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ...features import FeatureConnector, FeaturesDict, Sequence
from ...features.columns.backends import NUMPY
from ...features.columns.error_paths import among_rows, under_key
from ...features.columns.to_examples import to_examples
from ...features.columns.types import Column, concatenate, slice_rows, take_rows
from ...features.connectors.features_dict import did_you_mean
from ...features.deferred import Files, as_deferred, column_of_values, leafwise
from ...features.inputs.values import Table, Values, as_values, describe
from ...features.padded_input import without_filler
from ...features.schema.layout import join_key
from ...features.stored_marks import has_custom_conversion
from ...records.arguments import as_count, as_flag
from ...records.buffers import Positions
from ...records.errors import ExampleError, UsageError
from ...records.record_batch import Records
from ..decoded_size import DECODED_BYTES, Growth, grows_when_decoded, when_decoded, when_made
from ..feature_paths import overlaps, paths_of
from ..sources.combined import back_in_order, grouped
from .place_feature import beside, placed, with_declared
from .row_function import BadResultError, RowFunction, generators
from .select import pruned, pruned_column
from .step import Paths, Step

# How many examples a function is run on before the first is used.
_EXAMPLES_AT_ONCE, _BATCH_AT_ONCE = 512, 8192
# Where the features do not bound what it makes, it is run on this many times fewer.
_CAUTION = 8
_SEEDS = 1 << 64


class Map(Step):
    """Puts what a function returns in the example.

    Args:
        declared: By path, the features that the function adds, or replaces with another kind.
        marks_at: The place of the marks that give each record's row and salt.
    """

    operation = "map"

    def __init__(
        self,
        before: FeaturesDict,
        function: RowFunction,
        declared: Any,
        *,
        random: bool,
        seed: int | None,
        marks_at: int,
    ) -> None:
        self._function, self._marks_at = function, marks_at
        self.inputs = tuple(function.inputs)
        self.is_random = as_flag("random", random)
        if seed is not None and not self.is_random:
            raise UsageError("seed does nothing alone; add random=True")
        self._seed = (as_count("seed", seed or 0, 0) % _SEEDS, marks_at)
        self.features, self._declared = with_declared(before, declared)
        self._kept, self.decodes = self.features, grows_when_decoded(function.given)
        self._found = paths_of(self.features)
        self._beside = beside(before, self._declared)
        # What the function neither sees nor declares stays, so it need not run for that.
        paths = [*self._declared, *function.inputs] if self._declared else [""]
        changed = {self._found[p].keys[0] if p in self._found else p for p in paths}
        self._changeable = frozenset(self.features.keys() if "" in changed else changed)  # type: ignore[attr-defined]

    def narrowed(self, wanted: Paths) -> tuple[Step | None, Paths]:
        if not any(overlaps(name, wanted) for name in self._changeable):
            return None, wanted
        step = copy.copy(self)
        step._kept = pruned(self.features, wanted)
        return step, wanted.union(self._function.inputs, self._beside)

    def weights(self, records: Records) -> Positions:
        return self._growth.of(records.lengths)

    @functools.cached_property
    def _growth(self) -> Growth:
        rows = _BATCH_AT_ONCE if self._function.batched else _EXAMPLES_AT_ONCE
        made = [self._found[path].feature for path in self._declared]
        if not all(map(_has_fixed_size, made)) or (not made and self.features.has_media):
            rows //= _CAUTION
        sizes = (
            when_decoded(FeaturesDict({"made": f})) + when_made(f.shape, f.dtype) for f in made
        )
        return sum(sizes, Growth(DECODED_BYTES // rows))

    def apply(self, column: Column, records: Records) -> Column:
        rows, salts = (records.marks(self._marks_at + n) for n in (0, 1))
        if not len(rows):
            return self._with_values(column, rows, {path: [] for path in self._declared})
        function = self._function
        arguments = function.arguments(column)
        random = [generators(self._seed, rows, salts)] if self.is_random else []
        if not function.batched:
            results = function.on_examples(arguments, rows, self._kept_result, *random)
            return self._with_results(column, rows, results)
        if not self.is_random:
            return self._with_batch(column, rows, function.on_batch(arguments, rows))
        # What one generator gave for many rows would depend on where the batch was cut.
        parts = []
        for at, generator in enumerate(random[0]):
            row = np.array([at])
            with among_rows(row):
                result = function.on_batch(
                    slice_rows(arguments, at, at + 1, NUMPY), rows[row], generator
                )
                parts.append(self._with_batch(take_rows(column, row), rows[row], result))
        return concatenate(parts)

    def _kept_result(self, result: Any) -> dict[str, Any]:
        """A copy of each value in one example's result, by path. The function may reuse them."""
        if type(result) is not dict and not isinstance(result, Mapping):
            raise BadResultError(f"expected a dict of features, found {_described(result)}")
        copiers = self._copiers
        try:
            return {name: copiers[name](value) for name, value in result.items()}
        except KeyError:
            return {p: self._found[p].feature._copier(v) for p, v in self._by_path(result, "")}

    @functools.cached_property
    def _copiers(self) -> dict[str, Callable[[Any], Any]]:
        """For the names that need no closer look."""
        features: Any = self.features
        plain = (n for n in self._changeable if n in features and not _members(features[n]))
        return {name: features[name]._copier for name in plain}

    def _by_path(self, result: Mapping[Any, Any], above: str) -> Iterator[tuple[str, Any]]:
        """A dict that gives only some of a feature's members leaves the others as they are."""
        for name, value in result.items():
            path = join_key(above, str(name))
            found = self._found.get(path)
            members = value.columns if isinstance(value, Table) else value
            if isinstance(members, Mapping) and path not in self._declared:
                is_part = (
                    not self._is_whole(path, members) if found else overlaps(path, self._found)
                )
                if is_part:
                    yield from self._by_path(members, path)
                    continue
            if found is None or found.keys[0] not in self._changeable:
                hint = "" if found else did_you_mean(path, self._found)
                raise BadResultError(
                    f"the key {path!r} is not declared{hint}; name it in features=, as in "
                    f"features={{{path!r}: {'dataset.features[...]' if found else 'a connector'}}}"
                )
            yield path, value

    def _is_whole(self, path: str, given: Mapping[Any, Any]) -> bool:
        for name in _members(self._found[path].feature):
            below = join_key(path, name)
            inner = given.get(name)
            inner = inner.columns if isinstance(inner, Table) else inner
            is_part = isinstance(inner, Mapping) and below not in self._declared
            if name not in given or (is_part and not self._is_whole(below, inner)):  # type: ignore[arg-type]
                return False
        return True

    def _with_results(self, column: Column, rows: Positions, results: list[Any]) -> Column:
        """Rows whose results have the same paths are put in place together."""
        kinds: dict[tuple[str, ...], int] = {}
        owners = [kinds.setdefault(tuple(result), len(kinds)) for result in results]
        if len(kinds) == 1:
            return self._with_values(column, rows, {p: [r[p] for r in results] for p in results[0]})
        parts, places = [], []
        for _, at in grouped(np.array(owners)):
            with among_rows(at):
                own = [results[row] for row in at.tolist()]
                parts.append(self._with_results(take_rows(column, at), rows[at], own))
            places.append(at)
        return take_rows(concatenate(parts), back_in_order(places))

    def _with_batch(self, column: Column, rows: Positions, result: Any) -> Column:
        with self._function.checking_results(rows):
            is_table = isinstance(result, Mapping) or hasattr(result, "columns")
            if isinstance(result, Mapping):
                result = without_filler(self.features, result)
            table = as_values(result) if is_table else None
            if not isinstance(table, Table):
                raise ExampleError(f"expected a dict of columns, found {_described(result)}")
            if table.columns and table.count != len(rows):
                raise ExampleError(
                    f"a batch of {len(rows):,} examples gave {table.count:,} rows; map keeps the "
                    "rows, so remove them with filter"
                )
            # The function may refill its arrays for the next batch.
            values = {path: copy.deepcopy(v) for path, v in self._by_path(table.columns, "")}
        return self._with_values(column, rows, values)

    @functools.cached_property
    def _converting(self) -> frozenset[str]:
        """What the function is given in another form than it would have to return."""
        return frozenset(
            path
            for path, (_, feature) in self._found.items()
            if overlaps(path, self._function.inputs)
            and not overlaps(path, self._declared)
            and has_custom_conversion(feature)
        )

    def _with_values(self, column: Column, rows: Positions, values: dict[str, Values]) -> Column:
        known = functools.partial(_files_of, self._function.given, column)
        with self._function.checking_results(rows):
            for path in self._declared:
                if not overlaps(path, values):
                    if not self._found[path].feature.optional:
                        raise ExampleError(f"missing key {path!r}, which features= declares")
                    values[path] = [None] * len(rows)
            for path, given in values.items():
                keys, feature = self._found[path]
                if path in self._converting:
                    raise ExampleError(
                        f"the connector of {path!r} would convert its own value a second time; "
                        "leave it out of the result, or name it in features= if the value is new"
                    )
                with under_key(path):
                    made = column_of_values(feature, given, known)
                    if keys[0] in self._kept:  # type: ignore[operator]
                        column = placed(self.features, column, keys, made)
        return pruned_column(self._kept, column)


def _files_of(given: FeatureConnector, column: Column, feature: FeatureConnector) -> Files:
    """The files that the function's arrays of a feature were decoded from, so that they stay."""
    files: Files = {}

    def note(_: str, leaf: FeatureConnector, values: Column) -> Column:
        if leaf == feature and getattr(leaf, "lazy_decode", True):
            both = as_deferred(leaf, values)
            arrays, stored = (to_examples(c, len(both)) for c in (both.decoded, both.stored))
            files.update(zip(((a.shape, a.tobytes()) for a in arrays), stored, strict=True))
        return values

    leafwise(note, given, pruned_column(given, column))
    return files


def _has_fixed_size(feature: FeatureConnector) -> bool:
    leaves = (leaf for _, leaf in feature.walk() if not isinstance(leaf, FeaturesDict))
    return all(
        not isinstance(leaf.shape, dict) and None not in leaf.shape and leaf.dtype != object
        for leaf in leaves
    )


def _members(feature: FeatureConnector) -> list[str]:
    """The names in a dict, or in a list of dicts, that takes its members one by one."""
    while isinstance(feature, Sequence) and not feature._takes_other_values:
        feature = feature.feature
    is_open = not (feature._takes_other_values or feature.changes_when_read)
    return list(feature) if isinstance(feature, FeaturesDict) and is_open else []


def _described(result: Any) -> str:
    return "None; does the function end with return?" if result is None else describe(result)
