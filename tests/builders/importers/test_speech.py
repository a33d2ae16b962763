"""Kaldi directories, NeMo manifests and LibriSpeech folders."""

import json

import kaldiio
import numpy as np
import pytest
import soundfile

import recordloom as rl
from recordloom.builders.importers.media.cut import Cutter
from support.importing import imported

RATE = 8000


def record(path, seconds=3, rate=RATE, channels=1, **options):
    """Writes a sound that never repeats, and returns what its file decodes to."""
    path.parent.mkdir(parents=True, exist_ok=True)
    times = np.arange(seconds * rate) / rate
    sweeps = [np.sin(times * (900 + 300 * times) * (1 + each)) / 2 for each in range(channels)]
    soundfile.write(path, np.stack(sweeps, axis=1), rate, **options)
    return soundfile.read(path, dtype="float32")[0]


def kaldi(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name.replace("_", ".")).write_text(text)
    return folder


def manifest(path, *entries):
    path.write_text("".join(f"{json.dumps(entry)}\n" for entry in entries))
    return path


def test_kaldi_segments_are_cut_and_joined_in_any_order(tmp_path):
    sound = record(tmp_path / "wav/a b.wav")
    folder = kaldi(
        tmp_path / "data/train",
        wav_scp="a wav/a b.wav\n",
        segments="u2 a 1.5 -1\nu1 a 0.25 1\nu3 a 2 3.3\n",
        text="u1 hello  there\r\n\r\nu2\n",
        utt2spk="u3 bo\nu1 al\nu2 al\n",
        spk2gender="al f\nbo m\n",
    )
    done = imported(folder, tmp_path)
    for found, part in zip(done.column("audio"), np.s_[12000:, 2000:8000, 16000:], strict=True):
        assert np.array_equal(found, sound[part])
    assert done.column("text") == ["", "hello  there", None]
    assert done.column("gender") == ["f", "f", "m"]
    assert "text lacks 1 utterance" in done.said
    assert "segments, line 3): the stated end is after the recording's" in done.said


def test_kaldi_directories_are_splits_and_may_choose_a_channel(tmp_path):
    sound, mono = record(tmp_path / "a.wav", channels=2), record(tmp_path / "b.flac")
    kaldi(tmp_path / "data/train", wav_scp="a a.wav\n", segments="u a 0 1 1\n", text="u x\n")
    kaldi(tmp_path / "data/dev", wav_scp="b b.flac\n", text="b y\n")
    for source in (
        tmp_path / "data",
        {name: tmp_path / "data" / name for name in ("train", "dev")},
    ):
        done = imported(source, tmp_path)
        assert np.array_equal(done.column("audio")[0], sound[:RATE, 1])
        assert np.array_equal(done.column("audio", "dev")[0], mono)


@pytest.mark.parametrize("form", [{}, {"compression_method": 2}, {"text": True}])
def test_kaldi_features_are_what_kaldiio_reads(tmp_path, form):
    random, scp = np.random.default_rng(0), str(tmp_path / "feats.scp")
    matrices = {f"u{n}": random.normal(size=(n, 4)).astype(np.float32) for n in (9, 12)}
    kaldiio.save_ark(str(tmp_path / "a.ark"), matrices, scp, **form)
    with open(scp, "r+") as file:
        file.write(f"part {file.read().split()[1]}[2:5,0:3]\n")
    done = imported(tmp_path, tmp_path)
    assert done.features["features"].shape == (None, 4)
    assert done.column("features") == [each.tolist() for each in kaldiio.load_scp(scp).values()]


def test_kaldi_commands_are_never_run(tmp_path):
    sound, mark = record(tmp_path / "a.wav"), tmp_path / "ran"
    folder = kaldi(
        tmp_path / "data",
        wav_scp=f"a a.wav\nb touch {mark} |\n",
        feats_scp=f"a | touch {mark}\nb touch {mark} |\n",
        text="a x\nb y\n",
    )
    done = imported(folder, tmp_path)
    assert np.array_equal(done.column("audio")[0], sound)
    assert done.rows()[1] == {"audio": None, "text": "y", "id": "b"}
    assert "wav.scp has 1 command," in done.said
    assert "feats.scp has 2 commands," in done.said
    assert not mark.exists()


