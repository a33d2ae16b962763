"""Sounds."""

from __future__ import annotations

from typing import Any, ClassVar, Unpack

import numpy as np
import pyarrow as pa

from ...records.arguments import as_count, as_flag
from ...records.errors import SchemaError
from ..columns.types import Column, dense
from ..connector import FeatureConnector
from ..connector_options import CommonOptions
from ..connectors.tensor import Encoding, Scalar, Tensor, as_encoding
from ..elements import AudioSignal, AxisType, ElementType, as_axes
from ..inputs.check_level import warn_once
from ..inputs.tensors import is_data_and_shape
from ..inputs.values import Values
from ..registry import register
from ..schema.dtypes import Shape, as_dtype, as_shape, dtype_name, fits, is_float
from .base import Media, as_switch
from .codecs import samples as sound
from .codecs.audio_file import AudioFile, check_samples, sniff_audio
from .codecs.samples import Samples
from .codecs.wav import encode_wav
from .file_input import as_file
from .tf.decode_wav import afforded, decode_wav

MAX_SAMPLES = 2**28

# By each name that people use, the format as `sniff_audio` gives it.
_FORMATS = {name: name for name in ("wav", "flac", "ogg", "mp3")} | {
    "wave": "wav",
    "oga": "ogg",
    "opus": "ogg",
    "vorbis": "ogg",
}


