"""Writing a loaded dataset again without changing what it stores, or what that means."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from ...features import Audio, FeatureConnector
from ...features.columns.backends import NUMPY
from ...features.columns.to_examples import to_examples
from ...features.columns.types import Column, slice_rows
from ...features.conversion.apply_changes import changed_column
from ...features.conversion.find_changes import Change, compare, counterparts
from ...features.schema.replace_leaves import with_leaves
from ...pipelines.dataset import Dataset, internals
from ...pipelines.load_dataset import undecoded
from ...pipelines.parsers.foreign import ForeignParser
from ...pipelines.sources.select import Select
from ...pipelines.sources.view import View
from ...records.errors import DataWarning, ExampleError, LimitError, ValueAtError
from ...records.limits import limited_by
from ...records.record_batch import Records
from .chunk_encoder import Encoder
from .input_batches import Batch


def as_stored(dataset: Dataset, encoder: Encoder) -> Iterable[Any]:
    """The examples of a dataset, in the form nearest to their records that `encoder` can take.

    Decoding a JPEG in order to encode it again would lose detail, or take ten times the room.
    """
    rows, view = internals(dataset)
    parser = view.parser
    if view.steps or parser.features != encoder.features:
        view, features = _with_sounds_as_files(view, encoder.features)
        comparison = compare(features, encoder.features, stored=False)
        for note in comparison.notes:
            warnings.warn(f"{dataset.path}: {note}", DataWarning, stacklevel=2)
        if comparison.changes:
            view = _ChangedView(view.parser, view.steps, given=features, changes=comparison.changes)
    elif encoder.takes_records_of(parser):
        return map(Batch, rows.blocks())
    elif encoder.keeps_messages_of(parser):
        groups = View(undecoded(parser)).example_groups
        return (
            b for block in rows.blocks() for b in _kept_if_good(block, groups([block]), encoder)
        )
    elif isinstance(parser, ForeignParser) and (changes := parser.changes):
        plain = with_leaves(
            parser.features, lambda path, f: f if path in changes else f.undecoded()
        )
        view = View(replace(parser, features=plain))
    else:
        view = View(undecoded(parser))
    return itertools.chain.from_iterable(view.example_groups(rows.blocks()))


def _kept_if_good(
    records: Records, groups: Iterable[list[Any]], encoder: Encoder
) -> Iterator[Batch]:
    """Each group's own records, or else its examples, so that the bad ones fail in their turn."""
    for examples in groups:
        own, records = records[: len(examples)], records[len(examples) :]
        yield Batch(examples if encoder(examples).errors else own)


def _with_sounds_as_files(view: View, new: FeatureConnector) -> tuple[View, FeatureConnector]:
    """Leaves a sound undecoded if only its file tells the rate or the scale that `new` needs."""
    own = {id(feature) for _, feature in view.parser.features.walk()}
    sounds = {id(feature) for _, feature in view.features.walk() if isinstance(feature, Audio)}
    if not sounds or sounds - own or not all(isinstance(step, Select) for step in view.steps):
        return view, view.features
    pairs = [p for p in counterparts(view.features, new, stored=False) if id(p[1]) in sounds]
    wanted = {id(was) for _, was, now in pairs if _needs_file(was, now)}
    # One connector may serve several paths, and each of them must then take a file.
    wanted -= {id(was) for _, was, now in pairs if not isinstance(now, Audio)}

    def exchange(_: str, feature: FeatureConnector) -> FeatureConnector:
        return feature.undecoded() if id(feature) in wanted else feature

    parser = replace(view.parser, features=with_leaves(view.parser.features, exchange))
    return replace(view, parser=parser), with_leaves(view.features, exchange)


def _needs_file(old: FeatureConnector, new: FeatureConnector) -> bool:
    if not (isinstance(old, Audio) and isinstance(new, Audio)) or old.resample or old.mix_down:
        return False
    return old.sample_rate is None or old._is_normalized != new._is_normalized


@dataclass(frozen=True, kw_only=True)
class _ChangedView(View):
    """Gives examples of the features `given` with their `changes` made."""

    given: FeatureConnector
    changes: Mapping[str, Change]

    def examples(self, records: Records) -> list[Any]:
        with limited_by(self.parser.limits):
            return self._changed(self.columns(records), len(records))

    def _changed(self, column: Column, count: int) -> list[Any]:
        try:
            return to_examples(changed_column(self.given, column, self.changes), count)
        except LimitError:
            raise
        except ValueAtError as error:
            if count == 1:
                return [_Refused(ExampleError(error.reason, path=error.path))]
        halves = ((0, count // 2), (count // 2, count))
        return [e for a, b in halves for e in self._changed(slice_rows(column, a, b, NUMPY), b - a)]


class _Refused(Mapping[str, Any]):
    """An example that cannot be converted. It fails in its turn, as any bad example does."""

    def __init__(self, error: ExampleError) -> None:
        self._error = error

    def _fail(self, *_: object) -> NoReturn:
        raise self._error

    __getitem__ = __iter__ = __len__ = _fail
