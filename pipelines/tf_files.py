"""Batches of records from TensorFlow's own reader, for the simplest kind of read.

It copies large records less often than a read through Python, and does not hold the GIL. But it
cannot seek, ends silently on some cut files, and never names a damaged one. So it gets only files
whose size and count are known, and a batch that it fails to deliver is read again to learn why.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from ..features.backends import import_tensorflow
from ..records.errors import DatasetError
from ..records.limits import DEFAULT_LIMITS
from ..records.record_file import RecordFile
from .parsers import Parser
from .plan import Plan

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


def record_batches(plan: Plan, size: int) -> Any:
    """A dataset of `size` records at a time, and how many of them count."""
    tf = import_tensorflow()
    graph = tf.autograph.experimental.do_not_convert
    spans, count = plan.rows.spans, plan.examples_per_epoch
    batch_count = -(-count // size)

    def path_of(number: np.int64) -> bytes:
        file = spans[number].file
        file.confirm()
        return file.location.path.encode(errors="surrogateescape")

    def explain(number: np.int64) -> None:
        rows = plan.rows.between(int(number) * size, min(int(number + 1) * size, count))
        for span in rows.spans:
            span.file.confirm()
        sum(map(len, rows.blocks()))
        files = ", ".join(str(span.file.location) for span in rows.spans)
        raise DatasetError(f"TensorFlow failed to read {files}, though it can be read now")

    def in_python(function: Any, number: Any, shape: list[None]) -> Any:
        return tf.ensure_shape(tf.numpy_function(function, [number], tf.string, False), shape)

    def checked(place: Any, numbered: tuple[Any, Any]) -> tuple[Any, Any]:
        number, records = numbered
        wanted = tf.minimum(count - place * size, size)
        is_whole = (number == place) & (tf.size(records, tf.int64) >= wanted)
        return tf.cond(is_whole, lambda: records, lambda: in_python(explain, place, [None])), wanted

    paths = tf.data.Dataset.range(len(spans)).map(graph(lambda n: in_python(path_of, n, [])))
    batches = tf.data.TFRecordDataset(paths, buffer_size=_BUFFER_BYTES).batch(size)
    # A batch that fails takes its number with it, so the next one arrives out of place.
    numbered = tf.data.Dataset.zip(tf.data.Dataset.range(batch_count), batches).ignore_errors()
    past_the_end = tf.data.Dataset.from_tensors((np.int64(-1), tf.zeros([0], tf.string)))
    places = tf.data.Dataset.range(batch_count)
    epoch = tf.data.Dataset.zip(places, numbered.concatenate(past_the_end)).map(graph(checked))
    return epoch if plan.repeat == 1 else epoch.repeat(plan.repeat)
