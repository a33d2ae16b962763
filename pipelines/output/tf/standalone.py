"""From serialized Examples to batches in a graph that can be saved, or sent to another process."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from ....features.columns.backends import TENSORFLOW, import_tensorflow, without_python
from ....features.columns.types import Column
from ....features.tf.parse import parse_flat, restore_tf
from ....records.errors import UsageError
from ....records.limits import limited_by
from ...steps.parts import PartsParser
from ...steps.view import View
from ..batch_format import BatchFormat

COPY = "write a copy with recordloom.write"

_PYTHON_OPS = frozenset({"PyFunc", "PyFuncStateless", "EagerPyFunc"})
_OWNER = re.compile(r"\b(feature|transform)\.([^/]+)")


def not_a_graph(what: str, advice: str = "") -> UsageError:
    """The error for a part of a dataset that only recordloom's own reader can do."""
    refusal = f"cannot make a graph without Python: {what}"
    return UsageError(f"{refusal}; {advice}" if advice else refusal)


def standalone(view: View, arrange: Callable[[Column], Any]) -> Callable[[Any], Any]:
    """A function to trace, which parses a vector of records, applies the steps and `arrange`s."""
    tf = import_tensorflow()
    parser = view.narrow_parser
    if isinstance(parser, PartsParser):
        raise not_a_graph("the parts of this concat or mix are read in different ways", COPY)
    parts: list[Any] = [parser, *view.needed_steps]
    for part in parts:
        if not part.runs_in_graph:
            raise not_a_graph(f"{part.operation}() runs in Python", COPY)
    if not parser.features.stored_kinds:
        raise UsageError("a graph needs at least one feature, and these records have none")
    for path, why in parser.features._obstacles.items():
        raise not_a_graph(f"feature {path!r} {why}", COPY)

    def parse(examples: Any) -> Any:
        with without_python(), limited_by(parser.limits):
            layout = parser.features.root_layout
            batch = arrange(view.columns_tf(restore_tf(layout, parse_flat(layout, examples))))
        if not tf.executing_eagerly():
            _refuse_python_ops(tf.compat.v1.get_default_graph().as_graph_def())
        return batch

    untouched: Callable[[Any], Any] = tf.autograph.experimental.do_not_convert(parse)
    return untouched


def serving_function(batch_format: BatchFormat) -> Any:
    """A `tf.function` from a vector of serialized Examples to their batch."""
    tf = import_tensorflow()
    parse = standalone(batch_format.view, lambda column: batch_format.batch(column, TENSORFLOW))
    function = tf.function(parse, input_signature=[tf.TensorSpec([None], tf.string, "examples")])
    # Tracing now makes a refusal come from this call.
    function.get_concrete_function()
    return function


def _refuse_python_ops(graph: Any) -> None:
    """Users' connectors and transforms may call Python, which only their ops show."""
    inner = (node for function in graph.library.function for node in function.node_def)
    for node in *graph.node, *inner:
        if node.op in _PYTHON_OPS:
            owners = _OWNER.findall(node.name)
            name = "/".join(name for _, name in owners)
            owner = f"{owners[0][0]} {name!r}" if owners else f"the op {node.name!r}"
            raise not_a_graph(f"{owner} calls Python")
