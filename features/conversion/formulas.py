"""For each kind of connector, the formula that keeps the meaning of its numbers.

A `for_*` function gives None if the numbers stay, and raises `SchemaError` if no formula is exact.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...records.errors import SchemaError, ValueAtError
from ..connector import FeatureConnector
from ..connectors.bounding_box import BBoxFeature, BBoxFormat
from ..connectors.class_label import UNLABELLED, ClassLabel
from ..connectors.tensor import Encoding, Tensor
from ..media import Audio, Image, LabeledImage
from ..schema.diff import differences
from ..schema.dtypes import BYTES, is_float
from .counterparts import inside

# From flat numbers to as many others. It raises `ValueAtError` for one that has no equal.
Formula: TypeAlias = Callable[[NDArray[Any]], NDArray[Any]]

_NO_CLASS = -2
_INT16_RANGE = 32768
_8_TO_16_BITS = 257


def for_fields(old: FeatureConnector, new: FeatureConnector) -> Formula | None:
    if any(inside(f) is not None for f in (old, new)) and not (_declares(old) or _declares(new)):
        return None
    was, now = (feature.element and feature.element.fields for feature in (old, new))
    if not was or not now or tuple(was) == tuple(now):
        return None
    if sorted(was) != sorted(now) or len(set(was)) < len(was) or old.shape[-1:] != (len(was),):
        raise SchemaError(f"the fields {was} are not {now}")
    order = [was.index(name) for name in now]
    return lambda values: values.reshape(-1, len(order))[:, order].reshape(-1)


def _declares(feature: FeatureConnector) -> bool:
    """Whether a connector says for itself what its values are, and not through one inside it."""
    inner = inside(feature)
    return inner is not None and feature.element not in (None, inner.element)


def for_signs(old: FeatureConnector, new: FeatureConnector) -> Formula | None:
    """The upper half of uint64 is stored as negative numbers."""
    if not (isinstance(old, Tensor) and isinstance(new, Tensor) and in_same_lists(old, new)):
        return None
    if (old.dtype == np.uint64) == (new.dtype == np.uint64):
        return None

    def checked(values: NDArray[Any]) -> NDArray[Any]:
        _refuse(values < 0, lambda at: f"{values[at].astype(old.dtype)} does not fit {new.dtype}")
        return values

    return checked


def tensor_of(feature: FeatureConnector) -> Tensor | None:
    """The tensor that a connector is, or is stored as."""
    storage = feature if isinstance(feature, Tensor) else getattr(feature, "storage", None)
    return storage if isinstance(storage, Tensor) else None


def in_same_lists(old: FeatureConnector, new: FeatureConnector) -> bool:
    """Whether both store their numbers one by one, in lists of the same kind."""
    was, now = tensor_of(old), tensor_of(new)
    if was is None or now is None or BYTES in (was.dtype, now.dtype):
        return False
    is_plain = was.encoding is now.encoding is Encoding.NONE
    return is_plain and is_float(was.dtype) == is_float(now.dtype)


def for_labels(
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


def for_boxes(old: BBoxFeature, new: BBoxFeature) -> Formula | None:
    was, now = old.bbox_format, new.bbox_format
    if was is None or now is None or was is now:
        return None
    if was.value.startswith("REL_") != now.value.startswith("REL_"):
        raise SchemaError("between pixels and fractions, a box needs the size of its image")
    if BBoxFormat.XYWH not in (was, now):
        return for_fields(old, new)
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


def for_sounds(old: Audio, new: Audio) -> Formula | None:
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


def for_pictures(old: Image, new: Image, *, as_files: bool) -> Formula | None:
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


def _exactly(values: NDArray[Any], dtype: Any, what: Callable[[int], str]) -> NDArray[Any]:
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(dtype)
    _refuse(cast != values, lambda at: f"{what(at)} has no exact equal in {np.dtype(dtype)}")
    return cast


def _refuse(wrong: NDArray[np.bool_], reason: Callable[[int], str]) -> None:
    if wrong.any():
        raise ValueAtError(reason(at := int(wrong.argmax())), at)
