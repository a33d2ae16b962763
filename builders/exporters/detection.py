"""What the exporters of pictures with boxes share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

from ...features import ClassLabel, FeatureConnector
from ...features.label_map import classes_of
from ...records.metadata.dataset_info import DatasetInfo
from .exporter import Exporter, Split
from .file_names import MediaFolder
from .scenes import Scene, SceneLayout


class DetectionExporter(Exporter):
    """Writes examples as scenes.

    Attributes:
        categories: By the label that objects carry, COCO's entry for the class, in order.
    """

    format: ClassVar[str]

    def __init__(self, features: FeatureConnector, info: DatasetInfo | None) -> None:
        super().__init__(features, info)
        self.layout = SceneLayout(features, self.format)
        self.categories: dict[Any, dict[str, Any]] = {}
        source = info.metadata.get("coco") if info else None
        self.source: dict[str, Any] = source if isinstance(source, dict) else {}

    def find_categories(self, splits: list[Split]) -> None:
        """Takes the classes from the label, or else from a pass through all the examples."""
        label = self.layout.label
        if label is None:
            self.categories = {0: {"id": 1, "name": "object"}}
        elif classes := classes_of(label) if self.layout.counts_from_one else None:
            self.categories = {key: {"id": key, "name": name} for key, name in classes.items()}
        elif isinstance(label, ClassLabel):
            entries = self.source.get("categories")
            if not _are_entries_of(entries, label.names):
                entries = [{"id": at, "name": name} for at, name in enumerate(label.names, 1)]
            self.categories = dict(enumerate(entries or ()))
        else:
            names = _names_met(self.layout, splits)
            for at, key in enumerate(sorted(names), 1):
                name = str(names[key] or key)
                self.categories[key] = {"id": key if isinstance(key, int) else at, "name": name}

    def scenes(self, split: Split, folder: MediaFolder) -> Iterator[tuple[int, Scene, str]]:
        """Saves each picture of a split. Yields its number, its scene, and its path in `folder`."""
        for number, row in enumerate(split.rows()):
            try:
                scene = self.layout.scene(row)
                for label in (each["label"] for each in scene.objects):
                    if label not in self.categories:
                        raise ValueError(f"an object has the label {label!r}, which is no class")
            except ValueError as error:
                raise split.refusal(number, error) from error
            name = folder.save(scene.content, scene.name or f"{number:06d}")
            if scene.name and name != scene.name:
                self.losses["images have other names, which are safe and distinct as files"] += 1
            yield number, scene, name

    def leave_out(self, paths: list[str]) -> None:
        """Notes features that the format has no place for."""
        if paths:
            self.losses[f"{self.format} has no place for {', '.join(map(repr, paths))}"] = 0


def _are_entries_of(entries: Any, names: list[str]) -> bool:
    """Whether the categories that an import has kept are still those of the label."""
    return (
        isinstance(entries, list)
        and len(entries) == len(names)
        and all(isinstance(entry, dict) and {"id", "name"} <= entry.keys() for entry in entries)
        and all(
            n in (e["name"], f"{e['name']} ({e['id']})")
            for e, n in zip(entries, names, strict=True)
        )
    )


def _names_met(layout: SceneLayout, splits: list[Split]) -> dict[Any, str | None]:
    names: dict[Any, str | None] = {}
    for split in splits:
        for number, row in enumerate(split.rows()):
            try:
                for label, text in layout.labels(row):
                    if not isinstance(label, int | str):
                        raise ValueError(f"an object's class is {label!r:.60}")
                    names[label] = known = names.get(label) or text
                    if text and text != known:
                        raise ValueError(f"the class {label} is both {known!r} and {text!r}")
            except ValueError as error:
                raise split.refusal(number, error) from error
    return names
