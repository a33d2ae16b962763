"""From serialized records to columns."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field, replace
from typing import ClassVar

from ...features import FeatureConnector
from ...features.columns.from_lists import restore
from ...features.columns.types import Column
from ...features.deferred import deferred
from ...features.inference.key_statistics import CELLS_AT_ONCE
from ...features.schema.dtypes import BYTES, is_text
from ...features.schema.layout import Group, Leaf, Node
from ...records.buffers import Positions
from ...records.errors import RecordError
from ...records.example.decode import decode_examples
from ...records.limits import DEFAULT_LIMITS, Limits
from ...records.record_batch import Records
from ..decoded_size import Growth, when_decoded, when_stored
from ..sources.source import Source


@dataclass(frozen=True)
class Parser:
    """Reads `tf.train.Example`s. Other kinds of record have subclasses.

    Attributes:
        features: What to read. It may be any part of what the records hold.
        trusted: recordloom validated the records against these features when it wrote them.
        stays_stored: Nothing will decode its `Deferred` values, so they weigh what is stored.
    """

    features: FeatureConnector
    limits: Limits = DEFAULT_LIMITS
    trusted: bool = False
    stays_stored: bool = field(default=False, kw_only=True)

    # Whether TensorFlow can take over once the records have been parsed.
    runs_in_graph: ClassVar[bool] = True

    @property
    def is_random(self) -> bool:
        """Whether its columns depend on the seed and the epoch."""
        return False

    @property
    def is_thread_safe(self) -> bool:
        """Whether it runs no code of a user's, so that threads may parse with it at once."""
        return self.features._is_thread_safe

    @property
    def most_at_once(self) -> int:
        """How many records to decode together. Each takes memory for every key, there or not."""
        return max(CELLS_AT_ONCE // (len(self.features.stored_kinds) + 1), 1)

    def columns(self, records: Records) -> Column:
        """The NumPy column of `records`."""
        return self.features.decode_batch(records, limits=self.limits)

    def deferred_columns(self, records: Records) -> Column:
        """The same, with the features that have two forms `Deferred`."""
        return deferred(self.features, self._restored(records), lambda: self.columns(records))

    def _restored(self, records: Records) -> Column:
        try:
            return self.features._decode_stored(records, self.limits)
        except RecordError as error:
            raise records.locate(error) from error.__cause__

    @property
    def joined(self) -> list[Source]:
        """The other side of each join in it."""
        return []

    def for_stored(self) -> Parser:
        """The same parser for a reader of stored columns."""
        return replace(self, stays_stored=True)

    def weights(self, records: Records) -> Positions:
        """A bound on the bytes that each record decodes to."""
        return self._growth.of(records.lengths)

    @functools.cached_property
    def _growth(self) -> Growth:
        return (when_stored if self.stays_stored else when_decoded)(self.features)

    def stored_column(self, records: Records) -> Column:
        """The column that the features' layout describes, with text left as its bytes."""
        try:
            lists = decode_examples(records, self.features.stored_kinds, limits=self.limits)
            return restore(self._layout_without_text, lists)
        except RecordError as error:
            raise records.locate(error) from error.__cause__

    @functools.cached_property
    def _layout_without_text(self) -> Node:
        return _without_text(self.features.root_layout)


def _without_text(node: Node) -> Node:
    if isinstance(node, Leaf):
        return replace(node, dtype=BYTES) if is_text(node.dtype) else node
    if isinstance(node, Group):
        return Group({name: _without_text(child) for name, child in node.children.items()})
    return replace(node, child=_without_text(node.child))
