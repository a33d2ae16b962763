"""Opening a dataset."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np

from ..features import FeatureConnector, FeaturesDict, Sequence
from ..features.connectors.features_dict import UnknownFeatureError, did_you_mean
from ..features.schema.replace_leaves import with_leaves
from ..records.errors import DataWarning, UsageError
from ..records.limits import DEFAULT_LIMITS, Limits
from ..records.tfrecord.intact_file import IntactRecords
from .dataset import Dataset
from .discovery.cache_options import cache_from
from .discovery.find_files import Found, Paths, find
from .discovery.split_spec import TfdsSplit, is_split
from .parsers.choose_parser import Infer, choose_parser
from .parsers.foreign import RawParser
from .parsers.parser import Parser
from .sources.record_ranges import Span
from .sources.source import Files
from .steps.view import View

OnDamage = Literal["raise", "skip"]
Decode = bool | Mapping[str, bool]
Split = str | TfdsSplit


class _Options(TypedDict, total=False):
    features: Any
    overrides: Mapping[str, Any] | None
    infer: Infer
    parse_tensors: bool
    decode: Decode
    on_damage: OnDamage
    limits: Limits
    storage_options: Mapping[str, Any] | None
    cache_dir: str | os.PathLike[str] | None
    cache_size: int | None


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
    parse_tensors: bool = False,
    decode: Decode = True,
    on_damage: OnDamage = "raise",
    limits: Limits = DEFAULT_LIMITS,
    storage_options: Mapping[str, Any] | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    cache_size: int | None = None,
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
            do not declare are not read. Labels and boxes are converted from the stored features,
            and what cannot be converted exactly is refused.
        overrides: By key, a feature to use in place of the inferred one, or None to leave it out.
        infer: "sample" infers from a few megabytes taken across the files, "all" from everything.
        parse_tensors: Infer values that `tf.io.serialize_tensor` made as tensors, and not as bytes.
        decode: False leaves images and other media as their stored bytes. A dict says so by path,
            as in `{"steps/image": False}`; the longest path that covers a feature decides.
        on_damage: "skip" reads on past damaged records, warns, and lists them in `damage`.
        limits: What to refuse as too large.
        storage_options: For the fsspec file system of a URL.
        cache_dir: A local folder that keeps what is fetched from a URL, for later epochs and
            other processes.
        cache_size: The most bytes that the cache takes. By default, half of the disk's room.
    """
    if on_damage not in ("raise", "skip"):
        raise UsageError(f"on_damage must be 'raise' or 'skip', not {on_damage!r}")
    if not isinstance(limits, Limits):
        raise UsageError(f"limits must be a recordloom.Limits, not {limits!r}")
    flags = (
        decode.values() if isinstance(decode, Mapping) else [False if decode is None else decode]
    )
    if not all(isinstance(flag, int | np.integer | np.bool_) and flag in (0, 1) for flag in flags):
        raise UsageError(
            f"decode must be True, False or a dict from path to one of those, not {decode!r}"
        )
    if not isinstance(storage_options, Mapping | None):
        raise UsageError(f"storage_options must be a dict, not {type(storage_options).__name__}")
    found = find(path, limits, storage_options, cache_from(cache_dir, cache_size))
    found.warn_of_missing()
    if found.files and all(file.location.is_local for file in found.files):
        for name, value in (("storage_options", storage_options), ("cache_dir", cache_dir)):
            if value:
                message = f"{name} has no effect on the local {found.label}"
                warnings.warn(message, DataWarning, stacklevel=2)
    parser = choose_parser(
        found,
        limits,
        features=features,
        overrides=overrides,
        infer=infer,
        parse_tensors=parse_tensors,
        skip_damage=on_damage == "skip",
    )
    if isinstance(decode, Mapping):
        parser = _decoding_some(parser, decode) if decode else parser
    elif not decode:
        parser = undecoded(parser)
    if isinstance(split, list | tuple):
        whole = dataset_of(found, parser, None, on_damage)
        return [_chosen(whole, each) for each in split]
    return dataset_of(found, parser, split, on_damage)


def undecoded(parser: Parser) -> Parser:
    """The parser that leaves media as the stored bytes."""
    if isinstance(parser, RawParser):
        return parser
    return replace(parser, features=parser.features.undecoded())


def _decoding_some(parser: Parser, decode: Mapping[str, bool]) -> Parser:
    known = dict(reversed(list(parser.features.walk())))
    for path, flag in decode.items():
        if not path or path not in known:
            hint = did_you_mean(path, known)
            raise UnknownFeatureError(f"decode: there is no feature {path!r}{hint}")
        media = [f for _, f in known[path].walk() if f.has_media]
        if flag and any(getattr(feature, "decode", True) is False for feature in media):
            raise UsageError(
                f"decode: {path!r} is declared with decode=False; to decode it, pass features="
            )
        if not flag and not any(getattr(f, "lazy_decode", True) for f in media if _is_leaf(f)):
            raise UsageError(f"decode: {path!r} is not stored as media files, so it has no bytes")

    def exchange(path: str, feature: FeatureConnector) -> FeatureConnector:
        while path and path not in decode:
            path = path.rpartition("/")[0]
        return feature if decode.get(path, True) else feature.undecoded()

    return replace(parser, features=with_leaves(parser.features, exchange))


def _is_leaf(feature: FeatureConnector) -> bool:
    return not isinstance(feature, FeaturesDict | Sequence)


def dataset_of(found: Found, parser: Parser, split: Split | None, on_damage: OnDamage) -> Dataset:
    """The dataset that reads `found` with `parser`."""
    splits = found.splits
    if on_damage == "skip":
        splits = {name: list(map(IntactRecords, files)) for name, files in splits.items()}
    if split is None and len(splits) <= 1:
        split = next(iter(splits), "all")
    info = None if found.directory is None else found.directory.info
    sources = {name: Files(map(Span, files)) for name, files in splits.items()}
    whole = Dataset(found.label, None, info, sources, None, View(parser))
    return whole if split is None else _chosen(whole, split)


def _chosen(whole: Dataset, split: object) -> Dataset:
    if not is_split(split):
        raise UsageError(f"a split is a string such as 'train[:90%]', found {split!r}")
    return whole[split]
