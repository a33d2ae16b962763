"""The sizes and dtypes that a batch's arrays are given."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Set
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np

from ...features import FeatureConnector, Sequence
from ...features.columns.backends import NUMPY, Backend, after_check
from ...features.columns.pad_option import ArraySpec, Pad, Truncate, checked_padding, specs_under
from ...features.columns.padding import Choices, Padding, Side, nearest
from ...features.columns.to_batch import to_batch, to_single
from ...features.columns.types import Arrays, Column, Lists, Masked, dense
from ...features.connectors.features_dict import did_you_mean
from ...features.schema.layout import join_key
from ...records.errors import UsageError
from ..feature_paths import paths_of, unknown_feature

_INT64 = np.dtype(np.int64)


class ShapeOptions(TypedDict, total=False):
    """What goes with `pad`, wherever a batch is made.

    Attributes:
        truncate: Cuts a value that is longer than the size in `pad`. True or "end" cuts off its
            end, and "start" its start. A dict chooses by path.
        pad_value: What to pad with in place of zero or the empty string, or a dict of that by path.
        int64: The paths of integer features to give as int64, which PyTorch's losses and
            embeddings take. True stands for all but those of uint8, such as pixels.
    """

    truncate: Truncate
    pad_value: Any
    int64: bool | Iterable[str]


class BatchShape:
    """Makes batches of columns whose examples hold the arrays in `specs`.

    Args:
        features: What was declared, which tells the arrays that belong to one `Sequence`.
        returned: The arrays that the columns will hold, if not all.
    """

    def __init__(
        self,
        features: FeatureConnector,
        specs: Mapping[str, ArraySpec],
        pad: Pad,
        options: ShapeOptions,
        returned: Container[str] | None = None,
    ) -> None:
        known = ShapeOptions.__annotations__
        for name in options.keys() - known.keys():
            raise UsageError(f"unknown option {name!r}{did_you_mean(name, [*known, 'pad'])}")
        self._varying = [path for path, spec in specs.items() if None in spec.shape]
        self._widened = _to_widen(options.get("int64"), specs)
        self._padding = checked_padding(
            {**specs, **{path: specs[path]._replace(dtype=_INT64) for path in self._widened}},
            pad,
            options.get("truncate"),
            options.get("pad_value"),
            returned=returned,
            unknown=unknown_feature,
        )
        if self._padding and any(self._padding.cuts.values()):
            kept = {at: spec for at, spec in specs.items() if returned is None or at in returned}
            _require_in_step(features, kept, self._padding)

    def sizes_under(self, path: str) -> list[tuple[Choices, bool]]:
        """For the arrays at `path`: the sizes of the first variable axis, and whether it is cut."""
        if not (padding := self._padding):
            return []
        paths = (at for at in self._varying if f"{at}/".startswith(f"{path}/"))
        return [
            ((nearest(padding.sizes, at) or [()])[0], bool(nearest(padding.cuts, at)))
            for at in paths
        ]

    def batch(self, column: Column, backend: Backend) -> Any:
        """A column as a batch."""
        return to_batch(_as_int64(column, self._widened, backend), backend, self._padding)

    def single(self, column: Column, backend: Backend) -> Any:
        """A column of one row as an example."""
        return to_single(_as_int64(column, self._widened, backend), backend, self._padding)


def _require_in_step(
    features: FeatureConnector, specs: Mapping[str, ArraySpec], padding: Padding
) -> None:
    """Refuses to cut the members of a `Sequence` differently, which would pair the wrong items."""
    inner = {path: found.feature for path, found in paths_of(features).items()}
    for path, feature in ({"": features} | inner).items():
        if not isinstance(feature, Sequence):
            continue
        members = [at for at in specs if not path or at.startswith(f"{path}/")]
        for axis in range(_variable_lists(feature)):
            long_enough = (at for at in members if specs[at].shape.count(None) > axis)
            by_cut = {_cut_of(at, axis, padding): at for at in long_enough}
            if len(by_cut) > 1:
                one, other, *_ = by_cut.values()
                raise UsageError(
                    f"truncate would cut {one!r} and {other!r} differently, and they belong to "
                    "one Sequence; give all its features the same size and side"
                    + (f", as in pad={{{path!r}: SIZE}}, truncate=True" if path else "")
                )


def _variable_lists(feature: FeatureConnector) -> int:
    if not isinstance(feature, Sequence):
        return 0
    return (feature.length is None) + _variable_lists(feature.feature)


def _cut_of(path: str, axis: int, padding: Padding) -> tuple[Side, int] | None:
    """The side that is cut off one variable axis of an array, and the length that is left."""
    choices = dict(enumerate(nearest(padding.sizes, path) or ())).get(axis)
    side = nearest(padding.cuts, path)
    return (side, choices[-1]) if side and choices else None


def _to_widen(option: Any, specs: Mapping[str, ArraySpec]) -> set[str]:
    """The paths of the arrays that `int64=` names."""
    if option is None or isinstance(option, bool | np.bool_):
        chosen = specs.items() if option else ()
        return {path for path, (_, dtype) in chosen if dtype.kind in "iu" and dtype != np.uint8}
    if isinstance(option, Mapping) or not isinstance(option, Iterable):
        raise UsageError(f"int64 must be True, False or a list of paths, not {option!r:.80}")
    paths: set[str] = set()
    for name in [option] if isinstance(option, str) else option:
        found = specs_under("int64", name, specs, unknown_feature)
        if not (integers := {path for path, spec in found.items() if spec.dtype.kind in "biu"}):
            raise UsageError(f"int64 names {name!r}, which holds no integers")
        paths |= integers
    return paths


def _as_int64(column: Column, paths: Set[str], backend: Backend, path: str = "") -> Column:
    if not paths:
        return column
    if isinstance(column, dict):
        return {k: _as_int64(c, paths, backend, join_key(path, k)) for k, c in column.items()}
    if isinstance(column, Lists | Masked | Arrays):
        return replace(column, values=_as_int64(column.values, paths, backend, path))
    if path not in paths:
        return column
    wide = backend.cast(column, _INT64)
    if dense(column).dtype.name == "uint64":
        reason = f"feature {path!r}: a value does not fit int64; leave it out of int64="
        if backend is not NUMPY:
            wide = after_check(wide, wide >= 0, [reason])
        elif (wide < 0).any():
            raise UsageError(reason)
    result: Column = wide
    return result
