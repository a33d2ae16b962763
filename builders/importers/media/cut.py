"""Cutting stretches out of long recordings, none of which is read whole for each."""

from __future__ import annotations

import contextlib
import io
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from typing import Any

from ....features.media import AudioHeader
from ....features.media.audio import MAX_SAMPLES
from ....features.media.codecs.audio_file import check_samples
from ....features.media.codecs.wav import encode_wav
from ....features.media.file_input import SourceFile, as_file

# By libsndfile's name for a codec, the bits in a sample. The rest, such as ADPCM, give 16.
_DEPTHS = {"PCM_24": 24, "PCM_32": 32, "FLOAT": 32, "DOUBLE": 64}
_DTYPES = {"PCM_24": "int32", "PCM_32": "int32", "FLOAT": "float32", "DOUBLE": "float64"}
_MOST_DECODED_BYTES = 4 << 30
_BLOCK = 1 << 16


def _is_lossy(file: Any) -> bool:
    return bool(file.subtype in ("VORBIS", "OPUS") or file.subtype.startswith("MPEG"))


def _length_of(file: Any) -> int | None:
    """A FLAC file that was written to a pipe does not know its length."""
    return int(file.frames) if file.frames < 2**62 else None


@contextlib.contextmanager
def _libsndfile() -> Iterator[Any]:
    """The library, loaded at first use. Its complaints become `ValueError`s."""
    import soundfile

    try:
        yield soundfile
    except soundfile.LibsndfileError as error:
        raise ValueError(f"the file is damaged: {error.error_string}") from None


def _opened(file: Any, *options: Any, **named: Any) -> Any:
    with _libsndfile() as soundfile:
        file = os.fsencode(file) if isinstance(file, str) else file
        return soundfile.SoundFile(file, *options, **named)


def recording_header(path: str) -> AudioHeader | None:
    """Describes a recording without reading it through. None if it is absent or is no sound."""
    with contextlib.suppress(ValueError), _opened(path) as file:
        depth = None if _is_lossy(file) else _DEPTHS.get(file.subtype, 16)
        is_float = file.subtype in ("FLOAT", "DOUBLE")
        format, length = file.format.lower(), _length_of(file)
        return AudioHeader(format, file.samplerate, file.channels, length, depth, is_float)
    return None


class Cutter:
    """Makes the file of a stretch, with exactly the samples that its recording decodes to.

    Seeking in a lossy file gives slightly other samples than reading up to there. So such a file
    is decoded once, into a temporary one, and the stretches are cut from that.

    Args:
        keeps_flac: Whether a stretch of a FLAC file is FLAC too. Any other is WAV.
    """

    def __init__(self, keeps_flac: bool) -> None:
        self._keeps_flac = keeps_flac
        self._lock = threading.Lock()
        self._folder: str | None = None
        self._copies: dict[str, str] = {}  # The last one was used last.

    def __reduce__(self) -> tuple[Any, ...]:
        return Cutter, (self._keeps_flac,)

    def __call__(self, stretch: dict[str, Any]) -> SourceFile | None:
        """Takes a `recording`, with its `first` sample, the `stop` after its last, and a `channel`.

        With no `first` it is the whole file, and with no `stop` all the rest.
        """
        path, first, stop, channel = map(stretch.get, ("recording", "first", "stop", "channel"))
        if path is None or first is None:
            return as_file(path)
        try:
            with _libsndfile(), self._seekable(path) as file:
                stop = file.frames if stop is None else stop
                return SourceFile(self._cut(file, first, stop, channel), path)
        except ValueError as error:
            return SourceFile(name=path, problem=str(error))

    def _cut(self, file: Any, first: int, stop: int, channel: int | None) -> bytes:
        rate = file.samplerate
        check_samples(stop - first, file.channels, MAX_SAMPLES)
        file.seek(min(first, file.frames))
        samples = file.read(max(stop - first, 0), _DTYPES.get(file.subtype, "int16"), True)
        if not len(samples) or len(samples) < stop - first:
            raise ValueError(
                f"the recording lasts {file.frames / rate:g} seconds, and has no stretch from "
                f"{first / rate:g} to {stop / rate:g}"
            )
        if channel is not None:
            if channel >= file.channels:
                raise ValueError(f"the recording has no channel {channel}, counted from 0")
            samples = samples[:, channel : channel + 1]
        if not (self._keeps_flac and file.format == "FLAC"):
            return encode_wav(samples, rate)
        flac = io.BytesIO()
        with _opened(flac, "w", rate, samples.shape[1], file.subtype, format="FLAC") as out:
            out.write(samples)
        return flac.getvalue()

    @contextlib.contextmanager
    def _seekable(self, path: str) -> Iterator[Any]:
        with self._lock:
            file = _opened(self._copies.get(path, path))
            if _is_lossy(file) or not file.seekable() or _length_of(file) is None:
                with file:
                    self._copies[path] = self._decoded(file)
                file = _opened(self._copies[path])
            if path in self._copies:
                self._copies[path] = self._copies.pop(path)
        with file:
            yield file

    def _decoded(self, file: Any) -> str:
        if self._folder is None:
            self._folder = tempfile.mkdtemp(prefix="recordloom-")
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        size = sum(map(os.path.getsize, self._copies.values()))
        while size > _MOST_DECODED_BYTES:
            oldest = self._copies.pop(next(iter(self._copies)))
            size -= os.path.getsize(oldest)
            os.remove(oldest)
        descriptor, path = tempfile.mkstemp(dir=self._folder)
        layout = (file.samplerate, file.channels, "FLOAT")
        with _opened(descriptor, "w", *layout, format="RF64") as copy:
            file.seekable = lambda: False  # Otherwise each read ends with a seek.
            while len(block := file.read(_BLOCK, "float32")):
                copy.write(block)
        return path
