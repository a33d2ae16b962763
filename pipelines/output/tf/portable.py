"""A plan's records as TensorFlow reads them itself, so that the pipeline runs in any process."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ....features.columns.backends import import_tensorflow
from ....records.containers import ArrayRecordFile, ParquetFile
from ....records.errors import UsageError
from ....records.tfrecord.file import RecordFile
from ....records.tfrecord.intact_file import IntactRecords
from ...order.read_plan import Plan
from ...sources.source import Source
from .standalone import COPY, not_a_graph

# A shuffle draws from so many files at a time.
_FILES_AT_ONCE = 16
_HONOURED = frozenset(
    {"shuffle", "seed", "epoch", "repeat", "drop_remainder", "shard", "start", "shuffle_buffer"}
)
_UNKNOWN = -1
# Two numbers below this still add up to an int64.
_SEEDS = 2**62


class _Run(NamedTuple):
    """Every `step`th of the `length` records from `start` on. A length of -1 is all the rest."""

    path: str
    compression: str
    start: int
    length: int
    step: int


def check_portable(order: Mapping[str, Any], plan: Plan) -> None:
    """Refuses the options that TensorFlow's own reading cannot honour."""
    for name, value in order.items():
        if name not in _HONOURED and value is not None and value is not False:
            raise not_a_graph(f"{name}= takes recordloom's own reader")
    if plan.shuffle == "blocks":
        raise not_a_graph("shuffle='blocks' takes recordloom's own reader")
    if plan.shuffle and plan.start:
        raise UsageError(
            "a portable pipeline shuffles in its own way, so start= and state= cannot resume it; "
            "give epoch= in their place, and save its iterator with tf.train.Checkpoint"
        )


def record_batches(plan: Plan, size: int, *, advance_epochs: bool) -> Any:
    """A dataset of vectors of records: the plan's batches, or up to `size` of its single ones."""
    tf = import_tensorflow()
    graph = tf.autograph.experimental.do_not_convert
    runs = list(_runs(_own_part(plan)))
    dtypes = tf.string, tf.string, tf.int64, tf.int64, tf.int64
    columns = (tf.constant([run[at] for run in runs], dtype) for at, dtype in enumerate(dtypes))
    # The files come first, since they are what the tf.data service deals out to its workers.
    files = tf.data.Dataset.from_tensor_slices(tuple(columns))
    read = graph(functools.partial(_read, is_counted=all(run.length != _UNKNOWN for run in runs)))

    def one_epoch(epoch: Any) -> Any:
        if plan.shuffle:
            seeds = plan.seed % _SEEDS, epoch + 1
            shuffled = functools.partial(_shuffled, seeds=seeds, anew=advance_epochs)
            # Unless it is parallel, an interleave reads a shuffle twice on the tf.data service.
            mixed = shuffled(files, len(runs) + 1).interleave(
                read, _FILES_AT_ONCE, num_parallel_calls=tf.data.AUTOTUNE, deterministic=True
            )
            elements = shuffled(mixed, plan.buffer)
        else:
            elements = files.flat_map(read)
        if plan.batch_size > 1:
            elements = elements.batch(plan.batch_size, plan.drop_remainder)
        # A shard with one example more could have a batch more.
        is_evened = plan.drop_remainder and plan.shard.hosts > 1
        return elements.take(plan.batches_per_epoch) if is_evened else elements

    first_epoch = plan.epoch % _SEEDS
    if plan.repeat == 1:
        elements = one_epoch(first_epoch)
    elif advance_epochs or not plan.shuffle or plan.batch_count == 0:
        elements = one_epoch(first_epoch).repeat(plan.repeat)
    else:
        epochs = tf.data.Dataset.range(
            first_epoch, first_epoch + min(plan.repeat or _SEEDS, _SEEDS)
        )
        elements = epochs.flat_map(graph(one_epoch))
    elements = elements.skip(plan.start) if plan.start else elements
    return elements if plan.batch_size > 1 else elements.batch(size)


def _own_part(plan: Plan) -> Source:
    """The rows of this shard, which are the same in every epoch."""
    if plan.shard.hosts == 1:
        return plan.source
    part = plan.shard.part(plan.source.count)
    return plan.source.between(part.start, part.stop)


def _runs(source: Source) -> Iterator[_Run]:
    if (strides := source.strides) is None:
        raise not_a_graph(
            "this dataset picks its rows by number, as filter, unique, mix and indexing do",
            COPY,
        )
    for span, step in strides:
        file = span.file
        _check_file(file)
        is_counted = span.stop is not None or file.known_count is not None
        length = span.count if is_counted else _UNKNOWN
        yield _Run(
            file.location.absolute, (file.compression or "").upper(), span.start, length, step
        )


def _check_file(file: RecordFile) -> None:
    location = file.location
    if isinstance(file, IntactRecords):
        raise not_a_graph("on_damage='skip' takes recordloom's own reader", "repair the dataset")
    if isinstance(file, ArrayRecordFile | ParquetFile):
        raise not_a_graph(f"{location} is not a TFRecord file", COPY)
    if location.is_local:
        return
    scheme = location.absolute.partition("://")[0]
    if scheme not in import_tensorflow().io.gfile.get_registered_schemes():
        raise not_a_graph(f"TensorFlow cannot open {scheme}:// files", "copy them to a disk")
    if location.storage_options:
        raise not_a_graph("storage_options are for recordloom's own reader")


def _read(
    path: Any, compression: Any, start: Any, length: Any, step: Any, *, is_counted: bool
) -> Any:
    tf = import_tensorflow()
    records = tf.data.TFRecordDataset(path, compression).skip(start).take(length)
    if is_counted:
        # TensorFlow ends without a word on some files that are cut short.
        records = records.apply(tf.data.experimental.assert_cardinality(length))
    return records.shard(step, 0)


def _shuffled(dataset: Any, buffer: int, seeds: tuple[Any, Any], *, anew: bool) -> Any:
    """`Dataset.shuffle` would mix in the process's global seed, in which hosts may differ."""
    tf = import_tensorflow()
    specs = tf.nest.flatten(dataset.element_spec)
    shuffle = tf.raw_ops.ShuffleDataset
    if anew:
        # This op remembers the passes that it has made.
        generator = tf.raw_ops.DummySeedGenerator()
        shuffle = functools.partial(tf.raw_ops.ShuffleDatasetV3, seed_generator=generator)
    variant = shuffle(
        input_dataset=tf.data.experimental.to_variant(dataset),
        buffer_size=buffer,
        seed=seeds[0],
        seed2=seeds[1],
        reshuffle_each_iteration=anew,
        output_types=[spec.dtype for spec in specs],
        output_shapes=[spec.shape for spec in specs],
    )
    return tf.data.experimental.from_variant(variant, dataset.element_spec)
