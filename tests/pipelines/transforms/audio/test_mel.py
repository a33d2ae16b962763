"""Speech features, with kaldi-native-fbank as the judge."""

import kaldi_native_fbank as knf
import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom import transforms as T
from recordloom.features import elements as E
from recordloom.pipelines.transforms.chain import Chain
from support import DATA, needs_data
from support.transforms import transformed_nearly

# The judge computes in float32.
FROM_KALDI = 5e-3
BETWEEN_READERS = 1e-5


def judged(samples, rate, transform):
    if isinstance(transform, T.MFCC):
        options, computer, width = knf.MfccOptions(), knf.OnlineMfcc, transform.num_ceps
        options.num_ceps, options.use_energy = width, transform.use_energy
    else:
        options, computer, width = knf.FbankOptions(), knf.OnlineFbank, transform.num_bins
    options.frame_opts.samp_freq, options.frame_opts.dither = rate, 0
    for name in ("frame_length_ms", "frame_shift_ms", "snip_edges"):
        setattr(options.frame_opts, name, getattr(transform, name))
    for name in ("num_bins", "low_freq", "high_freq"):
        setattr(options.mel_opts, name, getattr(transform, name))
    online = computer(options)
    online.accept_waveform(rate, np.float32(samples).tolist())
    online.input_finished()
    frames = [online.get_frame(at) for at in range(online.num_frames_ready)]
    return np.array(frames, np.float32).reshape(-1, width)


def noise(length):
    return (np.random.default_rng(length).normal(300, 3000, length)).astype(np.int16)


def outputs(feature, sounds, transform, traced=False):
    examples = [{"audio": sound} for sound in sounds]
    made, rows = transformed_nearly(
        {"audio": feature}, examples, transform, atol=BETWEEN_READERS, traced=traced
    )
    [(name, connector)] = made.items()
    return connector, [row[name] for row in rows]


def assert_as_kaldi(found, samples, rate, transform):
    wanted = judged(samples, rate, transform)
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
    np.testing.assert_allclose(found, wanted, 0, FROM_KALDI)


