"""Comparing two datasets by their values: the rows that they share, and those that differ."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...features import FeatureConnector, FeaturesDict
from ...features.columns.backends import NUMPY
from ...features.columns.to_examples import to_examples
from ...features.columns.types import slice_rows
from ...records.arguments import as_list, require_kind
from ...records.buffers import Positions
from ...records.errors import UsageError
from ..dataset import Dataset, internals
from ..feature_paths import paths_of
from ..key_matching import equal_pairs, first_equal, match_rows
from ..keys import (
    MISSING_KEY,
    Keys,
    are_comparable,
    is_missing,
    joint_keys,
    require_comparable,
    row_keys,
)
from ..stored_scan import scan_stored

# The values of changed rows that are held at once, to tell which features changed.
_MOST_VALUES_COMPARED = 1 << 21


def overlap(left: Dataset, right: Dataset, on: str | Iterable[str] | None = None) -> Positions:
    """The pairs of rows that two datasets share, as a test split may share some with training.

    Values count, and not how they are declared: an int32 equals an int64, and a class label is its
    name. Media is compared by the bytes of its files. Only the features in `on` are read.

    Args:
        on: The path of the feature to compare, or several that must all be equal. By default,
            every feature. A row in which all of them are missing pairs with nothing.

    Returns:
        An array of shape (n, 2), in ascending order: a row number of `left`, and one of `right`.
    """
    for name, dataset in (("left", left), ("right", right)):
        require_kind(name, dataset, Dataset, "a Dataset, as recordloom.load gives")
    if on is None:
        paths = list(_leaves(left.features) | _leaves(right.features))
    else:
        paths = [on] if isinstance(on, str) else as_list("on", on)
    return equal_pairs(*map(_present_keys, _comparable(left, right, paths)))


def _leaves(features: FeatureConnector) -> dict[str, FeatureConnector]:
    """By path, the features that have none inside them."""
    found = paths_of(features)
    parents = {keys[:-1] for keys, _ in found.values()}
    return {
        path: feature
        for path, (keys, feature) in found.items()
        if keys not in parents and not isinstance(feature, FeaturesDict)
    }


def _only(dataset: Dataset, paths: Sequence[str]) -> Dataset:
    for path in paths:
        require_kind("a feature's path", path, str, "text")
    return dataset.select({path: path for path in paths})


def _comparable(left: Dataset, right: Dataset, paths: Sequence[str]) -> tuple[Dataset, Dataset]:
    left, right = _only(left, paths), _only(right, paths)
    require_comparable(left.features, right.features)
    return left, right


def _keys_by_feature(dataset: Dataset) -> Iterator[Keys]:
    """For each piece of a dataset, keys of the shape (rows, features, 2)."""

    def keys(features: Any, stored: Any, _: int) -> Keys:
        return np.stack([row_keys(f, stored[name]) for name, f in features.items()], axis=1)

    return scan_stored(internals(dataset), keys)


def _keys(dataset: Dataset) -> Iterator[Keys]:
    return map(joint_keys, _keys_by_feature(dataset))


def _present_keys(dataset: Dataset) -> Iterator[Keys]:
    for members in _keys_by_feature(dataset):
        keys = joint_keys(members)
        keys[is_missing(members).all(axis=1)] = MISSING_KEY
        yield keys


@dataclass(frozen=True)
class RowChanges:
    """How the rows of a new dataset differ from those of an old one.

    Attributes:
        removed: The old rows that have no new one.
        added: The new rows that have no old one.
        changed: The pairs of an old and a new row whose values differ, of shape (n, 2).
        paths: The features that were compared.
        differs: For each of the first changed pairs, which of `paths` differ. It covers all
            pairs, unless they hold millions of values.
        is_reordered: Whether the rows that both have are in another order.
    """

    removed: Positions
    added: Positions
    changed: Positions
    unchanged: int
    paths: list[str]
    differs: NDArray[np.bool_]
    is_reordered: bool


def shared_paths(old: FeatureConnector, new: FeatureConnector) -> list[str]:
    """The features that both have, in forms that can be compared."""
    ours, theirs = _leaves(old), _leaves(new)
    return [path for path in ours if path in theirs and are_comparable(ours[path], theirs[path])]


def row_changes(old: Dataset, new: Dataset, key: Sequence[str] = ()) -> RowChanges:
    """Pairs the rows of two datasets, and compares them in the features that both have.

    Args:
        key: The features that identify a row. Without any, equal rows pair up wherever they are,
            and then those that are left at the same position.
    """
    partners = _partners_by_key(*_comparable(old, new, key)) if key else None
    if not (paths := shared_paths(old.features, new.features)):
        changed, differs = np.empty((0, 2), np.int64), np.empty((0, 0), np.bool_)
        return RowChanges(np.arange(len(old)), np.arange(len(new)), changed, 0, [], differs, False)
    old, new = _only(old, paths), _only(new, paths)
    contents, (count, _) = first_equal(_keys(old), _keys(new))
    before, after = contents[:count], contents[count:]
    if partners is None:
        partners = _partners_by_content(before, after)
    paired = np.flatnonzero(partners >= 0)
    rows = paired[before[paired] != after[partners[paired]]]
    changed = np.stack([rows, partners[rows]], axis=1)
    examined = changed[: max(_MOST_VALUES_COMPARED // len(paths), 1)]
    return RowChanges(
        removed=np.flatnonzero(partners < 0),
        added=np.flatnonzero(_unpaired(partners, len(after))),
        changed=changed,
        unchanged=len(paired) - len(changed),
        paths=paths,
        differs=(_keys_at(old, examined[:, 0]) != _keys_at(new, examined[:, 1])).any(axis=2),
        is_reordered=bool((np.diff(partners[paired]) < 0).any()),
    )


def _partners_by_key(old: Dataset, new: Dataset) -> Positions:
    """For each old row, the new one with its key, or -1."""
    firsts, (count, _) = first_equal(_keys(new), _keys(old))
    for dataset, ids in ((old, firsts[count:]), (new, firsts[:count])):
        if (repeats := np.bincount(ids)[ids] > 1).any():
            first, second = np.flatnonzero(ids == ids[repeats.argmax()])[:2].tolist()
            raise UsageError(
                f"{dataset.path}, split {dataset.split!r}: rows {first} and {second} have the "
                f"same {' and '.join(map(repr, dataset.features))}, so that is no key"
            )
    return np.where(firsts[count:] < count, firsts[count:], -1)


def _partners_by_content(before: Positions, after: Positions) -> Positions:
    """The same by a number for each row's values, which is equal for equal rows."""
    partners, both = np.full(len(before), -1), min(len(before), len(after))
    unmoved = np.flatnonzero(before[:both] == after[:both])
    partners[unmoved] = unmoved
    old, new = np.flatnonzero(partners < 0), np.flatnonzero(_unpaired(partners, len(after)))
    found = match_rows([_numbered(before[old])], [_numbered(after[new])]).rows
    partners[old[found >= 0]] = new[found[found >= 0]]
    edited = np.flatnonzero((partners[:both] < 0) & _unpaired(partners, len(after))[:both])
    partners[edited] = edited
    return partners


