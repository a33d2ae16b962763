"""Reading a dataset for its report: a sample of each split, counted feature by feature."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from ... import features as F
from ...features.columns.backends import NUMPY
from ...features.columns.types import Column, slice_rows
from ...features.schema.replace_leaves import with_leaves
from ...pipelines.dataset import Dataset, internals
from ...pipelines.decoded_size import DECODED_BYTES, when_decoded
from ...pipelines.discovery.label_maps import named_features
from ...pipelines.load_dataset import undecoded
from ...pipelines.parsers.foreign import RawParser
from ...pipelines.parsers.parser import Parser
from ...pipelines.reading import Reading
from ...pipelines.sources.record_ranges import runs
from ...pipelines.sources.source import Source
from ...pipelines.steps.select import Select
from ...pipelines.steps.view import View
from ...records.errors import RecordError
from ...records.record_batch import UNKNOWN, Records
from ..render.image_annotations import box_sources
from .choose_records import Budget, Sample, draw, indices_in, spread, stored_bytes
from .feature_stats import FieldStatistics, fingerprint, flat, sniff
from .fields import Field, Kind, fields_of, values_of
from .impossible_boxes import faults_of

MOST_SPLITS = 8
_EXAMPLES, _EXAMPLES_OF_A_LONE_SPLIT = 4, 8
# Bytes of records for each example that was asked for. Stored media costs little to count.
_BYTES_PER_EXAMPLE = 1_600
_BYTES_PER_MEDIA_EXAMPLE = 10_000
_LEAST_BYTES = 16 << 20
_SCANNED_BYTES_PER_EXAMPLE = 12_500
_GROUP_BYTES = 4 << 20
_RECORDS_TRIED = 3
_MOST_OVERRUN = 4
_MOST_UNREADABLE = 20
# Short records repeat by chance.
_LEAST_BYTES_OF_A_DUPLICATE = 256


@dataclass
class SplitSurvey:
    """What was found in one split.

    Attributes:
        total: The number of examples, if known.
        read: How many of them the statistics describe.
        is_random: False if those come from the start of some files.
        damage: What was skipped in its files.
        mismatches: The errors of intact records that could not be read.
        fingerprints: The hashes of the longer records that were read.
        box_faults: By feature and fault, how many boxes or examples have it.
        examples: A caption and a column of one row, for each example to show.
    """

    name: str
    total: int | None
    files: int
    nbytes: int | None
    read: int = 0
    is_sampled: bool = False
    is_random: bool = True
    damage: list[str] = field(default_factory=list)
    mismatches: list[str] = field(default_factory=list)
    fingerprints: list[int] = field(default_factory=list)
    statistics: list[FieldStatistics] = field(default_factory=list)
    box_faults: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: list[tuple[str, Column]] = field(default_factory=list)


@dataclass
class Survey:
    """What was found in a dataset.

    Attributes:
        skipped: The splits past `MOST_SPLITS`, of which no record was read.
        remarks: What loading the dataset warned of.
        is_raw: Whether the records are not Examples, and so make one field of bytes.
        asked: How many examples of each split were asked for, if the user said.
    """

    dataset: Dataset
    fields: list[Field]
    splits: list[SplitSurvey]
    skipped: list[SplitSurvey]
    remarks: list[str]
    is_raw: bool
    asked: int | None

    def statistics(self, position: int) -> list[FieldStatistics]:
        """Each split's statistics of one field."""
        return [split.statistics[position] for split in self.splits]


def survey(
    dataset: Dataset,
    *,
    sample: int,
    examples: int | None,
    remarks: list[str],
    own_sample: Callable[[str, Budget], Sample | None] = lambda split, budget: None,
) -> Survey:
    """Reads up to `sample` examples of each split, and keeps `examples` of them to show.

    Args:
        own_sample: Draws from a split, where the caller has a better way.
    """
    parts = [dataset[name] for name in dataset.splits] if dataset.split is None else [dataset]
    chosen = {str(part.split): internals(part).source for part in parts}
    asked = examples
    if examples is None:
        examples = _EXAMPLES_OF_A_LONE_SPLIT if len(chosen) == 1 else _EXAMPLES
    view, features = view_and_features(dataset)
    reader = _Reader(view, features, examples)
    budget = reader.budget(sample, min(len(chosen), MOST_SPLITS))
    splits = []
    for position, (name, source) in enumerate(chosen.items()):
        rows = source.store
        files = len({span.file.location for span in rows.spans})
        total = source.count if rows.is_counted else None
        splits.append(SplitSurvey(name, total, files, stored_bytes(rows)))
        if position < MOST_SPLITS:
            sampled = own_sample(name, budget) or draw(source, budget)
            caption = functools.partial(_caption, dataset._splits, source, sampled)
            reader.read(sampled, budget, splits[-1], caption)
    read, skipped = splits[:MOST_SPLITS], splits[MOST_SPLITS:]
    is_raw = isinstance(view.parser, _WholeRecords)
    return Survey(dataset, reader.fields, read, skipped, remarks, is_raw, asked)


def view_and_features(dataset: Dataset) -> tuple[View, F.FeatureConnector]:
    """How to read a dataset for display, and its features with the names of any label map."""
    if isinstance(dataset._view.parser, RawParser):
        view = View(_WholeRecords())
        return view, view.features
    readings = [Reading(source, dataset._view) for source in dataset._own_splits.values()]
    return dataset._view, named_features(readings)


@dataclass(frozen=True)
class _WholeRecords(Parser):
    """Reads any record as one value of bytes."""

    features: F.FeatureConnector = field(default_factory=lambda: F.FeaturesDict({"record": bytes}))

    def columns(self, records: Records) -> Column:
        return {"record": np.fromiter(records, object, len(records))}

    def _restored(self, records: Records) -> Column:
        return self.columns(records)


