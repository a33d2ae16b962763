"""A dataset of numbered records of one size, for counting what a store is asked."""

import warnings

import numpy as np

import recordloom as rl

SHARDS = r"\.tfrecord"


def write_padded(path, ids, *, record_bytes=1000, **options):
    """Writes a row for each number, with random bytes that follow from it."""
    rows = ({"id": n, "pad": np.random.default_rng(n).bytes(record_bytes)} for n in ids)
    features = {"id": "int64", "pad": rl.features.Tensor(shape=(), dtype="bytes")}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rl.DataWarning)
        rl.write(path, {"train": rows}, features=features, shuffle=False, **options)
    return path


def shard_bytes(path):
    return sum(file.stat().st_size for file in path.glob("*.tfrecord*"))


def ids_in(dataset, batch_size=64, **options):
    return [n for batch in dataset.batches(batch_size, **options) for n in batch["id"].tolist()]
