"""A loaded dataset."""

from __future__ import annotations

import dataclasses
import operator
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, SupportsIndex, Unpack, overload

import numpy as np

from ..features import FeatureConnector, hooks
from ..features.columns.pad_option import Pad
from ..features.conversion.widen import Missing
from ..records.arguments import as_flag
from ..records.errors import DataWarning, UsageError
from ..records.limits import limited_by
from ..records.metadata.dataset_info import DatasetInfo
from ..records.tfrecord.file import Damage
from ..records.tfrecord.intact_file import IntactRecords
from .discovery.split_spec import Splits, TfdsSplit, is_split, name_of, select_split, split_string
from .operations import choose_rows
from .operations.choose_rows import OutOfRangeError, is_index
from .operations.held_table import table_reading
from .operations.join import On, Repeated, joined
from .operations.pack import Overlong, packed
from .operations.windows import windowed
from .order.advice import advise
from .output.batch_format import BatchFormat
from .output.batch_shape import ShapeOptions
from .output.collate import collated, to_torch
from .output.numpy_batches import Batches
from .output.reader_options import (
    BatchOptions,
    as_threads,
    order_and_shape,
    plan_of,
    supervised_paths,
    unwrapped,
)
from .output.resumable_iterators import Flattened
from .output.tables import arrow_reader, to_frame
from .output.tf.pipeline import to_tf_data
from .output.tf.portable import check_portable
from .output.tf.standalone import serving_function
from .reading import Reading, Readings
from .sources.marked import Marked
from .sources.source import Files, Source
from .statistics import statistics
from .steps.map import Map
from .steps.row_function import RowFunction
from .steps.select import Drop, Selection, select_inputs
from .steps.view import View
from .transforms.requirements import require
from .transforms.transform import Transform

