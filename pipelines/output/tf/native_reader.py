"""Batches of records from TensorFlow's own reader, for the simplest kind of read.

It is slow for each record, but copies large ones less often than a read through Python. It cannot
seek, ends silently on some cut files, and never names a damaged one. So it gets only files whose
size and count are known, and a batch that it fails to deliver is read again to learn why.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ....features.columns.backends import import_tensorflow
from ....features.columns.types import Column
from ....records.errors import DatasetError
from ....records.limits import DEFAULT_LIMITS
from ....records.tfrecord.file import RecordFile
from ...order.read_plan import Plan
from ...parsers.parser import Parser
from .from_python import parsed_column

_BUFFER_BYTES = 256 << 10


def suits(plan: Plan, parser: Parser) -> bool:
    """Whether the plan reads local shards that recordloom wrote, each from its start, in order."""
    spans = plan.rows.spans
    return (
        parser.trusted
        and parser.limits == DEFAULT_LIMITS
        and plan.is_in_stored_order
        and all(type(s.file) is RecordFile and s.file.location.is_local for s in spans)
        and not any(span.start for span in spans)
        and all(span.count == len(span.file) for span in spans[:-1])
        and plan.rows.seekable
        and plan.examples_per_epoch > 0
    )


def largest_record(plan: Plan) -> int:
    """The bytes of the largest record in a plan that `suits`."""
    spans = (span for span in plan.rows.spans if span.count)
    return max(int(span.file.sizes(np.arange(span.count)).max()) for span in spans)


def record_batches(plan: Plan, parser: Parser, size: int) -> tuple[Any, Callable[..., Column]]:
    """A dataset of `size` records at a time, and what stands for `Transport.column` on it."""
    tf = import_tensorflow()
    graph = tf.autograph.experimental.do_not_convert
    spans, count = plan.rows.spans, plan.examples_per_epoch

    def path_of(number: np.int64) -> bytes:
        file = spans[number].file
        file.confirm()
        return file.location.path.encode(errors="surrogateescape")

    def explain(left: np.int64) -> None:
        start = count - int(left)
        rows = plan.rows.between(start, min(start + size, count))
        for span in rows.spans:
            span.file.confirm()
        sum(map(len, rows.blocks()))
        files = ", ".join(str(span.file.location) for span in rows.spans)
        raise DatasetError(f"TensorFlow failed to read {files}, though it can be read now")

    def in_python(function: Any, number: Any, shape: list[None]) -> Any:
        return tf.ensure_shape(tf.numpy_function(function, [number], tf.string, False), shape)

    def checked(due: Any, batch: tuple[Any, ...]) -> tuple[Any, Any]:
        # After a failure the same batch stays due, so no later one passes in its place.
        left, (number, records) = batch
        is_whole = (number == left) & (tf.size(records, tf.int64) == tf.minimum(left, size))
        is_due = is_whole & (left == due)
        whole = tf.cond(is_due, lambda: records, lambda: in_python(explain, due, [None]))
        return tf.where(due > size, due - size, np.int64(count)), whole

    def column(batch: tuple[Any, ...], rows: int | None) -> Column:
        return parsed_column(parser, batch[0], rows)

    paths = tf.data.Dataset.range(len(spans)).map(graph(lambda n: in_python(path_of, n, [])))
    batches = tf.data.TFRecordDataset(paths, buffer_size=_BUFFER_BYTES).take(count).batch(size)
    # A batch is numbered by the records left to read. One that fails takes its number with it,
    # so the next one arrives out of place.
    places = tf.data.Dataset.range(count, 0, -size)
    numbered = tf.data.Dataset.zip(places, batches).ignore_errors()
    past_the_end = tf.data.Dataset.from_tensors((np.int64(-1), tf.zeros([0], tf.string)))
    epoch = tf.data.Dataset.zip(places, numbered.concatenate(past_the_end))
    epochs = epoch if plan.repeat == 1 else epoch.repeat(plan.repeat)
    return epochs.scan(np.int64(count), graph(checked)), column
