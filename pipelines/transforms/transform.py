"""The contract of a transform."""

from __future__ import annotations

import abc
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from types import MappingProxyType
from typing import Any

from ...features import FeatureConnector, Scalar, Sequence, Tensor, Text
from ...features.columns.types import Column
from ...features.elements import ElementType
from ...features.schema.dtypes import as_dtype
from ...records.arguments import require_kind
from ...records.errors import SchemaError, UsageError
from .ops import Ops

Given = Mapping[str, FeatureConnector]


class Transform(abc.ABC):
    """Adds features to a dataset, computed from others, a whole batch at a time.

    A subclass sets `needs` and `makes`, on the class or in its constructor, and defines `apply`.

    >>> import numpy as np
    >>> class Log(Transform):
    ...     needs = {"values": np.floating}
    ...     makes = {"logs": Like("values")}
    ...     def apply(self, columns, ops):
    ...         return {"logs": ops.map(ops.np.log, columns["values"])}
    >>> Log(inputs={"values": "energy"})
    Log(inputs={'values': 'energy'})

    Args:
        inputs: The dataset's path for each name in `needs`. A name left out stands for itself.
        outputs: The dataset's name for each name in `makes`, likewise.

    Attributes:
        needs: What each input must be, in any form that `Dataset.require` takes for one feature.
        makes: Each output's connector, or a function from the inputs' connectors to it, such as
            a `Like`.
    """

    needs: Mapping[str, Any]
    makes: Mapping[str, Any]
    inputs: Mapping[str, str] = MappingProxyType({})
    outputs: Mapping[str, str] = MappingProxyType({})
    # The inputs whose pictures `apply` takes either as pixels or as their stored files.
    _takes_stored: tuple[str, ...] = ()

    def __init__(
        self, *, inputs: Mapping[str, str] | None = None, outputs: Mapping[str, str] | None = None
    ) -> None:
        self.inputs, self.outputs = _names("inputs", inputs), _names("outputs", outputs)

    def bind(self, given: Given) -> Transform:
        """Returns the transform to run on inputs that have these connectors and meet `needs`.

        Override it to check more, by raising `SchemaError`, or to prepare. One transform may
        serve several datasets, so change a copy and not `self`.
        """
        return self

    @abc.abstractmethod
    def apply(self, columns: Mapping[str, Column], ops: Ops) -> Mapping[str, Column]:
        """Returns a column for each name in `makes`, from one for each name in `needs`.

        A column is an array with one row per example, a `Lists` where lengths vary, or a `Masked`
        where values may be missing. The columns that are given must not be changed.
        """

    @property
    def _is_thread_safe(self) -> bool:
        """Whether `apply` may run on several threads at once. Only the built-in ones promise it."""
        return type(self).__module__.startswith(f"{__package__}.")

    def __repr__(self) -> str:
        names = (("inputs", self.inputs), ("outputs", self.outputs))
        return f"{type(self).__name__}({', '.join(f'{k}={v}' for k, v in names if v)})"


@dataclass(frozen=True)
class Like:
    """Declares an output that has the lists, shape, axes and missing values of an input.

    Attributes:
        input: The input's name in `needs`.
        dtype: The output's dtype, if it is not the input's. `str` makes `Text`.
        element: The output's element type. It is not taken over from the input.
    """

    input: str
    _: KW_ONLY
    dtype: Any = None
    element: ElementType | None = None

    def __post_init__(self) -> None:
        require_kind("input", self.input, str, "a name in `needs`")
        require_kind("element", self.element, ElementType | None, "an instance of an element type")

    def __call__(self, given: Given) -> FeatureConnector:
        if self.input not in given:
            raise SchemaError(f"Like({self.input!r}) names none of the inputs {list(given)}")
        return self._like(given[self.input])

    def _like(self, feature: FeatureConnector) -> FeatureConnector:
        if isinstance(feature.shape, dict):
            raise SchemaError(f"expected an array, found a dict of {', '.join(feature.shape)}")
        common: dict[str, Any] = {"optional": feature.optional, "axes": feature.axes}
        if isinstance(feature, Sequence):
            return Sequence(self._like(feature.feature), feature.length, **common)
        if self.dtype is str or (self.dtype is None and isinstance(feature, Text)):
            if None in feature.shape[1:]:
                raise SchemaError(f"text cannot have the shape {feature.shape}; nest Sequences")
            text: FeatureConnector = Text(element=self.element)
            for size in reversed(feature.shape):
                text = Sequence(text, size)
            return text.replace(**common)
        dtype = feature.dtype if self.dtype is None else as_dtype(self.dtype)
        if not feature.shape:
            return Scalar(dtype, element=self.element, **common)
        return Tensor(shape=feature.shape, dtype=dtype, element=self.element, **common)


def _names(option: str, names: Any) -> dict[str, str]:
    if names is None:
        return {}
    if not isinstance(names, Mapping) or not all(isinstance(n, str) and n for n in names.values()):
        raise UsageError(
            f"{option} must be a dict from the transform's names to feature names, found {names!r}"
        )
    return dict(names)
