"""What a dataset makes of its records: a parser, and the steps that follow it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from ...features import FeatureConnector, FeaturesDict
from ...features.columns.allowance import one_batch
from ...features.columns.backends import NUMPY, TENSORFLOW
from ...features.columns.to_examples import to_examples
from ...features.columns.types import Arrays, Column, Lists, Masked
from ...features.deferred import ContextOf, deferred_tf, resolved, to_decoded, to_stored
from ...records.buffers import Positions
from ...records.errors import RecordError, UsageError, ValueAtError
from ...records.limits import limited_by
from ...records.record_batch import Records
from ..decoded_size import DECODED_BYTES
from ..parsers.parser import Parser
from ..sources.record_ranges import regrouped, runs
from ..sources.source import Source
from ..transforms.chain import Chain
from ..transforms.transform import Transform
from .select import Keep, Select, Selection, pruned
from .step import Paths, Step
from .transform import Transforms

# So many examples stay in the cache until they are used.
_EXAMPLES_AT_ONCE = 256
_EVERYTHING: Paths = frozenset([""])
_T = TypeVar("_T")


@dataclass(frozen=True)
class View:
    """A parser, and the steps that follow it. Only what the last step gives is read."""

    parser: Parser
    steps: tuple[Step, ...] = ()

    @property
    def features(self) -> FeatureConnector:
        """What comes out of the last step."""
        return self.steps[-1].features if self.steps else self.parser.features

    def then(self, step: Step) -> View:
        """The view with one more step."""
        return View(self.parser, (*self.steps, step))

    def select(self, selection: Selection | None) -> View:
        """The view that keeps only some features."""
        return self if selection is None else self.then(Select(self.features, selection))

    def narrowed(self, paths: Paths) -> View:
        """The view that keeps what it has of `paths`, which may be nothing."""
        return self.then(Keep(self.features, paths))

    def as_dict(self) -> tuple[View, FeaturesDict]:
        """The view whose examples are a plain dict, to which features can be added; and those."""
        features = self.features
        if isinstance(features, FeaturesDict) and not features.changes_when_read:
            return self, features
        return self.by_name().as_dict()

    def by_name(self) -> View:
        """The same examples, as a `FeaturesDict` whatever their connector is."""
        return self.select({name: name for name in self.features.shape})  # type: ignore[misc]

    def transform(self, transforms: tuple[Transform, ...]) -> View:
        """The view that adds the outputs of `transforms`."""
        view, features = self.as_dict()
        return view.then(Transforms(features, Chain(features, transforms)))

    @functools.cached_property
    def _narrowed(self) -> tuple[Parser, tuple[Step, ...]]:
        wanted, steps = _EVERYTHING, []
        for step in reversed(self.steps):
            needed, wanted = step.narrowed(wanted)
            steps += [needed] if needed else []
        parser = self.parser
        if "" not in wanted:
            parser = replace(parser, features=pruned(parser.features, wanted))
        return parser, tuple(reversed(steps))

    @property
    def narrow_parser(self) -> Parser:
        """The parser, reading only the features that matter to the last step."""
        return self._narrowed[0]

    @property
    def needed_steps(self) -> tuple[Step, ...]:
        """The steps that matter to the last one."""
        return self._narrowed[1]

    @functools.cached_property
    def runs_in_graph(self) -> bool:
        """Whether TensorFlow can take over once the records have been parsed."""
        return self.parser.runs_in_graph and all(step.runs_in_graph for step in self.needed_steps)

    @property
    def prefers_graph(self) -> bool:
        """Whether it is best left to TensorFlow. NumPy resizes image files much faster."""
        return self.runs_in_graph and not (self._takes_stored and self.is_thread_safe)

    @functools.cached_property
    def _takes_stored(self) -> bool:
        return any(step.takes_stored for step in self.needed_steps)

    @property
    def is_plain(self) -> bool:
        """Whether an example is what its record holds, and no more."""
        return self.parser.runs_in_graph and not self.steps

    @property
    def keeps_records(self) -> bool:
        """Whether the stored records stand for the examples."""
        return self.parser.runs_in_graph and all(step.keeps_records for step in self.steps)

    @property
    def is_validated(self) -> bool:
        """Whether all that it gives has passed the checks of a write."""
        return self.parser.trusted and all(step.is_validated for step in self.needed_steps)

    @property
    def is_random(self) -> bool:
        """Whether its examples depend on the seed and the epoch."""
        return self.parser.is_random or any(step.is_random for step in self.steps)

    @property
    def is_thread_safe(self) -> bool:
        """Whether it runs no code of a user's, so that threads may decode with it at once."""
        parser, steps = self._narrowed
        return parser.is_thread_safe and all(step.is_thread_safe for step in steps)

    @property
    def joined(self) -> list[Source]:
        """The other side of each join in it."""
        return [*self.parser.joined, *(source for step in self.steps for source in step.joined)]

    @functools.cached_property
    def for_stored(self) -> View:
        """The same view for a reader of stored columns. Only what a step decodes weighs more."""
        if any(step.decodes for step in self.needed_steps):
            return self
        return View(self.parser.for_stored(), tuple(step.for_stored() for step in self.steps))

    def weights(self, records: Records) -> Positions:
        """A bound on the bytes that each record takes on its way through the steps."""
        parser, steps = self._narrowed
        weights = parser.weights(records)
        for step in steps:
            weights = weights + step.weights(records)
        return weights

    def groups(self, records: Records, multiple: int = 1) -> Iterator[Records]:
        """The records in groups of a `multiple`, which stay small when they are decoded."""
        if not len(records):
            yield records  # An empty batch is a batch too.
        for start, stop in runs(self.weights(records), DECODED_BYTES, multiple):
            yield records[start:stop]

    def in_groups(
        self, decode: Callable[[Records], _T], records: Records
    ) -> Iterator[tuple[int, _T]]:
        """The size and `decode` of each of the `groups`."""
        for group in self.groups(records):
            yield from up_to_the_fault(decode, group, 1)

    def columns(self, records: Records) -> Column:
        """The NumPy column of `records`, as readers return it."""
        with limited_by(self.parser.limits):
            return self._columns(records)

    def _columns(self, records: Records) -> Column:
        if self.runs_in_graph and not self._takes_stored:
            return self._after_steps(self._narrowed[0].columns(records), records)
        return self.finished(to_decoded, records)

    def stored_columns(self, records: Records) -> Column:
        """The column that the features' layout describes, with media as the bytes of files."""
        return self.finished(to_stored, records)

    def finished(self, finish: Callable[[FeatureConnector, Column], _T], records: Records) -> _T:
        """What `finish` makes of the features and their deferred column."""
        with limited_by(self.parser.limits), one_batch():
            try:
                return finish(self.features, self.deferred_columns(records))
            except RecordError as error:
                raise records.locate(error) from error.__cause__

    def deferred_columns(self, records: Records) -> Column:
        """The column in which features that have two forms are `Deferred`."""
        return self._after_steps(self.narrow_parser.deferred_columns(records), records)

    def _after_steps(self, column: Column, records: Records) -> Column:
        try:
            for step in self._narrowed[1]:
                column = step.apply(column, records)
        except RecordError as error:
            raise records.locate(error) from error.__cause__
        return column

    def columns_tf(self, stored: Column, context_of: ContextOf = contextlib.nullcontext) -> Column:
        """The view's TensorFlow column, from the stored one of `narrow_parser`'s features."""
        with one_batch():
            column = deferred_tf(self.narrow_parser.features, stored, context_of)
            for step in self.needed_steps:
                column = step.apply_tf(column, TENSORFLOW)
            return resolved(column)

    def examples(self, records: Records) -> list[Any]:
        """Each record as a NumPy example."""
        with limited_by(self.parser.limits):
            return to_examples(self._columns(records), len(records.starts))

    def example_groups(self, blocks: Iterator[Records]) -> Iterator[list[Any]]:
        """The same for a stream of records, a few at a time."""
        for records in regrouped(blocks, 1, _EXAMPLES_AT_ONCE):
            for _, examples in self.in_groups(self.examples, records):
                yield examples

    def encoded(self, records: Records) -> Records:
        """The examples as records of their own features."""
        stored = self.stored_columns(records)
        data, offsets = self.features._encode_stored(stored, len(records), framed=False)
        return Records(data, offsets[:-1], offsets[1:])

    def lengths(self, records: Records) -> Positions:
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


def up_to_the_fault(
    decode: Callable[[Records], _T], records: Records, multiple: int
) -> Iterator[tuple[int, _T]]:
    """Halves a group that fails, so that neither a fault nor a limit hits the batches beside it."""
    half = -(-len(records) // multiple) // 2 * multiple
    try:
        decoded = decode(records)
    except ValueAtError:
        if not half:
            raise
    else:
        yield len(records), decoded
        return
    yield from up_to_the_fault(decode, records[:half], multiple)
    yield from up_to_the_fault(decode, records[half:], multiple)


def _lengths(column: Column) -> Positions:
    """Each row's size along its first axis that varies, summed over fixed axes before it."""
    lengths: Positions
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
