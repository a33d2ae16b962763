"""What has to happen to numbers for them to mean the same under another schema.

Reading with other features and writing a loaded dataset both follow `compare`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...records.errors import SchemaError, ValueAtError
from ..connector import FeatureConnector
from ..connectors.bounding_box import BBoxFeature, BBoxFormat
from ..connectors.class_label import UNLABELLED, ClassLabel
from ..connectors.features_dict import FeaturesDict
from ..connectors.sequence import Sequence
from ..connectors.tensor import Encoding, Tensor
from ..elements import AxisKind
from ..elements.element_type import conflicts
from ..media import Audio, Image, LabeledImage, Video
from ..registry import is_built_in
from ..schema.diff import differences
from ..schema.dtypes import BYTES, is_float
from ..schema.layout import join_key

# From flat numbers to as many others. It raises `ValueAtError` for one that has no equal.
Formula: TypeAlias = Callable[[NDArray[Any]], NDArray[Any]]

_NO_CLASS = -2
_INT16_RANGE = 32768
_8_TO_16_BITS = 257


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


def counterparts(
    old: FeatureConnector, new: FeatureConnector, *, stored: bool
) -> Iterator[tuple[str, FeatureConnector, FeatureConnector]]:
    """The pairs of connectors that describe the same values, outermost first."""
    olds = _by_path(old, lambda feature: stored or not feature.changes_when_read)
    news = _by_path(new, lambda feature: stored or not feature._takes_other_values)
    for path, layers in news.items():
        if before := olds.get(path):
            if len(before) != len(layers):
                yield path, before[0], layers[0]
            shared = min(len(before), len(layers))
            for was, now in zip(before[-shared:], layers[-shared:], strict=True):
                yield path, was, now


def _by_path(
    root: FeatureConnector, passes_values_on: Callable[[FeatureConnector], bool]
) -> dict[str, list[FeatureConnector]]:
    """At each path, the connectors from the outermost list to the innermost value."""
    layers: dict[str, list[FeatureConnector]] = {}
    pending = [("", root)]
    while pending:
        path, feature = pending.pop()
        is_open = passes_values_on(feature) or isinstance(feature, Video)
        if isinstance(feature, FeaturesDict):
            pending += [(join_key(path, n), f) for n, f in feature.items() if is_open][::-1]
            continue
        layers.setdefault(path, []).append(feature)
        if is_open and (inner := inside(feature)) is not None:
            pending.append((path, inner))
    return layers


def inside(feature: FeatureConnector) -> FeatureConnector | None:
    """The item of a list, or what a user's own connector is stored as."""
    if isinstance(feature, Sequence):
        return feature.feature
    is_known = isinstance(feature, Tensor | ClassLabel | BBoxFeature | Audio | Image)
    return None if is_known else getattr(feature, "storage", None)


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
        formula = None if is_recoded else _for_labels(old, new, notes)
    elif isinstance(old, BBoxFeature) and isinstance(new, BBoxFeature):
        formula = _for_boxes(old, new)
    elif isinstance(old, Audio) and isinstance(new, Audio):
        formula = _for_sounds(old, new)
    elif isinstance(old, Image) and isinstance(new, Image):
        formula = _for_pictures(old, new, as_files=stored or not old.decode)
    else:
        formula = _for_fields(old, new) or (_for_signs(old, new) if stored else None)
    are_pictures = isinstance(old, Image) and isinstance(new, Image)
    if stored and formula and not are_pictures and not _in_same_lists(old, new):
        raise SchemaError(
            "its numbers can be converted by writing a copy, but not as they are read"
        )
    return Change(old, new, formula, rate)


# What any connector may declare.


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


def _tensor_of(feature: FeatureConnector) -> Tensor | None:
    storage = feature if isinstance(feature, Tensor) else getattr(feature, "storage", None)
    return storage if isinstance(storage, Tensor) else None


def _check_storage(old: FeatureConnector, new: FeatureConnector) -> None:
    was, now = _tensor_of(old), _tensor_of(new)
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


def _in_same_lists(old: FeatureConnector, new: FeatureConnector) -> bool:
    """Whether both store their numbers one by one, in lists of the same kind."""
    was, now = _tensor_of(old), _tensor_of(new)
    if was is None or now is None or BYTES in (was.dtype, now.dtype):
        return False
    is_plain = was.encoding is now.encoding is Encoding.NONE
    return is_plain and is_float(was.dtype) == is_float(now.dtype)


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


def _declares(feature: FeatureConnector) -> bool:
    """Whether a connector says for itself what its values are, and not through one inside it."""
    inner = inside(feature)
    return inner is not None and feature.element not in (None, inner.element)


def _for_fields(old: FeatureConnector, new: FeatureConnector) -> Formula | None:
    if any(inside(f) is not None for f in (old, new)) and not (_declares(old) or _declares(new)):
        return None
    was, now = (feature.element and feature.element.fields for feature in (old, new))
    if not was or not now or tuple(was) == tuple(now):
        return None
    if sorted(was) != sorted(now) or len(set(was)) < len(was) or old.shape[-1:] != (len(was),):
        raise SchemaError(f"the fields {was} are not {now}")
    order = [was.index(name) for name in now]
    return lambda values: values.reshape(-1, len(order))[:, order].reshape(-1)


def _for_signs(old: FeatureConnector, new: FeatureConnector) -> Formula | None:
    """The upper half of uint64 is stored as negative numbers."""
    if not (isinstance(old, Tensor) and isinstance(new, Tensor) and _in_same_lists(old, new)):
        return None
    if (old.dtype == np.uint64) == (new.dtype == np.uint64):
        return None

    def checked(values: NDArray[Any]) -> NDArray[Any]:
        _refuse(values < 0, lambda at: f"{values[at].astype(old.dtype)} does not fit {new.dtype}")
        return values

    return checked


