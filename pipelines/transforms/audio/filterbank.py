"""Kaldi's frames, window, mel filters and cepstral matrix."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....features.columns.types import Lists
from ....records.errors import SchemaError
from ..ops import Ops

_PREEMPHASIS = 0.97
_POVEY_EXPONENT = 0.85
_LIFTER = 22
_ENERGY_FLOOR = np.array(np.finfo(np.float32).eps, np.float64)


@dataclass(frozen=True)
class Framing:
    """Frames of `length` samples, one every `shift`."""

    length: int
    shift: int
    snip_edges: bool

    def count(self, samples: Any) -> Any:
        """The number of frames in so many samples, or a negative number for none."""
        if self.snip_edges:
            return (samples - self.length) // self.shift + 1
        return (samples + self.shift // 2) // self.shift

    def locate(self, sounds: Lists, counts: Any, ops: Ops) -> tuple[Any, Any]:
        """A vector of samples, and where each frame starts in it."""
        samples, offsets = sounds.values, sounds.offsets
        if not self.snip_edges:
            samples, offsets = self._mirrored(sounds, counts, ops)
        sound, frame = _places(counts, ops)
        return samples, ops.take(offsets, sound) + frame * self.shift

    def _mirrored(self, sounds: Lists, counts: Any, ops: Ops) -> tuple[Any, Any]:
        """Each sound, reflected at both ends as far as its frames reach."""
        reach = ((counts - 1) * self.shift + self.length) * ops.cast(counts > 0, np.int64)
        sound, place = _places(reach, ops)
        period = ops.take(2 * ops.backend.lengths(sounds.offsets), sound)
        place = (place + (self.shift // 2 - self.length // 2)) % period
        place = ops.backend.library.minimum(place, period - 1 - place)
        samples = ops.take(sounds.values, ops.take(sounds.offsets, sound) + place)
        return samples, ops.offsets_of(reach)


class Filterbank:
    """Triangular filters, evenly spaced on the mel scale from `low` to `high` Hz."""

    def __init__(self, bins: int, frame_length: int, rate: float, low: float, high: float) -> None:
        self._fft_size = 1 << (frame_length - 1).bit_length()
        # The window starts with a zero, so the first sample, which has no predecessor, is left out.
        self._window = np.hanning(frame_length)[1:] ** _POVEY_EXPONENT
        mels = _mel(np.fft.rfftfreq(self._fft_size, 1 / rate))
        corners, step = np.linspace(_mel(low), _mel(high), bins + 2, retstep=True)
        self._weights = np.maximum(1 - abs(mels[:, None] - corners[1:-1]) / step, 0)
        if not self._weights.any(axis=0).all():
            raise SchemaError(
                f"num_bins={bins} leaves a filter with no frequency, in frames of {frame_length} "
                "samples; use fewer bins, a higher low_freq or longer frames"
            )

    def log_energies(self, frames: Any, ops: Ops) -> Any:
        """The logarithm of the energy that each filter passes of each frame."""
        emphasized = frames[:, 1:] - _PREEMPHASIS * frames[:, :-1]
        power = ops.backend.power_spectra(emphasized * ops.constant(self._window), self._fft_size)
        return floored_log(ops.backend.weighted(power, self._weights), ops)


def floored_log(energies: Any, ops: Ops) -> Any:
    """A logarithm that is finite for silence."""
    return ops.np.log(ops.maximum(energies, ops.constant(_ENERGY_FLOOR)))


def cepstral_matrix(bins: int, count: int) -> NDArray[np.float64]:
    """The first `count` columns of the orthonormal cosine transform, liftered."""
    orders = np.arange(count)
    cosines = np.cos(np.pi / bins * np.outer(np.arange(bins) + 0.5, orders))
    norms = np.sqrt(np.where(orders, 2, 1) / bins)
    matrix: NDArray[np.float64] = cosines * norms
    return matrix * (1 + _LIFTER / 2 * np.sin(np.pi * orders / _LIFTER))


def _mel(hertz: Any) -> Any:
    return 1127 * np.log1p(hertz / 700)


def _places(lengths: Any, ops: Ops) -> tuple[Any, Any]:
    """For each item in lists of these lengths, its list and its position there."""
    offsets = ops.offsets_of(lengths)
    rows = ops.rows_of(offsets)
    return rows, ops.arange(offsets[-1]) - ops.take(offsets, rows)
