"""Exporting to COCO and YOLO."""

import json

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import yaml
from pycocotools.coco import COCO

import recordloom as rl
from recordloom import features as F
from support import DATA, needs_data
from support.boxes import boxes_in, coco_folder, loose_records, put
from support.importing import imported

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")


def comparable(done, split="train"):
    return [row | {"image": row["image"].tobytes()} for row in done.rows(split)]


def test_coco_comes_back_and_pycocotools_opens_it(tmp_path):
    first = imported(coco_folder(tmp_path / "in"), tmp_path / "first")
    dataset = rl.load(first.result.path)
    rl.export({"train": dataset, "held_out": dataset}, tmp_path / "coco", to="coco")
    coco = COCO(tmp_path / "coco/annotations/instances_train.json")
    source = json.loads((tmp_path / "in/instances.json").read_text())
    assert coco.dataset["annotations"] == source["annotations"]
    assert [coco.annToMask(each).sum() for each in coco.loadAnns([1, 2])] == [32, 20]
    assert (tmp_path / "coco/images/train/a.jpg").read_bytes() == (
        tmp_path / "in/a.jpg"
    ).read_bytes()
    again = imported(tmp_path / "coco", tmp_path)
    assert comparable(again) == comparable(again, "held_out") == comparable(first)


def test_yolo_comes_back(tmp_path):
    files = {
        "images/train/a.jpg": (30, 7),
        "images/train/b.jpg": (9, 9),
        "images/test/c.png": (7, 3),
    }
    files |= {"labels/train/a.txt": "1 0.133333 0.3 0.26 0.2\n", "labels/train/b.txt": ""}
    files |= {"labels/test/c.txt": "0 0.1 0.1 0.9 0.123456 0.5 0.7\n", "classes.txt": "no\na: 'b'"}
    first = imported(put(tmp_path / "in", files), tmp_path / "first")
    result = rl.export(first.result.path, tmp_path / "yolo", to="yolo")
    for name in (name for name in files if name.startswith("labels")):
        assert (tmp_path / "yolo" / name).read_text() == files[name]
    settings = yaml.safe_load((tmp_path / "yolo/data.yaml").read_text())
    assert (settings["names"], settings["val"]) == ({0: "no", 1: "a: 'b'"}, "images/test")
    assert "no split 'val'" in repr(result)
    again = imported(tmp_path / "yolo", tmp_path)
    assert list(again.result.info.splits) == ["train", "test"]
    assert [comparable(again, s) for s in ("train", "test")] == [
        comparable(first, s) for s in ("train", "test")
    ]


def test_yolo_says_what_it_cannot_hold(tmp_path):
    first = imported(coco_folder(tmp_path / "in"), tmp_path)
    with pytest.warns(rl.DataWarning) as caught:
        rl.export(first.result.path, tmp_path / "yolo", to="yolo")
    said = "\n".join(str(each.message) for each in caught)
    for loss in ("no place for 'rle'", "crowds are plain objects (1 in all)", "their polygons"):
        assert loss in said
    assert boxes_in(imported(tmp_path / "yolo", tmp_path / "again")) == boxes_in(first)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_yolo_boxes_follow_the_orientation_that_its_tools_apply(tmp_path, orientation):
    pixels, exif = np.zeros((10, 20, 3), np.uint8), PIL.Image.Exif()
    pixels[1:3, 2:8], exif[0x0112] = 255, orientation
    PIL.Image.fromarray(pixels).save(tmp_path / "a.png", exif=exif)
    example = {"image": tmp_path / "a.png", "box": [2, 1, 8, 3]}
    features = {"image": F.Image(), "box": F.BBoxFeature(bbox_format="XYXY")}
    rl.write(tmp_path / "in", {"train": [example]}, features=features)
    rl.export(tmp_path / "in", tmp_path / "yolo", to="yolo")
    seen = PIL.ImageOps.exif_transpose(PIL.Image.open(tmp_path / "yolo/images/train/000000.png"))
    _, x, y, width, height = map(
        float, (tmp_path / "yolo/labels/train/000000.txt").read_text().split()
    )
    corners = np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
    assert np.allclose(corners * (seen.size * 2), seen.getbbox())


def test_the_api_s_records_keep_their_ids_and_masks(tmp_path):
    imported(coco_folder(tmp_path / "in"), tmp_path, layout="tf-od", masks=True)
    for name, source in (("whole", tmp_path / "out"), ("loose", tmp_path / "out/*.tfrecord*")):
        rl.export(source, tmp_path / name, to="coco")
        coco = COCO(tmp_path / name / "annotations/instances_train.json")
        assert (coco.getImgIds(), coco.getCatIds(), coco.cats[2]["name"]) == ([9, 4], [2, 5], "cat")
        found = [(a["category_id"], a["bbox"], coco.annToMask(a).sum()) for a in coco.anns.values()]
        assert found == [(5, [4, 2, 8, 4], 32), (2, [0, 0, 2, 10], 20)]


def test_loose_records_take_their_names_from_a_label_map(tmp_path):
    file = loose_records(tmp_path / "in", [{}, {}])
    with pytest.warns(rl.DataWarning, match="other names"):
        rl.export(file, tmp_path / "yolo", to="yolo")
    assert boxes_in(imported(tmp_path / "yolo", tmp_path)) == {
        name: [("dog", [5, 0, 5, 10])] for name in ("a.jpg", "a_2.jpg")
    }
    rl.export(file, tmp_path / "lines", to="jsonl")
    assert '"label": "dog"' in (tmp_path / "lines/train.jsonl").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bbox/xmin": [0.75]}, "ends before it starts"),
        ({"bbox/xmax": [15.0]}, "must be in fractions"),
        ({"bbox/xmax": [0.5, 0.5]}, "1 box, but 2 of 'bbox/xmax'"),
        ({"class/label": [2]}, "the label 2, which is no class"),
    ],
)
def test_an_impossible_object_is_named_and_nothing_is_left(tmp_path, change, message):
    file = loose_records(tmp_path / "in", [{}, change])
    with pytest.raises(rl.ExampleError, match=f"'train', example 1: .*{message}"):
        rl.export(file, tmp_path / "coco", to="coco")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@needs_data
def test_public_coco_comes_back(tmp_path):
    first = imported(DATA / "raw/coco", tmp_path / "first")
    rl.export(first.result.path, tmp_path / "coco", to="coco")
    assert comparable(imported(tmp_path / "coco", tmp_path)) == comparable(first)


@needs_data
def test_public_records_without_a_label_map(tmp_path):
    rl.export(DATA / "records/raccoon_detection.record", tmp_path / "coco", to="coco")
    coco = COCO(tmp_path / "coco/annotations/instances_train.json")
    assert (len(coco.imgs), coco.loadCats(1)) == (14, [{"id": 1, "name": "raccoon"}])
    assert all(number == int(number) for each in coco.anns.values() for number in each["bbox"])
