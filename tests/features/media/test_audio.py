import io
import struct

import numpy as np
import pyarrow as pa
import pytest
import soundfile

import recordloom as rl
from recordloom import features as F
from recordloom.features import elements as E
from recordloom.features.media import audio_header, sniff_audio
from recordloom.testing import check_connector
from support import DATA, needs_data
from support.connectors import record_of, refusal
from support.media import (
    assert_same,
    foreign_record,
    read_back,
    read_numpy,
    read_tf,
    recorded,
    stored_bytes,
    tone,
)

PCM = (tone() * 32768).astype(np.int16)
WAV = recorded(PCM)
FLOATS = F.Audio(dtype="float32")
KINDS = [
    ("WAV", kind) for kind in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")
]
KINDS += [("WAVEX", "PCM_24"), ("FLAC", "PCM_S8"), ("FLAC", "PCM_16"), ("FLAC", "PCM_24")]
KINDS += [("OGG", "VORBIS"), ("OGG", "OPUS"), ("MP3", "MPEG_LAYER_III")]

lazily = pytest.mark.parametrize("lazy", [False, True])


@lazily
def test_audio_passes_the_harness(lazy):
    short = PCM[:9]
    cases = [(recorded(short), short), (short[:3], short[:3]), ([], short[:0])]
    feature = F.Audio(dtype="int16", sample_rate=8000, lazy_decode=lazy)
    check_connector(feature, cases, refused=[tone(), b"<html>", [70_000], 3], tensorflow=lazy)


@lazily
@pytest.mark.parametrize(("format", "subtype"), KINDS)
def test_files_give_floats_in_the_unit_range(format, subtype, lazy):
    file = recorded(tone(channels=2), 8000, format, subtype)
    feature = F.Audio(shape=(None, 2), dtype="float32", lazy_decode=lazy)
    expected = soundfile.read(io.BytesIO(file), dtype="float32")[0]
    assert_same(read_back(feature, file, [read_tf]), expected, 1e-6 * (format == "MP3"))
    assert 0.45 < expected.max() < 0.8


@lazily
@pytest.mark.parametrize(("format", "subtype"), KINDS)
def test_files_give_integers_in_the_range_that_tfds_does(format, subtype, lazy):
    file = recorded(tone(), 8000, format, subtype)
    is_float = subtype in ("FLOAT", "DOUBLE")
    bits = 8 if subtype.endswith("8") else 32 if is_float or subtype[-2:] in ("24", "32") else 16
    expected = np.rint(soundfile.read(io.BytesIO(file))[0] * 2 ** (bits - 1)).astype(np.int64)
    found = read_back(F.Audio(lazy_decode=lazy, normalize=not is_float), file)
    assert_same(found, expected, tolerance=format == "MP3")


def test_a_schema_from_tfds_keeps_its_scale(tmp_path):
    import tensorflow_datasets as tfds

    (tmp_path / "tone.wav").write_bytes(WAV)
    theirs = tfds.features.Audio(dtype=np.float32)
    found = read_back(F.from_tfds(theirs), tmp_path / "tone.wav")
    assert found.tolist() == theirs.encode_example(tmp_path / "tone.wav").tolist() == PCM.tolist()


@lazily
def test_a_float_waveform_does_not_become_zeros(lazy):
    feature = F.Audio(sample_rate=8000, lazy_decode=lazy)
    for value in (tone(), tone().tolist(), recorded(tone(), subtype="FLOAT")):
        assert "dtype='float32'" in refusal(feature, value)


def test_samples_do_not_wrap():
    assert "does not fit int16" in refusal(
        F.Audio(dtype="int16"), recorded(tone(), subtype="PCM_24")
    )


def test_integers_in_a_float_feature_are_kept_with_a_warning():
    with pytest.warns(rl.DataWarning, match="32768"):
        assert read_back(FLOATS, PCM, []).tolist() == PCM.tolist()


