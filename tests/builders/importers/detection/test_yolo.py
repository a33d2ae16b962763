"""YOLO folders."""

import numpy as np
import pytest

import recordloom as rl
from support import DATA, needs_data
from support.boxes import boxes_in, put
from support.importing import imported

SIZE = (20, 10)
CAT, DOG = "0 0.5 0.45 0.5 0.5\n", "1 0.1 0.1 0.2 0.2\n"
BOXES = {"a.jpg": [("cat", [5, 2, 10, 5])]}, {"a.jpg": [("no", [0, 0, 4, 2])]}


def pair(pictures, labels, splits=("train", "val")):
    return {pictures.format(split) + "/a.jpg": SIZE for split in splits} | {
        labels.format(split) + "/a.txt": text
        for split, text in zip(splits, (CAT, DOG), strict=True)
    }


LAYOUTS = {
    "ultralytics": pair("images/{}", "labels/{}")
    | {
        "pets.yaml": "path: /content/datasets/pets\ntrain: images/train\nval: [images/val]\n"
        "test: # none\nnames:\n  1: no\n  0: cat\n"
    },
    "roboflow": pair("{}/images", "{}/labels", ("train", "valid"))
    | {"data.yaml": "train: ../train/images\nval: ../valid/images\nnc: 2\nnames: ['cat', 'no']"},
    "roboflow darknet": pair("{}", "{}")
    | {f"{split}/_darknet.labels": "cat\nno" for split in ("train", "val")},
    "cvat": pair("images/{}", "labels/{}")
    | {f"{split}.txt": f"data/images/{split}/a.jpg\n" for split in ("train", "val")}
    | {"data.yaml": "names: {0: cat, 1: no}\npath: .\ntrain: train.txt\nval: val.txt\n"},
    "darknet": pair("obj_{}_data", "obj_{}_data")
    | {f"{split}.txt": f"C:\\data\\obj_{split}_data\\a.jpg\r\n" for split in ("train", "val")}
    | {"obj.data": "classes = 2\ntrain=data/train.txt\nval = val.txt\nnames = data/obj.names\n"}
    | {"obj.names": "\ufeffcat\r\nno\r\n\r\n"},
    "label studio": pair("images/{}", "labels/{}")
    | {"classes.txt": "cat\nno\n", "notes.json": '{\n"categories": []}'},
    "labelimg": pair("photos/{}", "boxes/{}") | {"boxes/classes.txt": "cat\nno\n"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_tool_s_layout_gives_the_same_boxes(tmp_path, layout):
    done = imported(put(tmp_path / "in", LAYOUTS[layout]), tmp_path)
    assert (boxes_in(done), boxes_in(done, "val")) == BOXES
    assert done.column("objects")[0][0]["bbox"] == np.float32([0.2, 0.25, 0.7, 0.75]).tolist()
    assert [each for each in done.warnings if "notes.json" not in each] == []


def test_the_yaml_file_may_be_the_source(tmp_path):
    done = imported(put(tmp_path / "in", LAYOUTS["roboflow"]) / "data.yaml", tmp_path)
    assert (boxes_in(done), boxes_in(done, "val")) == BOXES


def test_polygons_and_keypoints_are_in_pixels(tmp_path):
    put(tmp_path / "in", {"a.jpg": SIZE, "a.txt": f"0 .25 .2 .75 .2 .25 .7\n{CAT}"})
    [[outline, box]] = imported(tmp_path / "in", tmp_path).column("objects")
    assert (outline["polygons"], outline["area"]) == ([[5, 2, 15, 2, 5, 7]], 25)
    assert (outline["bbox"], box["area"]) == (box["bbox"], 50)
    put(tmp_path / "in", {"a.txt": "0 .5 .5 1 1 .1 .2 1", "a.yml": "nc: 1\nkpt_shape: [1, 3]"})
    assert imported(tmp_path / "in", tmp_path).column("objects")[0][0]["keypoints"] == [2, 2, 1]


def test_what_is_absent_is_said(tmp_path):
    files = LAYOUTS["roboflow"] | {"train/images/b.jpg": SIZE, "train/labels/c.txt": CAT}
    files["data.yaml"] += "\ntest: ../test/images"
    done = imported(put(tmp_path / "in", files), tmp_path)
    assert boxes_in(done)["b.jpg"] == []
    for remark in ("no label file for 1 image", "'train/labels/c.txt'", "no '../test/images'"):
        assert remark in "".join(done.warnings)


def test_boxes_are_on_the_picture_as_its_orientation_turns_it(tmp_path):
    put(tmp_path / "in", {"a.jpg": (*SIZE, 6), "a.txt": "0 .25 .75 .5 .5"})
    done = imported(tmp_path / "in", tmp_path)
    assert boxes_in(done) == {"a.jpg": [("0", [0, 10, 5, 10])]}
    assert done.column("image")[0].shape == (20, 10, 3)
    done = imported(tmp_path / "in", tmp_path, types={"image": "image"})
    assert boxes_in(done) == {"a.jpg": [("0", [0, 5, 10, 5])]}


def test_captions_beside_pictures_are_not_labels(tmp_path):
    put(tmp_path / "in", {"a.jpg": SIZE, "a.txt": "2 cats on 1 sofa"})
    assert "objects" not in imported(tmp_path / "in", tmp_path).features


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "train/labels/a.txt",
            f"{CAT}\n2 .5 .5 .1 .1",
            r"a\.txt, line 3: expected a class from 0 to 1",
        ),
        ("train/labels/a.txt", "0 .5 .5 .1", "line 1: .* found 4 values"),
        ("train/labels/a.txt", "0 .5 .5 .1 .1 .9", "line 1: .* found 6 values"),
        ("train/labels/a.txt", "0 10 5 4 4", "line 1: coordinates are fractions"),
        ("train/labels/a.txt", "0 0,5 0,5 0,1 0,1", "line 1: expected a number"),
        ("train/labels/a.txt", "cat .5 .5 .1 .1", "line 1: expected a number .* the class"),
        ("train/labels/a.txt", "0 .5 .5 -.1 .1", "line 1: the box has a negative"),
        ("data.yaml", "nc: 2\nnames: [a, b\nval: x", r"data\.yaml, line 3: this is not YAML"),
        ("data.yaml", "nc: 3\nnames: [a, b]", "3 classes, but 2 names"),
        ("data.yaml", "names: {1: a, 2: b}", "has no class 0"),
        ("data.yaml", "names: [a, b]\nnames: [b, a]", "line 2: .*'names' is given twice"),
        ("data.yaml", "names: [a, b]\ntrain: nowhere", "cannot find any images"),
    ],
)
def test_a_malformed_file_is_named_and_nothing_is_written(tmp_path, name, text, message):
    with pytest.raises(rl.SourceError, match=message):
        imported(put(tmp_path / "in", LAYOUTS["roboflow"] | {name: text}), tmp_path)
    assert not (tmp_path / "out").exists()


@needs_data
@pytest.mark.parametrize("name", ["yolo_darknet", "yolo_labels"])
def test_a_public_folder(tmp_path, name):
    [objects] = boxes_in(imported(DATA / "raw" / name, tmp_path)).values()
    assert [label for label, _ in objects] == ["label_2", "label_4"]
    assert np.allclose([box for _, box in objects], [[0, 2, 4, 2], [3, 3, 2, 3]], atol=1e-4)


def test_an_absent_split_does_not_take_another_s_pictures(tmp_path):
    files = {"data.yaml": "train: images\nval: ../valid/images\nnames: [cat]\n"}
    files |= {"images/a.jpg": (20, 10), "labels/a.txt": "0 .5 .5 1 1"}
    files |= {"images/b.JPG": (20, 10), "labels/b.TXT": "0 .5 .5 1 1"}
    done = imported(put(tmp_path / "in", files), tmp_path)
    assert boxes_in(done) == {name: [("cat", [0, 0, 20, 10])] for name in ("a.jpg", "b.JPG")}
    assert list(done.result.written) == ["train"]
    assert "there is no '../valid/images' for 'val'" in done.said
