"""A builder as the engine sees it: checked, and the same whether it is ours or TFDS's."""

from __future__ import annotations

import functools
import os
import secrets
import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

from ...features import FeatureConnector, as_connector
from ...records.arguments import as_flag, require_kind
from ...records.errors import SchemaError, UsageError
from ...records.metadata.dataset_info import DatasetInfo
from ..description import checked_split_name
from ..engine.input_batches import is_table
from ..messages import warn
from ..shards.keys import Order
from .builder import Builder, local_path, name_of
from .load_builder import make_builder
from .tfds_adapter import TfdsBuilder, is_tfds_builder

# Attributes that a port from TFDS, or a British spelling, leaves under a name that is not read.
_OTHER_NAMES = {
    "VERSION": "version",
    "BUILDER_CONFIGS": "configs",
    "disable_shuffling": "shuffle",
    "licence": "license",
}


class Recipe:
    """Wraps what was passed to `build`.

    Attributes:
        builder: The builder.
        is_bound_to_process: Whether its examples can only be drawn in this process.
    """

    def __init__(self, builder: Any, download_dir: str | os.PathLike[str] | None) -> None:
        if is_tfds_builder(builder) or (isinstance(builder, type) and issubclass(builder, Builder)):
            builder = make_builder(builder)
        self._tfds = TfdsBuilder(builder) if is_tfds_builder(type(builder)) else None
        if self._tfds is None and not isinstance(builder, Builder):
            raise UsageError(
                f"expected a recordloom.Builder or a TFDS builder, found {type(builder).__name__}; "
                "for examples that are at hand, use write()"
            )
        self.builder: Builder = self._tfds or builder
        self.is_bound_to_process = self._tfds is not None or self.builder._is_bound_to_process
        if download_dir not in (None, ""):
            self.builder.download_dir = local_path("download_dir", download_dir)
        for other, name in _OTHER_NAMES.items():
            if hasattr(self.builder, other) and getattr(builder, name) is getattr(Builder, name):
                warn(f"{type(builder).__name__}.{other} has no effect; set `{name}` instead")

    @property
    def order(self) -> Order:
        """How the examples of a split are arranged."""
        if as_flag(f"{type(self.builder).__name__}.shuffle", self.builder.shuffle):
            return Order.HASH
        return Order.GIVEN if self._tfds is None else Order.NUMBER

    def features(self) -> FeatureConnector:
        """The features as they now are; `splits` may yet complete them."""
        features = self.builder.features
        if features is None:
            raise SchemaError(f"{type(self.builder).__name__} must say what its `features` are")
        return as_connector(features)

    def info(self) -> DatasetInfo:
        """The description as it now is."""
        builder = self.builder
        require_kind("the name of a config", builder.config_name, str | None, "text")
        return DatasetInfo(
            name=name_of(builder),
            version=builder.version,
            description=_dedented(builder.description),
            citation=_dedented(builder.citation),
            license=builder.license,
            homepage=builder.homepage,
            config_name=builder.config_name,
            config_description=self._tfds.config_description if self._tfds else "",
            release_notes=self._tfds.release_notes if self._tfds else {},
            supervised_keys=builder.supervised_keys,
            metadata=builder.metadata,
        )

    @functools.cached_property
    def splits(self) -> dict[str, list[Any]]:
        """The work items of each split, asked of the builder once."""
        splits, where = self.builder.splits(), f"{type(self.builder).__name__}.splits()"
        if not isinstance(splits, Mapping) or not splits:
            raise UsageError(
                f"{where} must return a dict such as {{'train': items}}, found {splits!r:.60}"
            )
        for name, items in splits.items():
            if isinstance(items, set | frozenset):
                raise UsageError(f"{where} gave {name!r} a set, whose order varies; sort it")
            if is_table(items) and hasattr(items, "columns"):
                raise UsageError(
                    f"{where} gave {name!r} a table, whose items are its columns; give a list of "
                    "its rows or slices"
                )
            if isinstance(items, str | bytes) or not isinstance(items, Iterable):
                raise UsageError(
                    f"{where} must give {name!r} a list of work items, found {items!r:.60}; "
                    "put a single item in a list"
                )
        return {checked_split_name(name): list(items) for name, items in splits.items()}

    def state(self) -> Any:
        """What the builder holds that its examples may depend on."""
        if self._tfds is not None:
            return self._tfds.state or secrets.token_hex()
        config = self.builder.config
        left_out = ("features", "config", "download_dir")
        return [config, {k: v for k, v in vars(self.builder).items() if k not in left_out}]


def _dedented(text: Any) -> Any:
    return textwrap.dedent(text).strip() if isinstance(text, str) else text