@lazily
def test_another_rate_is_refused_or_resampled(lazy):
    feature = F.Audio(dtype="float32", sample_rate=16_000, lazy_decode=lazy)
    samples = tone(44_100, 44_100)
    held = [recorded(samples, 44_100), (samples, 44_100), (44_100, samples)]
    for value in (*held, {"array": samples, "sampling_rate": 44_100, "path": "tone.wav"}):
        assert "16000 Hz, found 44100 Hz" in refusal(feature, value)
        found = read_back(feature.replace(resample=True), value, [read_tf])
        assert len(found) == 16_000
        np.testing.assert_allclose(found[200:-200], tone(16_000, 16_000)[200:-200], atol=1e-3)


def test_resampling_is_repeatable_and_does_not_wrap_at_full_scale():
    feature = F.Audio(dtype="int16", sample_rate=16_000, resample=True)
    square = recorded(np.repeat(np.array([32767, -32768], np.int16), 100))
    assert record_of(feature, square) == record_of(feature, square)
    found = read_back(feature, square, [])
    assert found[5:190].min() > 20_000
    assert found.max() == 32767


@lazily
def test_stereo_is_refused_or_mixed_down(lazy):
    stereo = np.array([[100, 300], [32767, 32767], [-4, 2]], np.int16)
    feature = F.Audio(sample_rate=8000, lazy_decode=lazy)
    for value in (recorded(stereo), stereo):
        assert "mix_down=True" in refusal(feature, value)
        assert read_back(feature.replace(mix_down=True), value).tolist() == [200, 32767, -1]
    assert "transpose" in refusal(feature.replace(mix_down=True), np.zeros((2, 500), np.int16))


@lazily
def test_the_declared_shape_is_checked(lazy):
    feature = F.Audio(shape=(4000, 1), lazy_decode=lazy)
    assert read_back(feature, WAV, [read_tf]).shape == (4000, 1)
    assert "found shape (3999, 1)" in refusal(feature, recorded(PCM[1:]))
    assert "found shape (4000, 1)" in refusal(feature.replace(shape=(None, 2)), WAV)
    any_channels = feature.replace(shape=(None, None))
    assert read_back(any_channels, recorded(tone(channels=3)), [read_tf]).shape == (4000, 3)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
@lazily
def test_float_arrays_come_back_exactly(dtype, lazy):
    feature = F.Audio(dtype=dtype, sample_rate=8000, lazy_decode=lazy)
    samples = (tone(50) * 3).astype(feature.dtype)
    assert_same(read_back(feature, samples, [read_tf]), samples)


def test_arrow_columns_and_encodings_give_the_same_samples():
    features = F.FeaturesDict({"x": F.Audio(encoding="zlib")})
    expected = features.encode_batch([{"x": WAV}])
    for column in (pa.array([PCM]), pa.array([{"array": PCM, "sampling_rate": 8000}]), PCM[None]):
        assert features.encode_batch({"x": column}) == expected


def test_lazy_audio_keeps_a_wav_file_and_transcodes_others():
    import tensorflow as tf

    feature, flac = F.Audio(lazy_decode=True, dtype="float32"), recorded(PCM, format="FLAC")
    assert stored_bytes(feature, WAV) == WAV
    assert_same(
        tf.audio.decode_wav(stored_bytes(feature, flac)).audio.numpy()[:, 0],
        PCM / np.float32(32768),
    )
    assert stored_bytes(feature.replace(decode=False), flac) == flac
    assert "needs a rate" in refusal(feature, tone())


def test_audio_that_is_stored_as_samples_has_no_bytes_to_return(tmp_path):
    features = {"eager": F.Audio(), "lazy": F.Audio(lazy_decode=True)}
    rl.write(tmp_path / "d", {"train": [{"eager": WAV, "lazy": WAV}]}, features=features)
    example = rl.load(tmp_path / "d", decode=False)[0]
    assert (example["eager"].tolist(), example["lazy"]) == (PCM.tolist(), WAV)