def test_kaldi_archives_are_never_unpickled(tmp_path):
    files = (str(tmp_path / name) for name in ("a.ark", "feats.scp"))
    kaldiio.save_ark(next(files), {"u": np.eye(2)}, next(files), write_function="pickle")
    with pytest.raises(rl.SourceError, match=r"feats\.scp, line 1: there is no whole Kaldi matrix"):
        imported(tmp_path, tmp_path)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"segments": "u a 0 1\nv a 0,5 1\n"}, "segments, line 2: expected the start in seconds"),
        ({"segments": "u a 2 1\n"}, "segments, line 1: the end, 1, is not after"),
        ({"segments": "u a 1\n"}, "segments, line 1: expected UTTERANCE"),
        ({"segments": "u b 0 1\n"}, "segments, line 1: wav.scp has no recording 'b'"),
        ({"text": "a x\na y\n"}, "text, line 2: 'a' is also at .*line 1"),
        ({"text": "a x\nb y\n"}, "text, line 2: wav.scp has no utterance 'b'"),
        ({"utt2spk": "a\n"}, "utt2spk, line 1: expected an id, a space and a value"),
        ({"feats_scp": "a gone.ark:2\n"}, "feats.scp, line 1: there is no file"),
    ],
)
def test_malformed_kaldi_files_name_their_line(tmp_path, files, message):
    record(tmp_path / "a.wav")
    with pytest.raises(rl.SourceError, match=message):
        imported(kaldi(tmp_path / "data", wav_scp="a a.wav\n", **files), tmp_path)
    assert not (tmp_path / "out").exists()


def test_a_segment_past_its_recording_is_a_bad_example(tmp_path):
    record(tmp_path / "a.wav")
    folder = kaldi(tmp_path / "data", wav_scp="a a.wav\n", segments="u a 0 1\nv a 2 4\nw a 3.1 3.2")
    with pytest.raises(rl.ExampleError, match=r"segments, line 2.*lasts 3 seconds"):
        imported(folder, tmp_path)
    assert imported(folder, tmp_path, skip_bad=2).column("id") == ["u"]


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.ogg", "a.mp3"])
def test_nemo_offsets_give_the_samples_of_the_recording(tmp_path, name, monkeypatch):
    sound, decoded, decode = record(tmp_path / name), [], Cutter._decoded
    monkeypatch.setattr(Cutter, "_decoded", lambda *both: decoded.append(1) or decode(*both))
    starts = [at / 8 for at in range(20)]
    entries = ({"audio_filepath": name, "offset": s, "duration": 0.5, "text": "x"} for s in starts)
    done = imported(manifest(tmp_path / "m.json", *entries), tmp_path)
    for start, row in zip(starts, done.rows(), strict=True):
        assert np.allclose(row["audio"], sound[int(start * RATE) :][:4000], rtol=0, atol=1e-6)
    assert len(decoded) == (name in ("a.ogg", "a.mp3"))


def test_a_recording_that_does_not_state_its_length(tmp_path):
    sound = record(tmp_path / "a.flac")
    data = (tmp_path / "a.flac").read_bytes()
    (tmp_path / "a.flac").write_bytes(data[:22] + bytes(4) + data[26:])
    folder = kaldi(tmp_path / "data", wav_scp="a a.flac", segments="u a 0 0.25\nv a 2 -1")
    first, last = imported(folder, tmp_path).column("audio")
    assert np.array_equal(first, sound[:2000])
    assert np.array_equal(last, sound[2 * RATE :])


def test_nemo_without_offsets(tmp_path):
    sound = record(tmp_path / "wav/a.wav")
    entry = {"audio_filepath": "wav/a.wav", "normalized_text": "x", "lang": "en"}
    manifest(tmp_path / "train_manifest.json", entry | {"duration": 2.96})
    manifest(tmp_path / "dev_manifest.json", entry | {"duration": 1})
    done = imported(tmp_path, tmp_path)
    assert np.array_equal(done.column("audio")[0], sound)
    assert np.array_equal(done.column("audio", "dev")[0], sound[:RATE])
    assert (done.column("text"), done.column("lang")) == (["x"], ["en"])
    assert "dev_manifest.json, line 1): the file is longer" in done.said


def test_a_manifest_with_its_paths_marked_as_audio_keeps_that_name(tmp_path):
    sound = record(tmp_path / "a.wav")
    path = manifest(tmp_path / "m.jsonl", {"audio_filepath": "a.wav", "offset": 1, "duration": 1})
    for format in (None, "jsonl"):
        (row,) = imported(path, tmp_path, types={"audio_filepath": "audio"}, format=format).rows()
        assert np.array_equal(row["audio_filepath"], sound[RATE : 2 * RATE])
    assert imported(path, tmp_path, format="jsonl").column("audio_filepath") == ["a.wav"]


