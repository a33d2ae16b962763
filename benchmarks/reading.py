"""Reading: against TFDS, hand-tuned tf.data, ArrayRecord and the `tfrecord` package."""

import dataclasses
import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds
from comparing import check_equal
from measuring import cpu_seconds, exhaust, side_by_side
from writing import build_with_tfds, copy_with_crc, shards_in

import recordloom as rl

# Readers that take one example at a time are slow enough to time on fewer.
SOME = 4_000


def drained(dataset):
    """A job that runs a pipeline to its end. A Python loop would mostly time itself."""
    count = tf.function(lambda: dataset.reduce(0, lambda total, _: total + 1))
    count()
    return count


def without_lengths(batch):
    kept = ((key, value) for key, value in batch.items() if not key.endswith(".length"))
    return {key: without_lengths(v) if isinstance(v, dict) else v for key, v in kept}


def tuned_by_hand(workload, files):
    records = tf.data.TFRecordDataset(files, buffer_size=4 << 20).batch(workload.batch_size)
    return records.map(workload.parse, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)


def run(workload, rows, folder, results, *, with_tfds):
    path, size = folder / "read", workload.batch_size
    rl.write(path, {"train": rows}, features=workload.features, num_shards=1)
    dataset, files = rl.load(path), shards_in(path)

    def add(job, own, peer, count=None):
        results.add(job, workload.name, count or len(rows), own, peer)

    by_hand = tuned_by_hand(workload, files)
    check_equal(dataset.as_tf(size), by_hand)
    check_equal(dataset.batches(size), by_hand)
    loose = rl.load(files, features=workload.features).as_tf(size)
    check_equal(loose, by_hand)
    hand_time, tf_time, shuffled_time, loose_time, numpy_time = side_by_side(
        drained(by_hand),
        drained(dataset.as_tf(size)),
        drained(dataset.as_tf(size, shuffle=True, seed=0)),
        drained(loose),
        lambda: exhaust(dataset.batches(size)),
    )
    add("`as_tf`, hand-tuned tf.data", tf_time, hand_time)
    add("The same on loose files", loose_time, hand_time)
    add("Globally shuffled `as_tf`, sequential `as_tf`", shuffled_time, tf_time)
    add("NumPy `batches`, hand-tuned tf.data", numpy_time, hand_time)
    floor = cpu_seconds(lambda: copy_with_crc(files))
    add("`as_tf`, read and CRC alone", tf_time, floor)
    add("NumPy `batches`, read and CRC alone", numpy_time, floor)
    if with_tfds:
        # TFDS would keep a small dataset in memory, and read nothing after the first pass.
        options = {"batch_size": size, "read_config": tfds.ReadConfig(try_autocache=False)}
        theirs = tfds.builder_from_directory(path).as_dataset(split="train", **options)
        check_equal(map(without_lengths, dataset.as_tf(size, pad=True)), theirs)
        add("`as_tf`, TFDS `as_dataset`", tf_time, cpu_seconds(drained(theirs), repeats=2))
        some = dataclasses.replace(workload, count=min(SOME, len(rows) // 4))
        _one_at_a_time(some, rows[: some.count], folder, lambda *a: add(*a, count=some.count))


def _one_at_a_time(workload, rows, folder, add):
    builder, build = build_with_tfds(workload, rows, folder / "arrays", file_format="array_record")
    build()
    source = builder.as_data_source("train")
    rl.write(folder / "some", {"train": rows}, features=workload.features, shuffle=True)
    dataset = rl.load(folder / "some")
    check_equal(dataset, source)
    iterating = cpu_seconds(lambda: exhaust(dataset))
    add("Iteration, TFDS's data source", iterating, cpu_seconds(lambda: exhaust(source)))

    script = Path(__file__).with_name("beside_tfrecord.py")
    printed = subprocess.check_output([sys.executable, script, folder / "some"])
    add("Iteration, `tfrecord` package", *map(float, printed.split()))

    order = np.random.default_rng(0).permutation(len(rows))[:1024].tolist()
    scale = len(rows) / len(order)
    singly = (
        cpu_seconds(lambda s=s: exhaust(map(s.__getitem__, order))) * scale
        for s in (dataset, source)
    )
    add("Random `ds[i]`, TFDS on ArrayRecord", *singly)
    groups = [order[at : at + 64] for at in range(0, len(order), 64)]
    check_equal(*(itertools.chain(*map(s.__getitems__, groups)) for s in (dataset, source)))
    grouped = (
        cpu_seconds(lambda s=s: exhaust(map(s.__getitems__, groups))) * scale
        for s in (dataset, source)
    )
    add("64 random examples, TFDS on ArrayRecord", *grouped)
