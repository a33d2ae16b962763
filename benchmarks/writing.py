"""Writing rows: against a TFDS build, a hand-written loop, and the cost of the bytes alone."""

import contextlib
import functools
import shutil
from pathlib import Path

import google_crc32c
import tensorflow as tf
import tensorflow_datasets as tfds
from measuring import side_by_side

import recordloom as rl

# TFDS would otherwise look for prepared copies in its public bucket.
tfds.core.utils.gcs_utils._is_gcs_disabled = True
tfds.disable_progress_bar()


def shards_in(folder):
    return sorted(map(str, Path(folder).rglob("*.tfrecord*")))


def check_same_examples(ours, theirs):
    """Compares parsed records, since the order of keys in a record is free."""
    records = (tf.data.TFRecordDataset(shards_in(f)).as_numpy_iterator() for f in (ours, theirs))
    for number, pair in enumerate(zip(*records, strict=True)):
        mine, other = map(tf.train.Example.FromString, pair)
        assert mine == other, f"record {number} differs between {ours} and {theirs}"


def tfds_build(features, rows):
    """A function that has TFDS build `rows` in a folder, and returns the builder."""
    features = features.to_tfds()

    class Peer(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, _):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            return enumerate(rows)

    def build(folder, **options):
        builder = Peer(data_dir=folder, **options)
        config = tfds.download.DownloadConfig(try_download_gcs=False)
        with contextlib.redirect_stdout(None):
            builder.download_and_prepare(download_config=config)
        return builder

    return build


def write_by_hand(workload, rows, folder):
    folder.mkdir()
    fill, new_example = workload.fill, tf.train.Example
    with tf.io.TFRecordWriter(str(folder / "data.tfrecord")) as writer:
        for row in rows:
            example = new_example()
            fill(row, example.features.feature)
            writer.write(example.SerializeToString())


def copy_with_crc(files, target=None):
    """The floor for any writer or reader: move the bytes and compute their checksum."""
    for file in files:
        with open(file, "rb", buffering=0) as source:
            while block := source.read(1 << 20):
                google_crc32c.value(block)
                if target:
                    target.write(block)


def copier_of(source):
    """The writer that only copies the shards in `source`, with their checksum."""

    def copy(path):
        path.mkdir()
        with open(path / "copy", "wb") as stream:
            copy_with_crc(shards_in(source), stream)

    return copy


def time_writers(writers, folder):
    """Times functions that write to a path, and leaves each one's output under its name."""
    jobs = {name: functools.partial(write, folder / name) for name, write in writers.items()}
    # Removing the last output lets each run write into memory that has just been used.
    return side_by_side(jobs, before=lambda name: shutil.rmtree(folder / name, ignore_errors=True))


def run(workload, rows, folder, results, *, with_tfds):
    features = workload.features
    writers = {
        "ordered": lambda path: rl.write(path, {"train": rows}, features=features),
        "generator": lambda path: rl.write(path, {"train": iter(rows)}, features=features),
        "shuffled": lambda path: rl.write(
            path, {"train": iter(rows)}, features=features, shuffle=True
        ),
        "by_hand": lambda path: write_by_hand(workload, rows, path),
        "copy": copier_of(folder / "ordered"),
    }

    def add(label, own, peer):
        results.add(label, workload.name, len(rows), times[own], times[peer])

    times = time_writers(writers, folder)
    check_same_examples(folder / "ordered", folder / "by_hand")
    add("Ordered write, hand-written loop", "ordered", "by_hand")
    add("The same from a generator", "generator", "by_hand")
    add("Shuffled write from a generator, copy and CRC alone", "shuffled", "copy")
    add("Ordered write, copy and CRC alone", "ordered", "copy")
    if with_tfds:
        theirs = tfds_build(features, list(map(workload.for_tfds, rows)))
        times = time_writers({"shuffled": writers["shuffled"], "tfds": theirs}, folder)
        check_same_examples(folder / "shuffled", folder / "tfds")
        add("Shuffled write from a generator, TFDS", "shuffled", "tfds")
