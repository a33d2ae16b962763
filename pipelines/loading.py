"""Opening a dataset."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from ..features import as_connector
from ..features.tfds import features_of
from ..records.directory import read_directory
from ..records.errors import UsageError
from ..records.limits import DEFAULT_LIMITS, Limits
from ..records.storage import Location
from .dataset import Dataset
from .parsers import Parser
from .skipping import IntactRecords
from .splits import select_split
from .view import View


def load(
    path: str | os.PathLike[str],
    split: str | None = None,
    *,
    features: Any = None,
    decode: bool = True,
    on_damage: Literal["raise", "skip"] = "raise",
    limits: Limits = DEFAULT_LIMITS,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Opens a dataset.

    Args:
        path: A dataset directory that recordloom or TFDS wrote, local or an fsspec URL.
        split: A name, or a TFDS split string such as `train[:90%]+test`. It can be left out if
            there is one split, or chosen later with `dataset["train"]`.
        features: Read with these features in place of the stored ones.
        decode: False leaves images and other media as their stored bytes.
        on_damage: "skip" reads on past damaged records, warns, and lists them in `damage`.
        limits: What to refuse as too large.
        storage_options: For the fsspec file system of a URL.
    """
    if on_damage not in ("raise", "skip"):
        raise UsageError(f"on_damage must be 'raise' or 'skip', not {on_damage!r}")
    directory = read_directory(Location(path, storage_options))
    splits = {name: directory.record_files(name, limits) for name in directory.info.splits}
    if on_damage == "skip":
        splits = {name: list(map(IntactRecords, files)) for name, files in splits.items()}
    if features is None:
        parser = Parser(features_of(directory), limits, trusted=directory.schema is not None)
    else:
        parser = Parser(as_connector(features), limits)
    if not decode:
        parser = replace(parser, features=parser.features.undecoded())
    if split is None and len(splits) <= 1:
        split = next(iter(splits), "all")
    rows = None if split is None else select_split(splits, split)
    return Dataset(str(path), split, directory.info, splits, rows, View(parser))
