"""Writing rows: against a TFDS build, a hand-written loop, and the cost of the bytes alone."""

import functools
import shutil
from pathlib import Path

import google_crc32c
import tensorflow as tf
import tensorflow_datasets as tfds
from measuring import cpu_seconds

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


def build_with_tfds(workload, rows, folder, **options):
    features = workload.features.to_tfds()
    if workload.name == "objects":
        # TFDS accepts only its own class of box.
        boxed = lambda o: o | {"box": tfds.features.BBox(*o["box"])}  # noqa: E731
        rows = [{"objects": list(map(boxed, row["objects"]))} for row in rows]

    class Peer(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            return tfds.core.DatasetInfo(builder=self, features=features)

        def _split_generators(self, _):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            return enumerate(rows)

    builder = Peer(data_dir=folder, **options)
    config = tfds.download.DownloadConfig(try_download_gcs=False)
    return builder, lambda: builder.download_and_prepare(download_config=config)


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


def run(workload, rows, folder, results, *, with_tfds):
    if workload.fill is None:
        return
    features = workload.features

    def copy(path):
        path.mkdir()
        with open(path / "copy", "wb") as stream:
            copy_with_crc(shards_in(folder / "ordered"), stream)

    writers = {
        "ordered": lambda path: rl.write(path, {"train": rows}, features=features),
        "generator": lambda path: rl.write(path, {"train": iter(rows)}, features=features),
        "shuffled": lambda path: rl.write(path, {"train": rows}, features=features, shuffle=True),
        "by_hand": lambda path: write_by_hand(workload, rows, path),
        "copy": copy,
    }

    def timed(name):
        # Removing the last output lets each run write into memory that has just been used.
        remove = functools.partial(shutil.rmtree, folder / name, ignore_errors=True)
        return cpu_seconds(lambda: writers[name](folder / name), before=remove)

    ordered, generator, shuffled, by_hand, copying = map(timed, writers)
    check_same_examples(folder / "ordered", folder / "by_hand")

    def add(label, own, peer):
        results.add(label, workload.name, len(rows), own, peer)

    if with_tfds:
        _, build = build_with_tfds(workload, rows, folder / "tfds")
        add("Shuffled write, TFDS", shuffled, cpu_seconds(build, repeats=1))
        check_same_examples(folder / "shuffled", folder / "tfds")
    add("Ordered write, hand-written loop", ordered, by_hand)
    add("The same from a generator", generator, by_hand)
    add("Shuffled write, copy and CRC alone", shuffled, copying)
    add("Ordered write, copy and CRC alone", ordered, copying)
