"""Turning one chunk of examples into framed records, in this process or in a worker."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ...features import FeatureConnector
from ...features.inputs.check_level import CheckLevel, checking
from ...features.inputs.values import Values
from ...records.buffers import binary_parts
from ...records.errors import ExampleError
from ...records.record_batch import Records
from ...records.tfrecord.frames import FRAME_OVERHEAD, frame
from ..shards.runs import Sizes
from .input_batches import has_iterators, rows_of


@dataclass(frozen=True)
class Encoded:
    """The good examples of a chunk, framed, and an error for each bad one, in order."""

    frames: Any
    sizes: Sizes
    errors: list[ExampleError]


@dataclass(frozen=True)
class Encoder:
    """Encodes chunks. It gives up on one as soon as it has found more than `skip_bad` errors."""

    features: FeatureConnector
    check: CheckLevel
    skip_bad: int

    def __call__(self, values: Values) -> Encoded:
        pieces = []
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
                        pieces.append(self._payloads(values, rows))
                    except ExampleError as error:
                        at = min(error.index, len(rows) - 1)
                        error.index = rows[at]
                        # A spent iterator would make a good example look bad.
                        is_spent = not self.skip_bad and has_iterators(values)
                        # By halves, or each of many bad examples would cost a pass over the rest.
                        half = (at + 1 + len(rows)) // 2
                        pending += [rows[half:], rows[at + 1 : half], error]
                        pending.append(rows[: 0 if is_spent else at])
        if not pieces:
            return Encoded(b"", np.empty(0, np.int64), errors)
        payloads = pieces[0] if len(pieces) == 1 else pa.concat_arrays(pieces)
        return Encoded(frame(payloads), np.diff(binary_parts(payloads)[1]) + FRAME_OVERHEAD, errors)

    def _payloads(self, values: Values, rows: range) -> Any:
        if isinstance(values, Records):  # Copied from a dataset with the same features.
            return values.to_arrow()
        if len(rows) < len(values):
            values = rows_of(values, rows.start, rows.stop)
        return self.features.encode_batch(values)
