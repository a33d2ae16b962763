"""Ending tf.data iterators before the interpreter does.

TensorFlow's threads read ahead by calling Python. One that does so while the interpreter shuts
down is killed, and an iterator that is freed after that waits for it forever. So a script that
ended, or failed, with a half-read iterator in a variable would never exit.
"""

from __future__ import annotations

import atexit
import functools
import gc

from ..features.backends import import_tensorflow


@functools.cache
def end_iterators_at_exit() -> None:
    """From now on, the iterators that are left at exit are ended while Python still runs."""
    atexit.register(_end_iterators)


def _end_iterators() -> None:
    tf = import_tensorflow()
    # Nothing tells a dataset of its iterators, nor an iterator of its sources.
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if _is_iterator(kind)}
    for iterator in [each for each in objects if type(each) in kinds]:
        # A distribution strategy's iterator reads ahead for those of its devices.
        vars(iterator).pop("_multi_device_iterator_resource", None)
        handle = getattr(iterator, "_iterator_resource", None)
        if tf.is_tensor(handle) and not tf.is_symbolic_tensor(handle):
            # Dropping the handle is not enough, since a `tf.function` may hold it too.
            empty = tf.data.Dataset.from_generator(tuple, output_signature=iterator.element_spec)
            tf.raw_ops.MakeIterator(dataset=tf.data.experimental.to_variant(empty), iterator=handle)


def _is_iterator(kind: type) -> bool:
    is_named = kind.__name__ in ("OwnedIterator", "OwnedMultiDeviceIterator")
    return is_named and kind.__module__.startswith("tensorflow.")
