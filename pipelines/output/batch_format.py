"""The last step of a pipeline: padding, and `(input, label)` pairs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from ...features import FeatureConnector
from ...features.columns.backends import Backend
from ...features.columns.to_batch import Pad, companion_name, pad_sizes, to_batch, to_single
from ...features.columns.types import Column
from ...features.connectors.features_dict import UnknownFeatureError, did_you_mean
from ...records.errors import UsageError
from ...records.limits import limited_by
from ..order.read_plan import whole_number
from ..sources.view import View
from ..transforms.feature_paths import paths_of


class BatchFormat:
    """Turns a view's columns into what the user asked for.

    Args:
        supervised: Feature paths, nested in tuples, lists and dicts, or None for a plain dict.

    Attributes:
        view: The view to read, narrowed to the supervised features.
    """

    def __init__(self, view: View, pad: Pad, supervised: tuple[Any, ...] | None) -> None:
        check_pad(pad, view.features)
        self.pad, self._supervised = pad, supervised
        self.view = view
        if supervised is not None:
            self.view = view.select({path: path for path in _paths_in(supervised)})

    def batch(self, column: Column, backend: Backend) -> Any:
        """A column as a batch."""
        with limited_by(self.view.parser.limits):
            return self._arranged(to_batch(column, backend, self.pad))

    def single_tf(self, column: Column, backend: Backend) -> Any:
        """A TensorFlow column of one row as an example."""
        example = to_single(column, backend, self.pad)
        return self._arranged(self.view.features.finish_example_tf(example))

    def _arranged(self, batch: Any) -> Any:
        return batch if self._supervised is None else _filled(self._supervised, batch)


def check_pad(pad: Any, features: FeatureConnector) -> None:
    """Refuses sizes that are not numbers, or that no variable axis would take."""
    if not isinstance(pad, Mapping):
        if not isinstance(pad, bool):
            whole_number(pad, "pad, unless it is True, False or a dict,", 1)
        return
    known = paths_of(features)
    for path in pad:
        if path not in known:
            raise UnknownFeatureError(
                f"pad: there is no feature {path!r}{did_you_mean(path, known)}"
            )
        sizes = pad_sizes(pad, path)
        for size in sizes:
            if size is not None:
                whole_number(size, f"the size to pad {path!r} to", 1)
        shape = known[path].feature.shape
        if len(sizes) > _variable_axes(shape):
            raise UsageError(
                f"pad gives {path!r} the sizes {list(sizes)}, but only a None in its shape {shape} "
                "takes one"
            )


def _variable_axes(shape: Any) -> int:
    if isinstance(shape, dict):
        return max(map(_variable_axes, shape.values()), default=0)
    return int(shape.count(None))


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
