"""Sounds as arrays of shape (length, channels): their scale, rate and number of channels."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....records.errors import ExampleError
from ...inputs.scalars import cast_exactly, unwrap
from ...inputs.values import describe
from ...schema.dtypes import is_float
from ..base import array_of

Samples = NDArray[Any]

_RATE_KEYS = ("sampling_rate", "sample_rate")


def array_and_rate(value: Any, dtype: np.dtype[Any]) -> tuple[Samples, int | None]:
    """A user's samples, and their rate if they came with one."""
    rate: Any = None
    if isinstance(value, Mapping) and "array" in value:
        value, rate = value["array"], _rate_in(value)
    elif isinstance(value, tuple | list) and len(value) == 2:
        # soundfile and librosa put the rate last, and SciPy puts it first.
        first, second = map(_is_number, value)
        if first != second:
            value, rate = value[::-1] if first else value
    rate = unwrap(rate)
    if rate is not None and not (_is_number(rate) and rate >= 1 and rate % 1 == 0):
        raise ValueError(f"a sample rate is a whole number from 1, found {describe(rate)}")
    try:
        array = array_of(value, dtype)
    except ExampleError:
        # A list of fractions goes on as an array of them does, to an error with advice.
        array = array_of(value, np.dtype(np.float64))
        if array is None or is_float(dtype) or np.array_equal(array, array.round()):
            raise
    if array is None or not (array.dtype.kind in "biu" or is_float(array.dtype)):
        raise ValueError(
            "expected a path, bytes, a file, an array of numbers, or an array with its sample "
            f"rate; found {describe(value)}"
        )
    return array, None if rate is None else int(rate)


def _rate_in(sound: Mapping[str, Any]) -> Any:
    for key in _RATE_KEYS:
        if sound.get(key) is not None:
            return sound[key]
    # The rate may stand under another name, and must not go unchecked.
    if others := [key for key in sound if key not in ("array", "path", "bytes", *_RATE_KEYS)]:
        raise ValueError(f"expected the keys 'array' and 'sampling_rate', found {others[0]!r}")
    return None


def _is_number(value: Any) -> bool:
    return isinstance(unwrap(value), numbers.Real)


def exactly(samples: Samples, dtype: Any) -> Samples:
    """The samples in `dtype`. Floats round; any other change is an error."""
    try:
        return cast_exactly(samples.reshape(-1), np.dtype(dtype)).reshape(samples.shape)
    except ExampleError as error:
        hint = "; declare a float waveform with dtype='float32'" if is_float(samples.dtype) else ""
        raise ValueError(f"the sample {error.reason}{hint}") from None


def normalized(samples: Samples, dtype: np.dtype[Any]) -> Samples:
    """Integers at their dtype's full range as floats in [-1, 1]."""
    if samples.dtype.kind == "f":
        return samples
    wide: Any = np.float64 if dtype == np.float64 else np.float32
    scaled: Samples = samples.astype(wide) * wide(2.0 ** (1 - 8 * samples.itemsize))
    return scaled


def quantized(samples: Samples, dtype: Any) -> Samples:
    """Floats in [-1, 1] as integers at the full range of `dtype`."""
    return rounded(samples.astype(np.float64) * -float(np.iinfo(dtype).min), dtype)


def rounded(samples: Samples, dtype: Any) -> Samples:
    """Computed samples in the dtype that they came from. A peak past its range is clipped."""
    if is_float(np.dtype(dtype)):
        return samples.astype(dtype)
    if not np.isfinite(samples).all():
        raise ValueError("the sound has samples that are not finite, which integers cannot hold")
    limits = np.iinfo(dtype)
    # The largest int64 rounds up as a float.
    return np.rint(samples).clip(limits.min, np.nextafter(limits.max + 1.0, 0)).astype(dtype)


def mixed_down(samples: Samples) -> Samples:
    """The mean of the channels."""
    return rounded(samples.mean(axis=1, dtype=np.float64, keepdims=True), samples.dtype)


def resampled(samples: Samples, rate: int, new_rate: int) -> Samples:
    """The same sound at another rate."""
    import soxr

    # Given integers, soxr would add random dither.
    return rounded(soxr.resample(samples.astype(np.float64), rate, new_rate), samples.dtype)


def for_wav(samples: Samples, is_normalized: bool) -> Samples:
    """The samples in the narrowest type that a WAV file gives back exactly."""
    if not is_normalized:
        narrow = samples.min(initial=0) >= -(2**15) and samples.max(initial=0) < 2**15
        return exactly(samples, np.int16 if narrow else np.int32)
    wide = samples.astype(np.float64 if samples.dtype == np.float64 else np.float32, copy=False)
    if np.isfinite(wide).all():
        integers = quantized(wide, np.int16)
        if np.array_equal(normalized(integers, wide.dtype), wide):
            return integers
    return wide
