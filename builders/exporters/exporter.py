"""The base of what writes one format."""

from __future__ import annotations

import abc
import collections
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from ...features import FeatureConnector
from ...records.errors import ExampleError
from ...records.metadata.dataset_info import DatasetInfo
from ..settings import has_features
from .manifest import DESCRIPTION, Manifest

# Python's values take many times the room of Arrow's.
_BYTES_AT_ONCE = 256 << 10


@dataclass(frozen=True)
class Split:
    """One split on its way out.

    Attributes:
        tables: Arrow record batches of its examples, with media as bytes. Each pass reads anew.
    """

    name: str
    schema: Any
    tables: Iterable[Any]

    def rows(self) -> Iterator[dict[str, Any]]:
        """Each example as Python values."""
        for table in self.tables:
            step = max(len(table) * _BYTES_AT_ONCE // max(table.nbytes, 1), 1)
            for start in range(0, len(table), step):
                yield from table.slice(start, step).to_pylist()

    def refusal(self, number: int, error: ValueError) -> ExampleError:
        """The error for an example that the format cannot hold."""
        refusal = ExampleError(str(error))
        refusal.split, refusal.key = self.name, number
        return refusal


class Exporter(abc.ABC):
    """Writes a dataset into an empty folder. Making one refuses features that cannot be written.

    Attributes:
        losses: What the format could not hold as it was, and in how many cases; 0 for all.
        notes: What else the user should know.
    """

    def __init__(self, features: FeatureConnector, info: DatasetInfo | None) -> None:
        self.features, self.info = features, info
        self.losses = collections.Counter[str]()
        self.notes: list[str] = []

    @abc.abstractmethod
    def write(self, splits: list[Split], folder: Path) -> None:
        """Writes all splits."""

    def manifest(
        self, format: str, files: Mapping[str, list[str]], columns: Mapping[str, str] | None = None
    ) -> Manifest:
        """The manifest of a format that holds every feature."""
        known = {name: value for name in DESCRIPTION if (value := getattr(self.info, name, None))}
        if not has_features(self.features, known.get("supervised_keys")):
            del known["supervised_keys"]
        return Manifest(format, files, self.features.to_config(), columns or {}, known)


def create_text(path: Path) -> IO[str]:
    """A new text file, which is the same on every system."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return open(path, "x", encoding="utf-8", newline="\n")
