"""Pictures and sounds as plain files, with a table of the other features beside them."""

from __future__ import annotations

import collections
from pathlib import Path
from typing import Any

import numpy as np

from ...features import Audio, FeatureConnector
from ...records.errors import UsageError
from ...records.metadata.dataset_info import DatasetInfo
from .exporter import Exporter, Split, create_text, write_card
from .file_names import MediaFolder, name_key
from .json_values import dumped, to_json
from .leaves import Convert, columns_of, converter, flattened, is_file, row_converter, shape_of

METADATA_FILE = "metadata.jsonl"
# Hugging Face takes this column, and any that ends in it, for the paths of files.
_FILE_COLUMN = "file_name"


def sound_as_file(leaf: Any) -> Audio | None:
    """For a sound that is stored as samples, the connector that keeps them in a WAV file."""
    if not isinstance(leaf, Audio) or leaf.lazy_decode or leaf.sample_rate is None:
        return None
    shape, dtype, rate = leaf.decoded_shape, leaf.decoded_dtype, leaf.sample_rate
    return Audio(shape=shape, dtype=dtype, sample_rate=rate, lazy_decode=True, max_samples=2**31)


def is_saved(leaf: Any) -> bool:
    """Whether a leaf's values become files."""
    return is_file(leaf) or sound_as_file(leaf) is not None


class FilesExporter(Exporter):
    """Writes each picture and sound as a file under `SPLIT/`, and the rest in `metadata.jsonl`."""

    def __init__(self, features: FeatureConnector, info: DatasetInfo | None) -> None:
        super().__init__(features, info)
        columns = {path: shape_of(each) for path, each in flattened(columns_of(features))}
        if not any(
            converter(f, lambda _, leaf: str if is_saved(leaf) else None) for f in columns.values()
        ):
            raise UsageError(
                "the dataset has no images, and no sounds with a sample rate, to save as files; "
                "export it as jsonl or parquet"
            )
        media = [name for name, each in columns.items() if is_saved(each)]
        # A mask gives way to the picture that it belongs to.
        media.sort(key=lambda name: getattr(columns[name], "use_colormap", False))
        self._main = media[0] if media else None
        self._name_key = name_key(columns)
        self._renamed = _column_names(list(columns_of(features)), media)

    def write(self, splits: list[Split], folder: Path) -> None:
        for split in splits:
            self._media = MediaFolder(folder / split.name)
            convert = row_converter(self.features, self._rule)
            with create_text(folder / split.name / METADATA_FILE) as file:
                for number, row in enumerate(split.rows()):
                    self._number, self._seen = number, collections.Counter[str]()
                    name = dict(flattened(row)).get(self._name_key or "")
                    self._wanted = (name or "").removeprefix(f"{split.name}/")
                    try:
                        line = {self._renamed.get(k, k): v for k, v in convert(row).items()}
                    except ValueError as error:
                        raise split.refusal(number, error) from error
                    file.write(dumped(line) + "\n")
        files = {split.name: [f"{split.name}/{METADATA_FILE}"] for split in splits}
        self.manifest("files", files, self._renamed).save(folder)
        write_card(folder, splits, "{}/**")

    def _rule(self, path: str, leaf: Any) -> Convert | None:
        if sound := sound_as_file(leaf):
            return lambda samples: self._save(path, sound.encode_example(_array(samples, leaf)))
        if is_file(leaf):
            return lambda content: self._save(path, content)
        return to_json(path, leaf, is_strict=False)

    def _save(self, path: str, content: bytes) -> str:
        if path == self._main:
            return self._media.save(content, self._wanted or f"{self._number:06d}")
        self._seen[path] += 1
        name = f"{path.replace('/', '_')}/{self._number:06d}_{self._seen[path] - 1:04d}"
        return self._media.save(content, name)


def _array(samples: Any, leaf: Audio) -> Any:
    if isinstance(samples, dict):
        return np.array(samples["data"], leaf.dtype).reshape(samples["shape"])
    return np.array(samples, leaf.dtype).reshape(len(samples), *leaf.shape[1:])


def _column_names(names: list[str], media: list[str]) -> dict[str, str]:
    """By feature, the name of its column where Hugging Face needs another."""
    media = [name for name in media if name in names]
    renamed = {name: f"{name}_{_FILE_COLUMN}" for name in media[1:]}
    renamed |= dict.fromkeys(media[:1], _FILE_COLUMN)
    for name in names:
        if name not in renamed and f"_{name}".endswith(f"_{_FILE_COLUMN}"):
            renamed[name] = name.removesuffix(_FILE_COLUMN) + "original_name"
            while renamed[name] in names:
                renamed[name] += "_"
    return renamed
