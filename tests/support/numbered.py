"""A dataset whose every value follows from the example's number."""

import warnings

import numpy as np

import recordloom as rl
from recordloom import features as F

FEATURES = F.FeaturesDict(
    {
        "id": "int64",
        "tokens": F.Tensor(shape=(None,), dtype="int32"),
        "note": F.Text(optional=True),
        "objects": F.Sequence({"label": F.ClassLabel(num_classes=3), "area": "float32"}),
    }
)


def example(number):
    return {
        "id": number,
        "tokens": np.arange(number * 7 % 11) + number,
        "note": None if number % 3 else f"note {number}",
        "objects": [{"label": at, "area": number / 2} for at in range(number % 4)],
    }


def write_numbered(path, count=100, *, splits=None, **options):
    """Writes `count` examples as `train`, or the given ranges of numbers as `splits`."""
    examples = {
        name: map(example, ids) for name, ids in (splits or {"train": range(count)}).items()
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rl.DataWarning)
        rl.write(path, examples, features=FEATURES, **options)
    return path


def ids_of(batches):
    return [np.asarray(batch["id"]).tolist() for batch in batches]


def flat_ids(batches):
    return [number for batch in ids_of(batches) for number in batch]