def _refuse(wrong: NDArray[np.bool_], reason: Callable[[int], str]) -> None:
    if wrong.any():
        raise ValueAtError(reason(at := int(wrong.argmax())), at)


# Classes.


def _for_labels(
    old: ClassLabel | LabeledImage, new: ClassLabel | LabeledImage, notes: list[str]
) -> Formula | None:
    was, now = (f if isinstance(f, ClassLabel) else f.class_label for f in (old, new))
    table = None
    if was.has_names and now.has_names and (names := was.names) != now.names:
        indices = {name: index for index, name in enumerate(now.names)}
        if any(indices.get(name, index) != index for index, name in enumerate(names)):
            table = np.array([indices.get(name, _NO_CLASS) for name in names], np.int64)
        else:
            notes += (
                f"the class names differ, and labels keep their indices: {line.split(': ', 1)[1]}"
                for line in differences(ClassLabel(names=names), ClassLabel(names=now.names))
            )
    (old_blank, _), (new_blank, dtype) = _label_type(old), _label_type(new)
    has_fewer = None not in (was.num_classes, now.num_classes) and len(now.names) < len(was.names)
    if table is None and old_blank == new_blank and not has_fewer:
        return None
    count = np.iinfo(dtype).max if now.num_classes is None else now.num_classes
    # With a class for every value of its dtype, a mask has no value for unlabelled.
    has_blank = old_blank < 0 or old_blank >= (was.num_classes or 0)

    def relabelled(values: NDArray[Any]) -> NDArray[Any]:
        labels = values.astype(np.int64)
        is_blank = (labels == old_blank) & has_blank
        if table is not None:
            is_class = (labels >= 0) & (labels < len(table))
            labels = np.where(is_class, table.take(labels, mode="clip"), _NO_CLASS)

        def reason(at: int) -> str:
            label = int(values[at])
            name = was.int2str(label) if 0 <= label < (was.num_classes or 0) else label
            return f"{'unlabelled' if is_blank[at] else repr(name)} is not a class of {now!r}"

        _refuse(
            np.where(is_blank, 0 <= new_blank < count, (labels < 0) | (labels >= count)), reason
        )
        return np.where(is_blank, new_blank, labels).astype(dtype)

    return relabelled


def _label_type(feature: ClassLabel | LabeledImage) -> tuple[int, np.dtype[Any]]:
    """The value that means unlabelled, and the dtype of a label."""
    if isinstance(feature, ClassLabel):
        return UNLABELLED, np.dtype(np.int64)
    return np.iinfo(feature.decoded_dtype).max, feature.decoded_dtype


# Boxes.


def _for_boxes(old: BBoxFeature, new: BBoxFeature) -> Formula | None:
    was, now = old.bbox_format, new.bbox_format
    if was is None or now is None or was is now:
        return None
    if was.value.startswith("REL_") != now.value.startswith("REL_"):
        raise SchemaError("between pixels and fractions, a box needs the size of its picture")
    if BBoxFormat.XYWH not in (was, now):
        return _for_fields(old, new)
    return functools.partial(_with_other_fields, old.fields or (), new.fields or ())


def _with_other_fields(
    was: tuple[str, ...], now: tuple[str, ...], values: NDArray[Any]
) -> NDArray[Any]:
    boxes = values.reshape(-1, 4)
    parts = dict(zip(was, boxes.astype(np.float64).T, strict=True))
    for low, high, size in (("xmin", "xmax", "width"), ("ymin", "ymax", "height")):
        if size in parts:
            parts[high] = parts[low] + parts[size]
        else:
            parts[size] = parts[high] - parts[low]
    exact = np.stack([parts[name] for name in now], axis=1).reshape(-1)
    return _exactly(exact, np.float32, lambda at: f"the {now[at % 4]} of the box {boxes[at // 4]}")


def _exactly(values: NDArray[Any], dtype: Any, what: Callable[[int], str]) -> NDArray[Any]:
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(dtype)
    _refuse(cast != values, lambda at: f"{what(at)} has no exact equal in {np.dtype(dtype)}")
    return cast


# Sounds and pictures.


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


def _for_sounds(old: Audio, new: Audio) -> Formula | None:
    if old._is_normalized == new._is_normalized:
        return None
    # Wider integers are those of the source file, whose depth is not stored.
    if (new if old._is_normalized else old).decoded_dtype != np.int16:
        raise SchemaError(
            "one has samples in [-1, 1], and the other integers whose full range is not known "
            "(that of int16 is); keep the dtype and normalize="
        )
    factor = _INT16_RANGE if old._is_normalized else 1 / _INT16_RANGE
    return lambda values: _exactly(
        values.astype(np.float64) * factor, new.decoded_dtype, lambda at: f"the sample {values[at]}"
    )


def _for_pictures(old: Image, new: Image, *, as_files: bool) -> Formula | None:
    was, now = old.decoded_dtype, new.decoded_dtype
    if was == now or (as_files and not new.decode):
        return None
    if isinstance(new, LabeledImage) or isinstance(old, LabeledImage):
        if as_files and not isinstance(new, LabeledImage):
            raise SchemaError("its labels would be scaled as brightness is")
        return None
    if is_float(was) or is_float(now):
        raise SchemaError("float pixels have no full range to scale by")
    if now == np.uint16:
        # A decoder stretches the pixels of a file by itself.
        return None if as_files else lambda values: values * np.uint16(_8_TO_16_BITS)
    return lambda values: _exactly(
        values / _8_TO_16_BITS, np.uint8, lambda at: f"the 16-bit pixel value {values[at]}"
    )
