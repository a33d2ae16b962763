"""Ending tf.data iterators before the interpreter does.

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


@functools.cache
def end_iterators_at_exit() -> None:
    """From now on, the iterators that are left at exit are ended while Python still runs."""
    atexit.register(_end_iterators)


def _end_iterators() -> None:
    tf = import_tensorflow()
    # Nothing tells a dataset of its iterators, nor an iterator of its sources.
    objects = gc.get_objects()
    # `isinstance` would ask each object for its class, which wakes lazy proxies.
    kinds = set(map(type, objects))
    plain = {kind for kind in kinds if tf.data.Iterator in kind.__mro__}
    shared = {kind for kind in kinds if kind.__name__ == "OwnedMultiDeviceIterator"}
    for iterator in [each for each in objects if type(each) in plain or type(each) in shared]:
        # Dropping a handle is not enough, since a `tf.function` or a dataset may hold it too.
        for handle in filter(_is_handle, vars(iterator).values()):
            ended = tf.data.experimental.to_variant(_ended(iterator.element_spec))
            if type(iterator) in shared:
                # A distribution strategy's iterator reads ahead for those of its devices.
                tf.raw_ops.MultiDeviceIteratorInit(
                    dataset=ended, multi_device_iterator=handle, max_buffer_size=1
                )
            else:
                tf.raw_ops.MakeIterator(dataset=ended, iterator=handle)


def _is_handle(value: Any) -> bool:
    tf = import_tensorflow()
    is_eager = isinstance(value, tf.Tensor) and not tf.is_symbolic_tensor(value)
    return is_eager and value.dtype == tf.resource


def _ended(element_spec: Any) -> Any:
    """A dataset that fails without calling Python, which would start the trouble anew."""
    tf = import_tensorflow()
    empty = tf.data.Dataset.from_generator(tuple, output_signature=element_spec).take(0)

    def fail(zero: Any) -> Any:
        reason = "recordloom has ended this tf.data iterator, since Python is exiting"
        with tf.control_dependencies([tf.debugging.Assert(zero > 0, [reason])]):
            return empty.take(tf.identity(zero))

    return tf.data.Dataset.range(1).flat_map(tf.autograph.experimental.do_not_convert(fail))