def _numbered(contents: Positions) -> Keys:
    """Keys that tell the first of several equal rows from the second, and so on."""
    order = np.argsort(contents, kind="stable")
    ascending, keys = contents[order], np.empty((len(contents), 2), np.uint64)
    keys[:, 0] = contents
    keys[order, 1] = np.arange(len(order)) - np.searchsorted(ascending, ascending)
    return keys


def _unpaired(partners: Positions, count: int) -> NDArray[np.bool_]:
    """Which of the `count` new rows no old row has for its partner."""
    return np.logical_not(np.bincount(partners[partners >= 0], minlength=count))


def _among(rows: Positions, pieces: Iterator[tuple[int, Any]]) -> Iterator[tuple[Any, Any, Any]]:
    """Each piece that holds some of `rows`, their places in `rows`, and those in the piece."""
    order = np.argsort(rows)
    ascending, start, done = rows[order], 0, 0
    while done < len(rows):
        count, piece = next(pieces)
        stop = int(np.searchsorted(ascending, start + count))
        yield piece, order[done:stop], ascending[done:stop] - start
        start, done = start + count, stop


def _keys_at(dataset: Dataset, rows: Positions) -> Keys:
    found = np.empty((len(rows), len(dataset.features), 2), np.uint64)
    for keys, places, own in _among(rows, ((len(k), k) for k in _keys_by_feature(dataset))):
        found[places] = keys[own]
    return found


def examples_at(dataset: Dataset, paths: Sequence[str], rows: Positions) -> list[Any]:
    """Some features of a few rows, by a scan, which compressed files allow too."""
    found = [None] * len(rows)
    for column, places, own in _among(rows, internals(_only(dataset, paths)).scan()):
        for place, row in zip(places.tolist(), own.tolist(), strict=True):
            (found[place],) = to_examples(slice_rows(column, row, row + 1, NUMPY), 1)
    return found
