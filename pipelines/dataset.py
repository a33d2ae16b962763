"""A loaded dataset."""

from __future__ import annotations

import dataclasses
import itertools
import operator
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, SupportsIndex, Unpack, overload

import numpy as np

from ..features import FeatureConnector, hooks
from ..features.columns.backends import NUMPY
from ..features.columns.pad_option import checked_pad
from ..features.columns.to_batch import Pad, to_batch
from ..records.errors import DataWarning, UsageError
from ..records.limits import limited_by
from ..records.metadata.dataset_info import DatasetInfo
from ..records.tfrecord.file import Damage
from ..records.tfrecord.intact_file import IntactRecords
from .discovery.split_spec import Splits, TfdsSplit, is_split, select_split, split_string
from .order.read_plan import OrderOptions, Plan, check_options
from .output.batch_format import BatchFormat, unknown_to_pad
from .output.collate import column_of_examples, to_torch
from .output.numpy_batches import Batches, check_state, resumed
from .output.resumable_iterators import Flattened
from .output.tf.pipeline import to_tf_data
from .sources.record_ranges import Rows
from .sources.select import Selection
from .sources.view import View
from .transforms.requirements import require
from .transforms.transform import Transform

_WHOLE_NUMBERS = (int, np.integer)


class OutOfRangeError(UsageError, IndexError):
    """A dataset has no example at the given index."""


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Examples in stored order, as `recordloom.load` gives them.

    Index it with a number for a NumPy example, with a slice for a smaller dataset, or with a
    split string for that split of the same path. It pickles, and serves as a PyTorch dataset or
    a Grain source.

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
    _chosen: Rows | None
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
        if not self._rows.fills_its_files:
            warnings.warn(
                f"these files do not hold just the {len(self):,} examples of {self.split!r}, so "
                "whatever reads them whole gets other examples; use as_tf() or records(), or "
                "slice by whole files, as in 'train[:4shard]'",
                DataWarning,
                stacklevel=2,
            )
        return list(dict.fromkeys(span.file.location.absolute for span in self._rows.spans))

    @property
    def damage(self) -> list[Damage]:
        """What this process has skipped so far, with `on_damage="skip"`."""
        files = itertools.chain.from_iterable(self._splits.values())
        return [entry for file in files if isinstance(file, IntactRecords) for entry in file.damage]

    @property
    def _rows(self) -> Rows:
        if self._chosen is None:
            # Reading on would mix test examples into training without a word.
            raise UsageError(
                f"{self.path} has the splits {list(self._splits)}; choose with "
                f"split={self.splits[0]!r} or dataset[{self.splits[0]!r}], or take 'all'"
            )
        return self._chosen

    def _repr_html_(self) -> str:
        return hooks.to_html(self)

    def __repr__(self) -> str:
        chosen = f"splits={list(self._splits)}" if self.split is None else f"split={self.split!r}"
        return f"<Dataset {self.path!r} {chosen}>"

    def __len__(self) -> int:
        return self._rows.count

    def __iter__(self) -> Iterator[Any]:
        rows, groups = self._rows, self._view.example_groups
        return Flattened(lambda start: groups(rows.after(start).blocks()))

    @overload
    def __getitem__(self, index: str | TfdsSplit | slice) -> Dataset: ...
    @overload
    def __getitem__(self, index: SupportsIndex) -> Any: ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, _WHOLE_NUMBERS):
            return self._examples([index])[0]
        if is_split(index):
            split = split_string(self._splits, index)
            return dataclasses.replace(self, split=split, _chosen=select_split(self._splits, split))
        if not isinstance(index, slice):
            return self.__getitems__([index])[0]
        if not all(n is None or _is_index(n) for n in (index.start, index.stop)):
            raise UsageError(f"slice with whole numbers, not {index.start!r}:{index.stop!r}")
        if index.step is not None and not (_is_index(index.step) and index.step == 1):
            raise UsageError(f"a slice of a dataset takes no step, found {index.step!r}")
        start, stop, _ = index.indices(len(self))
        split = f"({self.split})[{start}:{stop}]"
        return dataclasses.replace(self, split=split, _chosen=self._rows.between(start, stop))

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[Any]:
        """Several examples in one read. PyTorch's `DataLoader` and Grain call this."""
        return self._examples(_listed(indices, "indices"))

    def _examples(self, indices: list[Any]) -> list[Any]:
        rows, numbers = self._rows, []
        count = rows.count
        for index in indices:
            if not (isinstance(index, _WHOLE_NUMBERS) or _is_index(index)):
                raise UsageError(f"index with a number, a slice or a split, not {index!r:.60}")
            number = operator.index(index)
            if not -count <= number < count:
                raise OutOfRangeError(f"there is no example {number} among {count}")
            numbers.append(number % count)
        return self._view.examples(rows.take(np.array(numbers, np.int64)))

    def records(self) -> Iterator[bytes]:
        """The serialized records, with their checksums verified."""
        rows = self._rows
        return Flattened(lambda start: rows.after(start).blocks())

    def select(self, features: Selection) -> Dataset:
        """The same examples with some features only. The others are not decoded.

        Args:
            features: A list of paths, which keep their nesting, or a dict from a new name to a
                path, such as `{"label": "objects/label"}`.
        """
        return dataclasses.replace(self, _view=self._view.select(features))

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
        **order: Unpack[OrderOptions],
    ) -> Batches:
        """NumPy batches.

        Args:
            batch_size: The number of examples in a batch.
            select: The features to keep, as for `select`.
            pad: By default, variable lengths come as `Ragged`. True pads them to the longest, a
                number pads to that size, and a dict gives a size or sizes by path. Each padded
                array has `NAME.length` beside it. A longer value is an error, and is never cut.
            as_supervised: `(input, label)` or `(input, label, weight)` paths, to get tuples in
                place of dicts; or True for the dataset's supervised keys.
            state: The `state` of earlier batches, to go on where they were.
            **order: `shuffle`, `seed`, `epoch`, `repeat`, `drop_remainder`, `shard`, `start`,
                `bucket_by`, `bucket_window` and `shuffle_buffer`; see `OrderOptions`.
        """
        plan = self._plan(batch_size, order, state)
        return Batches(plan, self._batch_format(select, pad, as_supervised), order, self.info)

    def as_tf(
        self,
        batch_size: int | None = None,
        *,
        select: Selection | None = None,
        pad: Pad = False,
        as_supervised: bool | tuple[Any, ...] = False,
        state: Mapping[str, int] | None = None,
        **order: Unpack[OrderOptions],
    ) -> Any:
        """A `tf.data.Dataset` of the same batches as `batches`, or of single examples.

        Unless `epoch`, `start` or `state` is given, each pass over it is a further epoch, so
        `Model.fit` sees a new shuffle every time.
        """
        plan = self._plan(1 if batch_size is None else batch_size, order, state)
        is_pinned = order.get("epoch") is not None or "start" in order or state is not None
        batch_format = self._batch_format(select, pad, as_supervised)
        return to_tf_data(
            plan, batch_format, batched=batch_size is not None, advance_epochs=not is_pinned
        )

    def collate(self, examples: Iterable[Any], *, pad: Pad = True) -> Any:
        """Examples of this dataset as one NumPy batch, for Grain or any other loader."""
        pad = checked_pad(_unwrapped(pad), self.features, unknown_to_pad)
        with limited_by(self._view.parser.limits):
            column = column_of_examples(self.features, _listed(examples, "examples"))
            return to_batch(column, NUMPY, pad)

    def collate_torch(self, examples: Iterable[Any], *, pad: Pad = True) -> Any:
        """The same as padded PyTorch tensors: a `collate_fn` for a `DataLoader`."""
        if pad is False:
            raise UsageError("PyTorch tensors are dense, so pad cannot be False")
        return to_torch(self.collate(examples, pad=pad))

    def _plan(self, batch_size: int, order: OrderOptions, state: Mapping[str, int] | None) -> Plan:
        check_options(order)
        batch_size, order, state = _unwrapped((batch_size, order, state))
        path = order.get("bucket_by")
        lengths_of = None if path is None else self._view.for_lengths(path).lengths
        options = order if state is None else resumed(order, state)
        plan = Plan(self._rows, batch_size, options, lengths_of)
        if state is not None:
            check_state(plan, order, self.info, state)
        return plan

    def _batch_format(self, select: Selection | None, pad: Pad, supervised: Any) -> BatchFormat:
        if supervised is True:
            supervised = self.info and self.info.supervised_keys
            if not supervised:
                raise UsageError(
                    "this dataset has no supervised keys; name them: as_supervised=(input, label)"
                )
        elif supervised is not False and not (
            isinstance(supervised, tuple | list) and len(supervised) in (2, 3)
        ):
            raise UsageError(f"as_supervised must be True or (input, label), not {supervised!r}")
        return BatchFormat(
            self._view.select(select), _unwrapped(pad), tuple(supervised) if supervised else None
        )


def _unwrapped(option: Any) -> Any:
    """An option with plain numbers for arrays and tensors of one, as checkpoints restore them."""
    if isinstance(option, Mapping):
        return {name: _unwrapped(value) for name, value in option.items()}
    if type(option) in (tuple, list):
        return type(option)(map(_unwrapped, option))
    return np.asarray(option).item() if getattr(option, "shape", None) == () else option


def _is_index(value: Any) -> bool:
    try:
        operator.index(value)
    except TypeError:
        return False
    return not getattr(value, "ndim", None)


def _listed(items: Any, what: str) -> list[Any]:
    if not isinstance(items, str | bytes | Mapping):
        try:
            each = iter(items)
        except TypeError:
            pass
        else:
            return list(each)
    raise UsageError(f"expected a list of {what}, found {items!r:.60}")


class Internals(NamedTuple):
    """What a dataset is made of, for the layers above this one. Users have no need of it.

    Attributes:
        rows: Which records it holds.
        view: What it makes of them.
    """

    rows: Rows
    view: View


def internals(dataset: Dataset) -> Internals:
    """The parts of a dataset whose split is chosen."""
    return Internals(dataset._rows, dataset._view)
