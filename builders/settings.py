"""The options of a write, checked before any work is done."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, ParamSpec, TypeVar, get_args

from ..features.feature_lists import Record
from ..features.inputs.check_level import CheckLevel
from ..records.arguments import as_count, as_flag, require_one_of
from ..records.errors import UsageError
from ..records.io.location import Location
from .messages import warn

Mode = Literal["create", "overwrite", "append", "update"]
CHOOSE_A_MODE = 'use mode="overwrite", mode="append" or mode="update", or another path'
Compression = Literal["gzip"]
FileFormat = Literal["tfrecord", "array_record"]
PathLike = str | os.PathLike[str] | Location


P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options that `write`, `Writer` and `build` share. `write` describes them."""

    mode: Mode
    num_shards: int | None
    shard_size: int | None
    compression: Compression | None
    record: Record | None
    file_format: FileFormat | None
    workers: int
    check: CheckLevel
    skip_bad: int
    progress: bool | None
    work_dir: Location | None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Settings:
        """Picks the settings out of all the arguments of a call."""
        chosen = {field.name: arguments[field.name] for field in fields(cls)}
        options = arguments["storage_options"]
        places = [Location(arguments["path"], options)]
        if chosen["work_dir"] is not None:
            chosen["work_dir"] = Location(chosen["work_dir"], options)
            places.append(chosen["work_dir"])
        if options and all(place.is_local for place in places):
            warn(f"storage_options has no effect on the local {places[0]}, nor on media files")
        return cls(**chosen)

    @property
    def revises(self) -> bool:
        """Whether a dataset that is there is changed in part, and not refused or replaced."""
        return self.mode in ("append", "update")

    def __post_init__(self) -> None:
        require_one_of("mode", self.mode, get_args(Mode))
        require_one_of("compression", self.compression, (None, *get_args(Compression)))
        require_one_of("record", self.record, (None, *get_args(Record)))
        require_one_of("file_format", self.file_format, (None, *get_args(FileFormat)))
        require_one_of("check", self.check, get_args(CheckLevel))
        as_flag("progress", self.progress)
        for name, least in {"workers": 1, "skip_bad": 0, "num_shards": 1, "shard_size": 1}.items():
            if (value := getattr(self, name)) is not None or name in ("workers", "skip_bad"):
                # A NumPy integer would wrap around.
                object.__setattr__(self, name, as_count(name, value, least))
        if self.num_shards is not None and self.shard_size is not None:
            raise UsageError("give num_shards or shard_size, not both")


def suggests_mode(function: Callable[P, T]) -> Callable[P, T]:
    """Points `overwrite=True`, which the command line's `--overwrite` invites, to `mode=`."""

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> T:
        for mode in get_args(Mode):
            if mode in kwargs:
                raise UsageError(f'there is no option {mode}=; use mode="{mode}"')
        return function(*args, **kwargs)

    return checked
