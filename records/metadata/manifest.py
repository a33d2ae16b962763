"""The manifest: all that recordloom stores about a dataset and TFDS has no field for."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..errors import DatasetError
from .dataset_info import DatasetInfo, Shard, inside

# The newest format that is read. A dataset is written in the oldest that can describe it.
FORMAT_VERSION = 2

OWN_FOLDER = "recordloom-meta"
# Part of the name of each folder in which a write keeps its work outside the dataset.
WORK_MARK = "recordloom-work"
JOURNAL_FILE = f"{OWN_FOLDER}/journal.json"
SKIPPED_FILE = f"{OWN_FOLDER}/skipped.jsonl"


def fingerprint(info: DatasetInfo, tfds_features: Any) -> str:
    """Identifies one state of a dataset by what TFDS's files say about its records.

    The manifest is named after it. A tool that changes the shards or the features thereby cuts
    the tie to the manifest, and one that only edits the description does not.
    """
    splits = [
        [split.name, split.template, split.num_bytes, [[s.name, s.count] for s in split.shards]]
        for split in info.splits.values()
    ]
    text = json.dumps([sorted(splits), tfds_features], sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def manifest_name(state: str) -> str:
    """The manifest's name for a fingerprint."""
    return f"{OWN_FOLDER}/manifest-{state}.json"


def index_name(shard_name: str) -> str:
    """The name of a shard's offset index, which no `*.tfrecord*` glob matches."""
    return f"{OWN_FOLDER}/{shard_name.replace('.', '_').replace('/', '_')}.index"


def manifest_to_json(info: DatasetInfo, schema: Any) -> dict[str, Any]:
    """The content of the manifest."""
    return {
        "format": 2 if _needs_format_2(schema) else 1,
        "schema": schema,
        "compression": info.compression,
        "shards": {
            shard.name: {"size": shard.size, "checksum": shard.checksum, "index": shard.index}
            for split in info.splits.values()
            for shard in split.shards
        },
    }


def _needs_format_2(schema: Any) -> bool:
    """Whether any part of a stored schema says what a reader of format 1 does not know."""
    pending = [schema]
    while pending:
        if isinstance(node := pending.pop(), dict):
            if node.get("encoding") == "tensor_proto" or node.get("feature_lists"):
                return True
            pending += node.values()
        elif isinstance(node, list):
            pending += node
    return False


def check_format(manifest: Mapping[str, Any]) -> None:
    """Refuses a manifest that a later release wrote in a way that this one cannot read."""
    if manifest["format"] > FORMAT_VERSION:
        raise DatasetError(
            f"the dataset has stored format {manifest['format']}, and this release of recordloom "
            f"reads formats up to {FORMAT_VERSION}; upgrade recordloom to read it"
        )


def with_manifest(info: DatasetInfo, manifest: Mapping[str, Any]) -> DatasetInfo:
    """Adds sizes, checksums and indexes to what `dataset_info.json` says."""
    check_format(manifest)
    if manifest["compression"] not in (None, "gzip"):
        raise ValueError(f"the compression {manifest['compression']!r:.60} is unknown")

    def completed(shard: Shard) -> Shard:
        entry = manifest["shards"][shard.name]
        if not isinstance(entry["size"], int | None):
            raise TypeError(f"a shard's size should be a number, found {entry['size']!r:.60}")
        index = entry["index"] and inside(entry["index"])
        return replace(shard, size=entry["size"], checksum=entry["checksum"], index=index)

    splits = {
        name: replace(split, shards=tuple(map(completed, split.shards)))
        for name, split in info.splits.items()
    }
    return replace(info, splits=splits, compression=manifest["compression"])
