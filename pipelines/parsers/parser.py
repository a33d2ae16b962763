"""From serialized records to columns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ...features import FeatureConnector
from ...features.columns.from_lists import check
from ...features.columns.types import Column
from ...features.inference.key_statistics import CELLS_AT_ONCE
from ...records.errors import RecordError
from ...records.example.decode import decode_examples
from ...records.example.value_lists import ValueLists
from ...records.limits import DEFAULT_LIMITS, Limits
from ...records.record_batch import Records


@dataclass(frozen=True)
class Parser:
    """Reads `tf.train.Example`s. Other kinds of record have subclasses.

    Attributes:
        features: What to read. It may be any part of what the records hold.
        trusted: recordloom validated the records against these features when it wrote them.
    """

    features: FeatureConnector
    limits: Limits = DEFAULT_LIMITS
    trusted: bool = False

    @property
    def most_at_once(self) -> int:
        """How many records to decode together. Each takes memory for every key, there or not."""
        return max(CELLS_AT_ONCE // (len(self.features.stored_kinds) + 1), 1)

    def columns(self, records: Records) -> Column:
        """The NumPy column of `records`."""
        return self.features.decode_batch(records, limits=self.limits)

    def checked_lists(self, records: Records) -> Mapping[str, ValueLists]:
        """The lists under each key of the features' layout, once they are known to fit it."""
        try:
            lists = decode_examples(records, self.features.stored_kinds, limits=self.limits)
            check(self.features.root_layout, lists)
        except RecordError as error:
            raise records.locate(error) from error.__cause__
        return lists
