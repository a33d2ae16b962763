"""What the strings under one key are: text, images, sounds, tensors or plain bytes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...records.buffers import binary_parts, is_utf8
from ...records.errors import MismatchError, SchemaError
from ..connector import FeatureConnector
from ..connectors.tensor import Scalar
from ..connectors.text import Text
from ..media import Audio, Image, audio_header, image_header
from ..media.image import MAX_PIXELS
from ..schema.dtypes import fits
from .tensor_forms import TensorForms

# Raw arrays of small numbers are valid UTF-8 too, but are full of control characters.
_MOST_CONTROLS = 0.01


class Form(NamedTuple):
    """What a media file's header says.

    Attributes:
        dtype: The dtype that holds its samples exactly, or None if no connector does.
    """

    medium: str
    shape: tuple[int | None, ...]
    dtype: str | None
    rate: int | None = None

    def __str__(self) -> str:
        if self.dtype is None:
            return "an image with several frames or float samples"
        if self.medium == "image":
            return f"a {self.dtype} image of shape {self.shape}"
        return f"a sound of shape {self.shape} at {self.rate} Hz, which needs {self.dtype}"


def form_of(data: bytes) -> Form | None:
    """The form of an image or audio file, or None if `data` is neither."""
    if image := image_header(data):
        is_plain = not (image.is_animated or image.is_float)
        return Form("image", image.shape, image.dtype.name if is_plain else None)
    if sound := audio_header(data):
        fits_float32 = (sound.depth or 0) <= (32 if sound.is_float else 24)
        dtype = "float32" if fits_float32 else "float64"
        return Form("audio", (None, *sound.shape[1:]), dtype, sound.sample_rate)
    return None


@dataclass
class Contents:
    """A running summary of strings.

    Attributes:
        files: How many are media files. They are not looked for in a column that starts otherwise.
        forms: The distinct forms of those, with the size of images left out once it varies.
    """

    count: int = 0
    size: int = 0
    controls: int = 0
    is_utf8: bool = True
    files: int = 0
    forms: set[Form] = field(default_factory=set)
    tensors: TensorForms = field(default_factory=TensorForms)

    def add(self, values: Any) -> None:
        """Takes in an Arrow array of bytes."""
        self.tensors.add(values)
        self.is_utf8 = self.is_utf8 and is_utf8(values)
        if self.is_utf8:
            data = binary_parts(values)[0]
            self.size += len(data)
            self.controls += int(np.count_nonzero((data < 9) | ((data > 13) & (data < 27))))
        for at in range(len(values)):
            if self.count + at > 2 * self.files + 1:
                break
            if form := form_of(values[at].as_py()):
                self.files += 1
                self.forms.add(form)
        self.count += len(values)
        if len({form.shape[:2] for form in self.forms if form.medium == "image"}) > 1:
            self.forms = set(map(_of_any_size, self.forms))

    def connector(self, *, forgiving: bool = False) -> tuple[FeatureConnector, str | None]:
        """The connector of one string, and why it is not media if that needs saying.

        Args:
            forgiving: Take the strings for media if most of them are.
        """
        if 2 * self.files <= self.count and not (self.files and self.count <= 2):
            is_text = self.is_utf8 and self.controls <= _MOST_CONTROLS * self.size
            return (Text() if is_text else Scalar(bytes)), None
        if self.files < self.count and not forgiving:
            return Scalar(bytes), f"only {self.files:,} of {self.count:,} values are media files"
        forms = sorted(self.forms, key=str)
        first = forms[0]
        kinds = {(form.medium, len(form.shape), form.dtype, form.rate): form for form in forms}
        if len(kinds) > 1 or first.dtype is None:
            return Scalar(bytes), f"it holds {' and '.join(map(str, list(kinds.values())[:2]))}"
        sizes = map(set, zip(*(form.shape for form in forms), strict=True))
        shape = tuple(size.pop() if len(size) == 1 else None for size in sizes)
        try:
            return _medium(first._replace(shape=shape)), None
        except SchemaError as error:
            return Scalar(bytes), f"no feature holds its files ({error})"


def _medium(form: Form) -> FeatureConnector:
    if form.medium == "audio":
        return Audio(shape=form.shape, dtype=form.dtype, sample_rate=form.rate, lazy_decode=True)
    # A file may not raise the limit for itself. It opens, and is refused if it is decoded.
    if (form.shape[0] or 1) * (form.shape[1] or 1) > MAX_PIXELS:
        form = _of_any_size(form)
    return Image(shape=form.shape, dtype=form.dtype)


def _of_any_size(form: Form) -> Form:
    return form._replace(shape=(None, None, form.shape[2])) if form.medium == "image" else form


def check_media(feature: Any, values: Any) -> None:
    """Refuses files that an inferred `feature` would have to convert, or cannot decode."""
    medium = "image" if isinstance(feature, Image) else "audio"
    rate = getattr(feature, "sample_rate", None)
    expected = Form(medium, feature.shape, feature.dtype.name, rate)
    for at, value in enumerate(values):
        form = form_of(value.as_py())
        if (
            form is None
            or form._replace(shape=expected.shape) != expected
            or not fits(form.shape, expected.shape)  # type: ignore[arg-type]
        ):
            raise MismatchError(f"expected {expected}, found {form or 'other bytes'}", at)
