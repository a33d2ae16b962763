"""Ending our tf.data iterators before the interpreter does.

TensorFlow's threads read ahead by calling Python. One that does so while the interpreter shuts
down is killed, and an iterator that is freed after that waits for it forever. So a script that
ended, or failed, with a half-read iterator in a variable would never exit.

TensorFlow has no call that closes an iterator. Its handle is found by type among its attributes.
"""

from __future__ import annotations

import atexit
import functools
import gc
from typing import Any

from ....features.columns.backends import import_tensorflow

# The name of the op that calls Python, by which a pipeline is known to read from recordloom.
READ_OP = "recordloom_read"
# The number of `ExternalStatePolicy.IGNORE`.
_IGNORE = 1


@functools.cache
def end_iterators_at_exit() -> None:
    """From now on, iterators over our pipelines that are left at exit are ended before Python."""
    atexit.register(_end_iterators)


def _end_iterators() -> None:
    tf = import_tensorflow()
    # Nothing tells a dataset of its iterators, nor an iterator of its sources.
    objects = gc.get_objects()
    # `isinstance` would ask each object for its class, which wakes lazy proxies.
    kinds = set(map(type, objects))
    plain = {kind for kind in kinds if tf.data.Iterator in kind.__mro__}
    # A distribution strategy's iterator reads ahead for those of its devices.
    shared = {kind for kind in kinds if kind.__name__ == "_SingleWorkerOwnedDatasetIterator"}
    for owner in [each for each in objects if type(each) in plain or type(each) in shared]:
        if not _reads_from_us(vars(owner).get("_dataset")):
            continue
        iterator = vars(owner).get("_iterator", owner) if type(owner) in shared else owner
        # Dropping a handle is not enough, since a `tf.function` or a dataset may hold it too.
        for handle in filter(_is_handle, vars(iterator).values()):
            ended = tf.data.experimental.to_variant(_ended(iterator.element_spec))
            if type(iterator) not in plain:
                tf.raw_ops.MultiDeviceIteratorInit(
                    dataset=ended, multi_device_iterator=handle, max_buffer_size=1
                )
            else:
                tf.raw_ops.MakeIterator(dataset=ended, iterator=handle)


def _reads_from_us(dataset: Any) -> bool:
    """Its graph shows that, however the pipeline was wrapped, nested or rewritten."""
    tf = import_tensorflow()
    if not isinstance(dataset, tf.data.Dataset):
        return False
    variant = tf.data.experimental.to_variant(dataset)
    if not _is_eager(variant):
        return False
    try:
        graph = tf.raw_ops.DatasetToGraphV2(input_dataset=variant, external_state_policy=_IGNORE)
    except tf.errors.OpError:
        # Ending another's iterator does less harm than never exiting.
        return True
    return READ_OP.encode() in graph.numpy()


def _is_eager(value: Any) -> bool:
    tf = import_tensorflow()
    return isinstance(value, tf.Tensor) and not tf.is_symbolic_tensor(value)


def _is_handle(value: Any) -> bool:
    return _is_eager(value) and value.dtype == import_tensorflow().resource


def _ended(element_spec: Any) -> Any:
    """A dataset that fails without calling Python, which would start the trouble anew."""
    tf = import_tensorflow()
    empty = tf.data.Dataset.from_generator(tuple, output_signature=element_spec).take(0)

    def fail(zero: Any) -> Any:
        reason = "recordloom has ended this tf.data iterator, since Python is exiting"
        with tf.control_dependencies([tf.debugging.Assert(zero > 0, [reason])]):
            return empty.take(tf.identity(zero))

    return tf.data.Dataset.range(1).flat_map(tf.autograph.experimental.do_not_convert(fail))
