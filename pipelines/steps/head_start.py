"""Doing the part of a view's work that comes before any code of a user's."""

from __future__ import annotations

import itertools

from ...features import FeatureConnector
from ...features.columns.allowance import Allowance, one_batch
from ...features.columns.types import Column
from ...features.deferred import leafwise, resolved, to_decoded
from ...records.errors import RecordError
from ...records.limits import limited_by
from ...records.record_batch import Records
from ..feature_paths import overlaps
from .view import View


class HeadStart:
    """Parses records, applies the leading steps that are built in, and decodes what will be needed.

    One thread can make it, and another finish it. The view's parser must be thread-safe.

    Attributes:
        column: The deferred column so far.
    """

    def __init__(self, view: View, records: Records) -> None:
        self._view, self._records = view, records
        leading = list(itertools.takewhile(lambda step: step.is_thread_safe, view.needed_steps))
        self._rest = view.needed_steps[len(leading) :]
        # A later step may make do with less than the whole picture.
        wanted = self._rest[0].inputs if any(step.takes_stored for step in self._rest) else [""]

        def decode(path: str, _: FeatureConnector, values: Column) -> Column:
            if overlaps(path, wanted):
                resolved(values)
            return values

        self._allowance = Allowance("decode to", view.parser.limits)
        with limited_by(view.parser.limits), one_batch(self._allowance):
            self.column = view.narrow_parser.deferred_columns(records)
            for step in leading:
                self.column = step.apply(self.column, records)
            features = leading[-1].features if leading else view.narrow_parser.features
            leafwise(decode, features, self.column)

    def finished(self) -> Column:
        """What the view's `columns` gives."""
        view, column = self._view, self.column
        with limited_by(view.parser.limits), one_batch(self._allowance):
            try:
                for step in self._rest:
                    column = step.apply(column, self._records)
                return to_decoded(view.features, column)
            except RecordError as error:
                raise self._records.locate(error) from error.__cause__
