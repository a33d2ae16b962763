"""From serialized records to columns, in either backend."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..features import FeatureConnector
from ..features.columns import Column
from ..records.limits import DEFAULT_LIMITS, Limits
from ..records.payloads import Records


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

    def columns(self, records: Records) -> Column:
        """The NumPy column of `records`."""
        return self.features.decode_batch(records, limits=self.limits)

    def for_tf(self, records: Records) -> Records:
        """The records to hand to TensorFlow, after any check that its graph cannot make."""
        return records

    def columns_tf(self, records: Any) -> Column:
        """The TensorFlow column of a vector of records."""
        return self.features.decode_batch_tf(records, trusted=self.trusted)