def test_values_are_taken_when_they_are_yielded(tmp_path):
    def examples():
        buffer, path = np.zeros(3, np.int16), tmp_path / "reused.wav"
        for level in range(4):
            buffer[:] = level
            path.write_bytes(recorded(buffer))
            with path.open("rb") as file:
                yield {"x": [path, file, (buffer, 8000), {"array": buffer, "sampling_rate": 8000}]}

    rl.write(tmp_path / "d", {"train": examples()}, features={"x": F.Sequence(F.Audio(shape=(3,)))})
    found = [example["x"].tolist() for example in rl.load(tmp_path / "d")]
    assert found == [[[level] * 3] * 4 for level in range(4)]


@pytest.mark.parametrize(("format", "subtype"), KINDS)
def test_foreign_files_are_read_in_numpy_and_plain_wav_in_tensorflow(format, subtype):
    import tensorflow as tf

    file = recorded(tone(channels=2), 8000, format, subtype)
    feature = F.Audio(dtype="float32", lazy_decode=True, mix_down=True)
    found = read_numpy(feature, foreign_record(file))
    assert_same(found, read_back(feature, file, []))
    if format.startswith("WAV") and subtype != "ULAW":
        assert_same(read_tf(feature, foreign_record(file)), found)
    else:
        with pytest.raises(tf.errors.InvalidArgumentError, match="TensorFlow decodes only WAV"):
            read_tf(feature, foreign_record(file))


@pytest.mark.parametrize(
    ("options", "file", "reason"),
    [
        ({"sample_rate": 16_000}, WAV, "16000 Hz"),
        ({"shape": (None, 2)}, WAV, "shape"),
        ({"dtype": "int8"}, WAV, "does not fit int8"),
        ({"max_samples": 3999}, WAV, "max_samples"),
        ({}, WAV[:-2], "cut short"),
        ({}, WAV[:30], "cut short"),
    ],
    ids=["rate", "channels", "dtype", "limit", "cut samples", "cut header"],
)
def test_both_readers_refuse_a_foreign_file_that_does_not_fit(options, file, reason):
    import tensorflow as tf

    for reader, error in ((read_numpy, rl.RecordError), (read_tf, tf.errors.InvalidArgumentError)):
        with pytest.raises(error, match=reason):
            reader(F.Audio(lazy_decode=True, **options), foreign_record(file))


@pytest.mark.parametrize(
    "file",
    [
        WAV[:36] + b"LIST\3\0\0\0abc\0" + WAV[36:] + b"id3 \2\0\0\0hi",
        WAV[:4] + b"\xff" * 4 + WAV[8:40] + b"\xff" * 4 + WAV[44:],
        WAV[:4] + struct.pack("<I", 36) + WAV[8:40] + bytes(4) + WAV[44:],
    ],
    ids=["odd chunks", "from a pipe", "never closed"],
)
def test_wav_files_as_programs_leave_them(file):
    feature = F.Audio(dtype="int16", lazy_decode=True)
    assert_same(read_back(feature, file), PCM)
    assert_same(read_tf(feature, foreign_record(file)), PCM)


@pytest.mark.parametrize("format", ["MP3", "FLAC"])
def test_id3_tags_are_skipped(format):
    file = recorded(tone(), format=format)
    tagged = b"ID3\3\0\0\0\0\1\0" + bytes(128) + file
    assert sniff_audio(tagged) == format.lower()
    assert record_of(FLOATS, tagged) == record_of(FLOATS, file)


def test_a_flac_file_may_leave_its_length_open():
    file = recorded(PCM, format="FLAC")
    streamed = file[:22] + bytes(4) + file[26:]
    assert audio_header(streamed).length is None
    assert read_back(F.Audio(), streamed, []).tolist() == PCM.tolist()
    assert "max_samples" in refusal(F.Audio(max_samples=3999), streamed)


