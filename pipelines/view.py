"""What a dataset makes of its records: a parser, then selections and transforms."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..features import FeatureConnector, FeaturesDict
from ..features.backends import NUMPY, TENSORFLOW
from ..features.columns import Arrays, Column, Lists, Masked
from ..features.examples import to_examples
from ..records.errors import RecordError, UsageError
from ..records.limits import limited_by
from ..records.payloads import Records
from .parsers import Parser
from .rows import regrouped
from .selecting import Select, Selection, pruned
from .transforms.chain import Chain
from .transforms.transform import Transform

# Decoded media is many times larger than its records, and gains nothing from large groups.
_MEDIA_AT_ONCE = 4
_EXAMPLES_AT_ONCE = 2048


@dataclass(frozen=True)
class View:
    """A parser, and the steps that follow it."""

    parser: Parser
    steps: tuple[Select | Chain, ...] = ()

    @property
    def features(self) -> FeatureConnector:
        """What comes out of the last step."""
        return self.steps[-1].features if self.steps else self.parser.features

    def select(self, selection: Selection | None) -> View:
        """The view that keeps only some features."""
        if selection is None:
            return self
        return View(self.parser, (*self.steps, Select(self.features, selection)))

    def transform(self, transforms: tuple[Transform, ...]) -> View:
        """The view that adds the outputs of `transforms`."""
        features = self.features
        if not isinstance(features, FeaturesDict):
            names = list(features.shape)
            return self.select(dict(zip(names, names, strict=True))).transform(transforms)  # type: ignore[arg-type]
        return View(self.parser, (*self.steps, Chain(features, transforms)))

    @functools.cached_property
    def narrow_parser(self) -> Parser:
        """The parser, reading only the features that a selection lets matter."""
        needed: set[str] = set()
        for step in self.steps:
            needed.update(step.inputs)
            if isinstance(step, Select):
                return replace(self.parser, features=pruned(self.parser.features, needed))
        return self.parser

    @property
    def expands(self) -> bool:
        """Whether columns may be far larger than their records."""
        return self.narrow_parser.features.has_media

    def columns(self, records: Records) -> Column:
        """The NumPy column of `records`."""
        with limited_by(self.parser.limits):
            column = self.narrow_parser.columns(records)
            try:
                for step in self.steps:
                    column = step.apply(column, NUMPY)
            except RecordError as error:
                raise records.locate(error) from error.__cause__
        return column

    def after_steps_tf(self, column: Column) -> Column:
        """What the steps make of a TensorFlow column of `narrow_parser`'s features."""
        for step in self.steps:
            column = step.apply(column, TENSORFLOW)
        return column

    def examples(self, records: Records) -> list[Any]:
        """Each record as a NumPy example."""
        with limited_by(self.parser.limits):
            return to_examples(self.columns(records), len(records))

    def example_groups(self, blocks: Iterator[Records]) -> Iterator[list[Any]]:
        """The same for a stream of records, a few at a time."""
        most = _MEDIA_AT_ONCE if self.expands else _EXAMPLES_AT_ONCE
        return map(self.examples, regrouped(blocks, 1, most))

    def lengths(self, records: Records) -> NDArray[np.int64]:
        """The length in each record of this view's only feature."""
        (column,) = self.columns(records).values()
        return _lengths(column)

    def for_lengths(self, path: str) -> View:
        """The view whose `lengths` are those of the feature at `path`."""
        view = self.select({"length": path})
        shape: Any = view.features.shape
        while isinstance(shape, dict):
            shape = next(iter(shape.values()))
        if None not in shape:
            raise UsageError(f"bucket_by needs a feature whose length varies; {path!r} is {shape}")
        return view


def _lengths(column: Column) -> NDArray[np.int64]:
    """Each row's size along its first axis that varies, summed over fixed axes before it."""
    lengths: NDArray[np.int64]
    if isinstance(column, dict):
        lengths = _lengths(next(iter(column.values())))
    elif isinstance(column, Masked):
        lengths = NUMPY.spread(_lengths(column.values), column.present)
    elif isinstance(column, Arrays):
        lengths = column.shapes[:, column.shape.index(None)]
    elif isinstance(column, Lists) and column.length is not None:
        lengths = np.diff(NUMPY.offsets(_lengths(column.values))[column.offsets])
    else:
        lengths = np.diff(column.offsets)
    return lengths