@pytest.mark.parametrize(
    ("rate", "transform"),
    [
        (16000, T.LogMel()),
        (8000, T.MFCC()),
        (11025, T.LogMel(23, snip_edges=False)),
        (22050, T.MFCC(40, num_bins=40, low_freq=40, high_freq=-400, use_energy=False)),
        (44100, T.LogMel(64, frame_length_ms=32, frame_shift_ms=12.5, high_freq=8000)),
        (48000, T.MFCC(20, snip_edges=False)),
    ],
)
def test_values_are_kaldis(rate, transform):
    frame = int(rate * transform.frame_length_ms / 1000)
    lengths = [rate, 0, 1, frame // 3, frame - 1, frame, 3 * frame]
    sounds = [*map(noise, lengths), np.zeros(2 * frame, np.int16)]
    _, found = outputs(F.Audio(sample_rate=rate), sounds, transform, traced=rate > 40_000)
    for frames, sound in zip(found, sounds, strict=True):
        assert_as_kaldi(frames, sound, rate, transform)


@pytest.mark.parametrize(
    ("feature", "stored", "options"),
    [
        (F.Audio(dtype="float32", sample_rate=8000), lambda s: s / 32768, {}),
        (F.Audio(dtype="float32", sample_rate=8000, normalize=False), np.float32, {}),
        (F.Audio(dtype="int16", sample_rate=8000, lazy_decode=True), np.int16, {}),
        (F.Audio(shape=(800,)), np.int16, {"sample_rate": 8000}),
        (F.Audio(shape=(None, 1), sample_rate=8000), lambda s: s[:, None], {}),
        (F.Audio(shape=(None, 2), sample_rate=8000), lambda s: np.c_[0 * s, s], {"channel": 1}),
        (F.Sequence("int16"), np.int16, {"sample_rate": 8000}),
    ],
)
def test_every_form_of_a_sound_gives_the_same(feature, stored, options):
    transform = T.LogMel(23, **options)
    made, [found] = outputs(feature, [stored(noise(800))], transform)
    assert made.shape == (8 if feature.shape[0] else None, 23)
    assert made.element == E.MelSpectrogramType()
    assert_as_kaldi(found, noise(800), 8000, transform)


def test_sounds_may_be_in_lists_or_missing():
    feature = F.Sequence(F.Audio(sample_rate=8000, optional=True))
    _, [(first, missing), none] = outputs(feature, [[noise(300), None], []], T.MFCC())
    assert_as_kaldi(first, noise(300), 8000, T.MFCC())
    assert missing is None and len(none) == 0


def test_a_batch_may_have_no_frames():
    _, [found] = outputs(F.Audio(sample_rate=8000), [noise(5)], T.MFCC(), traced=True)
    assert found.shape == (0, 13)


def test_sound_becomes_the_preset_and_is_spliced(tmp_path):
    features = {"audio": F.Audio(sample_rate=8000), "audio/id": F.Scalar("int64")}
    examples = [{"audio": noise(800), "audio/id": 7}]
    rl.write(tmp_path / "sounds", {"train": examples}, features=F.FeaturesDict(features))
    ds = rl.load(tmp_path / "sounds", split="train")
    preset = F.audio_features(mfcc_shape=(None, 13))
    ds = ds.transform(T.MFCC(13, outputs={"mfccs": "audio/mfccs"})).select(list(preset))
    assert ds.features == preset
    ds = ds.transform(T.SpliceFrames("Append(Offset(u, -1), u)", inputs={"u": "audio/mfccs"}))
    assert ds.features["spliced"].element == E.MFCCSpectrogramType()
    assert_as_kaldi(ds[0]["spliced"][:, 13:], noise(800), 8000, T.MFCC())


@needs_data
@pytest.mark.parametrize("transform", [T.LogMel(), T.MFCC()])
def test_real_speech(transform):
    feature = F.Audio(sample_rate=16000)
    path = DATA / "raw/speech/librispeech_0000.flac"
    _, [found] = outputs(feature, [path], transform)
    assert_as_kaldi(found, feature.encode_example(path), 16000, transform)


@pytest.mark.parametrize(
    ("feature", "options", "says"),
    [
        (F.Audio(), {}, "declares no sample rate; give it with sample_rate="),
        (F.Audio(sample_rate=8000), {"sample_rate": 16000}, "sounds are at 8000 Hz"),
        (F.Audio(shape=(None, 2), sample_rate=8000), {}, "2 channels; choose one with channel="),
        (F.Audio(sample_rate=8000), {"channel": 1}, "channel must be below 1"),
        (F.Audio(shape=(None, None), sample_rate=8000), {}, "fixed channels"),
        (F.Audio(shape=(100,), sample_rate=8000), {}, "too few for one frame"),
        (F.Audio(sample_rate=8000), {"high_freq": 7600}, "half the sample rate, 4000 Hz"),
        (F.Audio(sample_rate=8000), {"frame_length_ms": 0.025}, "are 0 and 80 samples"),
        (F.Tensor(shape=(None,), dtype="int64", element=E.TokenIndex()), {}, "AudioSignal"),
        (F.Audio(sample_rate=16000), {"num_bins": 128}, "a filter with no frequency"),
        (F.Text(), {}, "expected dtype integer or float"),
    ],
)
def test_sounds_that_do_not_fit_are_refused(feature, options, says):
    with pytest.raises(T.RequirementError, match=says):
        Chain(F.FeaturesDict({"audio": feature}), [T.LogMel(**options)])


@pytest.mark.parametrize(
    "options",
    [
        {"num_ceps": 40},
        {"num_bins": 10**9},
        {"frame_shift_ms": "10"},
        {"low_freq": -1},
        {"high_freq": float("nan")},
        {"snip_edges": "no"},
        {"channel": -1},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(rl.UsageError, match=next(iter(options))):
        T.MFCC(**options)
