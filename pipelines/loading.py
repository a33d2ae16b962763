"""Opening a dataset."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, TypedDict, Unpack, overload

from ..records.errors import UsageError
from ..records.limits import DEFAULT_LIMITS, Limits
from .dataset import Dataset
from .finding import Found, Paths, find
from .foreign import RawParser
from .parsers import Parser
from .schemas import Infer, choose_parser
from .skipping import IntactRecords
from .splits import TfdsSplit, is_split
from .view import View

OnDamage = Literal["raise", "skip"]
Split = str | TfdsSplit


class _Options(TypedDict, total=False):
    features: Any
    overrides: Mapping[str, Any] | None
    infer: Infer
    decode: bool
    on_damage: OnDamage
    limits: Limits
    storage_options: Mapping[str, Any] | None


@overload
def load(path: Paths, split: Split | None = None, **options: Unpack[_Options]) -> Dataset: ...
@overload
def load(
    path: Paths, split: list[Any] | tuple[Split, ...], **options: Unpack[_Options]
) -> list[Dataset]: ...
def load(
    path: Paths,
    split: Split | list[Any] | tuple[Split, ...] | None = None,
    *,
    features: Any = None,
    overrides: Mapping[str, Any] | None = None,
    infer: Infer = "sample",
    decode: bool = True,
    on_damage: OnDamage = "raise",
    limits: Limits = DEFAULT_LIMITS,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset | list[Dataset]:
    """Opens a dataset directory, or any TFRecord files.

    Files that come without a schema get an inferred one. A record that contradicts it is an error
    when it is read, so no value is ever dropped or reshaped.

    Args:
        path: A dataset directory that recordloom or TFDS wrote; a file, a pattern or a folder of
            files; a list of those; or a mapping from split to those. Each is local or a URL.
        split: A name, a TFDS split string such as `train[:90%]+test`, or a part from
            `tfds.even_splits`. It can be left out if there is one split, or chosen later with
            `dataset["train"]`. Loose files are the split `train`, unless the names in a folder
            all tell their splits. A list of splits gives a list of datasets.
        features: Read with these features in place of the stored or inferred ones. Keys that they
            do not declare are not read.
        overrides: By key, a feature to use in place of the inferred one, or None to leave it out.
        infer: "sample" infers from a few megabytes taken across the files, "all" from everything.
        decode: False leaves images and other media as their stored bytes.
        on_damage: "skip" reads on past damaged records, warns, and lists them in `damage`.
        limits: What to refuse as too large.
        storage_options: For the fsspec file system of a URL.
    """
    if on_damage not in ("raise", "skip"):
        raise UsageError(f"on_damage must be 'raise' or 'skip', not {on_damage!r}")
    if not isinstance(limits, Limits):
        raise UsageError(f"limits must be a recordloom.Limits, not {limits!r}")
    found = find(path, limits, storage_options)
    found.warn_of_missing()
    parser = choose_parser(
        found,
        limits,
        features=features,
        overrides=overrides,
        infer=infer,
        skip_damage=on_damage == "skip",
    )
    parser = parser if decode else undecoded(parser)
    if isinstance(split, list | tuple):
        whole = dataset_of(found, parser, None, on_damage)
        return [_chosen(whole, each) for each in split]
    return dataset_of(found, parser, split, on_damage)


def undecoded(parser: Parser) -> Parser:
    """The parser that leaves media as the stored bytes."""
    if isinstance(parser, RawParser):
        return parser
    return replace(parser, features=parser.features.undecoded())


def dataset_of(found: Found, parser: Parser, split: Split | None, on_damage: OnDamage) -> Dataset:
    """The dataset that reads `found` with `parser`."""
    splits = found.splits
    if on_damage == "skip":
        splits = {name: list(map(IntactRecords, files)) for name, files in splits.items()}
    if split is None and len(splits) <= 1:
        split = next(iter(splits), "all")
    info = None if found.directory is None else found.directory.info
    whole = Dataset(found.label, None, info, splits, None, View(parser))
    return whole if split is None else _chosen(whole, split)


def _chosen(whole: Dataset, split: object) -> Dataset:
    if not is_split(split):
        raise UsageError(f"a split is a string such as 'train[:90%]', found {split!r}")
    return whole[split]
