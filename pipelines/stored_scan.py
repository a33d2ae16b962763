"""Scanning stored columns for tables and keys, which need no Python object of each string."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import TypeVar

from ..features import FeatureConnector
from ..features.columns.assembly_plan import Plan, plan_of
from ..features.columns.types import Column
from ..features.deferred import to_stored
from ..records.buffers import Positions
from ..records.example.decode import decode_by_plan
from ..records.record_batch import Records
from .order.decoded_size import Growth, when_stored
from .parsers.parser import Parser
from .reading import Reading
from .steps.select import Select
from .steps.view import View

# Each column costs time for each block, so a wide table needs blocks of many rows.
_ROWS_AT_ONCE = 256
_T = TypeVar("_T")


def scan_stored(
    reading: Reading, convert: Callable[[FeatureConnector, Column, int], _T]
) -> Iterator[_T]:
    """What `convert` makes of the features, of each stored column in turn, and of its length.

    It runs within the reader's limits, and its errors name the record. Strings may come as NumPy's
    or as Arrow's.
    """
    source, view = reading
    parser = view.parser
    if parser.runs_in_graph and all(isinstance(step, Select) for step in view.steps):
        if type(parser) is Parser:
            parser = _ArrowStrings(parser.features, parser.limits, parser.trusted)
        view = _UndecodedView(parser, view.steps)

    def decode(records: Records) -> _T:
        return view.finished(lambda f, c: convert(f, to_stored(f, c), len(records)), records)

    for block in source.blocks(multiple=_ROWS_AT_ONCE):
        for _, converted in view.in_groups(decode, block):
            yield converted


class _UndecodedView(View):
    """No step decodes media, so many more examples fit in a group."""

    @functools.cached_property
    def _growth(self) -> Growth:
        return when_stored(self.narrow_parser.features)

    def weights(self, records: Records) -> Positions:
        return self._growth.of(records.lengths)


class _ArrowStrings(Parser):
    @functools.cached_property
    def _plan(self) -> Plan | None:
        return plan_of(self.features.root_layout, self.features.stored_kinds, arrow=True)

    def _restored(self, records: Records) -> Column:
        kinds, plan = self.features.stored_kinds, self._plan
        stored = decode_by_plan(records, kinds, plan, self.limits) if plan else None
        return super()._restored(records) if stored is None else stored
