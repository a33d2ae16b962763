"""What a dataset directory says about itself, and its form in TFDS's `dataset_info.json`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import DatasetError

DEFAULT_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


@dataclass(frozen=True)
class Shard:
    """One file of a split. Where TFDS wrote it, only the name and the count are known.

    Attributes:
        name: The file's name, relative to the dataset's directory.
        count: The number of records.
        size: The file's size in bytes.
        checksum: The CRC-32C of the file's bytes, as `crc32c:` and eight hex digits.
        index: The name of its offset index, relative to the dataset's directory.
    """

    name: str
    count: int
    size: int | None = None
    checksum: str | None = None
    index: str | None = None


@dataclass(frozen=True)
class Split:
    """One split of a dataset.

    Attributes:
        name: Its name, such as `train`.
        shards: Its files, in stored order.
        num_bytes: The size of its records, without framing or compression; 0 if unknown.
        template: TFDS's pattern for the names of its files.
    """

    name: str
    shards: tuple[Shard, ...] = field(default=(), repr=False)
    num_bytes: int = 0
    template: str = field(default=DEFAULT_TEMPLATE, repr=False)

    @property
    def num_examples(self) -> int:
        """The number of examples in all shards."""
        return sum(shard.count for shard in self.shards)


@dataclass(frozen=True, kw_only=True)
class DatasetInfo:
    """The description of a dataset. Text that was not given is empty.

    Attributes:
        release_notes: What changed in each version, where a TFDS builder says so.
        supervised_keys: The feature names of `(input, label)` or `(input, label, weight)`, each
            possibly a tuple or dict of names; or None.
        file_format: `tfrecord`, `array_record` or `parquet`.
        compression: `gzip` where recordloom compressed the shards, otherwise None.
        ordered: Whether the examples were stored without shuffling.
        metadata: The free-form content of `metadata.json`.
        splits: The splits by name, in stored order.
    """

    name: str
    version: str = "1.0.0"
    description: str = ""
    citation: str = ""
    license: str = ""
    homepage: str = ""
    config_name: str = ""
    config_description: str = ""
    release_notes: Mapping[str, str] = field(default_factory=dict)
    supervised_keys: tuple[Any, ...] | None = None
    file_format: str = "tfrecord"
    compression: str | None = None
    ordered: bool = False
    metadata: Mapping[str, Any] = field(default_factory=dict)
    splits: dict[str, Split] = field(default_factory=dict)


def shard_names(template: str, dataset: str, split: str, file_format: str, count: int) -> list[str]:
    """The names that TFDS derives for the `count` shards of a split.

    >>> shard_names(DEFAULT_TEMPLATE, "pets", "train", "tfrecord", 1)
    ['pets-train.tfrecord-00000-of-00001']
    """
    total = f"{count:05d}"
    values = {"DATASET": dataset, "SPLIT": split, "FILEFORMAT": file_format, "NUM_SHARDS": total}
    names = []
    for number in range(count):
        values["SHARD_INDEX"] = str(number).zfill(len(total))
        values["SHARD_X_OF_Y"] = f"{values['SHARD_INDEX']}-of-{total}"
        # Not str.format, which would let a stored template reach attributes.
        names.append(inside(re.sub(r"\{([^{}]*)\}", lambda match: values[match[1]], template)))
    if len(set(names)) < count:
        raise DatasetError(f"the template {template!r} gives several shards the same name")
    return names


def inside(name: str) -> str:
    """Returns a stored file name, having checked that it stays inside its directory."""
    steps = re.split(r"[/\\]", name)
    if "" in steps or ".." in steps or re.search(r"^\w:|::|\0", name):
        raise DatasetError(f"the file name {name!r} leads outside the dataset's directory")
    return name


def member(message: Mapping[str, Any], name: str, default: Any) -> Any:
    """A field of a protobuf JSON object, which may be spelt in camelCase or in snake_case."""
    value = message.get(name, message.get(re.sub("([A-Z])", r"_\1", name).lower()))
    if value is None:
        return default
    if isinstance(default, int) and not isinstance(default, bool):
        return int(value)
    if default is not None and not isinstance(value, type(default)):
        raise TypeError(f"{name!r} should be a {type(default).__name__}, found {value!r:.60}")
    return value


def info_from_json(message: Mapping[str, Any]) -> DatasetInfo:
    """Reads the content of `dataset_info.json`."""
    name = member(message, "name", "")
    file_format = member(message, "fileFormat", "") or "tfrecord"
    splits = [_split_from_json(split, name, file_format) for split in member(message, "splits", [])]
    return DatasetInfo(
        name=name,
        version=member(message, "version", ""),
        description=member(message, "description", ""),
        citation=member(message, "citation", ""),
        license=member(member(message, "redistributionInfo", {}), "license", ""),
        homepage=next(iter(member(member(message, "location", {}), "urls", [])), ""),
        config_name=member(message, "configName", ""),
        config_description=member(message, "configDescription", ""),
        release_notes=member(message, "releaseNotes", {}),
        supervised_keys=_supervised_keys_from_json(member(message, "supervisedKeys", {})),
        file_format=file_format,
        ordered=member(message, "disableShuffling", False),
        splits={split.name: split for split in splits},
    )


def info_to_json(info: DatasetInfo) -> dict[str, Any]:
    """The content of `dataset_info.json`, with defaults left out as protobuf does."""
    message = {
        "name": info.name,
        "version": info.version,
        "description": info.description,
        "citation": info.citation,
        "redistributionInfo": info.license and {"license": info.license},
        "location": info.homepage and {"urls": [info.homepage]},
        "configName": info.config_name,
        "configDescription": info.config_description,
        "releaseNotes": dict(info.release_notes),
        "supervisedKeys": info.supervised_keys and _nest_to_json(info.supervised_keys),
        "fileFormat": info.file_format,
        "disableShuffling": info.ordered,
        "splits": [split_to_json(split) for split in info.splits.values()],
    }
    return {key: value for key, value in message.items() if value}


def split_to_json(split: Split) -> dict[str, Any]:
    """One entry of `splits` in `dataset_info.json`."""
    return {
        "name": split.name,
        "shardLengths": [str(shard.count) for shard in split.shards],
        "numBytes": str(split.num_bytes),
        "filepathTemplate": split.template,
    }


def _split_from_json(message: Mapping[str, Any], dataset: str, file_format: str) -> Split:
    name = member(message, "name", "")
    counts = [int(count) for count in member(message, "shardLengths", [])]
    if not name or min(counts, default=0) < 0:
        raise ValueError(f"a split needs a name and counts from 0 up, found {message!r:.100}")
    template = member(message, "filepathTemplate", "") or DEFAULT_TEMPLATE
    names = shard_names(template, dataset, name, file_format, len(counts))
    return Split(name, tuple(map(Shard, names, counts)), member(message, "numBytes", 0), template)


def _supervised_keys_from_json(message: Mapping[str, Any]) -> tuple[Any, ...] | None:
    if message.get("input") and message.get("output"):
        return message["input"], message["output"]
    return _nest_from_json(message) or None if "tuple" in message else None


def _nest_from_json(message: Mapping[str, Any]) -> Any:
    if "tuple" in message:
        return tuple(map(_nest_from_json, member(message["tuple"], "items", [])))
    if "dict" in message:
        entries = member(message["dict"], "dict", {})
        return {key: _nest_from_json(value) for key, value in entries.items()}
    return member(message, "featureKey", "")


def _nest_to_json(nest: Any) -> dict[str, Any]:
    if isinstance(nest, str):
        return {"featureKey": nest}
    if isinstance(nest, Mapping):
        return {"dict": {"dict": {key: _nest_to_json(value) for key, value in nest.items()}}}
    return {"tuple": {"items": [_nest_to_json(item) for item in nest]}}
