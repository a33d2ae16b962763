"""WebDataset shards: tar files in which neighbours that share a name up to its dot are a row."""

from __future__ import annotations

import functools
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...features import Tensor
from ...records.errors import Error, SourceError
from ..messages import brief
from .array_columns import nested_lists
from .folders.importer import EXTENSIONS
from .folders.scan import Listing
from .importer import FileImporter
from .json.column_type import JsonColumn, parse_json
from .options import option
from .source_rows import Rows, require_few_columns
from .table_batches import BATCH_BYTES
from .tar_members import members_of

KEY = "__key__"
_SHARD = re.compile(r".*\.(tar(\.(gz|bz2|xz|zst))?|tgz)", re.IGNORECASE)
_NUMBERED = re.compile(r"(^|[-_.\d])\d\.t[ag]", re.IGNORECASE)
_MEMBER = re.compile(r"(?P<key>(.*/)?[^./]+)\.(?P<field>[^/]+)", re.DOTALL)
_NOT_DATA = re.compile(r"__[^/]*__(/.*)?|(.*/)?(__MACOSX/.*|\.[^/]*)", re.DOTALL)
# By a field's last extension, what it holds. Any other stays bytes, pickles among them.
_KINDS = {
    **{suffix[1:]: kind for kind in ("image", "audio") for suffix in EXTENSIONS[kind]},
    **dict.fromkeys(("txt", "text", "transcript"), "text"),
    **dict.fromkeys(("cls", "cls2", "class", "count", "index", "inx", "id"), "integer"),
    **dict.fromkeys(("json", "jsn"), "json"),
    "npy": "array",
}
_ARROW_TYPES = {"integer": pa.int64(), "text": pa.large_string(), "word": pa.string()}
_MOST_ROWS = 1024
_MOST_FIELDS = 1000
# Files about the shards, such as sizes.json and classnames.txt.
_MOST_NOTES = 8
# A tar file in no order shows it among so many samples, and memory must not follow the shard.
_MOST_REMEMBERED = 50_000


def is_shard(path: Path) -> bool:
    """Whether a file is named as a tar file is, compressed or not."""
    return _SHARD.fullmatch(path.name) is not None


def are_mostly_shards(paths: Sequence[Path]) -> bool:
    """Whether a folder is one of shards, and not one where other data has archives beside it."""
    shards = set(filter(is_shard, paths))
    numbers = {number for path in shards if (number := path.name.partition(".")[0]).isdecimal()}
    # img2dataset puts files such as 00000_stats.json beside each shard.
    others = [p for p in paths if p not in shards and re.split(r"[._]", p.name)[0] not in numbers]
    if not others or not all(_NUMBERED.search(path.name) for path in shards):
        return bool(shards) and not others
    notes = sum(path.suffix in (".txt", ".json") for path in others)
    return bool(shards) and len(others) - min(notes, _MOST_NOTES) < len(shards)


@dataclass
class _Samples:
    """Consecutive samples of a shard. By field, each has its file's content."""

    shard: Path
    keys: list[str] = field(default_factory=list)
    files: list[dict[str, bytes]] = field(default_factory=list)
    size: int = 0

    def place(self, index: int) -> str:
        return f"{self.shard}, sample {self.keys[index]!r}"


