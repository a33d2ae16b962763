"""One of a known set of classes."""

from __future__ import annotations

import collections
import functools
import numbers
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ...records.errors import ExampleError, NotFoundError, SchemaError, UsageError
from ..columns.error_paths import map_values
from ..connector import FeatureConnector
from ..connector_options import CommonOptions
from ..elements import ElementType, LabelsType
from ..inputs.scalars import to_numbers, unwrap
from ..inputs.values import Values, as_list, describe
from ..registry import register
from ..schema.dtypes import as_size
from .tensor import Scalar

UNLABELLED = -1


def names_in(text: str) -> list[str]:
    """The names in a label file: one a line, without blank lines or outer white space."""
    return [name for line in text.split("\n") if (name := line.strip())]


def read_names(path: str | os.PathLike[str]) -> list[str]:
    """The names in the label file at `path`."""
    if not isinstance(path, str | os.PathLike):
        raise SchemaError(f"names_file must be a path, found {describe(path)}")
    try:
        text = Path(path).read_text("utf-8-sig")
    except FileNotFoundError:
        raise NotFoundError(f"the label file {path} does not exist") from None
    except OSError as error:
        raise SchemaError(f"the label file {path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise SchemaError(f"the label file {path} is not UTF-8: {error}") from None
    return names_in(text)


@register
class ClassLabel(FeatureConnector):
    """One of a known set of classes, stored and read as its int64 index.

    Takes an index or a name. -1 means unlabelled.

    >>> ClassLabel(names=["cat", "dog"]).str2int("dog")
    1

    Args:
        num_classes: The number of classes, whose names are then "0", "1" and so on.
        names: The name of each class.
        names_file: A UTF-8 file with one name a line.
    """

    storage = Scalar(np.int64)
    _takes_its_shape = True

    def __init__(
        self,
        *,
        num_classes: int | None = None,
        names: Iterable[str] | None = None,
        names_file: str | os.PathLike[str] | None = None,
        **common: Unpack[CommonOptions],
    ) -> None:
        if sum(option is not None for option in (num_classes, names, names_file)) > 1:
            raise SchemaError("give a ClassLabel only one of num_classes, names and names_file")
        self.num_classes = as_size(num_classes, "num_classes")
        self._names: list[str] | None = None
        if names is not None or names_file is not None:
            self.names = read_names(names_file) if names_file is not None else names
        super().__init__(**common)

    @property
    def names(self) -> list[str]:
        """The name of each class. It can be set once, if it was not declared."""
        if self._names is None:
            return [str(index) for index in range(self.num_classes or 0)]
        return list(self._names)

    @names.setter
    def names(self, names: Any) -> None:
        if isinstance(names, str | set | frozenset) or not isinstance(names, Iterable):
            raise SchemaError(f"names must be a list in class order, found {describe(names)}")
        given = list(names)
        for index, (name, stated) in enumerate(names.items() if isinstance(names, Mapping) else ()):
            if isinstance(stated, numbers.Integral) and stated != index:
                raise SchemaError(
                    f"names must be in class order, and this dict gives {name!r} the index "
                    f"{stated}; pass sorted(names, key=names.get)"
                )
        for name in given:
            if not isinstance(name, str):
                raise SchemaError(f"a class name must be a string, found {describe(name)}")
        for name, times in collections.Counter(given).items():
            if times > 1:
                raise SchemaError(f"the class name {name!r} is given {times} times")
        if self._names not in (None, given) or self.num_classes not in (None, len(given)):
            raise SchemaError(f"{len(given)} names cannot replace the classes of {self!r}")
        self._names, self.num_classes = list(map(str.__str__, given)), len(given)
        vars(self).pop("_indices", None)

    @property
    def has_names(self) -> bool:
        """Whether names were given, and not only a number of classes."""
        return self._names is not None

    @functools.cached_property
    def _indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self._names or ())}

    @property
    def _known_indices(self) -> dict[str, int]:
        """What `str2int` is known to give without being asked."""
        return self._indices if type(self).str2int is ClassLabel.str2int else {}

    def str2int(self, str_value: str) -> int:
        """The index of the class with this name."""
        if not isinstance(str_value, str):
            raise UsageError(f"a class name is a string, found {describe(str_value)}")
        if str_value in self._indices:
            return self._indices[str_value]
        if (
            not self.has_names
            and str_value.isdecimal()
            and int(str_value) < (self.num_classes or 0)
        ):
            return int(str_value)
        raise ExampleError(f"{str_value!r} is not a class of {self!r}")

    def int2str(self, int_value: int) -> str:
        """The name of the class with this index."""
        try:
            is_class = 0 <= int_value < (self.num_classes or 0) and int_value == int(int_value)
        except (TypeError, ValueError):
            raise UsageError(f"a label is one whole number, found {describe(int_value)}") from None
        if not is_class:
            reason = "means unlabelled" if int_value == UNLABELLED else f"is not in {self!r}"
            raise UsageError(f"the label {int_value} {reason}, and has no name")
        return str(int(int_value)) if self._names is None else self._names[int(int_value)]

    def options(self) -> dict[str, Any]:
        if self._names is not None:
            return {"names": self.names} | self._common_options()
        counted = {} if self.num_classes is None else {"num_classes": self.num_classes}
        return counted | self._common_options()

    def _implied_element(self) -> ElementType | None:
        return LabelsType()

    def encode_column(self, values: Values) -> Values:
        values = super().encode_column(values)
        if self.num_classes is None and len(values):
            raise ExampleError("the ClassLabel has no classes; give it names or num_classes")
        try:
            labels = to_numbers(values, self.dtype)
        except ExampleError:
            labels = to_numbers(self._from_names(values), self.dtype)
        wrong = (labels < UNLABELLED) | (labels >= (self.num_classes or 0))
        if wrong.any():
            at = int(wrong.argmax())
            raise ExampleError(
                f"expected a label below {self.num_classes}, or -1 for unlabelled, "
                f"found {labels[at]}",
                at,
            )
        return labels

    def _from_names(self, values: Values) -> list[Any]:
        if isinstance(values, np.ndarray) and values.dtype.kind == "U":
            values = values.tolist()
        items = as_list(values)
        try:
            return list(map(self._known_indices.__getitem__, items))
        except (KeyError, TypeError):
            return map_values(self._index_or_same, items)

    def _index_or_same(self, item: Any) -> Any:
        item = unwrap(item)
        name = item.decode() if isinstance(item, bytes) else item
        return self.str2int(name) if isinstance(name, str) else name
