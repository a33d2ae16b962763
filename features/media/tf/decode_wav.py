"""Decoding WAV files in a TensorFlow graph. `tf.audio.decode_wav` reads only 16-bit ones."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ...columns.allowance import decoding_allowance
from ...columns.backends import TENSORFLOW, after_check, import_tensorflow
from ...schema.dtypes import is_float
from ...tf.parse import tf_dtype
from ..codecs.wav import EXTENSIBLE, FLOAT, PLAIN_DTYPES, UNKNOWN_SIZE_FROM

if TYPE_CHECKING:
    from ..audio import Audio

_READ_IN_NUMPY = "read it with the NumPy reader, or write it again with Audio(lazy_decode=True)"
_HEADER_BYTES = 44


def decode_wav(file: Any, audio: Audio, is_normalized: bool) -> Any:
    """The samples of one file, as the NumPy reader gives them for the feature `audio`."""
    tf = import_tensorflow()
    is_wav = tf.strings.regex_full_match(tf.strings.substr(file, 0, 4), "RIFF")
    file = after_check(file, is_wav, [f"TensorFlow decodes only WAV audio; {_READ_IN_NUMPY}"])
    start = _chunk(file, b"data") + 8
    with tf.control_dependencies([start]):
        format = _chunk(file, b"fmt ") + 8
    codec, channels, rate, bits, inner_codec = (
        _number(file, format + at, size) for at, size in ((0, 2), (2, 2), (4, 4), (14, 2), (24, 2))
    )
    codec = tf.where(codec == EXTENSIBLE, inner_codec, codec)
    matches = tf.stack([(codec == kind) & (bits == depth) for kind, depth in PLAIN_DTYPES])
    reason = f"TensorFlow decodes only WAV files of plain integers or floats; {_READ_IN_NUMPY}"
    block = after_check(channels * bits // 8, tf.reduce_any(matches) & (channels > 0), [reason])
    raw = _sample_bytes(file, start, block)
    length = tf.cast(tf.strings.length(raw), tf.int64) // block
    for holds, reason in _requirements(audio, length, channels, rate):
        raw = after_check(raw, holds, [reason])

    def branch(kind: int, depth: int) -> Any:
        samples = tf.reshape(_samples(raw, kind, depth), [length, channels])
        return _converted(samples, audio, is_normalized)

    samples = tf.switch_case(
        tf.argmax(matches, output_type=tf.int32),
        [lambda kind=kind: branch(*kind) for kind in PLAIN_DTYPES],
    )
    shape = audio.decoded_shape
    return tf.ensure_shape(tf.reshape(samples, [-1]) if len(shape) == 1 else samples, shape)


def afforded(files: Any, audio: Audio) -> Any:
    """`files`, once their sizes show that their samples fit in a batch.

    The depth is read from its usual place. A file that has it elsewhere counts as 8 bits.
    """
    tf = import_tensorflow()
    head = tf.io.decode_raw(tf.strings.substr(files, 0, 36), tf.int16, fixed_length=36)
    head = tf.cast(head, tf.int64)
    is_usual = tf.cast(head[:, 6] == int.from_bytes(b"fm", "little"), tf.int64)
    step = tf.maximum(is_usual * head[:, 17] // 8 * (head[:, 11] if audio.mix_down else 1), 1)
    counts = tf.maximum(tf.cast(tf.strings.length(files), tf.int64) - _HEADER_BYTES, 0) // step
    return TENSORFLOW.afforded(files, decoding_allowance(), counts, audio.decoded_dtype.itemsize)


def _number(file: Any, at: Any, size: int) -> Any:
    """The little-endian number at a position, or 0 past the end."""
    tf = import_tensorflow()
    at = tf.minimum(at, tf.cast(tf.strings.length(file), tf.int64))
    digits = tf.strings.substr(file, at, tf.constant(size, tf.int64))
    return tf.cast(tf.io.decode_raw(digits, tf.int32, fixed_length=4)[0], tf.int64) % 2**32


def _chunk(file: Any, kind: bytes) -> Any:
    """Where the first chunk of a kind starts."""
    tf = import_tensorflow()
    last = tf.cast(tf.strings.length(file), tf.int64) - 8
    wanted = int.from_bytes(kind, "little")
    (at,) = tf.while_loop(
        lambda at: (at <= last) & (_number(file, at, 4) != wanted),
        lambda at: (at + 8 + (_number(file, at + 4, 4) + 1) // 2 * 2,),
        (tf.constant(12, tf.int64),),
    )
    return after_check(at, at <= last, ["the WAV file is damaged or cut short"])


def _sample_bytes(file: Any, start: Any, block: Any) -> Any:
    tf = import_tensorflow()
    end = tf.cast(tf.strings.length(file), tf.int64)
    size, claimed_end = _number(file, start - 4, 4), _number(file, tf.constant(4, tf.int64), 4) + 8
    is_open = (size >= UNKNOWN_SIZE_FROM) | (
        (size == 0) & ~((start < claimed_end) & (claimed_end <= end))
    )
    size = tf.where(is_open, end - start, size)
    size = after_check(size, start + size <= end, ["the WAV file is cut short"])
    return tf.strings.substr(file, start, size // block * block)


def _requirements(audio: Audio, length: Any, channels: Any, rate: Any) -> list[tuple[Any, str]]:
    shape = audio.decoded_shape
    needs = [(length * channels <= audio.max_samples, "the sound is longer than max_samples")]
    if audio.sample_rate is not None:
        reason = f"expected a sample rate of {audio.sample_rate} Hz; TensorFlow cannot resample"
        needs.append((rate == audio.sample_rate, reason))
    if (declared := (*shape, 1)[1]) is not None and not audio.mix_down:
        needs.append((channels == declared, f"the WAV file's channels do not fit shape {shape}"))
    return needs


def _samples(raw: Any, kind: int, depth: int) -> Any:
    """As `wav.read_samples`, but flat."""
    tf = import_tensorflow()
    if depth == 8:
        return tf.bitcast(tf.bitwise.bitwise_xor(tf.io.decode_raw(raw, tf.uint8), 0x80), tf.int8)
    if depth == 24:
        triples = tf.reshape(tf.io.decode_raw(raw, tf.uint8), [-1, 3])
        return tf.bitcast(tf.pad(triples, [[0, 0], [1, 0]]), tf.int32)
    return tf.io.decode_raw(raw, f"{'float' if kind == FLOAT else 'int'}{depth}")


def _converted(samples: Any, audio: Audio, is_normalized: bool) -> Any:
    """The steps of `Audio._samples_of`, in the same precision."""
    tf = import_tensorflow()
    dtype = tf_dtype(audio.decoded_dtype)
    if is_normalized and samples.dtype.is_integer:
        wide = tf.float64 if dtype == tf.float64 else tf.float32
        samples = tf.cast(samples, wide) * 2.0 ** (1 - 8 * samples.dtype.size)
    elif not is_normalized and samples.dtype.is_floating:
        samples = tf.debugging.check_numerics(samples, "the sound has samples that are not finite")
        scaled = tf.math.rint(tf.cast(samples, tf.float64) * 2.0**31)
        samples = tf.cast(tf.clip_by_value(scaled, -(2.0**31), 2.0**31 - 1), tf.int32)
    if audio.mix_down:
        mean = tf.reduce_mean(tf.cast(samples, tf.float64), axis=1, keepdims=True)
        samples = tf.cast(tf.math.rint(mean) if samples.dtype.is_integer else mean, samples.dtype)
    result = tf.cast(samples, dtype)
    if is_float(audio.decoded_dtype) or np.can_cast(samples.dtype.name, audio.decoded_dtype):
        return result
    wide = tf.cast(samples, tf.int64)
    fits = (wide >= dtype.min) & (wide <= min(dtype.max, 2**31))
    return after_check(result, fits, [f"a sample does not fit {dtype.name}"])
