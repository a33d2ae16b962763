"""Exporting to Parquet, JSON Lines and plain files."""

import errno
import json
import shutil

import numpy as np
import PIL.Image
import pytest
import soundfile
from hypothesis import given, settings

import recordloom as rl
from recordloom import features as F
from recordloom.builders.exporters.file_names import MediaFolder
from recordloom.cli import main
from support.media import saved
from support.schemas import schemas_with_cases

FEATURES = {
    "image": F.Image(),
    "label": F.ClassLabel(names=["dog", "cat"]),
    "file_name": F.Text(),
    "objects": F.Sequence({"crop": F.Image(), "kind": F.ClassLabel(names=["b", "a"])}),
    "score": F.Scalar("float32", optional=True),
}


def jpeg(shade):
    return saved(PIL.Image.new("RGB", (4, 3), (shade,) * 3), "JPEG")


def pet(number, name=None):
    return {
        "image": jpeg(10 * number),
        "label": number % 2 if number < 4 else -1,
        "file_name": f"{number}.jpg" if name is None else name,
        "objects": [{"crop": jpeg(200), "kind": 1}] * number,
        "score": [None, float("nan"), 0.1, 2, 2][number],
    }


@pytest.fixture
def pets(tmp_path):
    splits = {"train": list(map(pet, range(3))), "test": [pet(3)], "held-out": [pet(4)]}
    rl.write(
        tmp_path / "pets",
        splits,
        features=FEATURES,
        license="CC0",
        supervised_keys=("image", "score"),
        shuffle=False,
    )
    return rl.load(tmp_path / "pets")


def imported_again(source, folder, to):
    shutil.rmtree(folder / "out", ignore_errors=True)
    rl.export(source, folder / "out", to=to)
    rl.import_dataset(folder / "out", folder / "again", mode="overwrite")
    return rl.load(folder / "again")


@pytest.mark.parametrize("to", ["parquet", "jsonl", "files"])
def test_an_import_gives_the_same_dataset(pets, tmp_path, to):
    again = imported_again(pets, tmp_path, to)
    assert (again.splits, again.features, again.info.license) == (pets.splits, pets.features, "CC0")
    assert list(again["all"].records()) == list(pets["all"].records())


@pytest.mark.parametrize("to", ["parquet", "jsonl"])
def test_a_derived_dataset_with_a_connector_that_converts(pets, tmp_path, to):
    words = {"words": F.TranslationVariableLanguages(["de", "fr"])}
    derived = pets["train"][[2, 0]].map(lambda e: {"words": {"de": ["a", "b"]}}, features=words)
    again = imported_again(derived.drop(["score"]), tmp_path, to)
    assert again.to_arrow().to_pylist() == derived.drop(["score"]).to_arrow().to_pylist()


@pytest.mark.filterwarnings("ignore::recordloom.DataWarning")
@pytest.mark.parametrize("media", [False, True])
def test_any_schema_comes_back(tmp_path, media):
    @settings(max_examples=12)
    @given(schemas_with_cases(media=media))
    def check(drawn):
        schema, cases = drawn
        rl.write(
            tmp_path / "in",
            {"train": [value for value, _ in cases]},
            features=schema,
            mode="overwrite",
        )
        source = rl.load(tmp_path / "in")
        for to in ("parquet", "jsonl", *["files"] * media):
            again = imported_again(source, tmp_path, to)
            assert again.features == source.features
            assert repr(again.to_arrow().to_pylist()) == repr(source.to_arrow().to_pylist())

    check()


