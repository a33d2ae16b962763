"""tf.data pipelines.

Records are read and decoded by recordloom, a window at a time, and become tensors a batch at a
time. Media, transforms and padding are left to the graph. A portable pipeline leaves it everything.
"""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ....features.columns.backends import TENSORFLOW, beside_python, import_tensorflow
from ....features.columns.types import Column
from ....records.errors import DataWarning, UsageError
from ....records.limits import limited_by
from ....records.record_batch import Records
from ...decoded_size import DECODED_BYTES, when_made
from ...order.read_plan import Plan
from ..batch_format import BatchFormat
from .exit_hook import end_iterators_at_exit
from .portable import record_batches
from .standalone import standalone
from .transport import DecodedTransport, StoredTransport
from .windows import windows_of

# Single examples that are all dense are parsed together, and then taken apart.
_PARSED_AT_ONCE = 256


def to_tf_data(
    plan: Plan,
    batch_format: BatchFormat,
    *,
    batched: bool,
    advance_epochs: bool,
    portable: bool,
    threads: int | None,
) -> Any:
    """The pipeline for a plan.

    Args:
        batched: Whether elements are the plan's batches. Otherwise its batch size is 1.
        advance_epochs: Whether each pass over the pipeline goes on to the next epochs.
        portable: Whether TensorFlow reads the files itself.
        threads: How many batches are decoded at once, by Python or by the graph.
    """
    tf = import_tensorflow()
    graph = tf.autograph.experimental.do_not_convert
    view = batch_format.view
    parser = view.narrow_parser
    if not (parser.features if view.runs_in_graph else view.features).stored_kinds:
        raise UsageError("tf.data needs at least one feature, and these records have none")
    if plan.has_drawn_seed and _is_in_cluster():
        plan.seed = 0
        warnings.warn(
            "tf.distribute's workers divide one order among them, so shuffle=True uses seed=0 on "
            "all; give seed= to choose it, and a different one on each only if each reads it all",
            DataWarning,
            stacklevel=3,
        )

    plan.most_records = min(plan.most_records, parser.most_at_once)
    at_once = threads or tf.data.AUTOTUNE
    full_rows = plan.batch_size if batched and plan.drop_remainder else None

    def as_batch(column: Column) -> Any:
        batch = batch_format.batch(column, TENSORFLOW)
        if full_rows is None:
            return batch
        return tf.nest.map_structure(lambda value: _with_rows(value, full_rows), batch)

    def parsed(size: int, rows: int | None, arrange: Callable[[Column], Any]) -> Any:
        if portable:
            parse = standalone(view, arrange)
            records = record_batches(plan, size, advance_epochs=advance_epochs)
            return records.map(
                graph(lambda batch: parse(tf.ensure_shape(batch, [rows]))),
                at_once,
                deterministic=True,
            )
        end_iterators_at_exit()
        transport = (StoredTransport if view.prefers_graph else DecodedTransport)(view, size)
        loads_of = functools.partial(transport.loads, plan=plan, threads=threads)
        windows = windows_of(plan, loads_of, transport.specs, advance_epochs=advance_epochs)
        batches = windows.flat_map(graph(lambda _, arrays: transport.batches(arrays)))
        parse = graph(lambda *batch: arrange(transport.column(batch, rows)))
        # The shared pool's threads spin between small ops, which costs more than such ops do.
        is_light = not (view.prefers_graph and parser.features.has_media)
        # TensorFlow 2.17 has no other pool.
        can_choose = "use_unbounded_threadpool" in inspect.signature(batches.map).parameters
        pool = {"use_unbounded_threadpool": is_light} if can_choose else {}
        with beside_python(), limited_by(parser.limits):
            return batches.map(parse, at_once, deterministic=True, **pool)

    if batched:
        dataset = parsed(plan.batch_size, full_rows, as_batch)
    else:
        dataset = parsed(1, 1, lambda column: batch_format.single_tf(column, TENSORFLOW))
        specs = tf.nest.flatten(dataset.element_spec)
        if not parser.features.has_media and all(map(_is_static, specs)):
            dataset = parsed(_parsed_at_once(batch_format, specs), None, as_batch).unbatch()
    # A worker of the tf.data service may be dealt only some of the files.
    # Under a budget, counting the batches would take a pass over the data.
    if plan.source.store.is_counted and not portable and plan.budget is None:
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


def _parsed_at_once(batch_format: BatchFormat, specs: list[Any]) -> int:
    """How many dense examples stay small together. A window bounds the records in it already."""
    dense = sum(when_made(tuple(s.shape), np.dtype(s.dtype.as_numpy_dtype)).fixed for s in specs)
    most = min(DECODED_BYTES // 8, batch_format.view.parser.limits.batch_bytes)
    view = batch_format.view
    each = max(dense, int(view.weights(Records.of([b""]))[0]) if view.runs_in_graph else 1, 1)
    return min(max(most // each, 1), _PARSED_AT_ONCE)


def _is_static(spec: Any) -> bool:
    return isinstance(spec, import_tensorflow().TensorSpec) and spec.shape.is_fully_defined()


def _with_rows(value: Any, rows: int) -> Any:
    tf = import_tensorflow()
    if isinstance(value, tf.RaggedTensor):
        return value
    return tf.ensure_shape(value, [rows, *value.shape[1:]])
