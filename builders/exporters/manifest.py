"""The hidden file by which an import of an export gets the same features and splits again."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ...records.errors import SourceError
from ..description import DESCRIPTIVE_FIELDS

MANIFEST_FILE = ".recordloom-export.json"


@dataclass(frozen=True)
class Manifest:
    """What an export holds.

    Attributes:
        files: For each split, the paths of its tables inside the folder.
        features: Their config.
        columns: By feature, the name of its column, where that is another.
    """

    format: str
    files: Mapping[str, list[str]]
    features: Any = None
    columns: Mapping[str, str] = field(default_factory=dict)
    description: Mapping[str, Any] = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        """Writes the file."""
        (folder / MANIFEST_FILE).write_text(json.dumps(asdict(self), indent=1), "utf-8")

    @classmethod
    def of(cls, folder: Path) -> Manifest | None:
        """That of a folder, if it has one."""
        if not (path := folder / MANIFEST_FILE).is_file():
            return None
        try:
            stored = cls(**json.loads(path.read_text("utf-8-sig")))
            files = {split: list(map(str, names)) for split, names in stored.files.items()}
            known = {k: v for k, v in stored.description.items() if k in DESCRIPTIVE_FIELDS}
            return cls(str(stored.format), files, stored.features, dict(stored.columns), known)
        except (OSError, ValueError, TypeError, AttributeError) as error:
            raise SourceError(f"{path} is malformed ({error}); remove it") from None
