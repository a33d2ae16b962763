"""Scanning stored columns for tables and keys, which need no Python object of each string."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import TypeVar

from ..features import FeatureConnector
from ..features.columns.assembly_plan import Plan, plan_of
from ..features.columns.types import Column
from ..features.deferred import to_stored
from ..records.example.decode import decode_by_plan
from ..records.record_batch import Records
from .decoded_size import DECODED_BYTES
from .parsers.parser import Parser
from .reading import Reading
from .sources.record_ranges import runs
from .steps.select import Select
from .steps.view import View, up_to_the_fault

_BYTES_PER_COLUMN = 256 << 10
_MOST_BYTES = 8 * DECODED_BYTES
_BLOCK_BYTES = 24 << 20
_LARGE_RECORD = 100_000
_T = TypeVar("_T")


def scan_stored(
    reading: Reading, convert: Callable[[FeatureConnector, Column, int], _T]
) -> Iterator[_T]:
    """What `convert` makes of the features, of each stored column in turn, and of its length.

    It runs within the reader's limits, and its errors name the record. Strings may come as NumPy's
    or as Arrow's.
    """
    source, view = reading.source, for_stored_columns(reading.view)

    def decode(records: Records) -> _T:
        return view.finished(lambda f, c: convert(f, to_stored(f, c), len(records)), records)

    # Each column costs time for each piece, so a wide table needs pieces of many rows.
    width = len(view.features.stored_kinds)
    most_bytes = min(max(width * _BYTES_PER_COLUMN, DECODED_BYTES), _MOST_BYTES)
    # To learn the size of uncounted records would take another pass over them.
    each = source.store.typical_bytes if source.store.is_counted else _LARGE_RECORD
    for block in source.blocks(multiple=max(min(width, _BLOCK_BYTES // each), 1)):
        for start, stop in runs(view.weights(block), most_bytes):
            for _, converted in up_to_the_fault(decode, block[start:stop], 1):
                yield converted


def for_stored_columns(view: View) -> View:
    """A view that gives the same stored columns sooner. Its strings may be Arrow's."""
    parser = view.parser
    if type(parser) is Parser and all(isinstance(step, Select) for step in view.needed_steps):
        view = View(_ArrowStrings(parser.features, parser.limits, parser.trusted), view.steps)
    return view.for_stored


class _ArrowStrings(Parser):
    @functools.cached_property
    def _plan(self) -> Plan | None:
        return plan_of(self.features.root_layout, self.features.stored_kinds, arrow=True)

    def _restored(self, records: Records) -> Column:
        kinds, plan = self.features.stored_kinds, self._plan
        stored = decode_by_plan(records, kinds, plan, self.limits) if plan else None
        return super()._restored(records) if stored is None else stored
