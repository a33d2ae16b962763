"""Public files import, verify, and hold what other readers find in them."""

import csv
import json

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

from support import DATA, needs_data
from support.importing import imported

pytestmark = needs_data
RAW = DATA / "raw"


@pytest.mark.parametrize("name", ["penguins.csv", "taxi.csv"])
def test_csv(tmp_path, name):
    with open(RAW / "tables" / name, newline="") as file:
        source = list(csv.DictReader(file))
    for row, cells in zip(imported(RAW / "tables" / name, tmp_path).rows(), source, strict=True):
        assert row == {k: None if c in ("", "NA") else type(row[k])(c) for k, c in cells.items()}


@pytest.mark.parametrize("name", ["ami_supervisions.jsonl", "speech_cuts.jsonl"])
def test_json_lines(tmp_path, name):
    rows = imported(RAW / "tables" / name, tmp_path).rows()
    for words in (s["alignment"]["word"] for row in rows for s in row.get("supervisions", [])):
        words[:] = [[item and json.loads(item) for item in word] for word in words]
    assert rows == list(map(json.loads, (RAW / "tables" / name).read_text().splitlines()))


def python_value(scalar):
    if not scalar.is_valid:
        return None
    if pa.types.is_timestamp(scalar.type):
        return f"{np.datetime64(scalar.value, scalar.type.unit)}Z"
    if pa.types.is_struct(scalar.type):
        return {name: python_value(scalar[name]) for name in scalar}
    if pa.types.is_nested(scalar.type):
        return list(map(python_value, scalar.values))
    return scalar.as_py()


@pytest.mark.parametrize(
    "name", ["list_columns", "nested_lists.snappy", "nested_structs.rust", "nullable.impala"]
)
def test_parquet(tmp_path, name):
    path = RAW / "tables" / f"{name}.parquet"
    source = list(map(python_value, pq.read_table(path).to_struct_array()))
    assert imported(path, tmp_path).rows() == source


def assert_same_picture(pixels, path):
    with PIL.Image.open(path) as image:
        if image.mode == "I;16":
            return np.testing.assert_array_equal(pixels[..., 0], np.asarray(image))
        expected = np.asarray(image.convert("RGBA")).astype(int)
        # Pillow applies no colour key to samples of other than 8 bits.
        has_key = "transparency" in image.info and image.mode != "P"
    found = pixels >> 8 if pixels.dtype == np.uint16 else pixels
    channels = [[0, 0, 0], [0, 0, 0, 1], [0, 1, 2], [0, 1, 2, 3]][found.shape[2] - 1]
    found = found[..., channels[:3] if has_key else channels]
    assert has_key or found.shape[2] == 4 or expected[..., 3].min() == 255
    assert np.abs(found - expected[..., : found.shape[2]]).max() <= (path.suffix == ".jpg"), path


@pytest.mark.parametrize("name", ["photos", "jpeg", "pngsuite"])
def test_pictures(tmp_path, name):
    rows = imported(RAW / name, tmp_path).rows()
    assert [RAW / name / row["file_name"] for row in rows] == sorted((RAW / name).rglob("*.*"))
    for row in rows:
        assert_same_picture(row["image"], RAW / name / row["file_name"])
        assert row.get("label", "") == row["file_name"].rpartition("/")[0]


@pytest.mark.parametrize("name", ["speech", "spoken_digits"])
def test_sounds(tmp_path, name):
    done = imported(RAW / name, tmp_path)
    for sound, path in zip(done.column("audio"), sorted((RAW / name).iterdir()), strict=True):
        if not isinstance(sound, dict):
            sound = {"samples": sound[:, None], "sample_rate": done.features["audio"].sample_rate}
        samples, rate = soundfile.read(path, always_2d=True)
        np.testing.assert_array_equal(sound["samples"], samples)
        assert sound["sample_rate"] == rate


@pytest.mark.parametrize("source", ["", "instances.json", "captions.json"])
def test_coco(tmp_path, source):
    instances = json.loads((RAW / "coco/instances.json").read_text())
    captions = json.loads((RAW / "coco/captions.json").read_text())["annotations"]
    names = {category["id"]: category["name"] for category in instances["categories"]}
    rows = {row["image_id"]: row for row in imported(RAW / "coco" / source, tmp_path).rows()}
    assert len(rows) == len(instances["images"])
    for image in instances["images"]:
        row = rows[key := image.pop("id")]
        assert {name: row[name] for name in image} == image
        assert_same_picture(row["image"], RAW / "coco/images" / image["file_name"])
        if source != "instances.json":
            texts = [each["caption"] for each in captions if each["image_id"] == key]
            assert [caption["text"] for caption in row["captions"]] == texts
        if source == "captions.json":
            continue
        objects = [each for each in instances["annotations"] if each["image_id"] == key]
        for found, given in zip(row["objects"], objects, strict=True):
            ymin, xmin, ymax, xmax = np.multiply(found["bbox"], [row["height"], row["width"]] * 2)
            assert [xmin, ymin, xmax - xmin, ymax - ymin] == pytest.approx(given["bbox"], abs=1e-3)
            assert (found["bbox_xywh"], found["area"]) == (given["bbox"], given["area"])
            assert (found["label"], found["id"]) == (names[given["category_id"]], given["id"])
            assert (found["polygons"], found["is_crowd"]) == (
                given["segmentation"],
                given["iscrowd"],
            )
