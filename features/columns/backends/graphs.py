"""Naming and checking in a TensorFlow graph, and whether it may call Python."""

from __future__ import annotations

import contextlib
import contextvars
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ....records.optional_imports import import_extra

_BESIDE_PYTHON = contextvars.ContextVar("beside_python", default=False)
_WITHOUT_PYTHON = contextvars.ContextVar("without_python", default=False)


def import_tensorflow() -> Any:
    """TensorFlow, imported at first use."""
    return import_extra("tensorflow", "tf")


def named_ops(name: str, kind: str = "feature") -> Any:
    """A context whose ops carry their owner's name. An op's error tells nothing else of where."""
    return import_tensorflow().name_scope(f"{kind}." + re.sub(r"[^A-Za-z0-9.]", "_", name))


@contextlib.contextmanager
def beside_python() -> Iterator[None]:
    """Says that the graphs made inside run in this process, and are never saved or sent away."""
    token = _BESIDE_PYTHON.set(True)
    try:
        yield
    finally:
        _BESIDE_PYTHON.reset(token)


@contextlib.contextmanager
def without_python() -> Iterator[None]:
    """Says that the graphs made inside may be saved or sent away, so they must stand alone."""
    token = _WITHOUT_PYTHON.set(True)
    try:
        yield
    finally:
        _WITHOUT_PYTHON.reset(token)


def must_stand_alone() -> bool:
    """Whether the ops being made may not call Python at all, nor use this process's resources."""
    return _WITHOUT_PYTHON.get()


def may_call_python() -> bool:
    """Whether the ops being made can count on this process's Python."""
    return _BESIDE_PYTHON.get() or bool(import_tensorflow().executing_eagerly())


def after_check(tensor: Any, condition: Any, message: Sequence[Any]) -> Any:
    """`tensor`, computed only if every entry of `condition` holds; otherwise the graph fails."""
    tf = import_tensorflow()
    # `tf.Assert` wraps the op in a conditional, which is slower to trace and to run.
    check = tf.raw_ops.Assert(condition=tf.reduce_all(condition), data=list(message))
    with tf.control_dependencies([check]):
        return tf.identity(tensor)
