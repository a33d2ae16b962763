"""Serialized tensors, SequenceExamples and ArrayRecord, beside the code that people write by hand.

Run `python benchmarks/other_formats.py`. It prints the speed of each, and the peak memory of a
write and a read at one and at ten times the data.
"""

import argparse
import multiprocessing
import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
from measuring import Results, exhaust, peak_bytes, side_by_side

import recordloom as rl
from recordloom import features as F

BATCH = 64
STEP = 16
FRAMES = {"shape": (None, STEP), "dtype": "float32"}
FORMATS = {
    "tensor_proto": (F.Tensor(**FRAMES, encoding="tensor_proto"), {}),
    "sequence_example": (
        F.Sequence(F.Tensor(shape=(STEP,), dtype="float32")),
        {"record": "sequence_example"},
    ),
    "array_record": (F.Tensor(**FRAMES), {"file_format": "array_record"}),
}


def examples(count):
    rng = np.random.default_rng(0)
    for number in range(count):
        yield {"id": number, "frames": rng.random((20 + number % 40, STEP), np.float32)}


def write(name, path, rows):
    feature, options = FORMATS[name]
    with warnings.catch_warnings(action="ignore", category=rl.DataWarning):
        rl.write(path, {"train": rows}, features={"id": "int64", "frames": feature}, **options)


def write_by_hand(name, path, rows):
    import tensorflow as tf
    from array_record.python.array_record_module import ArrayRecordWriter

    is_tfrecord = name != "array_record"
    writer = tf.io.TFRecordWriter(path) if is_tfrecord else ArrayRecordWriter(path, "group_size:1")
    for row in rows:
        if name == "sequence_example":
            message = tf.train.SequenceExample()
            values, steps = message.context.feature, message.feature_lists.feature_list["frames"]
            for frame in row["frames"].tolist():
                steps.feature.add().float_list.value.extend(frame)
        else:
            message = tf.train.Example()
            values = message.features.feature
            if name == "tensor_proto":
                serialized = tf.io.serialize_tensor(row["frames"]).numpy()
                values["frames"].bytes_list.value.append(serialized)
            else:
                values["frames"].float_list.value.extend(row["frames"].ravel().tolist())
        values["id"].int64_list.value.append(row["id"])
        writer.write(message.SerializeToString())
    writer.close()


def read_by_hand(name, path):
    import tensorflow as tf

    records, spec = tf.data.TFRecordDataset(path), {"id": tf.io.FixedLenFeature([], tf.int64)}
    if name == "sequence_example":
        lists = {"frames": tf.io.FixedLenSequenceFeature([STEP], tf.float32)}
        return records.batch(BATCH).map(lambda r: tf.io.parse_sequence_example(r, spec, lists))

    def parse(record):
        found = tf.io.parse_example(record, spec | {"frames": tf.io.FixedLenFeature([], tf.string)})
        frames = tf.ensure_shape(tf.io.parse_tensor(found["frames"], tf.float32), [None, STEP])
        return found | {"frames": frames}

    return records.map(parse).padded_batch(BATCH)


def compare(name, folder, count, results):
    rows, ours, theirs = list(examples(count)), folder / name, str(folder / f"{name}.by-hand")
    times = side_by_side(
        {
            "ours": lambda: write(name, ours, rows),
            "peer": lambda: write_by_hand(name, theirs, rows),
        },
        before=lambda job: job == "ours" and shutil.rmtree(ours, ignore_errors=True),
    )
    results.add("Write, against protobuf", name, count, times["ours"], times["peer"])
    if name == "array_record":  # TensorFlow cannot read it.
        return
    dataset, peer = rl.load(ours), read_by_hand(name, theirs)
    pipeline = dataset.as_tf(BATCH, pad=True)
    times = side_by_side(
        {
            "NumPy": lambda: exhaust(dataset.batches(BATCH, pad=True, threads=1)),
            "as_tf": lambda: exhaust(pipeline),
            "peer": lambda: exhaust(peer),
        }
    )
    for job in ("NumPy", "as_tf"):
        results.add(f"{job} batches, against tf.data", name, count, times[job], times["peer"])


def peak_megabytes(name, path, count):
    write(name, path, examples(count))
    exhaust(rl.load(path).batches(BATCH))
    shutil.rmtree(path)
    return peak_bytes() >> 20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="A factor on the sizes.")
    count, results = int(20_000 * parser.parse_args().scale), Results()
    with tempfile.TemporaryDirectory() as folder:
        for name in FORMATS:
            sizes = [(name, Path(folder, "peak"), n) for n in (count, 10 * count)]
            with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
                small, large = pool.starmap(peak_megabytes, sizes, chunksize=1)
            print(f"{name}: {small} MB at its peak, and {large} MB with ten times the data")
            compare(name, Path(folder), count, results)
    print(results.table(list(FORMATS)))


if __name__ == "__main__":
    main()
