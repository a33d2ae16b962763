"""tf.data pipelines.

Records are read by recordloom, a window at a time, and become tensors a batch at a time.
The exception is a plain pass over large records of our own, which `tf_files` leaves to TensorFlow.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..features.backends import TENSORFLOW, import_tensorflow
from ..features.columns import Column
from ..features.media.image_tf import screened
from ..features.media.screening import Screen
from ..records.errors import UsageError
from ..records.limits import limited_by
from . import tf_files
from .finishing import Finish
from .plan import Plan
from .tf_exit import end_iterators_at_exit
from .tf_handover import Handover, handover_for

# Single examples that are all dense are parsed together, and then taken apart.
_PARSED_AT_ONCE = 256
_ENDLESS = 1 << 62
# Below this size, what a reader spends on each record outweighs copying its bytes.
_SMALL_RECORD_BYTES = 4096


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
    parser = view.narrow_parser
    if not parser.features.stored_kinds:
        raise UsageError("tf.data needs at least one feature, and these records have none")
    next_epoch = _epoch_counter(plan, advance_epochs)

    plan.most_records = min(plan.most_records, parser.most_at_once)
    is_small = plan.rows.is_counted and plan.rows.typical_bytes < _SMALL_RECORD_BYTES
    full_rows = plan.batch_size if batched and plan.drop_remainder else None

    def as_batch(column: Column) -> Any:
        batch = finish.batch(column, TENSORFLOW)
        if full_rows is None:
            return batch
        return tf.nest.map_structure(lambda value: _with_rows(value, full_rows), batch)

    def parsed(size: int, rows: int | None, arrange: Callable[[Column], Any]) -> Any:
        if not is_small and tf_files.suits(plan, parser):
            batches, column = tf_files.record_batches(plan, parser, size)
        else:
            handover = handover_for(parser, size, small_records=is_small)
            batches, column = (
                handover.batches(_windows(plan, handover, next_epoch)),
                handover.column,
            )
        parse = graph(lambda *batch: arrange(view.after_steps_tf(column(batch, rows))))
        # Image files were checked when we wrote them, or else are on their way across.
        with screened(Screen(parser.features).images.values()), limited_by(parser.limits):
            return batches.map(parse, num_parallel_calls=tf.data.AUTOTUNE, deterministic=True)

    if batched:
        dataset = parsed(plan.batch_size, full_rows, as_batch)
    else:
        dataset = parsed(1, 1, lambda column: finish.single_tf(column, TENSORFLOW))
        if not view.expands and all(map(_is_static, tf.nest.flatten(dataset.element_spec))):
            dataset = parsed(_PARSED_AT_ONCE, None, as_batch).unbatch()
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


def _windows(plan: Plan, handover: Handover, next_epoch: Callable[[], int]) -> Any:
    """A dataset of windows, each as the arrays of `handover`."""
    tf = import_tensorflow()
    graph = tf.autograph.experimental.do_not_convert
    specs, as_tensors = handover.specs, handover.arrays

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
        epochs = tf.data.Dataset.from_tensors(epoch).repeat()
        return tf.data.Dataset.zip(epochs, tf.data.Dataset.range(first, stop))

    if plan.shuffle:
        # A checkpoint holds what `flat_map` was given, so the epoch is drawn before it.
        numbered = tf.data.Dataset.range(1).map(graph(one_pass)).flat_map(graph(numbers))
    else:
        numbered = numbers(np.int64(0))
    # Reading and NumPy's loops release the GIL, so several windows can be under way.
    window = graph(lambda *place: call(read, list(place), specs))
    return numbered.map(window, tf.data.AUTOTUNE, deterministic=True).prefetch(1)
