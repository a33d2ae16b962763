"""The base of what writes one format."""

from __future__ import annotations

import abc
import collections
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol

from ...features import FeatureConnector
from ...records.errors import ExampleError
from ...records.metadata.dataset_info import DatasetInfo
from ..description import DESCRIPTIVE_FIELDS, has_features
from .manifest import Manifest

# Python's values take many times the room of Arrow's.
_BYTES_AT_ONCE = 256 << 10


class Tables(Protocol):
    """Arrow record batches of a split's examples, with media as bytes. Each pass reads anew.

    Attributes:
        count: How many examples the last pass gave.
    """

    count: int

    def __iter__(self) -> Iterator[Any]: ...


@dataclass(frozen=True)
class Split:
    """One split on its way out."""

    name: str
    schema: Any
    tables: Tables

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
        known = {f: value for f in DESCRIPTIVE_FIELDS if (value := getattr(self.info, f, None))}
        if not has_features(self.features, known.get("supervised_keys")):
            del known["supervised_keys"]
        return Manifest(format, files, self.features.to_config(), columns or {}, known)


def write_card(folder: Path, splits: list[Split], pattern: str) -> None:
    """Tells Hugging Face the splits. By itself, it merges some and leaves out those it cannot name.

    Args:
        pattern: The files of a split, with {} for its name.
    """
    # It takes no hyphen in a name, and no empty split.
    listed = [
        {"split": split.name.replace("-", "_"), "path": pattern.format(split.name)}
        for split in splits
        if split.tables.count
    ]
    configs = json.dumps([{"config_name": "default", "data_files": listed}], ensure_ascii=False)
    with create_text(folder / "README.md") as file:
        file.write(f"---\nconfigs: {configs}\n---\n")


def create_text(path: Path) -> IO[str]:
    """A new text file, which is the same on every system."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return open(path, "x", encoding="utf-8", newline="\n")