_WHOLE_NUMBERS = (int, np.integer)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Examples in stored order, as `recordloom.load` gives them.

    Index it with a number for a NumPy example; with a slice, a list of numbers or a mask for a
    dataset of those examples; or with a split string for that split of the same path. It pickles,
    and serves as a PyTorch dataset or a Grain source. Each operation gives a new dataset, and
    applies to every split if none is chosen.

    Attributes:
        path: What was loaded.
        split: The split string that chose the examples, or None if there are several splits and
            none is chosen yet.
        info: The description in a dataset directory, or None for loose files.
    """

    path: str
    split: str | None
    info: DatasetInfo | None
    _splits: Splits
    _chosen: Source | None
    _view: View

    @property
    def features(self) -> Any:
        """The connector of an example, after any selection and transforms."""
        return self._view.features

    @property
    def splits(self) -> tuple[str, ...]:
        """The names of all splits at `path`."""
        return tuple(self._splits)

    @property
    def files(self) -> list[str]:
        """The files that hold the examples. It warns if they hold others too, as for a slice."""
        source = self._source
        if not (
            isinstance(source, Files) and source.store.fills_its_files and self._view.keeps_records
        ):
            warnings.warn(
                f"these files do not hold just the {len(self):,} examples of {self.split!r}, so "
                "whatever reads them whole gets other examples; use as_tf() or records(), or "
                "slice by whole files, as in 'train[:4shard]'",
                DataWarning,
                stacklevel=2,
            )
        return list(dict.fromkeys(span.file.location.absolute for span in source.store.spans))

    @property
    def damage(self) -> list[Damage]:
        """What this process has skipped so far, with `on_damage="skip"`."""
        sources = [*self._sources.values(), *self._view.joined]
        files = dict.fromkeys(span.file for source in sources for span in source.store.spans)
        return [entry for file in files if isinstance(file, IntactRecords) for entry in file.damage]

    @property
    def _source(self) -> Source:
        if self._chosen is None:
            # Reading on would mix test examples into training without a word.
            raise UsageError(
                f"{self.path} has the splits {list(self._splits)}; choose with "
                f"split={self.splits[0]!r} or dataset[{self.splits[0]!r}], or take 'all'"
            )
        return self._chosen

    @property
    def _split_name(self) -> str | None:
        """The split that all chosen examples are from."""
        return None if self.split is None else name_of(self._splits, self.split)

    @property
    def _sources(self) -> dict[str | None, Source]:
        """Each split's source, and under None the chosen one."""
        return {**self._splits} | ({} if self._chosen is None else {None: self._chosen})

    @property
    def _own_splits(self) -> Mapping[str, Source]:
        """What an operation applies to: the chosen examples, or else every split."""
        return self._splits if self._chosen is None else {self._split_name or "": self._chosen}

    def _with_rows(self, sources: Mapping[str, Source], view: View | None = None) -> Dataset:
        """The dataset with new `_own_splits`. It lacks the splits that were not chosen."""
        chosen = None if self._chosen is None else next(iter(sources.values()))
        splits = {name: source for name, source in sources.items() if name}
        return dataclasses.replace(self, _splits=splits, _chosen=chosen, _view=view or self._view)

    @property
    def _readings(self) -> Readings:
        return Readings(self._own_splits, self._view, self.split)

    def _choosing(self, choose: Callable[[Reading], Source]) -> Dataset:
        return self._with_rows(self._readings.each(choose))

    def _repr_html_(self) -> str:
        return hooks.to_html(self)

    def __repr__(self) -> str:
        chosen = f"splits={list(self._splits)}" if self.split is None else f"split={self.split!r}"
        return f"<Dataset {self.path!r} {chosen}>"

    def __len__(self) -> int:
        return self._source.count

    def __iter__(self) -> Iterator[Any]:
        source, groups = self._source, self._view.example_groups
        return Flattened(lambda start: groups(source.blocks(start=start)))

    @overload
    def __getitem__(self, index: str | TfdsSplit | slice | Iterable[Any]) -> Dataset: ...
    @overload
    def __getitem__(self, index: SupportsIndex) -> Any: ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, _WHOLE_NUMBERS):
            return self._examples([index])[0]
        if is_split(index):
            split = split_string(self._splits, index)
            return dataclasses.replace(self, split=split, _chosen=select_split(self._splits, split))
        if is_index(index):
            return self._examples([index])[0]
        label, chosen = choose_rows.indexed(self._source, index)
        return dataclasses.replace(self, split=f"({self.split})[{label}]", _chosen=chosen)

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[Any]:
        """Several examples in one read. PyTorch's `DataLoader` and Grain call this."""
        return self._examples(_listed(indices, "indices"))

    def _examples(self, indices: list[Any]) -> list[Any]:
        rows, numbers = self._source, []
        count = rows.count
        for index in indices:
            if not (isinstance(index, _WHOLE_NUMBERS) or is_index(index)):
                raise UsageError(f"index with a number, a slice or a split, not {index!r:.60}")
            number = operator.index(index)
            if not -count <= number < count:
                raise OutOfRangeError(f"there is no example {number} among {count}")
            numbers.append(number % count)
        return self._view.examples(rows.take(np.array(numbers, np.int64)))

    def records(self) -> Iterator[bytes]:
        """The serialized records, with their checksums verified.

        They are the stored ones, also after `select` and `transform`. Any other change to the
        features makes new ones.
        """
        source, view = self._source, self._view
        if view.keeps_records:
            return Flattened(lambda start: source.blocks(start=start))
        return Flattened(
            lambda start: (
                records
                for block in source.blocks(start=start)
                for _, records in view.for_stored.in_groups(view.encoded, block)
            )
        )

    def select(self, features: Selection) -> Dataset:
        """The same examples with some features only. The others are not decoded.

        Args:
            features: A list of paths, which keep their nesting, or a dict from a new name to a
                path, such as `{"label": "objects/label"}`.
        """
        return dataclasses.replace(self, _view=self._view.select(features))

    def drop(self, features: str | Iterable[str]) -> Dataset:
        """The same examples without the features at these paths."""
        return dataclasses.replace(self, _view=self._view.then(Drop(self.features, features)))

    def map(
        self,
        function: Callable[..., Any],
        *,
        features: Mapping[str, Any] | FeatureConnector | None = None,
        inputs: str | Iterable[str] | None = None,
        batched: bool = False,
        random: bool = False,
        seed: int | None = None,
    ) -> Dataset:
        """The same examples, with what `function` returns put in. It runs as they are read.

        Args:
            function: Takes an example, and returns a dict of the features to add or replace. They
                are checked as a write would check them.
            features: By path, the features that are new, or that become another kind. A path such
                as "objects/area" declares one item of a `Sequence`.
            inputs: The features that `function` is given. By default it is given all.
            batched: Give it a batch of any size, as `batches` would, and take a dict of columns.
            random: Also give it a `numpy.random.Generator`, which depends only on the reader's
                seed, the epoch and the example's index here. A batch then has one example.
            seed: Sets these random numbers apart from those of an otherwise equal `map`.
        """
        view, before = self._view.as_dict()
        at = max(source.mark_count for source in self._sources.values())
        call = RowFunction("map", function, before, inputs, batched)
        step = Map(before, call, features, random=random, seed=seed, marks_at=at)
        splits = {name: Marked(source, at) for name, source in self._splits.items()}
        chosen = self._chosen and Marked(self._chosen, at)
        return dataclasses.replace(self, _splits=splits, _chosen=chosen, _view=view.then(step))

    def filter(
        self,
        function: Callable[[Any], Any],
        *,
        inputs: str | Iterable[str] | None = None,
        batched: bool = False,
    ) -> Dataset:
        """The examples for which `function` is true. It runs now, once for each.

        Args:
            inputs: The features that `function` is given. No other is decoded.
            batched: Give it a batch of any size, and take a boolean for each example.
        """
        call = RowFunction("filter", function, self.features, inputs, batched)
        return self._choosing(lambda reading: choose_rows.filtered(reading, call))

    def unique(self, on: str | Iterable[str] | None = None) -> Dataset:
        """The first example with each value of the features `on`, or of all. They are read now."""
        paths, _ = select_inputs(self.features, on)
        return self._choosing(lambda reading: choose_rows.first_of_each(reading, paths))

    def join(
        self,
        other: Any,
        on: On = None,
        *,
        missing: Missing = "error",
        repeated: Repeated = "error",
        features: Mapping[str, Any] | FeatureConnector | None = None,
    ) -> Dataset:
        """The same examples, with the features of their partners in `other`. Keys are read now.

        Args:
            other: A dataset; or a table of Arrow, pandas or Polars, or a dict of columns. If
                neither dataset has its split chosen, splits of the same name are joined.
            on: The key: a path, a list of paths, or a dict from a path here to one in `other`.
                Without it, examples are paired by position.
            missing: What an example without a partner causes: an "error"; that the added features
                are "optional"; or "drop", which leaves it out.
            repeated: What a key causes that `other` has more than once: an "error"; that the
                "first" or the "last" is the partner; or an example for "all" of them.
            features: For a table, the features of any columns whose kind is not to be inferred.
        """
        own = self._own_splits
        if not isinstance(other, Dataset):
            source, view = table_reading(other, features)
            partners = dict.fromkeys(own, source)
        elif features is not None:
            raise UsageError("features= is for a table, and a dataset has its own")
        else:
            view, partners = other._view, {name: other._partner_of(self, name) for name in own}
        return self._with_rows(*joined(own, self._view, partners, view, on, missing, repeated))

    def _partner_of(self, dataset: Dataset, split: str) -> Source:
        if self._chosen is not None or dataset.split is not None:
            return self._source
        if split not in self._splits:
            raise UsageError(
                f"the other side of the join has no split {split!r}; choose one in both"
            )
        return self._splits[split]

    def pack(
        self,
        length: int | Mapping[str, int],
        features: str | Iterable[str] | None = None,
        *,
        overlong: Overlong = "error",
        pad_value: Any = 0,
    ) -> Dataset:
        """Rows of a fixed length, each filled with several examples. Their lengths are read now.

        Each packed feature gains `NAME_segment_ids`, which numbers the examples in a row from 1,
        and `NAME_positions`, which counts within each from 0. Both are 0 on padding.

        Args:
            length: The length of a row, in which an example has the same places in all features.
                With a dict from path to length, each feature fills its own row.
            features: The paths to pack; by default all. The others are left out.
            overlong: What an example that is longer than a row causes: an "error"; that it is
                "split" across rows; or "truncate", which drops its end.
            pad_value: What pads the rows: one number, or a dict by path.
        """
        return self._with_rows(*packed(self._readings, length, features, overlong, pad_value))

    def windows(self, path: str, size: int, *, future: Mapping[str, int] | None = None) -> Dataset:
        """An example for each step of the `Sequence` at `path`. The lengths are read now.

        Beyond the ends of an episode its first or last step is repeated, and `PATH_mask` is False.
        Each window also has the features outside the `Sequence`.

        Args:
            size: The number of steps in a window, of which the last is its own.
            future: For chosen features of the `Sequence`, the number of later steps to add. Each
                gets a mask of its own beside it.
        """
        return self._with_rows(*windowed(self._readings, path, size, future))

    def transform(self, *transforms: Transform) -> Dataset:
        """The same examples with the outputs of `transforms` added. The chain is checked now."""
        return dataclasses.replace(self, _view=self._view.transform(transforms))

    def require(self, needs: Mapping[str, Any] | FeatureConnector) -> Dataset:
        """Returns this dataset if its features meet `needs`; otherwise lists every mismatch."""
        require(self.features, needs)
        return self

    def batches(
        self,
        batch_size: int,
        *,
        select: Selection | None = None,
        pad: Pad = False,
        as_supervised: bool | tuple[Any, ...] = False,
        state: Mapping[str, int] | None = None,
        threads: int | None = None,
        **options: Unpack[BatchOptions],
    ) -> Batches:
        """NumPy batches.

        Args:
            batch_size: The number of examples in a batch.
            select: The features to keep, as for `select`.
            pad: By default, variable lengths come as `Ragged`. True pads them to the longest, a
                number to that size, and a list to the least of its sizes that holds the batch. A
                dict gives sizes by path. Each padded array has `NAME.length` beside it. A longer
                value is an error, unless `truncate` is given.
            as_supervised: `(input, label)` or `(input, label, weight)` paths, to get tuples in
                place of dicts; or True for the dataset's supervised keys.
            state: The `state` of earlier batches, to go on where they were.
            threads: How many threads read ahead and decode; with 1, the calling thread does all.
                By default large examples get as many as the cores allow, and your own connectors,
                transforms and functions run on the calling thread. With a number, they run on
                those threads too, and must be thread-safe.
            **options: `truncate`, `pad_value` and `int64`; see `ShapeOptions`. Also
                `shuffle`, `seed`, `epoch`, `repeat`, `drop_remainder`, `shard`, `elastic`,
                `start`, `bucket_by`, `bucket_window`, `budget` and `shuffle_buffer`; see
                `OrderOptions`.
        """
        order, shape = order_and_shape(options)
        batch_format = self._batch_format(select, pad, as_supervised, shape)
        plan = plan_of(
            internals(self), self.info, batch_size, order, state, select, batch_format.shape
        )
        advise(plan.source, batch_format.view, plan.shuffle)
        return Batches(plan, batch_format, order, self.info, as_threads(threads))

    def as_tf(
        self,
        batch_size: int | None = None,
        *,
        select: Selection | None = None,
        pad: Pad = False,
        as_supervised: bool | tuple[Any, ...] = False,
        state: Mapping[str, int] | None = None,
        threads: int | None = None,
        portable: bool = False,
        **options: Unpack[BatchOptions],
    ) -> Any:
        """A `tf.data.Dataset` of the same batches as `batches`, or of single examples.

        Unless `epoch`, `start` or `state` is given, each pass over it is a further epoch, so
        `Model.fit` sees a new shuffle every time.

        Args:
            portable: Let TensorFlow read the files, so that the pipeline has no Python in it and
                runs on the tf.data service. It then shuffles by shard and buffer.
        """
        order, shape = order_and_shape(options)
        batch_format = self._batch_format(select, pad, as_supervised, shape)
        size = 1 if batch_size is None else batch_size
        plan = plan_of(internals(self), self.info, size, order, state, select, batch_format.shape)
        if batch_size is None and (plan.elastic or plan.budget is not None):
            name = "elastic" if plan.elastic else "budget"
            raise UsageError(f"{name}= is about batches, so as_tf needs a batch_size")
        if portable := as_flag("portable", portable):
            check_portable(order, plan)
        else:
            advise(plan.source, batch_format.view, plan.shuffle)
        is_pinned = order.get("epoch") is not None or "start" in order or state is not None
        return to_tf_data(
            plan,
            batch_format,
            batched=batch_size is not None,
            advance_epochs=not is_pinned,
            portable=portable,
            threads=as_threads(threads),
        )

    def serving_function(
        self, *, select: Selection | None = None, pad: Pad = False, **options: Unpack[ShapeOptions]
    ) -> Any:
        """A `tf.function` from a vector of serialized Examples to the batch that `as_tf` makes.

        It parses only what the selected features need, and can be part of a SavedModel, which
        then loads without recordloom. The arguments are those of `batches`.
        """
        return serving_function(self._batch_format(select, pad, False, options))

    def collate(
        self, examples: Iterable[Any], *, pad: Pad = True, **options: Unpack[ShapeOptions]
    ) -> Any:
        """Examples of this dataset as one NumPy batch, for Grain or any other loader.

        The examples may have been augmented: they may have other keys, dtypes and sizes than
        `features`, and hold tensors. `pad` and the options are those of `batches`.
        """
        with limited_by(self._view.parser.limits):
            return collated(self.features, _listed(examples, "examples"), unwrapped(pad), options)

    def collate_torch(
        self, examples: Iterable[Any], *, pad: Pad = True, **options: Unpack[ShapeOptions]
    ) -> Any:
        """The same as padded PyTorch tensors: a `collate_fn` for a `DataLoader`."""
        if pad is False:
            raise UsageError("PyTorch tensors are dense, so pad cannot be False")
        return to_torch(self.collate(examples, pad=pad, **options))

    def to_arrow(self) -> Any:
        """All examples as a `pyarrow.Table`. Missing values are nulls, and media stays encoded.

        If no split is chosen, a last column, "split", names that of each row.
        """
        return self._arrow_reader().read_all()

    def to_pandas(self) -> Any:
        """The same as a `pandas.DataFrame`. Columns that NumPy would change stay in Arrow."""
        return to_frame(self.features, self._arrow_reader())

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        """The same table a few megabytes at a time, for DuckDB, Polars and the like."""
        return self._arrow_reader().__arrow_c_stream__(requested_schema)

    def _arrow_reader(self) -> Any:
        return arrow_reader(self._view, self._splits if self._chosen is None else self._chosen)

    def stats(self, paths: str | Iterable[str] | None = None) -> dict[str, dict[str, Any]]:
        """By path, statistics of all values of the features at `paths`, or of every feature.

        Each is a dict. "count" and "missing" count values. "min", "max", "mean" and "std" describe
        the finite numbers, or are None, and "nan" and "infinite" count the other numbers. These
        six are arrays where the last axis has a fixed size. If no split is chosen, the result
        holds the statistics of each split under its name.
        """
        paths = None if paths is None else select_inputs(self.features, paths)[0]
        if self._chosen is None:
            return {name: self[name].stats(paths) for name in self._splits}
        reading = internals(self).select(paths)
        return statistics(reading.view.features, (column for _, column in reading.scan()))

    def _batch_format(
        self, select: Selection | None, pad: Pad, as_supervised: Any, shape: ShapeOptions
    ) -> BatchFormat:
        supervised = supervised_paths(as_supervised, self.info)
        return BatchFormat(self._view.select(select), unwrapped(pad), supervised, shape)


def _listed(items: Any, what: str) -> list[Any]:
    if not isinstance(items, str | bytes | Mapping):
        try:
            each = iter(items)
        except TypeError:
            pass
        else:
            return list(each)
    raise UsageError(f"expected a list of {what}, found {items!r:.60}")


def internals(dataset: Dataset) -> Reading:
    """The parts of a dataset whose split is chosen."""
    return Reading(dataset._source, dataset._view)
