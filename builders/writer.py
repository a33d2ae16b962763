"""Writing examples that are at hand: `write` pulls them, and a `Writer` has them pushed."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping, Sized
from types import TracebackType
from typing import Any, Self

from ..features import FeatureConnector, as_connector
from ..features.feature_lists import Record
from ..features.inputs.check_level import CheckLevel
from ..features.schema.replace_leaves import as_declared
from ..features.tfds import features_of
from ..pipelines import Dataset
from ..records.arguments import as_flag
from ..records.errors import BuildError, UsageError
from ..records.io import atomic_files
from ..records.io.location import Location
from ..records.metadata.dataset_info import DatasetInfo
from .description import checked_split_name, identity_from
from .engine.chunker import Chunker
from .engine.job import Job
from .engine.storage_errors import storage_errors
from .publishing.revision import nothing_to_update
from .result import WriteResult
from .settings import Compression, FileFormat, Mode, PathLike, Settings, suggests_mode
from .shards.keys import Key, Order
from .shards.runs import SORT_BYTES
from .whole_dataset import description_of, splits_of

# What all splits together may hold: a little more than one of them sorts at once.
_MOST_HELD_BYTES = SORT_BYTES * 5 // 4


class Writer:
    """A context manager to which examples are pushed. It publishes only on a clean exit.

    Examples are encoded many at a time, so the error about a bad one may come from a later call
    or from the exit. It still names the example. Threads may share a writer.

    >>> import tempfile
    >>> with Writer(tempfile.mkdtemp(), features={"id": "int64"}) as writer:
    ...     writer.write({"id": 1})
    ...     writer.write_batch({"id": [2, 3]}, split="test")
    >>> writer.result.written
    {'train': 1, 'test': 2}

    Args:
        splits: Splits that are to exist, in this order, even if nothing is written to them.
            An update that changes the features must name all of the dataset's splits here.

    The other arguments are those of `write`.
    """

    @suggests_mode
    def __init__(
        self,
        path: PathLike,
        *,
        features: Any = None,
        splits: Iterable[str] = (),
        shuffle: bool = False,
        mode: Mode = "create",
        num_shards: int | None = None,
        shard_size: int | None = None,
        compression: Compression | None = None,
        record: Record | None = None,
        file_format: FileFormat | None = None,
        workers: int = 1,
        check: CheckLevel = "structure",
        skip_bad: int = 0,
        name: str | None = None,
        version: str | None = None,
        description: str = "",
        citation: str = "",
        license: str = "",
        homepage: str = "",
        supervised_keys: tuple[Any, ...] | None = None,
        metadata: Mapping[str, Any] | None = None,
        progress: bool | None = None,
        work_dir: PathLike | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._settings = Settings.among(locals())
        self._location = Location(path, storage_options)
        self._features = None if features is None else as_connector(features)
        names = splits if isinstance(splits, Iterable) and not isinstance(splits, str) else [splits]
        self._splits = [checked_split_name(split) for split in names]
        as_flag("shuffle", shuffle)
        self._order = Order.HASH if shuffle else Order.GIVEN
        default_name, default_version = identity_from(self._location)
        self._info = DatasetInfo(
            name=default_name if name is None else name,
            version=default_version if version is None else version,
            description=description,
            citation=citation,
            license=license,
            homepage=homepage,
            supervised_keys=supervised_keys,
            metadata={} if metadata is None else metadata,
        )
        self._given = [field for field, value in [("name", name), ("version", version)] if value]
        self._held = 0
        self._job: Job | None = None
        self._chunkers: dict[str, Chunker] = {}
        self._lock = threading.Lock()
        self._failure: BaseException | None = None
        self._result: WriteResult | None = None

    @property
    def result(self) -> WriteResult:
        """What was written, once the `with` block has ended cleanly."""
        if self._result is None:
            raise UsageError("a Writer has a result only after its with block has ended cleanly")
        return self._result

    def __enter__(self) -> Self:
        if self._job or self._chunkers:
            raise UsageError("a Writer can be used for one with block only")
        job = Job(self._location, self._settings)
        try:
            features = self._features
            if features is None:
                advice = "say what an example holds with features={name: connector}"
                if not self._settings.revises:
                    raise UsageError(advice)
                if job.old is None and self._settings.mode == "update":
                    raise nothing_to_update(job.location)
                if job.old is None:
                    raise UsageError(
                        f"there is no dataset at {job.location} to append to; "
                        f"to start one, {advice}"
                    )
                features = features_of(job.old)
            job.declare(features, self._info, self._order, self._splits, given=self._given)
            job.keeps_scratch = False
            atomic_files.remove_tree(job.scratch)
            self._chunkers = {split: job.chunker(split) for split in self._splits}
        except BaseException:
            job.close()
            raise
        self._job = job
        return self

    def write(self, example: Any, *, split: str = "train", key: Key | None = None) -> None:
        """Adds one example, which the caller is then free to change.

        Args:
            example: A dict with a value for each feature.
            split: The split that it belongs to.
            key: Names it in errors, and places it if the writer shuffles. By default, its
                position in the split.
        """
        self._push(split, Chunker.add, example, key)

    def write_batch(self, batch: Any, *, split: str = "train", keys: Any = None) -> None:
        """Adds a dict of columns, an Arrow table, a pandas frame or a list of examples."""
        self._push(split, Chunker.add_batch, batch, keys)

    def _push(self, split: str, method: Callable[..., None], *arguments: Any) -> None:
        with self._lock:
            job = self._open_job()
            if not isinstance(split, str) or split not in self._chunkers:
                self._chunkers[split] = job.chunker(checked_split_name(split))
            chunker = self._chunkers[split]
            try:
                before = chunker.held
                method(chunker, *arguments)
                self._held += chunker.held - before
                if self._held > _MOST_HELD_BYTES:
                    for each in self._chunkers.values():
                        each.spill_all()
                    self._held = 0
            except BaseException as error:
                self._failure = error
                with storage_errors(job.location, only_disk_full=True):
                    raise

    def _open_job(self) -> Job:
        if self._job is None:
            raise UsageError("use a Writer inside its with block: with Writer(...) as writer:")
        if self._failure is not None:
            # Other examples went down with the bad one, so going on would lose them silently.
            raise BuildError(
                f"this Writer has failed and publishes nothing (skip_bad= lets one go on past bad "
                f"examples); the failure was: {self._failure}"
            ) from self._failure
        return self._job

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        with self._lock:
            try:
                if kind is None:
                    self._result = self._publish(self._open_job())
            finally:
                job, self._job = self._job, None
                if job is not None:
                    job.close()

    def _publish(self, job: Job) -> WriteResult:
        chunkers = self._chunkers
        if not chunkers and self._settings.mode != "update":
            chunkers = {"train": job.chunker("train")}
        with storage_errors(job.location):
            runs = {
                checked_split_name(split): chunker.take_runs()
                for split, chunker in chunkers.items()
            }
        job.prepare(runs)
        return job.publish()

    def _write_split(self, split: str, source: Any) -> None:
        progress = self._open_job().progress
        is_counted = (
            progress.shown and isinstance(source, Sized) and not isinstance(source, Mapping)
        )
        progress.start(split, total=len(source) if is_counted else None)
        self._push(split, Chunker.add_source, source)
        self._push(split, Chunker.spill_all)


@suggests_mode
def write(
    path: PathLike,
    splits: Mapping[str, Any] | Dataset,
    *,
    features: Any = None,
    shuffle: bool = False,
    mode: Mode = "create",
    num_shards: int | None = None,
    shard_size: int | None = None,
    compression: Compression | None = None,
    record: Record | None = None,
    file_format: FileFormat | None = None,
    workers: int = 1,
    check: CheckLevel = "structure",
    skip_bad: int = 0,
    name: str | None = None,
    version: str | None = None,
    description: str = "",
    citation: str = "",
    license: str = "",
    homepage: str = "",
    supervised_keys: tuple[Any, ...] | None = None,
    metadata: Mapping[str, Any] | None = None,
    progress: bool | None = None,
    work_dir: PathLike | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> WriteResult:
    """Validates examples and writes them as a dataset that TFDS can read too.

    >>> import tempfile
    >>> rows = [{"word": "loom", "length": 4}, {"word": "thread", "length": 6}]
    >>> features = {"word": str, "length": "int64"}
    >>> write(tempfile.mkdtemp(), {"train": rows}, features=features).written
    {'train': 2}

    Args:
        path: The dataset's own directory: a local path or an fsspec URL.
        splits: For each split, any iterable of examples, a dict of columns, an Arrow table or
            stream of record batches, a pandas frame, or a loaded dataset. A loaded dataset alone
            stands for its splits, and brings its description, citation, metadata and so on.
        features: What an example holds. By default, the features of the loaded dataset that is
            being written, or of the one that is appended to or updated.
        shuffle: Whether to store the examples in TFDS's order for the keys 0, 1, 2...
        mode: If a dataset is there, `create` refuses, `overwrite` replaces it, and `append` adds
            examples or splits to it and keeps its description. `update` replaces the given splits
            and whatever is given of the description, and keeps the rest.
        num_shards: How many shards each split gets, if it has that many examples.
        shard_size: About how many bytes a shard holds before compression. With neither option,
            TFDS's rule applies.
        compression: `gzip` compresses the shards, which TFDS then cannot read.
        record: `sequence_example` stores each top-level Sequence as feature lists, and the rest
            as their context. The default is `example`, or what the dataset has that is kept.
        file_format: `array_record` is for Grain and `tfds.data_source`. The default is
            `tfrecord`, or what the dataset has that is kept.
        workers: How many processes encode the examples and write the shards.
        check: `structure` checks the headers, sizes and end markers of media files, and `decode`
            decodes them fully.
        skip_bad: How many bad examples may be left out and reported before the write fails.
        name: The dataset's name. By default, that of its directory.
        version: Such as `1.0.0`, the default unless the directory is named for a version.
        description: What the dataset is.
        citation: How to cite it.
        license: Its licence.
        homepage: Its address on the web.
        supervised_keys: The names of the `(input, label)` features.
        metadata: Anything else that JSON can hold.
        progress: Whether to show progress. By default, only on a terminal.
        work_dir: Where encoded examples wait, if not beside the dataset.
        storage_options: Passed to fsspec, for `path` and `work_dir`.

    Raises:
        ExampleError: An example does not fit the features. Nothing has been changed.
        ExistsError: `path` holds a dataset and `mode` is `create`, or it holds other files.
    """
    arguments = dict(locals())  # A Writer takes the same ones.
    whole = splits if isinstance(splits, Dataset) else None
    if whole is not None:
        splits = arguments["splits"] = splits_of(whole)
    if not isinstance(splits, Mapping) or not splits:
        raise UsageError(
            "give the examples by split, as in write(path, {'train': examples}); "
            f"found {type(splits).__name__} {splits!r:.60}"
        )
    if features is None:
        own = (getattr(source, "features", None) for source in splits.values())
        declared = (as_declared(f) for f in own if isinstance(f, FeatureConnector))
        arguments["features"] = next(declared, None)
    if whole is not None and mode not in ("append", "update"):
        arguments |= description_of(whole, arguments)
    with Writer(**arguments) as writer:
        for split, source in splits.items():
            writer._write_split(split, source)
    return writer.result
