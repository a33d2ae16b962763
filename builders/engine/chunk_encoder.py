"""Turning one chunk of examples into framed records, in this process or in a worker."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ...features import FeatureConnector
from ...features.feature_lists import ListKeys, context_and_lists
from ...features.inputs.check_level import CheckLevel, checking
from ...features.inputs.values import Table, Values
from ...features.row_builder import Rows
from ...features.stored_marks import taking_stored
from ...records.buffers import Bytes, Pieces
from ...records.errors import ExampleError
from ...records.example.decode import decode_examples
from ...records.example.encode import encode_examples
from ...records.record_batch import Records
from ...records.tfrecord.frames import frame
from ..shards.runs import Sizes
from .input_batches import has_iterators, rows_of


@dataclass(frozen=True)
class Encoded:
    """The good examples of a chunk, framed, and an error for each bad one, in order."""

    frames: Bytes
    sizes: Sizes
    errors: list[ExampleError]


@dataclass(frozen=True)
class Encoder:
    """Encodes chunks. It gives up on one as soon as it has found more than `skip_bad` errors.

    Attributes:
        list_keys: The feature lists, if the records are to be SequenceExamples.
        frames_of: What becomes of a chunk of another dataset's records.
    """

    features: FeatureConnector
    check: CheckLevel
    skip_bad: int
    list_keys: ListKeys = field(default_factory=dict)
    frames_of: Callable[[Records], Pieces] = frame

    def __call__(self, chunk: Rows | Values | Records) -> Encoded:
        if not isinstance(chunk, Rows):
            return self._encode(chunk)
        parts = [self._encode(values) for values in (chunk.columns, chunk.declined) if len(values)]
        for error in parts[1].errors if parts[1:] else ():
            error.index += len(chunk.columns)
        return _joined(parts, [error for part in parts for error in part.errors])

    def _encode(self, values: Values | Records) -> Encoded:
        parts = []
        errors: list[ExampleError] = []
        # A bad example divides its range. Examples are checked a feature at a time, so the part
        # before it may hold another, which is to be reported first.
        pending: list[range | ExampleError] = [range(len(values))]
        with checking(self.check):
            while pending and len(errors) <= self.skip_bad:
                rows = pending.pop()
                if isinstance(rows, ExampleError):
                    errors.append(rows)
                elif rows:
                    try:
                        frames, offsets = self._frames(values, rows)
                        parts.append(Encoded(frames, np.diff(offsets), []))
                    except ExampleError as error:
                        at = min(error.index, len(rows) - 1)
                        error.index = rows[at]
                        # A spent iterator would make a good example look bad.
                        is_spent = not self.skip_bad and has_iterators(values)
                        # By halves, or each of many bad examples would cost a pass over the rest.
                        half = (at + 1 + len(rows)) // 2
                        pending += [rows[half:], rows[at + 1 : half], error]
                        pending.append(rows[: 0 if is_spent else at])
        return _joined(parts, errors)

    def _frames(self, values: Values | Records, rows: range) -> Pieces:
        if len(rows) < len(values):
            values = rows_of(values, rows.start, rows.stop)
        return self.frames_of(values) if isinstance(values, Records) else self.frames(values)

    def frames(self, values: Values) -> Pieces:
        """The framed records of examples, of which none may be bad."""
        features = self.features
        if isinstance(values, Table) and values.marks:
            features = taking_stored(features, values.marks)
        if not features._overrides("encode_batch"):
            return features._encode(values, framed=True, list_keys=self.list_keys)
        records = Records.from_arrow(features.encode_batch(values))
        if not self.list_keys:
            return frame(records)
        lists = decode_examples(records, features.stored_kinds)
        context, steps = context_and_lists(features.root_layout, lists, self.list_keys)
        return encode_examples(context, len(records), feature_lists=steps, framed=True)


def _joined(parts: list[Encoded], errors: list[ExampleError]) -> Encoded:
    if len(parts) == 1:
        return Encoded(parts[0].frames, parts[0].sizes, errors)
    frames = np.concatenate([np.empty(0, np.uint8), *(part.frames for part in parts)])
    sizes = np.concatenate([np.empty(0, np.int64), *(part.sizes for part in parts)])
    return Encoded(frames, sizes, errors)
