"""tf.data pipelines.

Records are read by recordloom, a window at a time, and parsed by TensorFlow, a batch at a time.
TensorFlow's own reader cannot seek, ends silently on some cut files, crashes on some damaged ones,
and never names the file.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..features.backends import TENSORFLOW, import_tensorflow
from ..records.payloads import Records
from .finishing import Finish
from .parsers import Parser
from .plan import Plan
from .tf_exit import end_iterators_at_exit

# Single examples that are all dense are parsed together, and then taken apart.
_PARSED_AT_ONCE = 256
_ENDLESS = 1 << 62


def to_tf_data(plan: Plan, finish: Finish, *, batched: bool, advance_epochs: bool) -> Any:
    """The pipeline for a plan.

    Args:
        batched: Whether elements are the plan's batches. Otherwise its batch size is 1.
        advance_epochs: Whether each pass over the pipeline goes on to the next epochs.
    """
    tf = import_tensorflow()
    graph = tf.autograph.experimental.do_not_convert
    end_iterators_at_exit()
    view = finish.view
    next_epoch = _epoch_counter(plan, advance_epochs)

    def parse_batch(records: Any) -> Any:
        if batched and plan.drop_remainder:
            records = tf.ensure_shape(records, [plan.batch_size])
        batch = finish.batch(view.columns_tf(records), TENSORFLOW)
        if batched and plan.drop_remainder:
            return tf.nest.map_structure(lambda v: _with_rows(v, plan.batch_size), batch)
        return batch

    def parse_single(records: Any) -> Any:
        return finish.single_tf(view.columns_tf(tf.ensure_shape(records, [1])), TENSORFLOW)

    def parsed(size: int, parse: Callable[[Any], Any]) -> Any:
        rows = _windows(plan, view.narrow_parser, size, next_epoch).unbatch()
        parse_row = graph(lambda records, count: parse(records[:count]))
        return rows.map(parse_row, num_parallel_calls=tf.data.AUTOTUNE, deterministic=True)

    if batched:
        dataset = parsed(plan.batch_size, parse_batch)
    else:
        dataset = parsed(1, parse_single)
        if not view.expands and all(map(_is_static, tf.nest.flatten(dataset.element_spec))):
            dataset = parsed(_PARSED_AT_ONCE, parse_batch).unbatch()
    if plan.rows.is_counted:
        count = tf.data.INFINITE_CARDINALITY if plan.batch_count is None else plan.batch_count
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(count))
    return dataset.prefetch(tf.data.AUTOTUNE) if batched else dataset


def _is_static(spec: Any) -> bool:
    return isinstance(spec, import_tensorflow().TensorSpec) and spec.shape.is_fully_defined()


def _with_rows(value: Any, rows: int) -> Any:
    tf = import_tensorflow()
    if isinstance(value, tf.RaggedTensor):
        return value
    return tf.ensure_shape(value, [rows, *value.shape[1:]])


def _epoch_counter(plan: Plan, advance: bool) -> Callable[[], int]:
    """Gives the first epoch of each pass."""
    step = (plan.repeat or 0) if advance else 0
    return itertools.count(plan.epoch, step).__next__


def _windows(plan: Plan, parser: Parser, size: int, next_epoch: Callable[[], int]) -> Any:
    """A dataset of windows: a matrix with `size` records a row, and how many of each row count."""
    tf = import_tensorflow()
    graph = tf.autograph.experimental.do_not_convert
    specs = tf.TensorSpec([None, None], tf.string), tf.TensorSpec([None], tf.int64)

    def as_tensors(window: Records) -> tuple[Any, ...]:
        counts = np.minimum(np.arange(len(window), 0, -size), size)
        cells = itertools.chain(parser.for_tf(window), itertools.repeat(b""))
        return np.fromiter(cells, object, len(counts) * counts[0]).reshape(len(counts), -1), counts

    if not plan.is_indexed:

        def stream() -> Iterator[tuple[Any, ...]]:
            return map(as_tensors, plan.windows(next_epoch()))

        return tf.data.Dataset.from_generator(stream, output_signature=specs).prefetch(1)

    # Each window depends on its number alone, so an iterator over them can be checkpointed.
    batches = plan.window_batches
    per_epoch = -(-plan.batches_per_epoch // batches)
    epochs_done, skip = divmod(plan.start, plan.batches_per_epoch or 1)
    first = epochs_done * per_epoch + skip // batches
    stop = per_epoch * plan.repeat if plan.repeat else _ENDLESS if per_epoch else 0

    def read(first_epoch: np.int64, number: np.int64) -> tuple[Any, ...]:
        epoch, at = divmod(int(number), per_epoch)
        window = plan.window(int(first_epoch) + epoch, at, batches)
        return as_tensors(window[skip % batches * plan.batch_size :] if number == first else window)

    def call(function: Callable[..., Any], inputs: list[Any], outputs: Any) -> Any:
        results = tf.numpy_function(function, inputs, [s.dtype for s in outputs], stateful=False)
        results = tf.nest.flatten(results)
        return tuple(tf.ensure_shape(r, s.shape) for r, s in zip(results, outputs, strict=True))

    def one_pass(zero: Any) -> Any:
        (epoch,) = call(lambda _: np.int64(next_epoch()), [zero], [tf.TensorSpec([], tf.int64)])
        return epoch

    def numbers(epoch: Any) -> Any:
        return tf.data.Dataset.range(first, stop).map(graph(lambda number: (epoch, number)))

    numbered = tf.data.Dataset.range(1).map(graph(one_pass)).flat_map(graph(numbers))
    return numbered.map(graph(lambda *place: call(read, list(place), specs))).prefetch(1)
