"""Several datasets as one."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, get_args

from ...features import FeaturesDict
from ...features.conversion.widen import Missing, common_features
from ...records.arguments import as_flag, as_list, require_one_of
from ...records.errors import UsageError
from ..dataset import Dataset
from ..sources.combined import Mixture, end_to_end, pieces_of
from ..sources.marked import Marked
from ..sources.source import Source
from ..steps.parts import PartsParser
from ..steps.view import View
from .choose_rows import require_seekable
from .join import refuse_optional_empty_dicts


def concat(datasets: Iterable[Dataset], *, missing: Missing = "error") -> Dataset:
    """The examples of each dataset in turn. Nothing is read or copied.

    Label sets are joined by name: the first dataset's classes keep their numbers, and new ones
    follow. Any other difference between the features is an error. Where no split is chosen, splits
    of the same name are joined.

    Args:
        missing: What to do about a feature that only some of the datasets have: "error", make it
            "optional", or "drop" it.
    """
    return _combined("concat", datasets, missing, lambda parts, _: end_to_end(list(parts.values())))


def mix(
    datasets: Iterable[Dataset],
    weights: Iterable[float] | None = None,
    *,
    repeat_small: bool = False,
    missing: Missing = "error",
) -> Dataset:
    """The datasets' examples by turns, so that every stretch has the same proportions.

    Shuffling keeps those, since it shuffles within each dataset. No dataset repeats an example
    before it has given them all, and each epoch goes on where the last one stopped.

    Args:
        weights: Each dataset's share of the examples, in any unit. By default they are equal.
        repeat_small: By default an epoch ends when the first dataset runs out. With True it ends
            when the last one does, and the others start again.
        missing: As for `concat`, which also says how features are joined.
    """
    datasets = _as_datasets("mix", datasets)
    shares = _as_weights(weights, len(datasets))
    until = max if as_flag("repeat_small", repeat_small) else min

    def mixture(parts: Mapping[int, Source], place: str) -> Source:
        for number in range(len(shares)):
            if number not in parts or not parts[number].count:
                raise UsageError(f"{place}dataset {number} has no examples to mix")
            require_seekable(parts[number], "they cannot be mixed")
        scale = until(parts[n].count / share for n, share in enumerate(shares))
        quotas = [round(scale * share) for share in shares]
        if 0 in quotas:
            raise UsageError(
                f"{place}an epoch of {sum(quotas):,} examples has none from dataset "
                f"{quotas.index(0)}; raise its weight, or pass repeat_small=True"
            )
        if sum(quotas) >= 1 << 53:
            raise UsageError(f"{place}these weights make an epoch of {sum(quotas):.3g} examples")
        return Mixture(list(parts.values()), quotas)

    return _combined("mix", datasets, missing, mixture)


def _combined(
    operation: str,
    given: Iterable[Dataset],
    missing: Missing,
    combine: Callable[[Mapping[int, Source], str], Source],
) -> Dataset:
    datasets = _as_datasets(operation, given)
    require_one_of("missing", missing, get_args(Missing))
    splits = _by_split(datasets)
    view = datasets[0]._view
    if any(dataset._view != view for dataset in datasets):
        view = _in_parts([dataset._view for dataset in datasets], splits, missing)
    is_chosen = all(dataset.split is not None for dataset in datasets)
    sources = {
        n: combine(parts, "" if is_chosen else f"split {n!r}: ") for n, parts in splits.items()
    }
    split = next(iter(sources)) if is_chosen else None
    paths = list(dict.fromkeys(dataset.path for dataset in datasets))
    path = f"{operation}({', '.join(paths[:3])}{', ...' if paths[3:] else ''})"
    return Dataset(path, split, _shared_info(datasets), sources, split and sources[split], view)  # type: ignore[arg-type]


def _as_datasets(operation: str, given: Any) -> list[Dataset]:
    if isinstance(given, Dataset | Mapping):
        raise UsageError(f"{operation} takes a list of datasets, as in {operation}([a, b])")
    datasets = as_list("datasets", given)
    for number, dataset in enumerate(datasets):
        if not isinstance(dataset, Dataset):
            raise UsageError(f"{operation} takes loaded datasets; item {number} is {dataset!r:.60}")
    if not datasets:
        raise UsageError(f"{operation} needs at least one dataset")
    return datasets


def _as_weights(weights: Any, count: int) -> list[float]:
    if isinstance(weights, Mapping):
        raise UsageError("weights must be a list, in the order of the datasets")
    shares = [1] * count if weights is None else as_list("weights", weights)
    if len(shares) != count:
        raise UsageError(f"there are {len(shares)} weights for {count} datasets")
    for share in shares:
        if not isinstance(share, numbers.Real) or not 0 < float(share) < math.inf:
            raise UsageError(f"each weight must be a number above 0, not {share!r:.60}")
    return [max(float(share) / float(max(shares)), 1e-100) for share in shares]


def _by_split(datasets: Sequence[Dataset]) -> dict[str, dict[int, Source]]:
    """For each split of the result, the sources in it by the number of their dataset."""
    names = {dataset._split_name for dataset in datasets}
    if all(dataset.split is not None for dataset in datasets):
        name = names.pop() if len(names) == 1 else None
        return {name or "train": {n: dataset._source for n, dataset in enumerate(datasets)}}
    splits: dict[str, dict[int, Source]] = {}
    for number, dataset in enumerate(datasets):
        if dataset.split is not None and dataset.splits != (dataset._split_name,):
            raise UsageError(
                f"dataset {number} has its split chosen and another has not; choose it for all, "
                "as in dataset['train'], or for none"
            )
        for name, source in dataset._own_splits.items():
            splits.setdefault(name, {})[number] = source
    return splits


def _in_parts(
    views: Sequence[View], splits: Mapping[str, dict[int, Source]], missing: Missing
) -> View:
    """The view that reads each dataset with its own. It marks the sources in `splits` for that."""
    if len({type(view.features) for view in views}) > 1:
        views = [v if type(v.features) is FeaturesDict else v.by_name() for v in views]
    # Datasets that are read alike are then read together.
    views = [views[views.index(view)] for view in views]
    features = common_features([view.features for view in views], missing)
    refuse_optional_empty_dicts(features)
    pieces = {
        (name, n): _pieces(source, views[n])
        for name, parts in splits.items()
        for n, source in parts.items()
    }
    at = max(source.mark_count for own in pieces.values() for source, _ in own)
    distinct = {id(view): view for own in pieces.values() for _, view in own}
    places = {key: number for number, key in enumerate(distinct)}
    for (name, n), own in pieces.items():
        splits[name][n] = end_to_end([Marked(s, at, places[id(view)]) for s, view in own])
    limits = [dataclasses.asdict(view.parser.limits) for view in views]
    widest = {name: max(each[name] for each in limits) for name in limits[0]}
    parser = PartsParser(
        features,
        dataclasses.replace(views[0].parser.limits, **widest),
        trusted=all(view.is_validated for view in views),
        views=tuple(distinct.values()),
        marks_at=at,
        drops_nothing=missing != "drop",
    )
    return View(parser)


def _pieces(source: Source, view: View) -> list[tuple[Source, View]]:
    """The parts of an earlier `concat` with their views, so that a loop does not nest them."""
    parser = view.parser
    if isinstance(parser, PartsParser) and not view.steps and parser.drops_nothing:
        parts = pieces_of(source)
        labels = [part.label(parser.marks_at) for part in parts if isinstance(part, Marked)]
        pieces = [(inner, parser.views[number]) for inner, number in filter(None, labels)]
        if len(pieces) == len(parts):
            return pieces
    return [(source, view)]


def _shared_info(datasets: Sequence[Dataset]) -> Any:
    """One part's description and licence must not pass for those of the whole."""
    first = datasets[0].info
    return first if all(dataset.info == first for dataset in datasets) else None