@pytest.mark.parametrize("format", ["WAV", "FLAC", "OGG", "MP3"])
def test_cut_files_and_files_past_the_limit_are_refused(format):
    file = recorded(tone(40_000), format=format)
    for size in (0, 10, 40, len(file) // 2, len(file) * 9 // 10):
        assert refusal(FLOATS, file[:size])
    assert "max_samples" in refusal(FLOATS.replace(max_samples=39_999), file)
    header = audio_header(file)
    assert (header.format, header.sample_rate, header.shape) == (format.lower(), 8000, (40_000,))


def test_chained_ogg_streams_are_not_dropped():
    assert "several streams" in refusal(FLOATS, recorded(tone(), format="OGG") * 2)


def test_resampling_stays_within_the_limit():
    assert "max_samples" in refusal(F.Audio(sample_rate=192_000, resample=True), recorded(PCM, 1))


@pytest.mark.parametrize("format", ["WAV", "FLAC", "OGG", "MP3"])
def test_mutated_files_are_refused_or_can_be_read(format):
    random, file = np.random.default_rng(0), recorded(tone(300), format=format)
    feature, refused = F.Audio(dtype="float32", lazy_decode=True, max_samples=10**6), 0
    for _ in range(150):
        mutated = bytearray(file)
        mutated[random.integers(60)] = random.integers(256)
        try:
            record = record_of(feature, mutated)
        except rl.ExampleError:
            refused += 1
        else:
            assert read_numpy(feature, record).ndim == 1
    assert 0 < refused < 150


@pytest.mark.parametrize("format", ["AIFF", "AU", "CAF"])
def test_undocumented_formats_reach_no_decoder(format):
    file = recorded(PCM, format=format)
    assert audio_header(file) is None
    assert "expected a WAV, FLAC" in refusal(F.Audio(), file)


@needs_data
@lazily
def test_public_speech_is_accepted_and_the_readers_agree(lazy):
    paths = sorted((DATA / "raw/speech").iterdir())
    assert len(paths) == 5
    for path in paths:
        expected, rate = soundfile.read(path, dtype="int16")
        shape = (None, *expected.shape[1:])
        feature = F.Audio(shape=shape, dtype="int16", sample_rate=rate, lazy_decode=lazy)
        assert_same(read_back(feature, path), expected)
        assert_same(feature.to_array(path.read_bytes()), expected)


def test_audio_knows_what_it_holds():
    feature = F.Audio(shape=(None, 2), dtype="float64", sample_rate=8000)
    assert repr(feature) == "Audio(shape=(None, 2), dtype='float64', sample_rate=8000)"
    assert (feature.element, feature.axes) == (E.AudioSignal(8000), E.as_axes(["t", "c"]))


@pytest.mark.parametrize(
    "options",
    [
        {"shape": ()},
        {"shape": (None, 2, 2)},
        {"dtype": bool},
        {"sample_rate": 0},
        {"resample": True},
        {"mix_down": True, "shape": (None, 2)},
        {"decode": False},
        {"lazy_decode": True, "encoding": "zlib"},
    ],
)
def test_a_declaration_that_cannot_work_is_refused(options):
    with pytest.raises(rl.SchemaError):
        F.Audio(**options)


def test_samples_in_a_list_or_in_arrow_are_exact():
    assert read_back(F.Audio(), [2**60 + 1, 2.0], []).tolist() == [2**60 + 1, 2]
    assert "x[1]" in refusal(FLOATS, pa.array([0.5, None]))


def test_a_rate_never_goes_unseen():
    audio = F.Audio(sample_rate=8000)
    assert "found 'rate'" in refusal(audio, {"array": PCM, "rate": 16000})
    assert "16000 Hz" in refusal(audio, {"array": PCM, "sampling_rate": None, "sample_rate": 16000})
    assert "16000 Hz" in refusal(audio, (PCM, np.array(16000)))
