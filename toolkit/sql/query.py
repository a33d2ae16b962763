"""A condition and a sort order, evaluated a block of records at a time."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ..features import FeatureConnector
from ..pipelines.dataset import Dataset
from ..pipelines.discovery.label_maps import named_features
from ..pipelines.load_dataset import undecoded
from ..pipelines.reading import Reading
from ..pipelines.sources.source import Source
from ..pipelines.steps.view import View
from ..records.buffers import Positions
from ..records.record_batch import Records
from .columns import DAMAGE, INDEX, Columns
from .database import Database, Node, QueryError, quoted_name

# The column of the examples' indices. Paths of features are never empty between slashes.
_ROW = "/row/"


class Query(contextlib.AbstractContextManager["Query"]):
    """Chooses examples, and sorts them. A wrong expression raises a `QueryError` at once.

    Args:
        view: Reads the records, and leaves their media undecoded.
        features: Those of the view, perhaps with names for more classes.
        where: What would follow WHERE, or None for every example.
        sort: What would follow ORDER BY, or None for the stored order.
    """

    def __init__(
        self, view: View, features: FeatureConnector, where: str | None, sort: str | None = None
    ) -> None:
        self.columns = Columns(view, features)
        self._folder = tempfile.TemporaryDirectory(prefix="recordloom-") if sort else None
        self._database = database = Database(self._folder.name if self._folder else "")
        try:
            self._condition = "true" if where is None else self._bound(database.condition(where))
            orders = [] if sort is None else database.orders(sort)
            self._keys = [self._bound(order["expression"]) for order in orders]
            self._directions = list(map(_direction, orders))
            self._prepare()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        self._database.connection.close()
        if self._folder:
            self._folder.cleanup()

    def _bound(self, expression: Node) -> str:
        self.columns.bind(expression)
        return self._database.text_of(expression)

    def _prepare(self) -> None:
        self._empty = self.columns.read(Records.of([]))
        with self._holding(self._empty, np.empty(0, np.int64)) as connection:
            # In WHERE, DuckDB refuses whatever gives more or fewer rows than it takes.
            for expression in (self._condition, *self._keys):
                self._database.run(f"SELECT 1 FROM examples WHERE {expression} IS NULL")
            (kind,) = connection.sql(f"SELECT {self._condition} FROM examples").types
            if self._keys:
                self._database.run(f"CREATE TABLE kept AS {self._selection}")
        if str(kind) != "BOOLEAN":
            raise QueryError(f"expected a condition that is true or false, found a {kind}")

    @property
    def _selection(self) -> str:
        keys = "".join(f", {key} AS key{n}" for n, key in enumerate(self._keys))
        return f"SELECT {quoted_name(_ROW)} AS example{keys} FROM examples WHERE {self._condition}"

    @contextlib.contextmanager
    def _holding(self, columns: dict[str, Any], indices: Positions) -> Iterator[Any]:
        """The connection, in which the table `examples` has these columns."""
        columns = {**columns, _ROW: indices, self.columns.name_of(INDEX) or _ROW: indices}
        try:
            with self._database.explaining():
                yield self._database.connection.register("examples", pa.table(columns))
        except QueryError as error:
            if "[]" not in str(error):
                raise
            hint = "for a list, write 3 IN labels, list_max(sizes) > 3 or len(labels) > 3"
            raise QueryError(f"{str(error).rstrip('.')}; {hint}") from error.__cause__

    def matches(self, columns: dict[str, Any], indices: Positions) -> Positions:
        """Which of some examples meet the condition. With a sort order, they wait for `sorted`."""
        with self._holding(columns, indices) as connection:
            if self._keys:
                self._database.run(f"INSERT INTO kept {self._selection}")
                return indices[:0]
            return np.sort(connection.execute(self._selection).fetchnumpy()["example"])

    def damaged(self, reason: str, count: int) -> dict[str, Any]:
        """The columns of records that cannot be read."""
        columns = {name: pa.nulls(count, empty.type) for name, empty in self._empty.items()}
        return columns | {self.columns.name_of(DAMAGE) or _ROW: pa.repeat(reason, count)}

    def sorted(self) -> Iterator[Positions]:
        """The examples that have waited, in order. Equal ones keep their stored order."""
        if not self._keys:
            return
        order = "".join(f"key{n} {direction}, " for n, direction in enumerate(self._directions))
        with self._database.explaining():
            result = self._database.connection.sql(
                f"SELECT example FROM kept ORDER BY {order}example"
            )
            for batch in pa.RecordBatchReader.from_stream(result):
                yield batch.column(0).to_numpy()

    def interrupt(self) -> None:
        """From another thread, stops what DuckDB is doing."""
        with contextlib.suppress(QueryError), self._database.explaining():
            self._database.connection.interrupt()


def _direction(order: Node) -> str:
    direction = "DESC" if order["type"] == "DESCENDING" else "ASC"
    return f"{direction} NULLS {'FIRST' if 'FIRST' in order['null_order'] else 'LAST'}"


def matching(dataset: Dataset, where: str) -> Iterator[tuple[str, Records, Positions]]:
    """A block at a time: a split's name, its records that meet a condition, and their indices."""
    view = replace(dataset._view, parser=undecoded(dataset._view.parser))
    features = named_features([Reading(source, view) for source in dataset._own_splits.values()])
    with Query(view, features, where) as query:
        for name, source in dataset._own_splits.items():
            first = 0
            for block in source.blocks():
                done = first
                for count, columns in query.columns.view.in_groups(query.columns.read, block):
                    indices = query.matches(columns, np.arange(done, done := done + count))
                    yield name, block.take(indices - first), indices
                first = done


def filtered(dataset: Dataset, where: str) -> Dataset:
    """The examples of a dataset that meet a condition."""
    kept = {name: bytearray() for name in dataset._own_splits}
    for name, _, indices in matching(dataset, where):
        kept[name] += indices.tobytes()
    sources: dict[str, Source] = {
        name: source.chosen(np.frombuffer(kept[name], np.int64))
        for name, source in dataset._own_splits.items()
    }
    return dataset._with_rows(sources)
