"""Pictures whose pixels are classes."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, ClassVar, Unpack

import numpy as np

from ...records.errors import ExampleError, SchemaError
from ..connector_options import CommonOptions
from ..connectors.class_label import ClassLabel
from ..elements import ElementType, LabelsType
from ..registry import register
from ..schema.dtypes import Shape
from .codecs.pixels import Pixels
from .image import MAX_PIXELS, Image


@register
class LabeledImage(Image):
    """A segmentation mask: a one-channel `Image` with the index of a class in each pixel.

    Values are never scaled, and a palette file gives its indices and not its colours. A value
    that is no class is an error, except the dtype's largest (255), which means unlabelled.

    >>> LabeledImage(labels=["road", "sky"]).names
    ['road', 'sky']

    Args:
        labels: The names of the classes, a file with one name a line, their number, or None.

    Attributes:
        class_label: The `ClassLabel` of one pixel.
    """

    _default_shape: ClassVar[Shape] = (None, None, 1)
    _holds_labels = True

    def __init__(
        self,
        *,
        labels: Iterable[str] | str | os.PathLike[str] | int | None,
        shape: Any = None,
        dtype: Any = None,
        encoding_format: str | None = None,
        decode: bool = True,
        upright: bool = False,
        max_pixels: int = MAX_PIXELS,
        **common: Unpack[CommonOptions],
    ) -> None:
        if isinstance(labels, str | os.PathLike):
            self.class_label = ClassLabel(names_file=labels)
        elif isinstance(labels, Iterable):
            self.class_label = ClassLabel(names=labels)
        else:
            self.class_label = ClassLabel(num_classes=labels)
        super().__init__(
            shape=shape,
            dtype=dtype,
            encoding_format=encoding_format,
            use_colormap=True,
            decode=decode,
            upright=upright,
            max_pixels=max_pixels,
            **common,
        )
        if (self.num_classes or 0) > np.iinfo(self.decoded_dtype).max + 1:
            raise SchemaError(f"{self.num_classes} classes do not fit {self.decoded_dtype}")

    @property
    def labels(self) -> list[str] | int | None:
        """The names if they were given, and otherwise the number of classes."""
        return self.names if self.class_label.has_names else self.num_classes

    @property
    def names(self) -> list[str]:
        """The name of each class."""
        return self.class_label.names

    @property
    def num_classes(self) -> int | None:
        """The number of classes, if it was declared."""
        return self.class_label.num_classes

    def _implied_element(self) -> ElementType | None:
        return LabelsType() if self.decode else None

    def _check_values(self, pixels: Pixels) -> None:
        if self.num_classes is None or pixels.max() < self.num_classes:
            return
        unlabelled = np.iinfo(self.decoded_dtype).max
        wrong = pixels[(pixels >= self.num_classes) & (pixels != unlabelled)]
        if wrong.size:
            reason = f"expected labels below {self.num_classes}, or {unlabelled} for unlabelled"
            self._object_to(ExampleError(f"{reason}, found {wrong[0]}"), "a label that is no class")
