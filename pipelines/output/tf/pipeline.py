"""tf.data pipelines.

Records are read by recordloom, a window at a time, and become tensors a batch at a time.
The exception is a plain pass over large records of our own, which `native_reader` leaves to
TensorFlow.
"""

from __future__ import annotations

import itertools
import operator
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....features.columns.backends import TENSORFLOW, import_tensorflow
from ....features.columns.types import Column
from ....features.media.tf.decode_image import screened
from ....features.media.tf.precheck_images import ImagePrecheck
from ....records.errors import DataWarning, UsageError
from ....records.limits import limited_by
from ...order.decoded_size import DECODED_BYTES, when_made
from ...order.read_plan import Plan
from ..batch_format import BatchFormat
from ..resumable_iterators import Resuming
from . import native_reader
from .exit_hook import end_iterators_at_exit
from .from_python import Transport, transport_for

# Single examples that are all dense are parsed together, and then taken apart.
_PARSED_AT_ONCE = 256
_ENDLESS = 1 << 62
# Below this size, what a reader spends on each record outweighs copying its bytes.
_SMALL_RECORD_BYTES = 4096


def to_tf_data(plan: Plan, finish: BatchFormat, *, batched: bool, advance_epochs: bool) -> Any:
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
    is_in_cluster = _is_in_cluster()
    if is_in_cluster and plan.has_drawn_seed:
        plan.seed = 0
        warnings.warn(
            "tf.distribute's workers divide one order among them, so shuffle=True uses seed=0 on "
            "all; give seed= to choose it, and a different one on each only if each reads it all",
            DataWarning,
            stacklevel=3,
        )

    plan.most_records = min(plan.most_records, parser.most_at_once)
    is_small = plan.rows.is_counted and plan.rows.typical_bytes < _SMALL_RECORD_BYTES
    # tf.distribute may deal out the files of TensorFlow's reader, which is checked against all.
    is_native = not (is_small or is_in_cluster) and native_reader.suits(plan, parser)
    full_rows = plan.batch_size if batched and plan.drop_remainder else None

    def as_batch(column: Column) -> Any:
        batch = finish.batch(column, TENSORFLOW)
        if full_rows is None:
            return batch
        return tf.nest.map_structure(lambda value: _with_rows(value, full_rows), batch)

    def parsed(size: int, rows: int | None, arrange: Callable[[Column], Any]) -> Any:
        if is_native:
            batches, column = native_reader.record_batches(plan, parser, size)
        else:
            handover = transport_for(parser, size, small_records=is_small)
            batches, column = (
                handover.batches(_windows(plan, handover, next_epoch)),
                handover.column,
            )
        parse = graph(lambda *batch: arrange(view.after_steps_tf(column(batch, rows))))
        # Image files were checked when we wrote them, or else are on their way across.
        with screened(ImagePrecheck(parser.features).images.values()), limited_by(parser.limits):
            return batches.map(parse, num_parallel_calls=tf.data.AUTOTUNE, deterministic=True)

    if batched:
        dataset = parsed(plan.batch_size, full_rows, as_batch)
    else:
        dataset = parsed(1, 1, lambda column: finish.single_tf(column, TENSORFLOW))
        specs = tf.nest.flatten(dataset.element_spec)
        if not parser.features.has_media and all(map(_is_static, specs)):
            size = _parsed_at_once(plan, finish, specs, is_native=is_native)
            dataset = parsed(size, None, as_batch).unbatch()
    if plan.rows.is_counted:
        count = tf.data.INFINITE_CARDINALITY if plan.batch_count is None else plan.batch_count
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(count))
    options, policy = tf.data.Options(), tf.data.experimental.AutoShardPolicy
    # A part that `shard=` has chosen must not be divided again.
    sharding = policy.OFF if plan.shard[1] > 1 else policy.DATA
    options.experimental_distribute.auto_shard_policy = sharding
    return (dataset.prefetch(tf.data.AUTOTUNE) if batched else dataset).with_options(options)


def _is_in_cluster() -> bool:
    """Whether this process is one of several that tf.distribute has joined."""
    devices = import_tensorflow().config.list_logical_devices("CPU")
    return len({device.name.partition("/device:")[0] for device in devices}) > 1


def _parsed_at_once(plan: Plan, finish: BatchFormat, specs: list[Any], *, is_native: bool) -> int:
    """How many dense examples stay small together. A window bounds the records in it already."""
    dense = sum(when_made(tuple(s.shape), np.dtype(s.dtype.as_numpy_dtype)).fixed for s in specs)
    record = native_reader.largest_record(plan) if is_native else 0
    most = min(DECODED_BYTES // 8, finish.view.parser.limits.batch_bytes)
    each = max(dense, finish.view.growth.fixed, record, 1)
    return min(max(most // each, 1), _PARSED_AT_ONCE)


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


def _windows(plan: Plan, handover: Transport, next_epoch: Callable[[], int]) -> Any:
    """A dataset of windows, each as the arrays of `handover`."""
    tf = import_tensorflow()
    graph = tf.autograph.experimental.do_not_convert
    specs, as_tensors = handover.specs, handover.arrays

    if not plan.is_indexed:

        def stream() -> Iterator[tuple[Any, ...]]:
            epoch = next_epoch()

            def read_from(taken: int) -> Iterator[tuple[int, tuple[Any, ...]]]:
                for window in plan.windows(epoch, taken):
                    yield -(-len(window) // plan.batch_size), as_tensors(window)

            return map(operator.itemgetter(1), Resuming(read_from, operator.itemgetter(0)))

        return tf.data.Dataset.from_generator(stream, output_signature=specs).prefetch(1)

    # Each stretch depends on its number alone, so an iterator over them can be checkpointed.
    batches = plan.stretch_batches
    per_epoch = -(-plan.batches_per_epoch // batches)
    epochs_done, skip = divmod(plan.start, plan.batches_per_epoch or 1)
    first = epochs_done * per_epoch + skip // batches
    stop = per_epoch * plan.repeat if plan.repeat else _ENDLESS if per_epoch else 0

    def cut(first_epoch: np.int64, number: np.int64) -> NDArray[np.int64]:
        done, at = divmod(int(number), per_epoch)
        epoch = int(first_epoch) + done
        cuts = plan.cuts(epoch, skip if number == first else at * batches)
        return np.array([(epoch, *each) for each in cuts], np.int64)

    def read(place: NDArray[np.int64]) -> tuple[Any, ...]:
        return as_tensors(plan.window(*place.tolist()))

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
    table = [tf.TensorSpec([None, 3], tf.int64)]
    places = numbered.map(graph(lambda *stretch: call(cut, list(stretch), table))).unbatch()
    # Reading and NumPy's loops release the GIL, so several windows can be under way.
    window = graph(lambda place: call(read, [place], specs))
    return _without_gaps(places.map(window, tf.data.AUTOTUNE, deterministic=True)).prefetch(1)


def _without_gaps(windows: Any) -> Any:
    """Fails from the first failure on, where tf.data would go on with the next window."""
    tf = import_tensorflow()
    reason = (
        "an earlier read failed, and going on would leave examples out; call as_tf again with "
        "seed= and start=, or load with on_damage='skip'"
    )

    def checked(due: Any, numbered: tuple[Any, Any]) -> tuple[Any, Any]:
        number, arrays = numbered
        with tf.control_dependencies([tf.debugging.Assert(number == due, [reason])]):
            return due + 1, tuple(map(tf.identity, arrays))

    # A window that fails takes its number with it.
    return windows.enumerate().scan(np.int64(0), tf.autograph.experimental.do_not_convert(checked))
