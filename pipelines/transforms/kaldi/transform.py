"""A descriptor as a transform."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping

import numpy as np

from ....features import FeatureConnector, Sequence, Tensor
from ....features.columns.types import Column, Lists, Masked, dense
from ....features.elements import AxisKind, ElementType, MaskType
from ....records.arguments import require_kind
from ....records.errors import SchemaError, UsageError
from ...feature_paths import may_be_missing
from ..check_outputs import densified
from ..ops import Ops
from ..requirements import Need
from ..transform import Given, Transform
from .analysis import reads_of
from .descriptor import Descriptor, OneExampleOps
from .evaluate_batch import Edges, EvaluationPlan, Frames, NodeSpec, check_options


class SpliceFrames(Transform):
    """Builds each example's frames from its other frames, as a descriptor says.

    Reads one feature for each node, and makes `spliced`, of shape `[time, dim]`. A node is a
    `[time, dim]` feature, a list of numbers over time, or a vector that is read at t = 0.

    >>> SpliceFrames(
    ...     "Append(Offset(mfcc, -1), mfcc, Offset(mfcc, 1))", inputs={"mfcc": "audio/mfccs"}
    ... ).descriptor.context
    (1, 1)

    Args:
        descriptor: A `Descriptor` or its text.
        edges: What to do about outputs that need frames from outside the example. `"pad"` repeats
            the first and last frame. `"trim"` drops those outputs. `"mask"` makes them zeros, and
            also makes `mask`, which is false for them.
        step: Keeps only the outputs at t = 0, `step`, 2 * `step` and so on.
        frames_of: One more node, which only sets the number of frames. It is for descriptors
            whose own nodes do not, such as a `Const` or a lone i-vector.
        element: The output's element type. By default it is the one that all nodes share, unless
            that has parameters or fields.
        inputs: The path of each node whose feature has another name.
    """

    _plan: EvaluationPlan
    _nodes: Mapping[str, NodeSpec]

    def __init__(
        self,
        descriptor: Descriptor | str,
        *,
        edges: Edges = "pad",
        step: int = 1,
        frames_of: str | None = None,
        element: ElementType | None = None,
        inputs: Mapping[str, str] | None = None,
        outputs: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(inputs=inputs, outputs=outputs)
        check_options(edges, step)
        require_kind("frames_of", frames_of, str | None, "the name of a node")
        require_kind("element", element, ElementType | None, "an instance of an element type")
        self.descriptor = (
            descriptor if isinstance(descriptor, Descriptor) else Descriptor.parse(descriptor)
        )
        self.edges, self.step, self.frames_of, self.element = edges, step, frames_of, element
        reads = reads_of(self.descriptor._term)
        if not reads and not frames_of:
            raise UsageError(f"{self.descriptor} reads no node: set its length with frames_of=")
        needed = {frames_of, *(read.node for read in reads if not read.optional)}
        self.needs = {
            name: _NodeNeed(dtype=(np.number, bool), optional=name not in needed)
            for name in (*self.descriptor.nodes, *([frames_of] if frames_of else []))
        }
        self.makes = dict.fromkeys(["spliced", "mask"] if edges == "mask" else ["spliced"])

    def bind(self, given: Given) -> Transform:
        nodes = {name: _spec_of(feature) for name, feature in given.items()}
        if self.frames_of and nodes[self.frames_of].is_vector:
            raise SchemaError(f"frames_of={self.frames_of!r} has no time axis")
        bound = copy.copy(self)
        bound._plan = plan = EvaluationPlan.of(
            self.descriptor._term, nodes, self.edges, self.step, self.frames_of
        )
        length = _fixed_length(plan, given, nodes)
        bound.makes = {
            "spliced": Tensor(
                shape=(length, self.descriptor.dim(plan.dims)),
                dtype=plan.dtype,
                element=self.element or self._shared_element(given),
                axes=("t", "d"),
            )
        }
        if self.edges == "mask":
            mask = Tensor(shape=(length,), dtype=np.bool_, element=MaskType(), axes=("t",))
            bound.makes = {**bound.makes, "mask": mask}
        bound._nodes = nodes
        return bound

    def _shared_element(self, given: Given) -> ElementType | None:
        elements = {given[name].element for name in self.descriptor.nodes}
        element = elements.pop() if len(elements) == 1 else None
        # Splicing and subsampling can make a sample rate or the names of fields untrue.
        return element if element and not element.type_parameters and not element.fields else None

    def apply(self, columns: Mapping[str, Column], ops: Ops) -> Mapping[str, Column]:
        frames = {name: _frames_of(columns[name], spec, ops) for name, spec in self._nodes.items()}
        (values, offsets), mask = self._plan.run(frames, ops)
        length = self.makes["spliced"].shape[0]
        made = {"spliced": values, "mask": mask}
        return {name: Lists(made[name], offsets, length) for name in self.makes}


class _NodeNeed(Need):
    def mismatches(self, feature: FeatureConnector) -> Iterator[str]:
        yield from super().mismatches(feature)
        shape = feature.shape
        if not isinstance(shape, dict) and (len(shape) > 2 or None in shape[1:] or 0 in shape[1:]):
            yield f"expected shape (time, dim) with a fixed dim, (time,) or (dim,), found {shape}"
        if self.optional and isinstance(feature, Sequence) and may_be_missing(feature.feature):
            yield "expected whole frames, found optional items"


def _spec_of(feature: FeatureConnector) -> NodeSpec:
    shape = feature.shape
    if len(shape) == 2:
        return NodeSpec(shape[1] or 0, feature.dtype, is_vector=False)
    if shape == (None,) or (feature.axes and feature.axes[0].kind is AxisKind.Time):
        return NodeSpec(1, feature.dtype, is_vector=False)
    return NodeSpec(shape[0] or 0 if shape else 1, feature.dtype, is_vector=True)


def _fixed_length(plan: EvaluationPlan, given: Given, nodes: Mapping[str, NodeSpec]) -> int | None:
    """The number of outputs, if every example has the same. A dry run finds it."""
    frames = {}
    for name, node in nodes.items():
        count = 1 if node.is_vector else given[name].shape[0]
        if count is None or given[name].optional:
            return None
        frames[name] = Frames(np.zeros((count, node.dim), node.dtype), np.array([0, count]))
    return len(plan.run(frames, OneExampleOps())[0].values)


def _frames_of(column: Column, node: NodeSpec, ops: Ops) -> Frames:
    if isinstance(column, Masked):  # A missing value has no frames.
        values, offsets = _frames_of(column.values, node, ops)
        return Frames(values, ops.take(offsets, ops.offsets_of(column.present)))
    column = densified(column, ops)
    if isinstance(column, Lists):
        values, offsets = column.values, column.offsets
    else:
        values = column = dense(column)
        offsets = ops.arange(ops.length(column) + 1) * (1 if node.is_vector else column.shape[1])
    return Frames(ops.reshape(values, [offsets[-1], node.dim]), offsets)
