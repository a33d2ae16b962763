"""What a dataset makes of its records: a parser, then selections and transforms."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ...features import FeatureConnector, FeaturesDict
from ...features.columns.backends import NUMPY, TENSORFLOW
from ...features.columns.to_examples import to_examples
from ...features.columns.types import Arrays, Column, Lists, Masked
from ...records.errors import RecordError, UsageError
from ...records.limits import limited_by
from ...records.record_batch import Records
from ..order.decoded_size import DECODED_BYTES, Growth, when_decoded, when_made
from ..parsers.parser import Parser
from ..transforms.chain import Chain
from ..transforms.transform import Transform
from .record_ranges import regrouped, runs
from .select import Select, Selection, pruned

# So many examples stay in the cache until they are used.
_EXAMPLES_AT_ONCE = 256
_T = TypeVar("_T")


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

    @functools.cached_property
    def growth(self) -> Growth:
        """How much larger than its record an example may be, on its way through the steps."""
        growth, before = when_decoded(self.narrow_parser.features), self.parser.features
        for step in self.steps:
            if isinstance(step, Chain):
                made = [f for name, f in step.features.items() if name not in before]  # type: ignore[operator]
                growth = sum((when_made(f.shape, f.dtype) for f in made), growth)
            before = step.features
        return growth

    def in_groups(
        self, decode: Callable[[Records], _T], records: Records, multiple: int = 1
    ) -> Iterator[tuple[int, _T]]:
        """The size and `decode` of each group: as many of `multiple` records as stay small."""
        for start, stop in runs(self.growth.of(records.lengths), DECODED_BYTES, multiple):
            yield from _up_to_the_fault(decode, records[start:stop], multiple)

    def columns(self, records: Records) -> Column:
        """The NumPy column of `records`."""
        with limited_by(self.parser.limits):
            return self._columns(records)

    def _columns(self, records: Records) -> Column:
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
            return to_examples(self._columns(records), len(records.starts))

    def example_groups(self, blocks: Iterator[Records]) -> Iterator[list[Any]]:
        """The same for a stream of records, a few at a time."""
        for records in regrouped(blocks, 1, _EXAMPLES_AT_ONCE):
            for _, examples in self.in_groups(self.examples, records):
                yield examples

    def lengths(self, records: Records) -> NDArray[np.int64]:
        """The length in each record of this view's only feature."""
        groups = self.in_groups(self.columns, records)
        return np.concatenate([_lengths(columns) for _, columns in groups])

    def for_lengths(self, path: str) -> View:
        """The view whose `lengths` are those of the feature at `path`."""
        view = self.select({"length": path})
        shape: Any = view.features.shape
        while isinstance(shape, dict):
            shape = next(iter(shape.values()))
        if None not in shape:
            raise UsageError(f"bucket_by needs a feature whose length varies; {path!r} is {shape}")
        return view


def _up_to_the_fault(
    decode: Callable[[Records], _T], records: Records, multiple: int
) -> Iterator[tuple[int, _T]]:
    """Halves a group that fails, so that neither a fault nor a limit hits the batches beside it."""
    half = -(-len(records) // multiple) // 2 * multiple
    try:
        decoded = decode(records)
    except RecordError:
        if not half:
            raise
    else:
        yield len(records), decoded
        return
    yield from _up_to_the_fault(decode, records[:half], multiple)
    yield from _up_to_the_fault(decode, records[half:], multiple)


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
        assert isinstance(column, Lists)
        lengths = np.diff(column.offsets)
    return lengths
