"""Pictures of one size, with their boxes and masks."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping
from typing import Any, get_args

import numpy as np

from ....features import BBoxFeature, FeatureConnector, Image, LabeledImage, Tensor, Video
from ....features.columns.types import Column, pick
from ....features.elements import AxisType, LabelsType, MaskType
from ....features.media.image import MAX_PIXELS
from ....features.registry import is_built_in
from ....features.schema.dtypes import dtype_name
from ....records.arguments import as_count, as_list, require_kind
from ....records.errors import SchemaError, UsageError
from ..nesting import Nesting
from ..ops import Ops
from ..requirements import Need
from ..transform import Given, Transform
from .pairing import sizes_of_owners
from .pictures import Pictures
from .placement import Fit, Placement

_FILTERED_DTYPES = ("uint8", "uint16", "float32")


class Resize(Transform):
    """Brings pictures to one size, and keeps their boxes and masks in step.

    Reads `image`, and makes `resized`, in the same dtype. The input may be an `Image`, a `Video`,
    a tensor of shape `[height, width]` or `[height, width, channels]`, or lists of these. Pixels
    are filtered bilinearly, with antialiasing. Labels are copied from the nearest pixel.

    >>> list(Resize((224, 224), fit="pad", boxes="objects/bbox").makes)
    ['resized', 'pixel_mask', 'resized_boxes']

    Args:
        size: The height and the width.
        fit: What to do about other proportions. `"stretch"` distorts the picture. `"crop"` fills
            the size and keeps the centre. `"pad"` centres the whole picture among zeros, and also
            makes `pixel_mask`, which is false for those.
        boxes: The path of the pictures' `BBoxFeature`. It makes `resized_boxes`, in the same format
            and order. With `"crop"` they are clipped, and one that is cropped away is missing.
        masks: The path of masks that have their picture's size. It makes `resized_masks`. The
            padding of a `LabeledImage` is its value for unlabelled.
    """

    _nestings: dict[str, Nesting]
    _paired_lists: int

    def __init__(
        self,
        size: tuple[int, int],
        *,
        fit: Fit = "stretch",
        boxes: str | None = None,
        masks: str | None = None,
        inputs: Mapping[str, str] | None = None,
        outputs: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(inputs=inputs, outputs=outputs)
        self.size, self.fit = _as_size(size), fit
        if not isinstance(fit, str) or fit not in get_args(Fit):
            raise UsageError(f"fit must be 'stretch', 'crop' or 'pad', not {fit!r:.80}")
        for name, path in (("boxes", boxes), ("masks", masks)):
            require_kind(name, path, str | None, "the path of one feature")
            if path is not None and self.inputs.get(name, path) != path:
                raise UsageError(f"{name}= and inputs= name different features; give only one")
            self.inputs = self.inputs if path is None else {**self.inputs, name: path}
        along = [name for name in ("boxes", "masks") if name in self.inputs]
        self.needs = dict.fromkeys(["image", *along], Need(optional=True))
        padding = ["pixel_mask"] if fit == "pad" else []
        self.makes = dict.fromkeys(["resized", *padding, *(f"resized_{name}" for name in along)])

    def bind(self, given: Given) -> Transform:
        bound = copy.copy(self)
        nestings = bound._nestings = {name: Nesting(f, rank=0) for name, f in given.items()}
        image = nestings["image"]
        makes = {
            "resized": image.around(self._connector_for(image.item, _holds_labels(image.item)))
        }
        if self.fit == "pad":
            mask = Tensor(shape=self.size, dtype=np.bool_, element=MaskType(), axes=("h", "w"))
            makes["pixel_mask"] = image.around(mask)
        if boxes := nestings.get("boxes"):
            makes["resized_boxes"] = boxes.around(self._box_connector_for(boxes.item))
        if masks := nestings.get("masks"):
            makes["resized_masks"] = masks.around(self._connector_for(masks.item, True))
        bound.makes = makes
        # A subclass may decode its files in a way of its own.
        if type(image.item) is Image and all(is_built_in(type(level)) for level in image.lists):
            bound._takes_stored = ("image",)
        has_one_size = None not in _form_of(image.item)[0][:2]
        bound._paired_lists = sum(not (has_one_size or isinstance(f, Video)) for f in image.lists)
        for name in given.keys() - {"image"}:
            if len(nestings[name].lists) < bound._paired_lists:
                raise SchemaError(
                    f"the images in a list may differ in size, so {name} must be a list too, "
                    "with an entry for each image"
                )
        return bound

    def _connector_for(self, picture: FeatureConnector, holds_labels: bool) -> FeatureConnector:
        shape, dtype = _form_of(picture)
        if isinstance(shape, dict) or len(shape) not in (2, 3) or dtype.kind not in "biuf":
            raise SchemaError(f"expected an Image, a Video or a tensor of pixels, found {picture}")
        if not all(shape[2:]):
            raise SchemaError(
                f"expected a fixed number of channels, found the shape {shape}; declare one such "
                "as Image(shape=(None, None, 3)), in features= when you load"
            )
        if not holds_labels and dtype.name not in _FILTERED_DTYPES:
            raise SchemaError(
                f"expected uint8, uint16 or float32 pixels, found {dtype_name(dtype)}; "
                "declare labels with element=LabelsType()"
            )
        shape = (*self.size, *shape[2:])
        common: dict[str, Any] = {"shape": shape, "dtype": dtype, "element": picture.element}
        if isinstance(picture, LabeledImage):
            return LabeledImage(labels=picture.labels, **common)
        if isinstance(picture, Image):
            return Image(use_colormap=picture.use_colormap, **common)
        return Tensor(
            axes=picture.axes and [AxisType(axis.kind) for axis in picture.axes], **common
        )

    def _box_connector_for(self, box: FeatureConnector) -> FeatureConnector:
        if not isinstance(box, BBoxFeature) or box.bbox_format is None:
            raise SchemaError(f"boxes must be a BBoxFeature with a bbox_format, found {box}")
        return BBoxFeature(bbox_format=box.bbox_format, optional=self.fit == "crop")

    def apply(self, columns: Mapping[str, Column], ops: Ops) -> Mapping[str, Column]:
        images = self._nestings["image"].map(lambda c: self._images(c, ops), columns["image"], ops)
        made = {name: pick(images, [name], ops.backend) for name in self._image_outputs}
        sizes = pick(images, ["sizes"], ops.backend)
        for name, convert in (("boxes", self._boxes), ("masks", self._masks)):
            if name in columns:
                made[f"resized_{name}"] = self._along(name, convert, columns[name], sizes, ops)
        return made

    @property
    def _image_outputs(self) -> list[str]:
        return ["resized", "pixel_mask"] if self.fit == "pad" else ["resized"]

    def _images(self, column: Column, ops: Ops) -> Column:
        feature = self._nestings["image"].item
        pictures = Pictures.of(feature, column, ops)
        message = "expected an image with pixels, found a side of"
        sizes = ops.check(pictures.sizes, pictures.sizes > 0, message, pictures.sizes)
        placement = Placement.of(sizes, self.size, self.fit, ops)
        resized = self._resized(feature, pictures, placement, _holds_labels(feature))
        made = {"resized": resized, "sizes": sizes}
        return made | {"pixel_mask": placement.pixel_masks()} if self.fit == "pad" else made

    def _along(
        self,
        name: str,
        convert: Callable[[Column, Placement], Column],
        column: Column,
        picture_sizes: Column,
        ops: Ops,
    ) -> Column:
        """Converts boxes or masks, given the placement of each one's picture."""
        nesting = self._nestings[name]
        column = nesting.map(lambda items: items, column, ops)
        sizes = sizes_of_owners(picture_sizes, column, self._paired_lists, len(nesting.lists), ops)
        message = f"{name} have no image: it is missing, or their lists differ in length"

        def converted(items: Column) -> Column:
            checked = ops.check(sizes, sizes > 0, message)
            return convert(items, Placement.of(checked, self.size, self.fit, ops))

        return nesting.map(converted, column, ops)

    def _boxes(self, column: Column, placement: Placement) -> Column:
        box: Any = self._nestings["boxes"].item
        return placement.boxes(column, box.bbox_format)

    def _masks(self, column: Column, placement: Placement) -> Column:
        feature, ops = self._nestings["masks"].item, placement.ops
        masks = Pictures.of(feature, column, ops)
        message = "expected a mask and its image to have one size, found sides of"
        same = masks.sizes == placement.sizes
        masks.sizes = ops.check(masks.sizes, same, message, masks.sizes, placement.sizes)
        return self._resized(feature, masks, placement, True)

    def _resized(
        self, feature: FeatureConnector, pictures: Pictures, placement: Placement, nearest: bool
    ) -> Column:
        ops, (shape, dtype) = placement.ops, _form_of(feature)
        shape = (*self.size, *shape[2:])
        filler = dtype.type(np.iinfo(dtype).max if isinstance(feature, LabeledImage) else 0)
        sample = pictures.nearest if nearest else pictures.smooth

        def resized(row: Any) -> Any:
            return ops.reshape(placement.padded(sample(row, placement), row, filler), shape)

        count = ops.length(placement.sizes)
        count = ops._within_limit(count, count, math.prod(shape) * dtype.itemsize)
        return ops._stack(resized, count, shape, dtype)


def _as_size(size: Any) -> tuple[int, int]:
    sides = as_list("size", size) if np.iterable(size) else []
    if len(sides) != 2:
        raise UsageError(f"size must be (height, width), not {size!r:.80}")
    height, width = (as_count("each side in size", side, 1) for side in sides)
    if height * width > MAX_PIXELS:
        raise UsageError(f"size may have {MAX_PIXELS:,} pixels at most, not {height}x{width}")
    return height, width


def _form_of(picture: FeatureConnector) -> tuple[Any, np.dtype[Any]]:
    """The shape and dtype of the pixels, also where readers return files."""
    if isinstance(picture, Image):
        return picture.decoded_shape, picture.decoded_dtype
    return picture.shape, picture.dtype


def _holds_labels(picture: FeatureConnector) -> bool:
    if isinstance(picture, Image) and picture.use_colormap:
        return True
    return picture.dtype == np.bool_ or isinstance(picture.element, LabelsType)