@register
class Audio(Media):
    """A sound, read as samples of shape (length,) or (length, channels).

    Takes a WAV, FLAC, OGG or MP3 file as a path, bytes or a file object. It also takes an array,
    `(array, rate)`, or a dict with "array" and "sampling_rate". An array keeps its values. A file
    gives floats in [-1, 1] for a float dtype, and its own integers for an integer dtype.

    >>> audio = Audio(dtype="float32", sample_rate=8000, lazy_decode=True)
    >>> audio.to_array(audio.encode_example(([0.5, -0.25], 8000)))
    array([ 0.5 , -0.25], dtype=float32)

    Args:
        file_format: A note of the source files' format. Their content decides how they are read,
            and a write warns if it stores a file in another.
        shape: (length,) for one channel, or (length, channels), with None for a size that varies.
        dtype: An integer or float dtype.
        sample_rate: The rate in Hz. A sound at another rate is an error, unless `resample` is set.
        encoding: How the samples are stored, as for a `Tensor`.
        lazy_decode: Store a WAV file and decode it on reading. A file in another format is
            stored as WAV whatever `file_format` says, since TensorFlow decodes nothing else.
        decode: If False, every valid file is stored unchanged and readers return its bytes.
            It needs `lazy_decode`.
        normalize: If False, a file gives its integers even for a float dtype, as in TFDS.
        resample: Convert a sound at another rate to `sample_rate`.
        mix_down: Average several channels into the one that is declared.
        max_samples: A file with more, in all channels together, is refused before it is decoded.

    Attributes:
        storage: The `Tensor` of samples, or with `lazy_decode` a `Scalar` of bytes.
    """

    storage: Tensor
    _default_shape: ClassVar[Shape] = (None,)
    _default_dtype = np.int64

    def __init__(
        self,
        *,
        file_format: str | None = None,
        shape: Any = (None,),
        dtype: Any = np.int64,
        sample_rate: int | None = None,
        encoding: str | Encoding | None = None,
        lazy_decode: bool = False,
        decode: bool = True,
        normalize: bool = True,
        resample: bool = False,
        mix_down: bool = False,
        max_samples: int = MAX_SAMPLES,
        **common: Unpack[CommonOptions],
    ) -> None:
        shape, dtype = as_shape(shape), as_dtype(dtype)
        self.file_format = file_format
        self.sample_rate = (
            None if sample_rate is None else as_count("sample_rate", sample_rate, 1, SchemaError)
        )
        self.lazy_decode = as_flag("lazy_decode", lazy_decode, SchemaError)
        self.normalize = as_switch("normalize", normalize)
        self.resample = as_flag("resample", resample, SchemaError)
        self.mix_down = as_flag("mix_down", mix_down, SchemaError)
        self.max_samples = as_count("max_samples", max_samples, 1, SchemaError)
        self._check_declaration(shape, dtype, as_switch("decode", decode))
        if not lazy_decode:
            self.storage = Tensor(shape=shape, dtype=dtype, encoding=encoding)
        elif encoding is None or as_encoding(encoding) is Encoding.NONE:
            self.storage = Scalar(bytes)
        else:
            raise SchemaError("lazy_decode stores a file, which takes no encoding")
        self.encoding = self.storage.encoding
        super().__init__(shape, dtype, decode, **common)
        rate = self.element and self.element.type_parameters.get("freq")
        if rate and self.sample_rate and rate != self.sample_rate:
            # Stored schemas may hold both, so this cannot be refused.
            warn_once(f"element says {rate} Hz, but the sounds have sample_rate={self.sample_rate}")

    def _check_declaration(self, shape: Shape, dtype: np.dtype[Any], decode: bool) -> None:
        if len(shape) not in (1, 2) or 0 in shape:
            raise SchemaError(f"a sound's shape is (length,) or (length, channels), not {shape}")
        if dtype.kind not in "iu" and not is_float(dtype):
            raise SchemaError(f"samples are integers or floats, not {dtype_name(dtype)}")
        if not isinstance(self.file_format, str | None):
            raise SchemaError(f"file_format is a name such as 'wav', not {self.file_format!r}")
        if self.resample and self.sample_rate is None:
            raise SchemaError("resample=True needs a sample_rate")
        if self.mix_down and shape[1:] not in ((), (1,)):
            raise SchemaError(f"mix_down=True needs a shape with one channel, not {shape}")
        if not decode and not self.lazy_decode:
            raise SchemaError("decode=False needs lazy_decode=True, or no file is stored")

    def options(self) -> dict[str, Any]:
        options = super().options()
        if "encoding" not in self.storage.options():
            options.pop("encoding", None)
        return options

    def _implied_element(self) -> ElementType | None:
        return AudioSignal(self.sample_rate) if self.decode else None

    def _implied_axes(self) -> tuple[AxisType, ...] | None:
        return as_axes(["time", "channel"][: len(self.shape)]) if self.decode else None

    def undecoded(self) -> FeatureConnector:
        return super().undecoded() if self.lazy_decode else self

    @property
    def _is_normalized(self) -> bool:
        return self.normalize and is_float(self.decoded_dtype)

    # Writing.

    def encode_column(self, values: Values) -> Values:
        is_known = not self.file_format or self.file_format.lower().lstrip(".") in _FORMATS
        if not (is_known or self.lazy_decode or self._lenient):
            # Stored schemas hold any name, so the constructor cannot refuse one.
            warn_once(
                f"file_format is {self.file_format!r}, which has no effect: a sound's file must "
                "be 'wav', 'flac', 'ogg' or 'mp3'"
            )
        # Arrow's lists of numbers need no look at each row.
        is_lists = isinstance(values, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)
        is_plain = type(self).encode_example is Audio.encode_example
        is_tensors = self.decoded_shape == (None, None) and is_data_and_shape(values)
        if (is_lists or is_tensors) and is_plain and not (self.lazy_decode or self.mix_down):
            return values
        return super().encode_column(values)

    def encode_example(self, value: Any) -> Any:
        stored = self._stored_value(value)
        if self.file_format and self.lazy_decode:
            format = sniff_audio(stored)
            if format != _FORMATS.get(self.file_format.lower().lstrip(".")):
                warn_once(
                    f"a sound is stored as {str(format).upper()}, though file_format is "
                    f"{self.file_format!r}: lazy_decode stores WAV, which TensorFlow decodes, and "
                    "only with decode=False keeps a file in the format that it has"
                )
        return stored

    def _stored_value(self, value: Any) -> Any:
        if (source := as_file(value)) is None:
            return self._stored_array(*sound.array_and_rate(value, self.decoded_dtype))
        with source as data:
            file = AudioFile(data)
            header = file.header
            in_own_scale = self.normalize and self.decode and not self._lenient
            if header.is_float and in_own_scale and not self._is_normalized:
                raise ValueError(
                    f"the file holds a float waveform, which {self.decoded_dtype} cannot; "
                    "declare the feature with dtype='float32'"
                )
            samples = self._samples_of(file)
            unchanged = self.sample_rate in (None, header.sample_rate) and (
                header.channels == samples.shape[1]
            )
            if self.lazy_decode and unchanged and (not self.decode or self._reads_alike(file)):
                return data
            return self._stored(samples, self.sample_rate or header.sample_rate)

    def _reads_alike(self, file: AudioFile) -> bool:
        """TFDS, which reads integers only, fills the low byte of 24-bit samples with their sign."""
        if file.wav is None or not (file.wav.is_plain and file.wav.is_tidy):
            return False
        return self._is_normalized or not (file.header.is_float or file.header.depth == 24)

    def _stored_array(self, array: Samples, rate: int | None) -> Any:
        if not array.size and array.ndim == 1:
            array = array.reshape(0, (*self.decoded_shape, 1)[1] or 1)
        if array.ndim > 2:
            raise ValueError(f"expected shape {self.decoded_shape}, found shape {array.shape}")
        if self.mix_down and array.ndim == 2 and 0 < len(array) <= 8 < array.shape[1]:
            raise ValueError(
                f"expected shape (length, channels), found shape {array.shape}; transpose it"
            )
        if self._is_normalized and array.dtype.kind in "iu" and array.itemsize <= 4:
            warn_once(
                "an array of integers in a float Audio keeps its values, while files are scaled "
                "to [-1, 1]; divide it by its full range (32768 for int16) to match them"
            )
        samples = sound.exactly(array if array.ndim == 2 else array[:, None], self.decoded_dtype)
        return self._stored(self._conformed(samples, rate), self.sample_rate or rate)

    def _stored(self, samples: Samples, rate: int | None) -> Any:
        if not self.lazy_decode:
            return self._shaped(samples)
        if rate is None:
            raise ValueError("a WAV file needs a rate; declare sample_rate, or pass (array, rate)")
        check_samples(len(samples), samples.shape[1], self.max_samples)
        return encode_wav(sound.for_wav(samples, self._is_normalized), rate)

    def _samples_of(self, file: AudioFile) -> Samples:
        """A file's samples in the declared scale, rate, channels and dtype."""
        samples = file.decode(self.max_samples)
        if self._is_normalized:
            samples = sound.normalized(samples, self.decoded_dtype)
        elif samples.dtype.kind == "f":
            # TFDS's ranges: 32 bits for a float file, and 16 for a lossy one.
            samples = sound.quantized(samples, np.int32 if file.header.is_float else np.int16)
        return sound.exactly(self._conformed(samples, file.header.sample_rate), self.decoded_dtype)

    def _conformed(self, samples: Samples, rate: int | None) -> Samples:
        length, channels = samples.shape
        if channels > 1 and self.mix_down:
            samples = sound.mixed_down(samples)
        elif channels > 1 and self.decoded_shape[1:] in ((), (1,)):
            raise ValueError(
                f"expected one channel, found {channels} (shape {samples.shape}); declare "
                f"shape=(None, {channels}) to keep them, or mix_down=True to average them"
            )
        if rate is not None and self.sample_rate is not None and rate != self.sample_rate:
            if not self.resample:
                raise ValueError(
                    f"expected a sample rate of {self.sample_rate} Hz, found {rate} Hz; "
                    "declare resample=True to convert it"
                )
            check_samples(length * self.sample_rate // rate, samples.shape[1], self.max_samples)
            samples = sound.resampled(samples, rate, self.sample_rate)
        if not fits(found := self._shaped(samples).shape, self.decoded_shape):
            raise ValueError(f"expected shape {self.decoded_shape}, found shape {found}")
        return samples

    def _shaped(self, samples: Samples) -> Samples:
        return samples[:, 0] if len(self.decoded_shape) == 1 else samples

    # Reading.

    def _to_array(self, data: bytes, thorough: bool = False) -> Samples:
        return self._shaped(self._samples_of(AudioFile(data))).copy()

    def _decoded_bytes(self, data: bytes) -> int:
        try:
            file = AudioFile(data)
            header, length = file.header, file.header.length
            if length is None:
                length = len(file.decode(self.max_samples))
            check_samples(length, header.channels, self.max_samples)
        except ValueError:
            return 0
        if self.resample and self.sample_rate:
            length = length * self.sample_rate // header.sample_rate
        return length * (1 if self.mix_down else header.channels) * self.decoded_dtype.itemsize

    @property
    def _decodes(self) -> bool:
        return self.lazy_decode and self.decode

    def decode_example_np(self, stored: Any) -> Any:
        return self.to_array(stored) if self._decodes else stored

    def decode_example(self, stored: Any) -> Any:
        return decode_wav(stored, self, self._is_normalized) if self._decodes else stored

    def decode_column(self, stored: Column) -> Column:
        if self._decodes:
            self._afford(dense(stored))
        return super().decode_column(stored) if self._needs("decode_example_np") else stored

    def decode_column_tf(self, stored: Column) -> Column:
        if self._decodes:
            stored = afforded(stored, self)
        return super().decode_column_tf(stored) if self._needs("decode_example") else stored

    def _needs(self, method: str) -> bool:
        """Whether rows must go through `method`: to decode files, or for a subclass's sake."""
        is_own = getattr(type(self), method) is not getattr(Audio, method)
        return self.decode and (self.lazy_decode or is_own)
