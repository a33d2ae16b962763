"""Labels that their source has numbered already, under the numbers that the dataset gives them."""

from __future__ import annotations

from typing import Any

import pyarrow as pa

from ....features import ClassLabel, FeatureConnector
from ....records.errors import SchemaError
from ...messages import some
from ..source_rows import Place
from .base import Column
from .scalar import Wrapper, optional_if


class NumberedLabels(Wrapper):
    """Indices into the source's own list of classes, which may differ from one file to the next.

    Args:
        is_given: Whether `label` is the user's, who may rename the classes, and not the source's.
    """

    def __init__(self, inner: Column, label: ClassLabel, *, is_given: bool) -> None:
        super().__init__(inner)
        stored = None if is_given else self.context.classes.get(self.path)
        self._is_given, self._is_appended = is_given, bool(stored)
        self._use(label.replace(names=stored) if stored else label)

    def _use(self, label: ClassLabel) -> None:
        self._label = label
        self._indices = {name: index for index, name in enumerate(label.names)}
        self._last: tuple[list[str] | None, list[int | None] | None] = None, None

    def observe(self, array: Any, place: Place) -> None:
        super().observe(array, place)
        if (numbers := self._numbers()) is None or not pa.types.is_integer(array.type):
            return
        names = self.context.source_classes[self.path]
        used = [
            index for index in array.unique().drop_null().to_pylist() if 0 <= index < len(names)
        ]
        lacking = [index for index in used if numbers[index] is None]
        if lacking and self._is_appended and self.context.adds_classes:
            self._use(self._label.replace(names=[*self._label.names, *(names[i] for i in lacking)]))
        elif lacking:
            fix = (
                "import the old and the new rows together"
                if self._is_appended
                else "give the column a ClassLabel with all the names"
            )
            raise SchemaError(
                f"{place(array.index(lacking[0]).as_py())}: the dataset's {self.path!r} has no "
                f"class {some(names[index] for index in lacking)}; {fix}"
            )

    def _numbers(self) -> list[int | None] | None:
        """The dataset's index for each of those in the rows at hand. None if they stay."""
        names = self.context.source_classes.get(self.path)
        if names is not self._last[0]:
            self._last = names, self._renumbering(names) if names else None
        return self._last[1]

    def _renumbering(self, names: list[str]) -> list[int | None] | None:
        if names == self._label.names[: len(names)]:
            return None
        numbers = list(map(self._indices.get, names))
        if self._is_given and all(number in (None, at) for at, number in enumerate(numbers)):
            if self._label.names != names[: self._label.num_classes]:
                self.context.notes.warn(
                    f"column {self.path!r} keeps its numbers, so the source's classes "
                    f"{some(names)} are now called {some(self._label.names)}"
                )
            return None
        self.context.notes.tell(
            f"column {self.path!r}: classes are matched by name, and renumbered"
        )
        return numbers

    def feature(self) -> FeatureConnector:
        return optional_if(self._is_optional(), self._label)

    def convert(self, array: Any) -> Any:
        array = super().convert(array)
        if (numbers := self._numbers()) is None or not pa.types.is_integer(array.type):
            return array
        encoded = array.dictionary_encode()
        # An index that names no class in the source must not name one here. -1 is unlabelled.
        indices = [
            numbers[index] if 0 <= index < len(numbers) else -1 if index == -1 else -2
            for index in encoded.dictionary.to_pylist()
        ]
        return pa.array(indices, pa.int64()).take(encoded.indices)
