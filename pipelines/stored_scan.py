"""Scanning stored columns for tables and keys, which need no Python object of each string."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from ..features import FeatureConnector
from ..features.columns.assembly_plan import Plan, plan_of
from ..features.columns.types import Column
from ..features.deferred import to_stored
from ..records.example.decode import decode_by_plan
from ..records.record_batch import Records
from .parsers.parser import Parser
from .reading import Reading
from .steps.select import Select

_T = TypeVar("_T")


def scan_stored(
    reading: Reading, convert: Callable[[FeatureConnector, Column, int], _T]
) -> Iterator[_T]:
    """What `convert` makes of the features, of each stored column in turn, and of its length.

    It runs within the reader's limits, and its errors name the record. Strings may come as NumPy's
    or as Arrow's.
    """
    view = reading.view
    parser = view.parser
    if type(parser) is Parser and all(isinstance(step, Select) for step in view.steps):
        view = replace(view, parser=_ArrowStrings(parser.features, parser.limits, parser.trusted))

    def decode(records: Records) -> _T:
        return view.finished(lambda f, c: convert(f, to_stored(f, c), len(records)), records)

    return (converted for _, converted in Reading(reading.source, view).scan_with(decode))


class _ArrowStrings(Parser):
    @functools.cached_property
    def _plan(self) -> Plan | None:
        return plan_of(self.features.root_layout, self.features.stored_kinds, arrow=True)

    def _restored(self, records: Records) -> Column:
        kinds, plan = self.features.stored_kinds, self._plan
        stored = decode_by_plan(records, kinds, plan, self.limits) if plan else None
        return super()._restored(records) if stored is None else stored
