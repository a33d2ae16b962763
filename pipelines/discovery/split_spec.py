"""TFDS's split strings, such as `train[:90%]+test`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeGuard

from ...features.connectors.features_dict import did_you_mean
from ...records.errors import Error, UsageError
from ..sources.combined import end_to_end
from ..sources.source import Source

Splits = Mapping[str, Source]

_BOUND = r"-?[0-9][0-9_]{0,99}(?:\.[0-9]+)?(?:%|shard)?"
_TERM = re.compile(
    rf"(?P<name>[\w-]+)(?:\[(?:(?P<start>{_BOUND})?:(?P<stop>{_BOUND})?|"
    r"(?P<shard>-?[0-9]{1,99})shard)\])?"
)


class TfdsSplit(Protocol):
    """What `tfds.even_splits` and `tfds.split_for_jax_process` give, or a `ReadInstruction`."""

    def to_absolute(self, split_infos: Any) -> Any:
        """The range of examples in each of its terms."""


def is_split(value: object) -> TypeGuard[str | TfdsSplit]:
    """Whether `value` is a split string, or one of TFDS's objects for a split."""
    return isinstance(value, str) or hasattr(value, "to_absolute")


def split_string(splits: Splits, split: str | TfdsSplit) -> str:
    """The string for a split. One of TFDS's objects works out its own ranges."""
    if isinstance(split, str):
        return split
    try:
        terms = split.to_absolute({name: _SplitInfo(source) for name, source in splits.items()})
    except Error:
        raise
    except (ValueError, AssertionError) as error:
        raise UsageError(f"split {split!r}: {error}") from None
    return "+".join(f"{t.splitname}[{t.from_ or 0}:{'' if t.to is None else t.to}]" for t in terms)


@dataclass(frozen=True)
class _SplitInfo:
    """What TFDS asks about a split. Only the files of one that it asks about are counted."""

    source: Source

    @property
    def shard_lengths(self) -> list[int]:
        return self.source.shard_lengths

    @property
    def num_examples(self) -> int:
        return sum(self.shard_lengths)


def select_split(splits: Splits, split: str) -> Source:
    """The rows that a split string names."""
    try:
        return end_to_end(
            [part for term in split.split("+") for part in _term(splits, term.strip())]
        )
    except UsageError as error:
        raise UsageError(f"split {split!r}: {error}") from None


def name_of(splits: Splits, split: str) -> str | None:
    """The one split that a split string takes all its rows from, if there is one."""
    words = set(re.findall(r"[\w-]+", re.sub(r"\[[^\]]*\]", "", split)))
    names = [name for name in splits if name in words]
    if "all" in words and "all" not in splits:
        names = list(splits)
    return names[0] if len(names) == 1 else None


def _term(splits: Splits, term: str) -> Sequence[Source]:
    match = _TERM.fullmatch(term)
    if match is None:
        raise UsageError(
            "expected terms such as train, train[100:200], train[:90%] or train[2shard], "
            "joined by +"
        )
    name = match["name"]
    if name == "all" and name not in splits:
        if term != name:
            raise UsageError("'all' takes no slice; slice each split, as in train[:10%]+test[:10%]")
        return list(splits.values())
    if name not in splits:
        raise UsageError(f"the splits are {list(splits)}{did_you_mean(name, splits)}")
    whole = splits[name]
    files = whole.shards if "shard" in term.removeprefix(name) else ()
    if match["shard"]:
        shard = int(match["shard"])
        if not -len(files) <= shard < len(files):
            raise UsageError(f"{name!r} has {len(files)} shards, numbered from 0")
        return [files[shard]]
    bounds = match["start"], match["stop"]
    if bounds == (None, None):
        return [whole]
    units = [unit for bound in bounds if bound and (unit := bound.lstrip("-_.0123456789"))]
    if len(set(units)) > 1:
        raise UsageError("the two bounds have different units")
    unit = units[0] if units else ""
    total = len(files) if unit == "shard" else whole.count
    start = 0 if bounds[0] is None else _position(bounds[0], unit, total)
    stop = total if bounds[1] is None else _position(bounds[1], unit, total)
    if start > stop:
        raise UsageError(f"the range starts at {start}, after its end at {stop}")
    if unit == "shard":
        return files[start:stop]
    return [whole.between(start, stop)]


def _position(bound: str, unit: str, total: int) -> int:
    digits = bound.removesuffix(unit).replace("_", "")
    if unit == "%":
        percent = float(digits)
        if abs(percent) > 100:
            raise UsageError(f"{bound} is beyond 100%")
        # As in TFDS, halves round to even.
        position = round(percent * total / 100)
    elif "." in digits:
        raise UsageError(f"only a percentage can have a fraction, found {bound}")
    else:
        position = int(digits)
    if abs(position) > total:
        raise UsageError(f"{bound} is beyond the {total} {'shards' if unit else 'examples'}")
    # A negative percentage that rounds to no examples is the end, not the start.
    from_end = position < 0 or (position == 0 and float(digits) < 0)
    return total + position if from_end else position
