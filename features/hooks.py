"""What every connector offers, but only code that knows all connectors can do.

That code imports the connectors, so they cannot import it. They call a hook, which it implements
when `recordloom` is imported.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from .connector import FeatureConnector

_Result = TypeVar("_Result")


class Hook(Generic[_Result]):
    """A function of one argument that is declared below the module that implements it."""

    _function: Callable[[Any], _Result]

    def implement(self, function: Callable[[Any], _Result]) -> None:
        self._function = function

    def __call__(self, value: Any) -> _Result:
        return self._function(value)


# Implemented in `features.tfds`.
from_tfds: Hook[FeatureConnector] = Hook()
to_tfds: Hook[Any] = Hook()
# A connector or a dataset as the output of a notebook's cell. Implemented in `recordloom`.
to_html: Hook[str] = Hook()
# For a table and some declared features: all its features, and its rows as values of those.
# Implemented in `recordloom`, which loads the importers when it is first called.
infer_table: Hook[tuple[FeatureConnector, Iterable[Any]]] = Hook()