class _Reader:
    """Decodes samples, a few megabytes at a time."""

    def __init__(self, view: View, features: F.FeatureConnector, examples: int) -> None:
        self.fields = fields_of(features)
        self._boxes = box_sources(self.fields)
        parser = view.parser
        self._has_media = parser.features.has_media
        # Media is left as it is stored, unless a step may need it decoded.
        if not view.runs_in_graph or not all(isinstance(step, Select) for step in view.steps):
            self._weights = view.weights
        else:
            view = replace(view, parser=undecoded(parser))
            growth = when_decoded(with_leaves(view.narrow_parser.features, _as_stored))
            self._weights = lambda records: growth.of(records.lengths)
        self._view = view
        self._examples = examples
        self._unsniffed = {field for field in self.fields if field.kind is Kind.BYTES}

    def budget(self, sample: int, splits: int) -> Budget:
        each = _BYTES_PER_MEDIA_EXAMPLE if self._has_media else _BYTES_PER_EXAMPLE
        sharing = max(splits // 2, 1)
        nbytes = max(sample * each // sharing, _LEAST_BYTES)
        return Budget(sample, nbytes, max(sample * _SCANNED_BYTES_PER_EXAMPLE // sharing, nbytes))

    def read(
        self, sample: Sample, budget: Budget, split: SplitSurvey, caption: Callable[[int], str]
    ) -> None:
        split.total, split.is_random, split.damage = sample.total, sample.is_random, sample.faults
        split.statistics = [FieldStatistics(field) for field in self.fields]
        records = sample.records
        expansion = self._expansion(records)
        fitting = len(records)
        if expansion > 1:
            fitting = max(int(fitting * budget.nbytes / (records.nbytes * expansion)), 1)
        chosen = np.sort(np.random.default_rng(0).permutation(len(records))[:fitting])
        shown = spread(chosen.tolist(), self._examples)
        values = 0
        for group in self._groups(chosen, records.take(chosen), expansion):
            # `expansion` comes from a few records, and others may inflate far more.
            if values > _MOST_OVERRUN * budget.nbytes:
                split.is_random = False
                break
            rows, columns = self._readable(records, group, split.mismatches)
            if len(rows):
                values += self._count(columns, len(rows), split)
            long = records.take(rows[records.lengths[rows] >= _LEAST_BYTES_OF_A_DUPLICATE])
            split.fingerprints += map(fingerprint, long)
            for at in np.flatnonzero(np.isin(rows, shown)).tolist():
                # A copy, so that the group's other rows can be freed.
                row = copy.deepcopy(slice_rows(columns, at, at + 1, NUMPY))
                split.examples.append((caption(int(rows[at])), row))
            if len(split.mismatches) >= _MOST_UNREADABLE:
                split.is_random = False
                break
        split.is_sampled = not split.is_random or len(chosen) != split.total

    def _groups(
        self, rows: NDArray[np.int64], records: Records, expansion: float
    ) -> Iterator[NDArray[np.int64]]:
        """The rows to decode together, going by what they are likely to hold and what they may."""
        likely = (records.lengths * expansion * (DECODED_BYTES / _GROUP_BYTES)).astype(np.int64)
        most = min(DECODED_BYTES, self._view.parser.limits.batch_bytes)
        for start, stop in runs(np.maximum(likely, self._weights(records)), most):
            yield rows[start:stop]

    def _expansion(self, records: Records) -> float:
        """The values that a stored byte gives, at least 1. A zlib tensor may give a thousand."""
        most = 1.0
        for row in spread(range(len(records)), _RECORDS_TRIED):
            with contextlib.suppress(RecordError):
                columns = self._view.columns(records[row : row + 1])
                values = sum(flat(values_of(f, columns, 1).values).size for f in self.fields)
                most = max(most, values / max(len(records[row]), 1))
        return most

    def _readable(
        self, records: Records, rows: NDArray[np.int64], mismatches: list[str]
    ) -> tuple[NDArray[np.int64], Column]:
        """The rows that fit the features, and their column."""
        while len(rows):
            try:
                return rows, self._view.columns(records.take(rows))
            except RecordError as error:
                mismatches.append(str(error))
                at = min(error.index, len(rows) - 1)
                rows = rows[:at] if len(mismatches) >= _MOST_UNREADABLE else np.delete(rows, at)
        return rows, {}

    def _count(self, columns: Column, count: int, split: SplitSurvey) -> int:
        """Adds examples to the statistics. Returns the number of their values."""
        split.read += count
        for source in self._boxes:
            split.box_faults += faults_of(source, columns, count)
        values = 0
        for stats in split.statistics:
            found = values_of(stats.field, columns, count)
            if stats.field in self._unsniffed and (kind := sniff(found)):
                self._unsniffed.remove(stats.field)
                stats.field.kind = kind
            stats.add(found)
            values += flat(found.values).size
        return values


def _as_stored(path: str, feature: F.FeatureConnector) -> F.FeatureConnector:
    return feature.storage if feature.has_media else feature


def _caption(splits: Mapping[str, Source], source: Source, sample: Sample, row: int) -> str:
    origins, number = sample.records.origins, sample.numbers[row : row + 1]
    if number != UNKNOWN and source.store.is_counted and (at := indices_in(splits, source, number)):
        return "{}[{}]".format(*at[0])
    if number != UNKNOWN or origins is None:
        return f"[{number[0]}]"
    file, record, *_ = origins.places[row].tolist()
    return f"{origins.files[file].rpartition('/')[2]}, record {record}"
