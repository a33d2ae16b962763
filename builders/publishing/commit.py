"""Changing a dataset directory so that a reader finds the old dataset or the new one.

1. A journal lists every file that may have to be removed, whichever way the write ends.
2. The new shards, their indexes and the manifest are added under names that are not in use.
3. `dataset_info.json` is replaced. This is the commit.
4. `settle` brings the files with fixed names up to date, and removes what is no longer used.

The next write begins with `settle`, so one that is killed at any step leaves no litter for long.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...features.label_map import LABEL_MAP_FILE, owns_label_map
from ...records.errors import DatasetError, ExistsError
from ...records.io import atomic_files
from ...records.io.location import Location
from ...records.io.threads import MOST_REQUESTS
from ...records.metadata.dataset_info import (
    DEFAULT_TEMPLATE,
    DatasetInfo,
    Shard,
    Split,
    info_to_json,
    inside,
    member,
    shard_names,
    split_to_json,
)
from ...records.metadata.directory import (
    FEATURES_FILE,
    INFO_FILE,
    METADATA_FILE,
    Directory,
    read_json,
)
from ...records.metadata.manifest import (
    JOURNAL_FILE,
    OWN_FOLDER,
    SKIPPED_FILE,
    fingerprint,
    index_name,
    manifest_name,
    manifest_to_json,
)
from ..executors.threads import overlapped
from ..settings import Mode
from .file_names import folded
from .workspace import WORK_FOLDER, Workspace


@dataclass(frozen=True)
class StoredFeatures:
    """The features of a dataset, in the forms that are stored."""

    schema: Any
    tfds_features: Any
    label_files: Mapping[str, str]

    @classmethod
    def of(cls, directory: Directory) -> StoredFeatures:
        """The features that a dataset has already, which need no files written."""
        return cls(directory.schema, directory.tfds_features, {})


class Publication:
    """The change of one directory from its old state, if it has one, to a new state.

    Attributes:
        info: The dataset as it will be.
        new_shards: By split, the shards that are still to be written.
        is_committing: Whether the new `dataset_info.json` may have been sent.
    """

    def __init__(
        self, workspace: Workspace, old: Directory | None, info: DatasetInfo, mode: Mode
    ) -> None:
        self._workspace = workspace
        self._old = old
        self._appends = mode == "append"
        self._kept = old if mode in ("append", "update") else None
        self._generation = _generation(old) + (old is not None and not self._appends)
        self.info = replace(info, splits=dict(self._kept.info.splits) if self._kept else {})
        self.new_shards: dict[str, list[Shard]] = {}
        self.is_committing = False

    def add_split(self, name: str, counts: Sequence[int], num_bytes: int) -> None:
        """Names the new shards of a split, which come after any that it keeps."""
        is_extended = self._appends and name in self.info.splits
        if is_extended and not counts:
            return
        before = self.info.splits[name] if is_extended else Split(name)
        template = _extended(before) if before.shards else self._fresh_template()
        total = len(before.shards) + len(counts)
        names = shard_names(template, self.info.name, name, self.info.file_format, total)
        if names[: len(before.shards)] != [shard.name for shard in before.shards]:
            raise DatasetError(f"split {name!r} cannot grow to {total} shards; add a new split")
        needs_index = self.info.file_format == "tfrecord"
        self.new_shards[name] = [
            Shard(file, count, index=index_name(file) if needs_index else None)
            for file, count in zip(names[len(before.shards) :], counts, strict=True)
        ]
        shards = (*before.shards, *self.new_shards[name])
        is_size_known = before.num_bytes or not before.shards
        size = before.num_bytes + num_bytes if is_size_known else 0
        self.info.splits[name] = Split(name, shards, size, template)

    def _fresh_template(self) -> str:
        generation = f"g{self._generation}-" if self._generation else ""
        suffix = ".gz" if self.info.compression else ""
        return DEFAULT_TEMPLATE.replace("{SHARD_X", generation + "{SHARD_X") + suffix

    def place_of(self, name: str) -> Location:
        """Where a new file is to be written. An object store has no rename, so it is final."""
        if self._workspace.target.is_local:
            return self._workspace.staging / re.sub("[./]", "_", name)
        return self._workspace.target / name

    def begin(self, declaration: StoredFeatures, skipped: str) -> str:
        """Writes the journal. Returns the fingerprint that the dataset will have."""
        target = self._workspace.target
        self._declaration = declaration
        self._state = fingerprint(self.info, declaration.tfds_features)
        self._texts = self._fixed_name_files(skipped)
        present = set(atomic_files.names_in(target))
        alike = set(map(folded, present))
        taken = [name for name in self._new_files() if folded(name) in alike]
        if taken := [name for name in taken if (target / name).exists()]:
            raise ExistsError(f"{target / min(taken)} is not part of the dataset; move it away")
        # What the old dataset cannot see goes in before the commit.
        claimed = present | {SKIPPED_FILE, *fixed_names(self._old)} if self._old else set()
        claimed = set(map(folded, claimed))
        self._early = {n: text for n, text in self._texts.items() if folded(n) not in claimed}
        own = [
            f"{OWN_FOLDER}/{name}"
            for name in atomic_files.names_in(target / OWN_FOLDER)
            if name != WORK_FOLDER and name.endswith((".index", ".json"))
        ]
        journal = {
            "fingerprint": self._state,
            "texts": self._texts,
            "files": sorted(
                {*self._new_files(), manifest_name(self._state), *self._early, *own}
                | _files_in_use(self._old)
            ),
        }
        self._workspace.require_lock()
        self._put(JOURNAL_FILE, atomic_files.json_bytes(journal))
        return self._state

    def _new_files(self) -> Iterator[str]:
        for shards in self.new_shards.values():
            for shard in shards:
                yield from filter(None, (shard.name, shard.index))

    def _fixed_name_files(self, skipped: str) -> dict[str, str | None]:
        """The text that each file with a fixed name will have; None removes the file."""
        kept, declaration = self._kept, self._declaration
        texts: dict[str, str | None] = {} if kept else dict.fromkeys(fixed_names(self._old))
        if not kept or declaration != StoredFeatures.of(kept):
            texts |= dict.fromkeys(_label_files(kept and kept.tfds_features))
            texts[FEATURES_FILE] = atomic_files.json_bytes(declaration.tfds_features).decode()
            texts |= {inside(name): text for name, text in declaration.label_files.items()}
        if self.info.metadata != (kept.info.metadata if kept else {}):
            texts[METADATA_FILE] = json.dumps(dict(self.info.metadata))
        if kept and self.info.license != kept.info.license and "LICENSE" in fixed_names(kept):
            texts["LICENSE"] = self.info.license
        before = (kept.read_text(SKIPPED_FILE) if kept else None) or ""
        if (report := self._still_skipped(before) + skipped) != before:
            texts[SKIPPED_FILE] = report or None
        return texts

    def _still_skipped(self, report: str) -> str:
        """The lines of an earlier report that are not about a replaced split."""
        if self._appends:
            return report
        starts = tuple(json.dumps({"split": name})[:-1] for name in self.new_shards)
        return "".join(line for line in report.splitlines(True) if not line.startswith(starts))

    def commit(self, written: Mapping[str, Shard]) -> None:
        """Publishes the new shards, given by name with sizes and checksums. `settle` comes next."""
        workspace, target = self._workspace, self._workspace.target
        for name, split in self.info.splits.items():
            shards = tuple(written.get(shard.name, shard) for shard in split.shards)
            self.info.splits[name] = replace(split, shards=shards)
        workspace.require_lock()
        if target.is_local:
            for name in self._new_files():
                atomic_files.move(self.place_of(name), target / name, durable=self._old is not None)
        for name, text in self._early.items():
            if text is not None:
                self._put(name, text.encode())
        manifest = manifest_to_json(self.info, self._declaration.schema)
        self._put(manifest_name(self._state), atomic_files.json_bytes(manifest))
        self._sync(target / OWN_FOLDER)
        self._sync(target)
        self.is_committing = True
        self._put(INFO_FILE, atomic_files.json_bytes(self._info_json()))
        self._sync(target)
        workspace.reveal()

    def _info_json(self) -> dict[str, Any]:
        new = info_to_json(self.info) | {"features": self._declaration.tfds_features}
        if self._kept is None:
            return new
        # Whatever else TFDS has stored is kept, except what this write makes untrue.
        old = info_to_json(self._kept.info) | {"features": self._kept.tfds_features}
        changed = {key for key in old | new if key != "splits" and old.get(key) != new.get(key)}
        stale = {"alternativeFileFormats", *changed, *(["schema"] * ("features" in changed))}
        message = {k: v for k, v in self._kept.tfds_info.items() if _camel_case(k) not in stale}
        entries = {entry["name"]: entry for entry in member(message, "splits", [])}
        entries |= {name: split_to_json(self.info.splits[name]) for name in self.new_shards}
        message |= {key: value for key, value in new.items() if key in changed}
        return message | {"splits": list(entries.values())}

    def _put(self, name: str, content: bytes) -> None:
        location, staging = self._workspace.target / name, self._workspace.staging
        atomic_files.put(location, content, durable=self._old is not None, via=staging)

    def _sync(self, folder: Location) -> None:
        # Only a write that has old data to lose pays for waiting on the disk.
        if self._old is not None:
            atomic_files.sync(folder)


def settle(workspace: Workspace) -> None:
    """Completes a publication that has committed, or undoes one that has not."""
    target = workspace.target
    journal = read_json(target / JOURNAL_FILE)
    if journal is None:
        return
    current = workspace.current()
    in_use = _files_in_use(current) | {JOURNAL_FILE}
    if current and current.fingerprint == journal["fingerprint"]:
        in_use |= journal["texts"].keys()
        for name, text in journal["texts"].items():
            if text is None:
                atomic_files.remove(target / inside(name))
            else:
                atomic_files.put(target / inside(name), text.encode(), via=workspace.staging)
    elif current:
        in_use |= set(fixed_names(current))
    unused = [target / inside(name) for name in journal["files"] if name not in in_use]
    list(overlapped(atomic_files.remove, unused, 1 if target.is_local else MOST_REQUESTS))
    atomic_files.remove(target / JOURNAL_FILE)


def _files_in_use(directory: Directory | None) -> set[str]:
    if directory is None:
        return set()
    shards = [shard for split in directory.info.splits.values() for shard in split.shards]
    indexes = {shard.index for shard in shards if shard.index}
    return {manifest_name(directory.fingerprint), *indexes, *(shard.name for shard in shards)}


def fixed_names(directory: Directory | None) -> list[str]:
    """The files with fixed names that belong to a dataset, whether or not it has them."""
    if directory is None:
        return []
    names = [FEATURES_FILE, METADATA_FILE, SKIPPED_FILE, *_label_files(directory.tfds_features)]
    if directory.info.license and directory.read_text("LICENSE") == directory.info.license:
        names.append("LICENSE")
    if owns_label_map(names, directory.read_text):
        names.append(LABEL_MAP_FILE)
    return names


def _label_files(feature: Any, path: tuple[str, ...] = ()) -> Iterator[str]:
    feature = feature or {}
    for key, child in member(member(feature, "featuresDict", {}), "features", {}).items():
        yield from _label_files(child, (*path, key.replace("/", ".")))
    if "sequence" in feature:
        yield from _label_files(feature["sequence"].get("feature"), path)
    if member(feature, "classLabel", None) is not None or "label" in feature.get("image", {}):
        yield "-".join(path) + ".labels.txt"


def _camel_case(name: str) -> str:
    return re.sub("_(.)", lambda match: match[1].upper(), name)


def _generation(directory: Directory | None) -> int:
    """How many times a dataset has been overwritten or updated, as the names of its shards tell."""
    templates = [split.template for split in directory.info.splits.values()] if directory else []
    return max(map(int, re.findall(r"-g(\d+)-\{SHARD", " ".join(templates))), default=0)


def _extended(split: Split) -> str:
    """A template that goes on from a split's names: it fixes the count that they now carry."""
    template = split.template.replace("{SHARD_X_OF_Y}", "{SHARD_INDEX}-of-{NUM_SHARDS}")
    return template.replace("{NUM_SHARDS}", f"{len(split.shards):05d}")
