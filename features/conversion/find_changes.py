"""What has to happen to numbers for them to mean the same under another schema.

Reading with other features and writing a loaded dataset both follow `compare`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ...records.errors import SchemaError
from ..connector import FeatureConnector
from ..connectors.bounding_box import BBoxFeature
from ..connectors.class_label import ClassLabel
from ..connectors.sequence import Sequence
from ..connectors.tensor import Encoding, Tensor
from ..elements import AxisKind
from ..elements.element_type import conflicts
from ..media import Audio, Image, LabeledImage, Video
from ..registry import is_built_in
from ..schema.diff import differences
from ..schema.dtypes import is_float
from .counterparts import counterparts, inside
from .formulas import (
    Formula,
    for_boxes,
    for_fields,
    for_labels,
    for_pictures,
    for_signs,
    for_sounds,
    in_same_lists,
    tensor_of,
)


@dataclass(frozen=True)
class Change:
    """How the values of one feature become those of another.

    Attributes:
        formula: What to do to the numbers, or None if they stay.
        rate: The sample rate that must go with each sound, for `new` to resample it.
    """

    old: FeatureConnector
    new: FeatureConnector
    formula: Formula | None
    rate: float | None = None


@dataclass
class Comparison:
    """By path, the changes that keep the meaning; and what the user should be told."""

    changes: dict[str, Change] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def compare(old: FeatureConnector, new: FeatureConnector, *, stored: bool) -> Comparison:
    """How to take values of `old` to the features of `new` at the same paths.

    Args:
        stored: Whether `new` reads the records of `old`. Otherwise it is given what `old` reads.

    Raises:
        SchemaError: Some feature has no exact conversion.
    """
    comparison = Comparison()
    for path, was, now in counterparts(old, new, stored=stored):
        if was == now:
            continue
        notes: list[str] = []
        try:
            change = _change(was, now, stored, notes)
        except SchemaError as error:
            way_out = (
                "load the shards by a pattern, which leaves their schema behind"
                if stored
                else "write iter(dataset), with any conversion of your own"
            )
            raise SchemaError(
                f"feature {path!r} is {was!r} and cannot become {now!r}: {error}; "
                f"to take the numbers as they are, {way_out}"
            ) from None
        if change.formula or change.rate:
            comparison.changes[path] = change
        comparison.notes += (f"feature {path!r}: {note}" for note in notes)
    return comparison


def _change(old: FeatureConnector, new: FeatureConnector, stored: bool, notes: list[str]) -> Change:
    if stored:
        _check_storage(old, new)
        _check_sizes(old, new)
        if type(old) is type(new) and not is_built_in(type(old)):
            notes += _own_options(old, new)
    if isinstance(old, Audio) and old.lazy_decode and (stored or not old.decode):
        return Change(old, new, None)  # A file says what its samples mean.
    rate = _rate_to_resample(old, new, stored)
    if rate is None:
        _check_elements(old, new)
    _check_axes(old, new)
    formula: Formula | None
    if isinstance(old, ClassLabel | LabeledImage) and isinstance(new, ClassLabel | LabeledImage):
        is_recoded = not stored and isinstance(old, ClassLabel) and old.changes_when_read
        formula = None if is_recoded else for_labels(old, new, notes)
    elif isinstance(old, BBoxFeature) and isinstance(new, BBoxFeature):
        formula = for_boxes(old, new)
    elif isinstance(old, Audio) and isinstance(new, Audio):
        formula = for_sounds(old, new)
    elif isinstance(old, Image) and isinstance(new, Image):
        formula = for_pictures(old, new, as_files=stored or not old.decode)
    else:
        formula = for_fields(old, new) or (for_signs(old, new) if stored else None)
    are_pictures = isinstance(old, Image) and isinstance(new, Image)
    if stored and formula and not are_pictures and not in_same_lists(old, new):
        raise SchemaError(
            "its numbers can be converted by writing a copy, but not as they are read"
        )
    return Change(old, new, formula, rate)


def _own_options(old: FeatureConnector, new: FeatureConnector) -> list[str]:
    """Only its author knows what the options of a user's connector do to stored numbers."""
    is_known = isinstance(old, Sequence) or inside(old) is None
    if is_known or not (old.changes_when_read or old._takes_other_values):
        return []
    changed = (line.removeprefix("the example: ") for line in differences(old, new))
    return [
        f"{line}, and the stored numbers are read as they are"
        for line in changed
        if not line.startswith("optional ")
    ]


