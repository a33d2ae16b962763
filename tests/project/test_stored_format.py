"""`format_1/` is a dataset as the first format stores it. It is never written again."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.cli import main
from recordloom.features import elements
from support.building import Numbers, tree

PINNED = Path(__file__).with_name("format_1")

FEATURES = F.FeaturesDict(
    {
        "id": F.Scalar("uint64", doc="The number of the example."),
        "time": F.Scalar("float64", optional=True),
        "flag": F.Scalar("bool", optional=True),
        "raw": F.Scalar(bytes),
        "frames": F.Tensor(
            shape=(None, 2),
            dtype="float32",
            element=elements.MFCCSpectrogramType(),
            axes=["t", "d"],
        ),
        "grid": F.Tensor(shape=(None, None), dtype="int16", encoding="zlib", minimum=-9),
        "note": F.Text(optional=True),
        "label": F.ClassLabel(names=["cat", "dög"], optional=True),
        "objects": F.Sequence(
            {"box": F.BBoxFeature(), "tags": F.Sequence(F.Text(), optional=True)}
        ),
        "pairs": F.Sequence(F.Sequence("int8", length=2), optional=True),
        "place": F.FeaturesDict({"x": "float16"}, optional=True),
        "steps": F.Dataset({"reward": F.Scalar("float32", optional=True)}),
        "image": F.Image(),
        "mask": F.LabeledImage(labels=["sky", "sea"]),
        "clip": F.Video(shape=(None, 2, 2, 3)),
        "samples": F.Audio(sample_rate=8000),
        "sound": F.Audio(sample_rate=8000, dtype="int16", file_format="wav", lazy_decode=True),
        "fixed": F.Translation(["de", "en"]),
        "any": F.TranslationVariableLanguages(),
    }
)
# Another build of zlib may deflate the same values to other bytes.
DEFLATED = {"grid/value", "image", "mask", "clip"}

PICTURE = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
FULL = {
    "id": 2**64 - 1,
    "time": 1700000000.123,
    "flag": False,
    "raw": b"a\0",
    "frames": [[0.5, -1.0]],
    "grid": [[1, -2, 3]],
    "note": "héllo",
    "label": 1,
    "objects": {"box": [[0, 0.25, 0.5, 1], [0, 0, 1, 1]], "tags": [["a", "b"], None]},
    "pairs": [[1, 2], [-3, 4]],
    "place": {"x": 1.5},
    "steps": {"reward": [None, 2.0]},
    "image": PICTURE.tolist(),
    "mask": [[[0], [1]]],
    "clip": [PICTURE.tolist(), PICTURE[::-1].tolist()],
    "samples": [-5, 0, 7],
    "sound": [-5, 0, 7],
    "fixed": {"de": "Katze", "en": "cat"},
    "any": {"language": ["en", "fr"], "translation": ["cat", "chat"]},
}
SPARSE = FULL | dict.fromkeys(["time", "flag", "note", "label", "pairs", "place"])
SPARSE |= {"id": 0, "frames": [], "objects": {"box": [], "tags": []}, "steps": {"reward": []}}


def write(path):
    def given(example):
        arrays = {key: np.array(example[key], np.uint8) for key in ("image", "mask", "clip")}
        return example | arrays | {"sound": np.array(example["sound"], np.int16)}

    splits = {"train": [given(FULL), given(SPARSE)], "test": [given(SPARSE)]}
    rl.write(path, splits, features=FEATURES, name="pinned", supervised_keys=("image", "id"))


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(plain, value))
    return value.tolist() if hasattr(value, "tolist") else value


def test_it_holds_every_connector():
    exported = (getattr(F, name) for name in F.__all__)
    connectors = {
        kind for kind in exported if isinstance(kind, type) and issubclass(kind, F.FeatureConnector)
    }
    assert {type(feature) for _, feature in FEATURES.walk()} == connectors - {F.FeatureConnector}


@pytest.mark.filterwarnings("error::recordloom.DataWarning")
def test_it_opens_whole():
    dataset = rl.load(PINNED, "train+test")
    assert dataset.features == FEATURES
    assert dataset.info.supervised_keys == ("image", "id")
    assert plain(list(dataset)) == [FULL, SPARSE, SPARSE]
    assert plain(dataset[1]) == SPARSE
    assert rl.verify(PINNED).problems == []


def test_a_write_today_stores_the_same(tmp_path):
    from tensorflow.core.example.example_pb2 import Example

    def stored(path):
        maps = [Example.FromString(r).features.feature for r in rl.load(path, "all").records()]
        records = [{key: key in DEFLATED or found[key] for key in found} for found in maps]
        (manifest,) = path.glob("recordloom-meta/manifest-*.json")
        files = sorted(f.name for f in path.rglob("*") if f != manifest)
        schemas = json.loads(manifest.read_text())["schema"], (path / "features.json").read_text()
        return records, files, schemas

    write(tmp_path / "today")
    assert stored(tmp_path / "today") == stored(PINNED)


@pytest.fixture(params=["number", "fingerprint", "template"])
def newer(request, tmp_path):
    """The pinned dataset as a later release might store it, with more changed than the number."""
    path = Path(shutil.copytree(PINNED, tmp_path / "newer"))
    (manifest,) = path.glob("recordloom-meta/manifest-*.json")
    manifest.write_text('{"format": 3}')
    if request.param == "fingerprint":
        manifest.rename(manifest.with_name("manifest-other.json"))
    elif request.param == "template":
        info = path / "dataset_info.json"
        info.write_text(info.read_text().replace("{SPLIT}", "{NEW_FIELD}"))
    return path


UPGRADE = r"format 3.*upgrade recordloom"


def test_a_newer_format_asks_for_an_upgrade_and_is_left_alone(newer):
    before, out = tree(newer.parent), newer.parent / "out"
    for call in [
        lambda: rl.load(newer, "train"),
        lambda: rl.load(newer.parent, "train", features={"id": "int64"}),
        lambda: rl.repair(newer, out),
        lambda: rl.write(newer, {"train": []}, mode="append"),
        lambda: rl.write(newer, {"train": []}, mode="overwrite", features={"id": "int64"}),
        lambda: rl.build(Numbers(), newer),
        lambda: rl.import_dataset(pa.table({"id": [1]}), newer),
    ]:
        with pytest.raises(rl.DatasetError, match=UPGRADE):
            call()
    [problem] = rl.verify(newer).problems
    assert re.search(UPGRADE, problem.reason)
    assert tree(newer.parent) == before


@pytest.mark.parametrize(
    "command", ["info", "cat", "show --out a.html", "verify", "repair --out a"]
)
def test_the_commands_ask_for_an_upgrade_too(newer, command, monkeypatch, capsys):
    monkeypatch.chdir(newer.parent)
    name, *rest = command.split()
    with pytest.raises(SystemExit, match="1"):
        main([name, "newer", *rest])
    assert re.search(UPGRADE, "".join(capsys.readouterr()))


def with_manifest(tmp_path, old, new):
    path = Path(shutil.copytree(PINNED, tmp_path / "edited"))
    (manifest,) = path.glob("recordloom-meta/manifest-*.json")
    manifest.write_text(manifest.read_text().replace(old, new))
    return path


@pytest.mark.parametrize("beside", ['"format":', '"connector":', '"checksum":'])
def test_fields_that_a_later_release_adds_are_ignored(tmp_path, beside):
    path = with_manifest(tmp_path, beside, f'"later": [1], {beside}')
    assert plain(list(rl.load(path, "train+test"))) == [FULL, SPARSE, SPARSE]


@pytest.mark.parametrize(
    "old, new, message",
    [
        ('"compression": null', '"compression": "zstd"', "compression 'zstd' is unknown"),
        ('"size":', '"size": "3", "was":', "size should be a number"),
        ('"connector": "Text"', '"connector": "Later"', "a newer recordloom may have it"),
    ],
)
def test_values_that_this_release_does_not_know_are_refused(tmp_path, old, new, message):
    with pytest.raises(rl.Error, match=message):
        rl.write(with_manifest(tmp_path, old, new), {"train": []}, mode="append")
