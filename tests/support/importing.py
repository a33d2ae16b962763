"""Running an import, and reading back what it wrote as plain Python values."""

import dataclasses
import warnings

import numpy as np

import recordloom as rl
from recordloom import features as F


@dataclasses.dataclass
class Imported:
    result: rl.ImportResult
    warnings: list[str]

    @property
    def features(self):
        return self.result.features

    @property
    def said(self):
        return "\n".join([*self.warnings, *self.result.notes])

    def rows(self, split="train"):
        return [plain(self.features, row) for row in rl.load(self.result.path, split=split)]

    def column(self, name, split="train"):
        return [row[name] for row in self.rows(split)]


def imported(source, folder, **options):
    """Imports into `folder`/out, replacing what is there, and checks that the result verifies."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", rl.DataWarning)
        result = rl.import_dataset(source, folder / "out", **{"mode": "overwrite"} | options)
    assert not rl.verify(result.path).problems
    return Imported(result, [str(each.message) for each in caught])


def plain(feature, value):
    """A value as it was read, with sequences as lists of items, and labels as names."""
    if value is None:
        return None
    if isinstance(feature, F.FeaturesDict):
        return {name: plain(child, value[name]) for name, child in feature.items()}
    if isinstance(feature, F.Sequence):
        return [plain(feature.feature, item) for item in _items(value)]
    if isinstance(feature, F.ClassLabel):
        return -1 if value == -1 else feature.int2str(value)
    if feature.is_media:
        return value
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _items(value):
    if not isinstance(value, dict):
        return list(value)
    columns = [_items(column) for column in value.values()]
    return [dict(zip(value, row, strict=True)) for row in zip(*columns, strict=True)]