class WebDatasetImporter(FileImporter):
    """Imports each sample's fields under their names, such as `jpg` and `cls`, and its `__key__`.

    The shards are streamed: once for the fields and the types inside JSON, and then as any source.
    """

    key = KEY

    @classmethod
    def of_folder(cls, listing: Listing, **options: Any) -> WebDatasetImporter:
        """The importer of all the shards in a folder."""
        if not (shards := list(filter(is_shard, listing.files))):
            raise SourceError(f"{listing.root} has no tar files")
        importer = cls(listing.by_split(shards), **options)
        listing.note_skipped(shards, importer.notes)
        return importer

    def _kind_of(self, name: str) -> str:
        """What a field holds. With another type than its own, its content is left as it is."""
        kind, wanted = _KINDS.get(name.rpartition(".")[2], "bytes"), self._given.get(name)
        if wanted == "label" and kind in ("integer", "text", "bytes"):
            return "word"
        return wanted if wanted in ("text", "bytes", "skip") else kind

    @functools.cached_property
    def _given(self) -> dict[str, str]:
        return {name: kind for name, kind in self.given_types().items() if isinstance(kind, str)}

    @functools.cached_property
    def _fields(self) -> dict[str, Any]:
        """By name, a `JsonColumn` for JSON, a `Tensor` for arrays, and else None."""
        fields: dict[str, Any] = {}
        for shard in self.all_files:
            for samples in self._blocks(shard, ("json", "array")):
                for name in dict.fromkeys(name for files in samples.files for name in files):
                    known, kind = fields.setdefault(name, None), self._kind_of(name)
                    if kind == "json":
                        fields[name] = known or JsonColumn(name, 1)
                        fields[name].observe(self._values(samples, name), samples.place)
                    elif kind == "array":
                        for at, array in enumerate(self._values(samples, name)):
                            fields[name] = _holding(array, fields[name], samples.place(at))
                require_few_columns(len(fields), shard, _MOST_FIELDS)
        for name, column in fields.items():
            if isinstance(column, JsonColumn):
                column.explain(self.notes)
            elif self._kind_of(name) == "bytes" and name not in self.options.types:
                self.notes.tell(f"column {name!r} holds its files' bytes, which are not decoded")
        return fields

    def column_types(self) -> Mapping[str, Any]:
        kinds = {name: self._kind_of(name) for name in self._fields}
        arrays = {name: kind for name, kind in self._fields.items() if isinstance(kind, Tensor)}
        return arrays | {name: kind for name, kind in kinds.items() if kind in ("image", "audio")}

    def read(self, part: Path) -> Iterator[Rows]:
        for samples in self._blocks(part):
            fields, arrays = [pa.field(KEY, pa.string())], [pa.array(samples.keys, pa.string())]
            for name, column in self._fields.items():
                values, kind = self._values(samples, name), self._kind_of(name)
                if kind == "json":
                    arrays.append(column.to_arrow(values))
                    fields.append(column._field(name, arrays[-1]))
                    continue
                plain = _ARROW_TYPES.get(kind, pa.large_binary())
                arrays.append(nested_lists(values) if kind == "array" else pa.array(values, plain))
                fields.append(pa.field(name, arrays[-1].type))
            yield Rows(pa.Table.from_arrays(arrays, schema=pa.schema(fields)), samples.place)

    def _values(self, samples: _Samples, name: str) -> list[Any]:
        kind, values = self._kind_of(name), list[Any]()
        for key, files in zip(samples.keys, samples.files, strict=True):
            where = f"{samples.shard}, file {key}.{name}"
            try:
                values.append(self._decoded(files[name], kind, where) if name in files else None)
            except (ValueError, EOFError, OverflowError, MemoryError) as error:
                if isinstance(error, Error):
                    raise
                raise SourceError(
                    f"{where}: {error}; {option('types', {name: 'bytes'})} keeps such files as "
                    "they are"
                ) from error
        return values

    def _decoded(self, data: bytes, kind: str, where: str) -> Any:
        if kind == "array":
            array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
            if array.dtype.kind not in "biuf" or array.itemsize > 8:
                raise ValueError(f"expected an array of real numbers, found {array.dtype}")
            return array.astype(array.dtype.newbyteorder("="), copy=False)
        if kind not in ("text", "word", "integer", "json"):
            return data
        text = data.decode(self.options.encoding).removeprefix("\ufeff")
        if kind == "integer" and not re.fullmatch(r"-?\d{1,18}", text.strip(), re.ASCII):
            raise ValueError(f"expected a whole number, found {brief(text)}")
        if kind == "json":
            return parse_json(text, where)
        return int(text) if kind == "integer" else text.strip() if kind == "word" else text

    def _blocks(self, shard: Path, only: Sequence[str] | None = None) -> Iterator[_Samples]:
        """A shard's samples, a few megabytes at a time. `only` lists the kinds of file to read."""
        samples, is_empty = _Samples(shard), True
        first_fields: dict[str, str] = {}
        for member, read in members_of(shard):
            if _NOT_DATA.fullmatch(member):
                continue
            if not (match := _MEMBER.fullmatch(member)) or read is None:
                self.notes.warn("skipped the shards' links, and their files with no extension")
                continue
            key, name, is_empty = match["key"], match["field"].lower(), False
            if samples.keys[-1:] != [key]:
                _require_together(samples, first_fields)
                if samples.size > BATCH_BYTES or len(samples.keys) == _MOST_ROWS:
                    yield samples
                    samples = _Samples(shard)
                samples.keys.append(key)
                samples.files.append({})
            if name in samples.files[-1] or name == KEY:
                raise SourceError(f"{samples.place(-1)}: it has the field {name!r} twice")
            kind = self._kind_of(name)
            is_needed = kind != "skip" and (only is None or kind in only)
            samples.files[-1][name] = data = read() if is_needed else b""
            samples.size += len(data)
        if is_empty:
            raise SourceError(f"{shard} has no files with names such as 0001.jpg")
        _require_together(samples, first_fields)
        yield samples


def _require_together(samples: _Samples, first_fields: dict[str, str]) -> None:
    """Refuses a last sample that is the rest of an earlier one. A key may repeat with its fields.

    Args:
        first_fields: By key, a field of each earlier sample. This one is added.
    """
    if not samples.keys:
        return
    key, fields = samples.keys[-1], samples.files[-1]
    if (earlier := first_fields.get(key)) is not None and earlier not in fields:
        raise SourceError(
            f"{samples.place(-1)}: {key}.{earlier} and {key}.{min(fields)} are not next to each "
            "other, so they would be separate examples; make the shard with tar --sort=name"
        )
    if len(first_fields) < _MOST_REMEMBERED:
        first_fields[key] = min(fields)


def _holding(array: Any, tensor: Tensor | None, where: str) -> Tensor | None:
    """The `Tensor` that holds one more array."""
    if array is None:
        return tensor
    if tensor is None:
        return Tensor(shape=array.shape, dtype=array.dtype)
    if (array.ndim, array.dtype) != (len(tensor.shape), tensor.dtype):
        raise SourceError(
            f"{where}: expected an array of {tensor.dtype} with shape {tensor.shape} as before, "
            f"found {array.dtype} with shape {array.shape}"
        )
    shape = tuple(a if a == b else None for a, b in zip(tensor.shape, array.shape, strict=True))
    return tensor if shape == tensor.shape else Tensor(shape=shape, dtype=array.dtype)
