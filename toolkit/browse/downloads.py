"""An example's media as files."""

from __future__ import annotations

import io
import zipfile
from typing import Any

import numpy as np

from ..features.media import audio_header, image_header
from ..features.media.codecs.wav import encode_wav
from ..report.render.cards import Example
from ..report.render.figures import frames_of
from ..report.stats.fields import Field, Kind


def is_offered(field: Field, example: Example) -> bool:
    """Whether a feature has media, bytes or an array too large to read off a page."""
    is_array = field.kind is Kind.NUMBER and len(field.feature.shape) > 1 and not field.lists
    is_file = field.kind in (Kind.IMAGE, Kind.VIDEO, Kind.AUDIO, Kind.BYTES)
    return (is_array or is_file) and bool(frames_of(field, example))


def file_of(field: Field, example: Example) -> tuple[str, bytes]:
    """The suffix and the content of a feature's one file, or of a zip archive of several."""
    values = [value for _, value in frames_of(field, example)]
    if field.kind is Kind.BYTES and field.feature.shape:
        values = [item for value in values for item in np.ravel(value)]
    if len(values) == 1:
        return _one_file(field, values[0])
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as opened:
        for number, value in enumerate(values):
            suffix, content = _one_file(field, value)
            opened.writestr(f"{number:05}.{suffix}", content)
    return "zip", archive.getvalue()


def _one_file(field: Field, value: Any) -> tuple[str, bytes]:
    """A stored file keeps its bytes. Samples become a WAV file if that holds them exactly."""
    if isinstance(value, bytes):
        header = image_header(value) or audio_header(value)
        return str(header.format).lower() if header else "bin", value
    rate = getattr(field.feature, "sample_rate", None)
    if rate and value.size:
        samples = value.reshape(len(value), -1)
        if value.dtype == np.float32:
            return "wav", encode_wav(samples, rate)
        if value.dtype.kind == "i" and (samples.astype(np.int16) == samples).all():
            return "wav", encode_wav(samples.astype(np.int16), rate)
    file = io.BytesIO()
    np.save(file, value, allow_pickle=False)
    return "npy", file.getvalue()
