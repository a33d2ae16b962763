"""The last step of a pipeline: padding, and `(input, label)` pairs."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ...features.columns.backends import Backend
from ...features.columns.pad_option import checked_pad
from ...features.columns.to_batch import Pad, companion_name, to_batch, to_single
from ...features.columns.types import Column
from ...features.connectors.features_dict import UnknownFeatureError, did_you_mean
from ...records.limits import limited_by
from ..steps.view import View


class BatchFormat:
    """Turns a view's columns into what the user asked for.

    Args:
        supervised: Feature paths, nested in tuples, lists and dicts, or None for a plain dict.

    Attributes:
        view: The view to read, narrowed to the supervised features.
    """

    def __init__(self, view: View, pad: Pad, supervised: tuple[Any, ...] | None) -> None:
        self.pad = checked_pad(pad, view.features, unknown_to_pad)
        self._supervised = supervised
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


def unknown_to_pad(path: Any, known: Iterable[str]) -> UnknownFeatureError:
    """The error for a path in `pad=` that a dataset does not have."""
    return UnknownFeatureError(f"pad: there is no feature {path!r}{did_you_mean(path, known)}")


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
