"""The dataset that is being browsed, and what has been found out about it."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..features.columns.types import Column
from ..pipelines.discovery.find_files import Found
from ..pipelines.load_dataset import dataset_of, undecoded
from ..pipelines.parsers.parser import Parser
from ..records.errors import RecordError
from ..records.record_batch import Records
from ..report import DEFAULT_SAMPLE, Report
from ..report.stats.choose_records import MOST_BYTES_COUNTED, Budget, Sample, stored_bytes
from ..report.stats.collect import MOST_SPLITS, survey, view_and_features
from ..report.stats.feature_stats import sniff
from ..report.stats.fields import Field, Kind, fields_of, values_of
from ..sql.database import QueryError
from ..sql.query import Query
from .links import Choice
from .scans import QueryScan, Scan, Scans, reason_of
from .scratch import Scratch
from .splits import Split, Stored


class Decoded(NamedTuple):
    """A record and its column of one row, which is None if it has a fault."""

    stored: Stored
    row: Column | None


class Session:
    """Is shared by all requests.

    Args:
        remarks: What opening the files warned of.
    """

    def __init__(self, found: Found, parser: Parser, remarks: Sequence[str] = ()) -> None:
        self.dataset = dataset_of(found, undecoded(parser), None, "raise")
        self.view, self.features = view_and_features(self.dataset)
        scratch = Scratch()
        self.splits = {name: Split(name, files, scratch) for name, files in found.splits.items()}
        self.scans = Scans()
        self._remarks = list(remarks)
        self._reports: dict[str | None, Future[Report]] = {}
        self._lock = threading.Lock()
        # DuckDB imports much for its first query, and no page should wait for that.
        with Query(self.view, self.features, None):
            pass

    def scan(self, choice: Choice) -> Scan:
        """What lists the chosen examples. Raises a `QueryError` for wrong SQL."""
        split = self.splits[choice.split]

        def make() -> Scan:
            if not (choice.where or choice.sort):
                return Scan(split)
            query = Query(self.view, self.features, choice.where or None, choice.sort or None)
            return QueryScan(split, query)

        return self.scans.get(choice, make)

    def wrong_part(self, choice: Choice) -> str:
        """Whether it is the `where` or the `sort` that `scan` has refused."""
        try:
            with Query(self.view, self.features, choice.where or None):
                return "sort"
        except QueryError:
            return "where"

    def read(self, split: str, indices: Sequence[int]) -> tuple[list[Field], list[Decoded]]:
        """Some examples, and the fields, whose bytes have the kind that these examples show."""
        examples = list(map(self._decoded, self.splits[split].take(indices)))
        fields = fields_of(self.features)
        for field in (field for field in fields if field.kind is Kind.BYTES):
            kinds = (sniff(values_of(field, e.row, 1)) for e in examples if e.row is not None)
            field.kind = next(filter(None, kinds), field.kind)
        return fields, examples

    def _decoded(self, stored: Stored) -> Decoded:
        if stored.record is None:
            return Decoded(stored, None)
        try:
            return Decoded(stored, self.view.columns(stored.record))
        except RecordError as error:
            return Decoded(replace(stored, fault=reason_of(error)), None)

    def report(self, split: str) -> Future[Report]:
        """A report that covers the split. The first call starts it, on a thread of its own."""
        key = None if split in list(self.splits)[:MOST_SPLITS] else split
        with self._lock:
            if key not in self._reports:
                self._reports[key] = Future()
                threading.Thread(target=self._make_report, args=[key], daemon=True).start()
            return self._reports[key]

    def _make_report(self, split: str | None) -> None:
        dataset = self.dataset if split is None else self.dataset[split]
        try:
            found = survey(
                dataset,
                sample=DEFAULT_SAMPLE,
                examples=None,
                remarks=self._remarks,
                own_sample=self._sample,
            )
            self._reports[split].set_result(Report(found))
        except Exception as error:
            # Storage may be back for the next request.
            self._reports.pop(split).set_exception(error)

    def _sample(self, name: str, budget: Budget) -> Sample | None:
        """Draws from many small records, of which the report would keep an index of its own."""
        split, store = self.splits[name], self.dataset._splits[name].store
        if not all(span.file.location.is_local for span in store.spans):
            return None
        if not split.is_counted and (stored_bytes(store) or 0) > MOST_BYTES_COUNTED:
            return None
        if not all(file.needs_frames for file in split.files):
            return None
        self.scan(Choice(name)).wait(None)
        if not split.is_counted or split.count <= budget.records:
            return None
        indices = np.sort(np.random.default_rng(0).choice(split.count, budget.records, False))
        intact = [stored for stored in split.take(indices.tolist()) if stored.record]
        records = Records.concat([stored.record for stored in intact if stored.record])
        numbers = np.array([stored.index for stored in intact], np.int64)
        faults = [fault for file in split.files for fault in file.faults]
        return Sample(records, numbers, split.count, faults=faults)
