"""One write, from taking the lock to publishing. `write`, `Writer` and `build` all drive it."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from ...features import FeatureConnector
from ...features.connectors.features_dict import nesting_depth
from ...features.feature_lists import stored_schema
from ...features.label_map import label_map_files
from ...features.tfds import describe_for_tfds
from ...records.errors import Error, ExistsError
from ...records.io.location import Location
from ...records.limits import DEFAULT_LIMITS
from ...records.metadata.dataset_info import DatasetInfo
from ...records.metadata.directory import Directory
from ...records.metadata.manifest import SKIPPED_FILE
from ...records.tfrecord.frames import FRAME_OVERHEAD
from ..description import checked_info
from ..executors.local import Executor, InProcess, ProcessPool
from ..messages import counted, warn
from ..publishing.commit import Publication, StoredFeatures, settle
from ..publishing.file_names import FileNames
from ..publishing.revision import keeps_features, nothing_to_update, revised_info
from ..publishing.workspace import Workspace
from ..result import WriteResult
from ..settings import CHOOSE_A_MODE, Settings
from ..shards.keys import Order
from ..shards.runs import Run, Spill
from ..shards.shard_plan import ShardPlan
from .chunk_encoder import Encoder
from .chunker import Chunker
from .progress import Progress
from .skip_log import SkipLog
from .storage_errors import storage_errors
from .stored_form import choose_form

# Protobuf parses JSON 100 messages deep, and TFDS takes two for each level and a few more.
_TFDS_DEPTH = 48


class Job:
    """Holds the lock on a dataset, and takes its splits from runs to a published directory.

    Call `declare`, put runs in `scratch`, call `publish`, and in any case `close`.

    Attributes:
        old: The dataset that is there already, if any.
        scratch: The folder for runs.
        pool: The local workers, if there are any.
        keeps_scratch: Whether `close` leaves the runs for a later call to resume from.
    """

    def __init__(
        self,
        location: Location,
        settings: Settings,
        *,
        executor: Executor | None = None,
        resumable: bool = False,
    ) -> None:
        self._started = time.monotonic()
        self.location, self.settings = location, settings
        self.progress = Progress(settings.progress)
        self.skip_log = SkipLog(settings.skip_bad, self.progress.advance)
        self.pool = ProcessPool(settings.workers) if settings.workers > 1 else None
        self.executor = executor or self.pool or InProcess()
        self._chunkers: list[Chunker] = []
        # Until this write begins its own work, what an earlier build saved is left alone.
        self.keeps_scratch = True
        self._can_undo, self._is_published, self._is_untidy = True, False, False
        with storage_errors(self.location):
            self._workspace = Workspace(location, settings.work_dir, resumable=resumable)
            self.scratch = self._workspace.scratch
            try:
                settle(self._workspace)
                self.old: Directory | None = self._workspace.current()
                if self.old is None:
                    self._workspace.require_empty()
            except BaseException:
                self.close()
                raise

    def declare(
        self,
        features: FeatureConnector,
        info: DatasetInfo,
        order: Order,
        splits: Collection[str],
        *,
        given: Collection[str] = (),
    ) -> None:
        """Fixes what is to be written, having checked it against what is there.

        Args:
            splits: The splits that are sure to be written.
            given: Which of the name and the version the user chose, and did not leave to default.
        """
        mode, compression = self.settings.mode, self.settings.compression
        self.order = order
        self.appends = self.old is not None and mode == "append"
        self._notes: list[str] = []
        self._split_names = FileNames(self._workspace, "splits")
        features.root_layout  # noqa: B018 - refuses features that cannot be a whole example
        depth = nesting_depth(features)
        self._note_limit("nesting_depth", depth, "the features nest {:,} deep")
        self._note_limit("keys", len(features.stored_kinds), "the features have {:,} keys")
        if self.old is not None and mode == "create":
            raise ExistsError(
                f"{self.location} already holds the dataset {self.old.info.name} "
                f"{self.old.info.version}; {CHOOSE_A_MODE}"
            )
        if self.old is None and mode == "update":
            raise nothing_to_update(self.location)
        kept = self.old if self.settings.revises else None
        form = choose_form(self.location, features, self.settings, kept)
        self.encoder = Encoder(
            features, self.settings.check, self.settings.skip_bad, form.list_keys
        )
        if kept is not None:
            is_declared = keeps_features(kept, features, self.settings, splits)
            self.info, notes = revised_info(kept, info, features, self.settings, given)
            self._notes += notes
            for split in self.info.splits:
                self._split_names.keep(split)
            if is_declared:
                self._declaration = StoredFeatures.of(kept)
                return
        else:
            info = replace(info, compression=compression, ordered=order is not Order.HASH)
            self.info = checked_info(replace(info, file_format=form.file_format), features)
        described = describe_for_tfds(features, form.list_keys)
        schema = stored_schema(features, form.list_keys)
        texts = {**described.label_files, **label_map_files(features)}
        self._declaration = StoredFeatures(schema, described.json, texts)
        self._notes += described.notes
        if depth > _TFDS_DEPTH:
            self._notes.append(f"TFDS cannot read features that nest more than {_TFDS_DEPTH} deep")
        label_files = FileNames(self._workspace, "label files")
        with storage_errors(self.location):
            # Features whose names differ only in case may share a file, if it is the same one.
            for name in {(n.casefold(), t): n for n, t in described.label_files.items()}.values():
                label_files.claim(name)
        self._notes += label_files.notes
        if compression:
            self._notes.append(
                "TFDS cannot read compressed shards; recordloom can, and so can "
                'tf.data.TFRecordDataset with compression_type="GZIP"'
            )

    def _note_limit(self, name: str, found: int, template: str) -> None:
        if found > (limit := getattr(DEFAULT_LIMITS, name)):
            self._notes.append(
                f"{template.format(found)}, past a reader's default limit of {limit:,}; "
                f"load the dataset with limits=recordloom.Limits({name}=...)"
            )

    def chunker(self, split: str) -> Chunker:
        """A way in for the examples of a split, which uses the local workers if there are any."""
        with storage_errors(self.location):
            self._split_names.claim(split)
        chunker = Chunker(
            Spill(self.scratch, split, self.order), self.encoder, self.skip_log, self.pool
        )
        self._chunkers.append(chunker)
        return chunker

    def prepare(self, runs: Mapping[str, list[Run]]) -> str:
        """Plans the shards of each split. Returns the fingerprint that the dataset will have."""
        self._shard_plan = ShardPlan(self.scratch, self.order, self.executor)
        self._publication = Publication(self._workspace, self.old, self.info, self.settings.mode)
        self._written = {}
        with storage_errors(self.location):
            for split, split_runs in runs.items():
                self._split_names.claim(split)
                settings = self.settings
                counts = self._shard_plan.plan(
                    split, split_runs, settings.num_shards, settings.shard_size
                )
                self._written[split] = sum(counts)
                size = sum(run.size for run in split_runs) - FRAME_OVERHEAD * sum(counts)
                self._publication.add_split(split, counts, size)
                if self.info.compression and counts:
                    mean = sum(run.size for run in split_runs) // len(counts)
                    self._note_limit("decompressed_bytes", mean, "a shard holds {:,} bytes")
            # Said before the commit, so that a warning made into an error publishes nothing.
            self._warn()
            report = "".join(
                json.dumps(dataclasses.asdict(skipped), default=repr) + "\n"
                for skipped in self.skip_log.skipped
            )
            return self._publication.begin(self._declaration, report)

    def publish(self) -> WriteResult:
        """Writes the planned shards and commits them."""
        try:
            with storage_errors(self.location):
                self._publication.commit(self._shard_plan.write(self._publication, self.progress))
        except BaseException as error:
            # A cluster's task, or a request that got no answer, may yet take effect.
            is_elsewhere = self.executor is not self.pool and type(self.executor) is not InProcess
            is_committing = self._publication.is_committing
            self._can_undo = self.location.is_local or not (is_elsewhere or is_committing)
            if is_committing and not self._can_undo:
                error.add_note("this was the last step, which may have taken effect; look first")
            raise
        self.keeps_scratch, self._is_published = False, True
        with self.tidying():
            settle(self._workspace)
        return WriteResult(
            path=str(self.location),
            info=self._publication.info,
            written=self._written,
            skipped=self.skip_log.skipped,
            seconds=time.monotonic() - self._started,
        )

    def _warn(self) -> None:
        notes = self._notes + self._split_names.notes
        empty = [name for name in self._written if not self._publication.info.splits[name].shards]
        if empty:
            names = ", ".join(map(repr, empty))
            notes.append(f"no examples were written to {names}; TFDS cannot read an empty split")
        if self.skip_log.errors:
            notes.append(
                f"skipped {counted(len(self.skip_log.errors), 'bad example')}, listed in "
                f"{self.location / SKIPPED_FILE}; the first: {self.skip_log.errors[0]}"
            )
        self.progress.close()
        for note in notes:
            warn(note)

    @contextlib.contextmanager
    def tidying(self) -> Iterator[None]:
        """After the commit a failure only warns, since a caller might otherwise append again."""
        try:
            with storage_errors(self.location):
                yield
        except Error as error:
            if not self._is_published:
                raise
            if not self._is_untidy:
                self._is_untidy = True
                warn(f"the dataset is written, and its next write will finish tidying: {error}")

    def close(self) -> None:
        """Ends the workers, undoes whatever was not committed, and releases the lock."""
        with self.tidying(), contextlib.ExitStack() as last:
            last.callback(lambda: self._workspace.close(keep_scratch=self.keeps_scratch))
            if self.pool is not None:
                self.pool.close()
            self.progress.close()
            for chunker in self._chunkers:
                with contextlib.suppress(OSError):
                    chunker.close()
            # If this fails too, the journal stays and the next write settles it.
            with contextlib.suppress(Error), storage_errors(self.location):
                if self._can_undo and not self._is_published and self._workspace.is_locked():
                    settle(self._workspace)