def _check_storage(old: FeatureConnector, new: FeatureConnector) -> None:
    was, now = tensor_of(old), tensor_of(new)
    if was is None or now is None or Encoding.NONE in (was.encoding, now.encoding):
        return
    if (was.dtype, was.encoding) != (now.dtype, now.encoding):
        raise SchemaError("the bytes of one dtype or encoding would be taken for another")


def _check_sizes(old: FeatureConnector, new: FeatureConnector) -> None:
    """Stored numbers are flat, so other sizes would cut them up in other places."""
    if isinstance(old, Audio) and isinstance(new, Audio):
        if not old.lazy_decode and _real_sizes(old.shape[1:]) != _real_sizes(new.shape[1:]):
            raise SchemaError("its channels would be mixed up; only a write can mix them down")
    elif isinstance(old, Tensor) and isinstance(new, Tensor):
        was, now = _real_sizes(old.shape), _real_sizes(new.shape)
        if len(was) == len(now) > 1 and any(
            a != b and (None not in (a, b) or was.count(None) == now.count(None))
            for a, b in zip(was, now, strict=True)
        ):
            raise SchemaError("its values would be cut into other rows")


def _real_sizes(shape: Any) -> list[int | None]:
    return [size for size in shape if size != 1]


def _check_elements(old: FeatureConnector, new: FeatureConnector) -> None:
    was, now = old.element, new.element
    are_lists = isinstance(old, Sequence) or isinstance(new, Sequence)
    # A list that declares nothing has the element of its item, which is compared in its turn.
    if was is None or now is None or (are_lists and old._element is new._element is None):
        return
    are_related = was.lineage[0] in now.lineage or now.lineage[0] in was.lineage
    lineages = was.lineage + now.lineage
    # What a connector only implies may be declared more exactly, as a mask is of an image.
    are_declared = old._element is not None and new._element is not None
    is_rescaled = lineages.count("NormalizedImageValue") == 1 and lineages.count("ImageValue") == 2
    differ = conflicts(was, now) if are_related else are_declared and "VoidType" not in lineages
    if differ or (is_rescaled and is_float(old.dtype) != is_float(new.dtype)):
        raise SchemaError(f"{was.describe()} is not {now.describe()}")


def _check_axes(old: FeatureConnector, new: FeatureConnector) -> None:
    if old.axes is None or new.axes is None or any(map(_holds_frame_files, (old, new))):
        return
    was, now = ([axis.kind for axis in axes] for axes in (old.axes, new.axes))
    for at, (ours, theirs) in enumerate(zip(reversed(was), reversed(now), strict=False), 1):
        if ours is not theirs and AxisKind.Any not in (ours, theirs) and ours in now:
            raise SchemaError(f"the axis {ours} would no longer be axis {-at}")


def _holds_frame_files(feature: FeatureConnector) -> bool:
    """Undecoded frames have the axis of time, and lack those of their pictures."""
    if isinstance(feature, Video):
        return len(feature.shape) == 1
    return isinstance(feature, Sequence) and _holds_frame_files(feature.feature)


def _rate_to_resample(old: FeatureConnector, new: FeatureConnector, stored: bool) -> float | None:
    if not isinstance(new, Audio) or isinstance(old, Sequence):
        return None
    rate: float | None = old.element.type_parameters.get("freq") if old.element else None
    if isinstance(old, Audio):
        rate = old.sample_rate or rate
        if old.lazy_decode and rate is None and new.sample_rate:
            raise SchemaError("only its files know their rates, so load it with decode=False")
    if rate is None or rate == new.sample_rate:
        return None
    if new.sample_rate is None:
        return rate if new.lazy_decode and not stored else None
    if stored or not new.resample:
        raise SchemaError(
            f"{rate} Hz is not {new.sample_rate} Hz; only a write with resample=True converts it"
        )
    return rate