def test_a_manifest_that_was_saved_as_an_array(tmp_path):
    sound, entry = record(tmp_path / "a.wav"), {"audio_filepath": "a.wav", "offset": 2}
    (tmp_path / "m.json").write_text(json.dumps([entry], indent=2))
    assert np.array_equal(imported(tmp_path / "m.json", tmp_path).column("audio"), [sound[16000:]])


def test_faults_in_a_manifest(tmp_path):
    entry = {"audio_filepath": "a.wav", "duration": 1}
    path = manifest(tmp_path / "m.jsonl", entry, entry | {"offset": -1})
    assert "looks like a NeMo manifest" in imported(path, tmp_path).said
    record(tmp_path / "a.wav")
    with pytest.raises(rl.SourceError, match="line 2: expected the offset in seconds"):
        imported(path, tmp_path)


def test_stretches_take_the_options_for_sounds(tmp_path):
    sound = record(tmp_path / "a.flac", subtype="PCM_24")
    record(tmp_path / "b.wav", rate=16000)
    entries = [{"audio_filepath": name, "offset": 1, "duration": 1} for name in ("a.flac", "b.wav")]
    path = manifest(tmp_path / "m.json", *entries)
    done = imported(path, tmp_path, sample_rate=4000)
    assert list(map(len, done.column("audio"))) == [4000, 4000]
    done = imported(path, tmp_path, keep_audio=True)
    flac, wav = done.column("audio")
    assert (flac["samples"][:4], flac["sample_rate"], wav["sample_rate"]) == (b"fLaC", 8000, 16000)
    found = done.features["audio"]["samples"].to_array(flac["samples"])
    assert np.array_equal(found, sound[RATE : 2 * RATE])


def test_librispeech(tmp_path):
    root = tmp_path / "LibriSpeech"
    for subset, speaker in (("train-clean-100", 19), ("dev-clean", 84)):
        chapter = root / subset / f"{speaker}/7"
        sound = record(chapter / f"{speaker}-7-0000.flac", seconds=1)
        (chapter / f"{speaker}-7.trans.txt").write_text(f"{speaker}-7-0000 IT'S ME\n")
    (root / "SPEAKERS.TXT").write_text("")
    record(chapter / "84-7-0001.flac", seconds=1)
    done = imported(root, tmp_path)
    (row,) = done.rows("dev-clean")
    assert np.array_equal(row.pop("audio"), sound)
    assert row.pop("file_name") == "dev-clean/84/7/84-7-0000.flac"
    assert row == {"text": "IT'S ME", "id": "84-7-0000", "speaker": "84", "chapter": "7"}
    assert done.column("id", "train-clean-100") == ["19-7-0000"]
    assert "skipped 1 sound with no transcript" in done.said
    done = imported(root / "dev-clean", tmp_path, keep_audio=True)
    assert done.column("audio") == [(chapter / "84-7-0000.flac").read_bytes()]
    (chapter / "84-7.trans.txt").write_text("84-7-0000 A\nwrapped line\n")
    with pytest.raises(rl.SourceError, match=r"trans\.txt, line 2: expected an id"):
        imported(root, tmp_path)


HALVES = {"train": 0.5, "test": 0.5}


def test_a_librispeech_subset_keeps_what_any_folder_of_sounds_gives(tmp_path):
    for speaker in (3, 19, 84, 103, 200, 911):
        chapter = tmp_path / f"dev-clean/{speaker}/7"
        record(chapter / f"{speaker}-7-0000.flac", seconds=1)
        (chapter / f"{speaker}-7.trans.txt").write_text(f"{speaker}-7-0000 HI\n")
    found = []
    for format in (None, "audio"):
        done = imported(tmp_path / "dev-clean", tmp_path, format=format, splits=HALVES)
        splits = [[(row["file_name"], row["label"]) for row in done.rows(s)] for s in HALVES]
        found.append((done.features["label"], splits))
    assert found[0] == found[1]


def test_a_manifest_s_rows_fall_in_the_splits_of_the_plain_table(tmp_path):
    entries = [{"audio_filepath": f"{n}.wav", "duration": 1, "text": str(n)} for n in range(12)]
    for entry in entries:
        record(tmp_path / "in" / entry["audio_filepath"], seconds=1)
    path = manifest(tmp_path / "in/metadata.jsonl", *entries)

    def tested(source, column, **options):
        return imported(source, tmp_path, splits=HALVES, **options).column(column, "test")

    expected = tested(path, "text", format="jsonl")
    assert tested(path, "text") == expected
    assert tested(path, "text", types={"audio_filepath": "audio"}) == expected
    assert set(tested(path.parent, "file_name")) == set(
        tested(path.parent, "file_name", format="audio")
    )
