"""Examples and raw records as values that strict JSON can hold."""

from __future__ import annotations

import base64
import json
import math
from typing import Any

import numpy as np

from .features import Audio, FeatureConnector, FeaturesDict, Ragged, Sequence
from .features.media import audio_header, image_header
from .records.example import protos


def example_as_json(value: Any, feature: FeatureConnector | None, *, full: bool) -> Any:
    """A NumPy example, read with its media left as bytes.

    Args:
        feature: Its connector, which tells a sound that is stored as samples from other numbers.
        full: Keep media whole, and do not summarise it.
    """
    if isinstance(value, dict):
        while isinstance(feature, Sequence):
            feature = feature.feature
        known = dict(feature.items()) if isinstance(feature, FeaturesDict) else {}
        return {k: example_as_json(item, known.get(k), full=full) for k, item in value.items()}
    if isinstance(value, bytes):
        return (not full and _summary(value)) or {"base64": base64.b64encode(value).decode()}
    if value is None or isinstance(value, str):
        return value
    if isinstance(feature, Audio) and not full and _is_one_sound(value, feature):
        return _sound("samples", len(value), (*value.shape, 1)[1], feature.sample_rate)
    may_hold_sounds = feature is not None and feature.has_media and not full
    if (
        isinstance(value, list | Ragged)
        or value.dtype == object
        or (may_hold_sounds and value.ndim)
    ):
        inner = feature.feature if isinstance(feature, Sequence) else feature
        return [example_as_json(item, inner, full=full) for item in value]
    return _numbers(np.asarray(value))


def _is_one_sound(value: Any, audio: Audio) -> bool:
    is_numbers = isinstance(value, np.ndarray) and value.dtype != object
    return is_numbers and value.ndim == len(audio.shape)


def _numbers(array: Any) -> Any:
    if array.dtype.kind in "biu":
        return array.tolist()
    if array.dtype.kind == "c":
        return {"real": _numbers(array.real), "imag": _numbers(array.imag)}
    if array.dtype != np.float64:
        # The shortest digits that give the same number: 0.1, and not 0.10000000149011612.
        array = array.astype(np.float32).astype(str).astype(np.float64)
    if np.isfinite(array).all():
        return array.tolist()
    return (
        np.array([_float(x) for x in array.ravel().tolist()], object).reshape(array.shape).tolist()
    )


def _float(number: float) -> float | str:
    return number if math.isfinite(number) else json.dumps(number)


def _summary(data: bytes) -> dict[str, Any] | None:
    if image := image_header(data):
        return {"image": image.format, "shape": list(image.shape), "bytes": len(data)}
    if sound := audio_header(data):
        summary = _sound(sound.format, sound.length, sound.channels, sound.sample_rate)
        return summary | {"bytes": len(data)}
    return None


def _sound(form: str, length: int | None, channels: int, rate: int | None) -> dict[str, Any]:
    return {"audio": form, "length": length, "channels": channels, "sample_rate": rate}


def record_as_json(record: bytes, *, full: bool) -> dict[str, Any]:
    """A record with each key's kind and values, or as base64 if it is not an Example."""
    message = protos.parse("SequenceExample", record)
    if message is None or protos.is_foreign(message):
        return {"base64": base64.b64encode(record).decode()}
    context, lists = message.features.feature, message.feature_lists.feature_list
    features = {key: _stored(context[key], full) for key in sorted(context)}
    if not lists:
        return {"features": features}
    steps = {key: [_stored(step, full) for step in lists[key].feature] for key in sorted(lists)}
    return {"context": features, "feature_lists": steps}


def _stored(feature: Any, full: bool) -> dict[str, Any]:
    kind = feature.WhichOneof("kind")
    if kind is None:
        return {}
    values = getattr(feature, kind).value
    if kind == "bytes_list":
        return {kind: [_text_or_bytes(value, full) for value in values]}
    return {kind: _numbers(np.array(values, np.float32 if kind == "float_list" else np.int64))}


def _text_or_bytes(value: bytes, full: bool) -> Any:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return example_as_json(value, None, full=full)
