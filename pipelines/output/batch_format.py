"""The last step of a pipeline: padding, and `(input, label)` pairs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from ...features.columns.backends import Backend
from ...features.columns.pad_option import Pad, array_specs
from ...features.columns.types import Column
from ...features.connectors.features_dict import UnknownFeatureError
from ...features.schema.layout import companion_name
from ...records.errors import UsageError
from ...records.limits import limited_by
from ..steps.view import View
from .batch_shape import BatchShape, ShapeOptions


class BatchFormat:
    """Turns a view's columns into what the user asked for.

    Args:
        supervised: Feature paths, nested in tuples, lists and dicts, or None for a plain dict.

    Attributes:
        view: The view to read, narrowed to the supervised features.
        shape: The sizes and dtypes of the arrays.
    """

    def __init__(
        self, view: View, pad: Pad, supervised: tuple[Any, ...] | None, options: ShapeOptions
    ) -> None:
        self._supervised = supervised
        self.view = view
        if supervised is not None:
            self.view = view.select({path: path for path in _paths_in(supervised)})
        specs, returned = (
            array_specs(v.features.shape, v.features.dtype) for v in (view, self.view)
        )
        self.shape = BatchShape(view.features, specs, pad, options, returned)
        if not any(None in spec.shape for spec in specs.values()):
            _refuse_idle(options)

    def batch(self, column: Column, backend: Backend) -> Any:
        """A column as a batch."""
        with limited_by(self.view.parser.limits):
            return self._arranged(self.shape.batch(column, backend))

    def single_tf(self, column: Column, backend: Backend) -> Any:
        """A TensorFlow column of one row as an example."""
        example = self.shape.single(column, backend)
        return self._arranged(self.view.features.finish_example_tf(example))

    def _arranged(self, batch: Any) -> Any:
        return batch if self._supervised is None else _filled(self._supervised, batch)


def _refuse_idle(options: ShapeOptions) -> None:
    """Whoever gives these for packed rows, say, expects them to change the rows."""
    has_pad_value = not isinstance(options.get("pad_value"), Mapping | None)
    if has_pad_value or options.get("truncate"):
        raise UsageError(
            "truncate and pad_value apply to variable axes, and these features have none; for "
            "packed rows, give the length and pad_value to pack"
        )


def _paths_in(nest: Any) -> Iterator[str]:
    if isinstance(nest, Mapping | tuple):
        for inner in nest.values() if isinstance(nest, Mapping) else nest:
            yield from _paths_in(inner)
        return
    # The items of a list name themselves, so each must be a path.
    for path in nest if isinstance(nest, list) else [nest]:
        if not isinstance(path, str):
            raise UnknownFeatureError(f"as_supervised: there is no feature {path!r}")
        yield path


def _filled(nest: Any, batch: Mapping[str, Any]) -> Any:
    if isinstance(nest, tuple):
        return tuple(_filled(inner, batch) for inner in nest)
    if isinstance(nest, str):
        # Padding and absence must not pass for data, so lengths and masks come along.
        named = _named(nest, nest, batch)
        return named if len(named) > 1 else batch[nest]
    filled: dict[str, Any] = {}
    for name, inner in nest.items() if isinstance(nest, Mapping) else zip(nest, nest, strict=True):
        filled |= (
            _named(name, inner, batch) if isinstance(inner, str) else {name: _filled(inner, batch)}
        )
    return filled


def _named(name: str, path: str, batch: Mapping[str, Any]) -> dict[str, Any]:
    named = {name: batch[path]}
    for role in ("length", "present"):
        for position in itertools.count():
            if (key := companion_name(path, role, position)) not in batch:
                break
            named[companion_name(name, role, position)] = batch[key]
    return named
