"""Kaldi's speech features."""

from __future__ import annotations

import copy
import math
import numbers
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from ....features import Audio, FeatureConnector, Sequence, Tensor
from ....features.columns.types import Column, Lists, dense
from ....features.elements import AudioSignal, ElementType, MelSpectrogramType, MFCCSpectrogramType
from ....features.schema.dtypes import is_float
from ....records.arguments import as_count, as_flag
from ....records.errors import SchemaError, UsageError
from ...feature_paths import may_be_missing
from ..check_outputs import densified
from ..nesting import Nesting, as_lists
from ..ops import Ops
from ..requirements import Need
from ..transform import Given, Transform
from .filterbank import Filterbank, Framing, cepstral_matrix, floored_log

_FULL_SCALE = 32768.0
_LONGEST_FRAME = 1 << 16
_MOST_BINS = 1024
# The frames that are worked on together hold about so many samples, which stay in the cache.
_SAMPLES_AT_ONCE = 1 << 15


class _MelFeatures(Transform):
    """What `LogMel` and `MFCC` share: all up to the filters' energies."""

    _output: ClassVar[str]
    _element: ClassVar[ElementType]
    _width: int
    _nesting: Nesting
    _framing: Framing
    _filterbank: Filterbank
    _scale: float
    _frame_count: int | None

    def __init__(
        self,
        num_bins: int = 80,
        *,
        frame_length_ms: float = 25,
        frame_shift_ms: float = 10,
        low_freq: float = 20,
        high_freq: float = 0,
        snip_edges: bool = True,
        sample_rate: int | None = None,
        channel: int | None = None,
        inputs: Mapping[str, str] | None = None,
        outputs: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(inputs=inputs, outputs=outputs)
        self.num_bins = self._width = as_count("num_bins", num_bins, 1)
        if self.num_bins > _MOST_BINS:
            raise UsageError(f"num_bins may be {_MOST_BINS:,} at most, not {num_bins}")
        self.frame_length_ms = _as_number("frame_length_ms", frame_length_ms, least=0)
        self.frame_shift_ms = _as_number("frame_shift_ms", frame_shift_ms, least=0)
        self.low_freq = _as_number("low_freq", low_freq, least=0)
        self.high_freq = _as_number("high_freq", high_freq)
        self.snip_edges = as_flag("snip_edges", snip_edges)
        self.sample_rate = None if sample_rate is None else as_count("sample_rate", sample_rate, 1)
        self.channel = None if channel is None else as_count("channel", channel, 0)
        self.needs = {"audio": Need(dtype=(np.integer, np.floating), optional=True)}
        self.makes = {self._output: None}

    def bind(self, given: Given) -> Transform:
        bound = copy.copy(self)
        bound._nesting = Nesting(given["audio"], rank=1)
        sound = bound._nesting.item
        self._check_shape(sound)
        rate = self._rate_of(sound)
        bound._framing = framing = self._framing_at(rate)
        bound._filterbank = Filterbank(self.num_bins, framing.length, rate, *self._band_at(rate))
        holds_integers = isinstance(sound, Audio) and not sound.normalize
        bound._scale = _FULL_SCALE if is_float(sound.dtype) and not holds_integers else 1.0
        length = sound.shape[0]
        bound._frame_count = count = None if length is None else framing.count(length)
        if count is not None and count < 1:
            raise SchemaError(f"the sounds have {length} samples, too few for one frame")
        frames = Tensor(
            shape=(count, self._width), dtype=np.float32, element=self._element, axes=("t", "d")
        )
        bound.makes = {self._output: bound._nesting.around(frames)}
        return bound

    def _check_shape(self, sound: FeatureConnector) -> None:
        shape = sound.shape
        if len(shape) not in (1, 2) or None in shape[1:]:
            raise SchemaError(
                f"expected shape (length,), or (length, channels) with fixed channels, not {shape}"
            )
        if isinstance(sound, Sequence) and may_be_missing(sound.feature):
            raise SchemaError("expected whole sounds, found optional samples")
        channels = math.prod(filter(None, shape[1:]))
        if self.channel is None and channels > 1:
            raise SchemaError(
                f"the sounds have {channels} channels; choose one with channel=, "
                "or store their average with Audio(mix_down=True)"
            )
        if (self.channel or 0) >= channels:
            raise SchemaError(f"channel must be below {channels}, not {self.channel}")

    def _rate_of(self, sound: FeatureConnector) -> float:
        element = sound.element
        if element is not None and not isinstance(element, AudioSignal):
            raise SchemaError(f"expected AudioSignal, found {element.describe()}")
        declared = sound.sample_rate if isinstance(sound, Audio) else None
        declared = declared or (element.type_parameters.get("freq") if element else None)
        if declared and self.sample_rate not in (None, declared):
            raise SchemaError(
                f"sample_rate is {self.sample_rate}, but the sounds are at {declared} Hz, "
                "and nothing is resampled here"
            )
        if not (rate := declared or self.sample_rate):
            raise SchemaError("the feature declares no sample rate; give it with sample_rate=")
        return float(rate)

    def _framing_at(self, rate: float) -> Framing:
        length, shift = (
            int(rate * ms / 1000) for ms in (self.frame_length_ms, self.frame_shift_ms)
        )
        if not (2 <= length <= _LONGEST_FRAME and 1 <= shift <= _LONGEST_FRAME):
            raise SchemaError(
                f"at {rate:g} Hz, frame_length_ms and frame_shift_ms are {length} and {shift} "
                f"samples; they must be at least 2 and 1, and at most {_LONGEST_FRAME:,}"
            )
        return Framing(length, shift, self.snip_edges)

    def _band_at(self, rate: float) -> tuple[float, float]:
        high = self.high_freq if self.high_freq > 0 else rate / 2 + self.high_freq
        if not self.low_freq < high <= rate / 2:
            raise SchemaError(
                f"low_freq and high_freq must rise within half the sample rate, {rate / 2:g} Hz; "
                f"found {self.low_freq:g} and {high:g} Hz"
            )
        return self.low_freq, high

    def apply(self, columns: Mapping[str, Column], ops: Ops) -> Mapping[str, Column]:
        made = self._nesting.map(lambda sounds: self._of_sounds(sounds, ops), columns["audio"], ops)
        return {self._output: made}

    def _of_sounds(self, column: Column, ops: Ops) -> Column:
        sounds = as_lists(column, ops)
        samples = dense(densified(sounds.values, ops))
        if len(samples.shape) > 1:
            samples = samples[:, self.channel or 0]
        counts = ops.maximum(self._framing.count(ops.backend.lengths(sounds.offsets)), 0)
        offsets = ops.offsets_of(counts)
        counts = ops._within_limit(counts, offsets[-1], 4 * self._width)
        samples, starts = self._framing.locate(Lists(samples, sounds.offsets), counts, ops)
        length = self._framing.length
        size = max(_SAMPLES_AT_ONCE // length, 1)

        def block(number: Any) -> Any:
            frames = ops.backend.windows(samples, starts[number * size :][:size], length)
            # In float32, the readers' different Fourier transforms would show in the quiet bins.
            frames = ops.cast(frames, np.float64) * self._scale
            frames = frames - ops.np.mean(frames, axis=1, keepdims=True)
            return ops.cast(self._of_frames(frames, ops), np.float32)

        blocks = ops._stack(block, -(-offsets[-1] // size), (None, self._width), np.float32)
        assert isinstance(blocks, Lists)
        return Lists(blocks.values, offsets, self._frame_count)

    def _of_frames(self, frames: Any, ops: Ops) -> Any:
        return self._filterbank.log_energies(frames, ops)


class LogMel(_MelFeatures):
    """Log energies of mel filters, as Kaldi's `compute-fbank-feats` gives them without dither.

    Reads `audio`, and makes `log_mel`: float32, of shape `[time, num_bins]`. Integer samples count
    as they are, and floats in [-1, 1] as 16-bit samples.

    >>> LogMel(40, inputs={"audio": "speech"}).num_bins
    40

    Args:
        num_bins: The number of filters.
        frame_length_ms: The length of a frame.
        frame_shift_ms: The time from one frame to the next.
        low_freq: Where the first filter starts, in Hz.
        high_freq: Where the last one ends. Zero or less counts back from half the sample rate.
        snip_edges: Make only the frames that fit in the sound, so that a very short one has none.
            If False, there is one for each shift, and the sound is reflected at its ends.
        sample_rate: The rate in Hz, for a feature that declares none.
        channel: The channel to use, of sounds that have several.
    """

    _output, _element = "log_mel", MelSpectrogramType()


class MFCC(_MelFeatures):
    """Mel-frequency cepstral coefficients, as Kaldi's `compute-mfcc-feats` gives without dither.

    Reads `audio`, and makes `mfccs`: float32, of shape `[time, num_ceps]`. The arguments that are
    not listed are those of `LogMel`.

    >>> MFCC(40, num_bins=40, high_freq=-400, use_energy=False).num_ceps
    40

    Args:
        num_ceps: The number of coefficients, which is at most `num_bins`.
        use_energy: Replace the first coefficient with the logarithm of the frame's energy.
    """

    _output, _element = "mfccs", MFCCSpectrogramType()

    def __init__(
        self,
        num_ceps: int = 13,
        *,
        num_bins: int = 23,
        use_energy: bool = True,
        frame_length_ms: float = 25,
        frame_shift_ms: float = 10,
        low_freq: float = 20,
        high_freq: float = 0,
        snip_edges: bool = True,
        sample_rate: int | None = None,
        channel: int | None = None,
        inputs: Mapping[str, str] | None = None,
        outputs: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(
            num_bins,
            frame_length_ms=frame_length_ms,
            frame_shift_ms=frame_shift_ms,
            low_freq=low_freq,
            high_freq=high_freq,
            snip_edges=snip_edges,
            sample_rate=sample_rate,
            channel=channel,
            inputs=inputs,
            outputs=outputs,
        )
        self.num_ceps = self._width = as_count("num_ceps", num_ceps, 1)
        if self.num_ceps > self.num_bins:
            raise UsageError(f"num_ceps={num_ceps} needs as many filters, but num_bins={num_bins}")
        self.use_energy = as_flag("use_energy", use_energy)
        self._matrix = cepstral_matrix(self.num_bins, self.num_ceps)

    def _of_frames(self, frames: Any, ops: Ops) -> Any:
        cepstra = ops.backend.weighted(super()._of_frames(frames, ops), self._matrix)
        if not self.use_energy:
            return cepstra
        energy = floored_log(ops.np.sum(frames * frames, axis=1, keepdims=True), ops)
        return ops.concat([energy, cepstra[:, 1:]], 1)


def _as_number(name: str, value: Any, least: float = -math.inf) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not math.isfinite(value) or value < least:
        bound = f" from {least} up" if math.isfinite(least) else ""
        raise UsageError(f"{name} must be a number{bound}, not {value!r:.80}")
    return float(value)
