"""Writing a loaded dataset again without changing what it stores, or what that means."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Iterator
from typing import Any

from ...features import Audio, FeatureConnector, Image
from ...features.columns.to_examples import to_examples
from ...features.columns.types import Column, concatenate
from ...features.conversion.apply_changes import changed_column
from ...features.conversion.counterparts import counterparts
from ...features.conversion.find_changes import compare
from ...features.deferred import as_deferred, leafwise
from ...features.schema.replace_leaves import as_declared, with_leaves
from ...features.stored_marks import marks_of, taking_stored
from ...pipelines.decoded_size import DECODED_BYTES
from ...pipelines.parsers.foreign import ForeignParser
from ...pipelines.sources.record_ranges import runs
from ...pipelines.sources.source import Source
from ...pipelines.steps.view import View
from ...records.buffers import Pieces
from ...records.errors import DataWarning, ExampleError, LimitError, ValueAtError
from ...records.record_batch import Records
from ...records.tfrecord.frames import frame
from .chunk_encoder import Encoder

# A weight bounds decoded bytes, and stored ones are about an eighth of it.
_MOST_WEIGHT = 8 * DECODED_BYTES


def blocks_to_copy(source: Source, view: View) -> Iterator[Records]:
    """The source's records, fewer at a time where a step, such as a join, makes much of them."""
    for block in source.blocks():
        if view.is_plain:
            yield block
        else:
            yield from (block[a:b] for a, b in runs(view.for_stored.weights(block), _MOST_WEIGHT))


def encoder_for(view: View, encoder: Encoder, label: str) -> Encoder:
    """The encoder whose chunks are the records that `view` reads. It is `encoder` for a plain copy.

    Args:
        label: What warnings call the dataset.
    """
    copy = _Copy(view, encoder, label)
    if copy.is_as_stored and view.is_plain and not encoder.list_keys:
        return encoder
    return dataclasses.replace(encoder, frames_of=copy)


class _Copy:
    """Runs a view on records, and frames what it gives. What no step touches keeps its bytes.

    Decoding a JPEG in order to encode it again would lose detail, or take ten times the room.

    Attributes:
        is_as_stored: Whether the view's stored columns need no conversion and no further check.
    """

    def __init__(self, view: View, encoder: Encoder, label: str) -> None:
        own, new = view.features, encoder.features
        is_same = new in (own, as_declared(own))
        needs_look = encoder.check == "decode" and own.has_media
        is_checked = view.is_validated and not needs_look
        self.is_as_stored = (
            is_same and is_checked and (view.is_plain or not new._overrides("encode_batch"))
        )
        # Encoding their values again would not tell a missing key from one that has no kind.
        self._keeps_messages = (
            is_same
            and view.is_plain
            and bool(encoder.list_keys)
            and isinstance(view.parser, ForeignParser)
            and view.parser.key_mapping.reads_all_as(encoder.list_keys)
        )
        # A picture of floats takes no file, unless that is known to be one of its own.
        if is_same and not self.is_as_stored and any(_holds_floats(f) for _, f in new.walk()):
            plain = taking_stored(new, dict.fromkeys(marks_of(new), Image.__name__))
            encoder = dataclasses.replace(encoder, features=plain)
        self._encoder = encoder
        self._files = {
            path
            for path, was, now in counterparts(own, new, stored=False)
            if _takes_file(was, now) and (is_same or not _holds_floats(now))
        }
        self._given = with_leaves(own, lambda p, f: f.undecoded() if p in self._files else f)
        is_undecoded = self.is_as_stored or all(
            path in self._files
            for path, feature in own.walk()
            if feature.changes_when_read or feature.is_media
        )
        self._view = view.for_stored if is_undecoded else view
        comparison = compare(self._given, new, stored=False)
        self._changes = comparison.changes
        for note in comparison.notes:
            warnings.warn(f"{label}: {note}", DataWarning, stacklevel=2)

    def __call__(self, records: Records) -> Pieces:
        view, encoder = self._view, self._encoder
        if self.is_as_stored:
            stored = concatenate(self._groups(view.stored_columns, records))
            pieces = encoder.features._encode_stored(
                stored, len(records), framed=True, list_keys=encoder.list_keys
            )
        else:
            pieces = encoder.frames([e for g in self._groups(self._examples, records) for e in g])
        return frame(records) if self._keeps_messages else pieces

    def _groups(self, decode: Any, records: Records) -> list[Any]:
        groups, done = [], 0
        try:
            for count, group in self._view.in_groups(decode, records):
                groups.append(group)
                done += count
        except ExampleError as error:
            error.index += done
            raise
        return groups

    def _examples(self, records: Records) -> list[Any]:
        return to_examples(self._view.finished(self._changed, records), len(records))

    def _changed(self, features: FeatureConnector, column: Column) -> Column:
        column = leafwise(self._file_or_values, features, column)
        try:
            return changed_column(self._given, column, self._changes)
        except LimitError:
            raise
        except ValueAtError as error:
            raise ExampleError(error.reason, path=error.path) from None

    def _file_or_values(self, path: str, feature: FeatureConnector, values: Column) -> Column:
        both = as_deferred(feature, values)
        return both.stored if path in self._files else both.decoded


def _holds_floats(feature: FeatureConnector) -> bool:
    return isinstance(feature, Image) and feature._is_float


def _takes_file(old: FeatureConnector, new: FeatureConnector) -> bool:
    """Whether `new` makes the same of a file as of what `old` decodes from it."""
    if not (old.is_media and new.is_media and getattr(old, "lazy_decode", True)):
        return False
    if old.undecoded()._as_optional() == new.undecoded()._as_optional():
        return True
    if type(old) is type(new) is Image:
        return all(
            getattr(old, name) == getattr(new, name)
            for name in ("decoded_dtype", "_channels", "upright")
        ) and (new.decoded_shape[:2] in (old.decoded_shape[:2], (None, None)))
    if not (isinstance(old, Audio) and isinstance(new, Audio)) or old.resample or old.mix_down:
        return False
    # Only the file tells the rate or the scale that `new` needs.
    return old.sample_rate is None or old._is_normalized != new._is_normalized