@pytest.mark.parametrize("to", ["parquet", "files"])
def test_hugging_face_opens_it(pets, tmp_path, to, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    splits = {"train": pets["train"][1:], "test": pets["test"], "val": pets["test"][:0]}
    rl.export(splits | {"held-out": pets["test"]}, tmp_path / "out", to=to)
    opened = datasets.load_dataset(str(tmp_path / "out"), cache_dir=str(tmp_path / "cache"))
    assert opened.num_rows == {"train": 2, "test": 1, "held_out": 1}
    assert np.isnan(opened["train"][0]["score"])
    row = opened["test"][0]
    assert np.array_equal(row["image"], pets["test"][0]["image"])
    if to == "parquet":
        assert opened["train"].features["label"].int2str(row["label"]) == "cat"
        assert row["objects"][0]["crop"].size == (4, 3)
    else:
        assert (row["label"], row["original_name"]) == ("cat", "3.jpg")


def test_json_is_strict_and_names_the_classes(pets, tmp_path):
    rl.export(pets["train"].select(["label", "score"]), tmp_path / "out", to="jsonl")
    assert (tmp_path / "out/train.jsonl").read_text().splitlines() == [
        '{"label": "dog", "score": null}',
        '{"label": "cat", "score": "NaN"}',
        '{"label": "dog", "score": 0.1}',
    ]


@pytest.mark.parametrize("to", ["parquet", "jsonl", "files"])
def test_sounds_with_several_numbers_of_channels_come_back(tmp_path, to):
    audio = F.Audio(shape=(None, None), dtype="float32", sample_rate=8000, optional=True)
    sounds = [[[0.5], [0.25]], None, [[0.5, -1]]]
    splits = {"train": [{"audio": sound} for sound in sounds]}
    rl.write(tmp_path / "in", splits, features={"audio": audio}, shuffle=False)
    again = [row["audio"] for row in imported_again(tmp_path / "in", tmp_path, to)]
    assert [None if each is None else each.tolist() for each in again] == sounds


def test_samples_become_a_sound_file(tmp_path):
    features = {"audio": F.Audio(dtype="float32", sample_rate=8000)}
    rl.write(tmp_path / "in", {"train": [{"audio": [0.1, -0.5]}]}, features=features)
    again = imported_again(tmp_path / "in", tmp_path, "files")
    samples, rate = soundfile.read(tmp_path / "out/train/000000.wav", dtype="float32")
    assert (samples.tolist(), rate) == (again[0]["audio"].tolist(), 8000)
    assert np.array_equal(samples, np.float32([0.1, -0.5]))


def test_names_stay_inside_and_apart(tmp_path):
    names = ["../../up.jpg", "/etc/up.jpg", "C:\\up.jpg", "up.jpg", "UP.JPG", "up.jpg/in.jpg", ""]
    names += ["..", "nul", "a\0b", "x" * 999, "é.jpg", "e\u0301.jpg", "metadata.jsonl", "up_2.jpg"]
    examples = [pet(0, name) | {"image": jpeg(10 * at)} for at, name in enumerate(names)]
    rl.write(tmp_path / "in", {"train": examples}, features=FEATURES, shuffle=False)
    out = tmp_path / "a/b/out"
    rl.export(tmp_path / "in", out, to="files")
    rows = list(map(json.loads, (out / "train/metadata.jsonl").read_text("utf-8").splitlines()))
    files = [(out / "train" / row["file_name"]).resolve() for row in rows]
    assert [file.read_bytes() for file in files] == [each["image"] for each in examples]
    assert all(file.is_relative_to(out / "train") for file in files)
    assert len({str(file).casefold().replace("e\u0301", "é") for file in files}) == len(names)
    assert [row["original_name"] for row in rows] == names


def test_a_folder_with_content_is_left_alone(pets, tmp_path):
    (out := tmp_path / "out").mkdir()
    assert rl.export(pets["test"], out, to="jsonl").written == {"test": 1}
    for taken in (out, out / "test.jsonl"):
        with pytest.raises(rl.ExistsError, match="new or empty folder"):
            rl.export(pets, taken, to="jsonl")
    assert [path.name for path in out.glob("*.jsonl")] == ["test.jsonl"]


@pytest.mark.parametrize("is_there", [False, True])
def test_a_failure_leaves_nothing(pets, tmp_path, monkeypatch, is_there):
    def save(self, content, wanted):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(MediaFolder, "save", save)
    if is_there:
        (tmp_path / "out").mkdir()
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(rl.BuildError, match="make room"):
        rl.export(pets, tmp_path / "out", to="files")
    assert sorted(tmp_path.rglob("*")) == before


def test_what_cannot_work_is_refused(pets, tmp_path):
    out = tmp_path / "out"
    for source, path, to, message in [
        (pets, out, "csv", "to must be one of"),
        (pets, "memory://out", "jsonl", "a local path"),
        (pets.select(["label"]), out, "files", "no images"),
        (pets, out, "coco", "needs one list of boxes"),
        ({"a": pets["test"], "A": pets["test"]}, out, "jsonl", "overwrite each other"),
        ({"../a": pets["test"]}, out, "jsonl", "a split's name"),
        ({"a": pets["test"], "b": pets["test"].select(["label"])}, out, "jsonl", "other features"),
    ]:
        with pytest.raises(rl.Error, match=message):
            rl.export(source, path, to=to)
    assert not out.exists()


def test_parquet_alone_keeps_its_pictures_and_labels(pets, tmp_path):
    rl.export(pets["test"], tmp_path / "out", to="parquet")
    (tmp_path / "out/.recordloom-export.json").unlink()
    rl.import_dataset(tmp_path / "out", tmp_path / "again")
    again = rl.load(tmp_path / "again")
    assert again.to_arrow().to_pylist() == pets["test"].to_arrow().to_pylist()
    assert again.features["objects/kind"].names == ["b", "a"]


def test_an_edited_line_is_checked(pets, tmp_path):
    rl.export(pets["test"].select(["label"]), tmp_path / "out", to="jsonl")
    (tmp_path / "out/test.jsonl").write_text('{"label": "cat"}\n{"label": "eel"}\n')
    with pytest.raises(rl.ExampleError, match=r"test\.jsonl, line 2.*'eel'"):
        rl.import_dataset(tmp_path / "out", tmp_path / "again")
    with pytest.warns(rl.DataWarning, match="the features are inferred"):
        result = rl.import_dataset(tmp_path / "out", tmp_path / "again", label="label")
    assert result.features["label"].names == ["cat", "eel"]


def test_the_command(pets, tmp_path, capsys):
    out = str(tmp_path / "out")
    command = ["export", pets.path, "--to", "jsonl", "--out", out, "--split", "train[:1]+test"]
    for status in (0, 2):
        with pytest.raises(SystemExit, match=str(status)):
            main([*command, "--select", "label"])
    assert "combined: 2 examples" in capsys.readouterr().out
    rl.import_dataset(tmp_path / "out/combined.jsonl", tmp_path / "again")
    assert list(rl.load(tmp_path / "again")) == [{"label": 0}, {"label": 1}]


@pytest.mark.parametrize("to", ["parquet", "files"])
def test_a_table_that_was_added_to_an_export_is_named(pets, tmp_path, to):
    rl.export(pets, tmp_path / "out", to=to)
    added = tmp_path / "out" / ("dev.parquet" if to == "parquet" else "dev/metadata.jsonl")
    added.parent.mkdir(exist_ok=True)
    added.touch()
    with pytest.warns(rl.DataWarning, match="skipped .*dev.* the export did not write"):
        rl.import_dataset(tmp_path / "out", tmp_path / "again")
