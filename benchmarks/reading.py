"""Reading in batches: against hand-tuned tf.data and TFDS."""

import tensorflow as tf
import tensorflow_datasets as tfds
from comparing import check_equal
from measuring import exhaust, side_by_side
from writing import copy_with_crc, shards_in

import recordloom as rl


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

    def add(label, own, peer):
        results.add(label, workload.name, len(rows), times[own], times[peer])

    by_hand = tuned_by_hand(workload, files)
    check_equal(dataset.as_tf(size), by_hand)
    check_equal(dataset.batches(size), by_hand)
    loose = rl.load(files, features=workload.features).as_tf(size)
    check_equal(loose, by_hand)
    jobs = {
        "by_hand": drained(by_hand),
        "as_tf": drained(dataset.as_tf(size)),
        "shuffled": drained(dataset.as_tf(size, shuffle=True, seed=0)),
        "loose": drained(loose),
        "numpy": lambda: exhaust(dataset.batches(size, threads=1)),
        "limit": lambda: copy_with_crc(files),
    }
    times = side_by_side(jobs, rounds=15, patience=15)
    add("`as_tf`, hand-tuned tf.data", "as_tf", "by_hand")
    add("The same on loose files", "loose", "by_hand")
    add("Globally shuffled `as_tf`, sequential `as_tf`", "shuffled", "as_tf")
    add("NumPy `batches`, hand-tuned tf.data", "numpy", "by_hand")
    add("`as_tf`, read and CRC alone", "as_tf", "limit")
    add("NumPy `batches`, read and CRC alone", "numpy", "limit")
    if with_tfds and workload.is_core:
        # TFDS would keep a small dataset in memory, and read nothing after the first pass.
        options = {"batch_size": size, "read_config": tfds.ReadConfig(try_autocache=False)}
        theirs = tfds.builder_from_directory(path).as_dataset(split="train", **options)
        check_equal(map(without_lengths, dataset.as_tf(size, pad=True)), theirs)
        times = side_by_side({"as_tf": jobs["as_tf"], "tfds": drained(theirs)})
        add("`as_tf`, TFDS `as_dataset`", "as_tf", "tfds")
