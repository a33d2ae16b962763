"""The base of a source's columns, which look at all their values before they choose a feature."""

from __future__ import annotations

import abc
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ....features import FeatureConnector, Scalar, Text
from ..options import ImportOptions
from ..source_rows import Notes, Place, among, as_mask


@dataclass
class Context:
    """What the columns of one import share.

    Attributes:
        types: By path, the name of a type or the connector that a column must have.
        folder: What relative paths in the rows at hand start from.
        paths: The path of every column that has been met.
        markers: The words that stand for a missing value in the typed columns of a CSV file.
        classes: By path, the classes that a dataset which is appended to has already numbered.
        adds_classes: Whether new classes may follow those.
        source_classes: By path, the classes that the numbers in the rows at hand stand for.
        given_classes: By path, the classes of the labels among the user's connectors.
        takes_files: Whether any column holds paths or the bytes of files.
        columns: How many there are so far, at all depths.
        stamp: A checksum of the sizes and times of the files that the rows name.
        rewriters: By path, what makes the file to store from a converted value.
        used_options: The options for media that some column has honoured.
        shrinks: Whether any picture is larger than `max_side`.
    """

    options: ImportOptions
    notes: Notes
    types: dict[str, Any]
    folder: Path = Path()
    paths: set[str] = field(default_factory=set)
    markers: set[str] = field(default_factory=set)
    classes: dict[str, list[str]] = field(default_factory=dict)
    adds_classes: bool = False
    source_classes: dict[str, list[str]] = field(default_factory=dict)
    given_classes: dict[str, list[str]] = field(default_factory=dict)
    takes_files: bool = False
    columns: int = 0
    stamp: int = 0
    rewriters: dict[str, Callable[[Any], Any]] = field(default_factory=dict)
    used_options: set[str] = field(default_factory=set)
    shrinks: bool = False


class Column(abc.ABC):
    """The values at one path. Its methods are called in the order in which they stand here."""

    def __init__(self, path: str, context: Context) -> None:
        self.path, self.context = path, context
        self.has_missing = False

    @abc.abstractmethod
    def observe(self, array: Any, place: Place) -> None:
        """Looks at the next Arrow array of values."""

    def settle(self) -> None:  # noqa: B027
        """Decides what other columns need to know before they choose their features."""

    @abc.abstractmethod
    def feature(self) -> FeatureConnector:
        """The feature that holds all the values."""

    @abc.abstractmethod
    def convert(self, array: Any) -> Any:
        """An Arrow array of the values as one that the feature takes, with the same nulls."""

    def _note_missing(self, array: Any, place: Place) -> tuple[Any, Place]:
        self.has_missing |= array.null_count > 0
        return present(array, place)

    def _leaf(self, name: str, doc: str | None = None) -> FeatureConnector:
        if name == "text":
            return Text(optional=self.has_missing, doc=doc)
        return Scalar(bytes if name == "bytes" else name, optional=self.has_missing, doc=doc)


def present(array: Any, place: Place) -> tuple[Any, Place]:
    """The values that are not null, and their places."""
    if not array.null_count:
        return array, place
    valid = array.is_valid()
    return array.filter(valid), among(place, as_mask(valid))
