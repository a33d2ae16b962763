"""Pascal VOC folders."""

import numpy as np
import PIL.Image
import pytest

import recordloom as rl
from support import DATA, needs_data
from support.boxes import boxes_in, coco_folder, put, voc
from support.importing import imported

CAT = ("cat", (5, 2, 15, 7))
SIZE = (20, 10)


def test_the_usual_tree_has_its_splits_and_its_boxes(tmp_path):
    hand = "<part><name>hand</name><bndbox><xmin>0</xmin></bndbox></part><difficult>1</difficult>"
    files = {f"VOC/JPEGImages/{name}.jpg": SIZE for name in "abcd"} | {
        "VOC/Annotations/a.xml": voc(CAT, ("dog", (1.5, 1, 4, 2), hand)),
        "VOC/Annotations/b.xml": voc(CAT, name="stale.jpg"),
        "VOC/Annotations/d.xml": voc(CAT, name="d.jpg"),
        "VOC/SegmentationClass/a.png": SIZE,
        "VOC/ImageSets/Main/train.txt": "a\n",
        "VOC/ImageSets/Main/val.txt": "\ufeffb\r\nc\r\n\r\n",
        "VOC/ImageSets/Main/trainval.txt": "a\nb\nc\n",
        "VOC/ImageSets/Main/cat_train.txt": "a  1\n",
    }
    done = imported(put(tmp_path / "in", files), tmp_path)
    assert list(done.result.info.splits) == ["train", "val"]
    assert boxes_in(done) == {"a.jpg": [("cat", [5, 2, 10, 5]), ("dog", [1.5, 1, 2.5, 1])]}
    assert boxes_in(done, "val") == {"b.jpg": [("cat", [5, 2, 10, 5])], "c.jpg": []}
    [[cat, dog]] = done.column("objects")
    assert cat["bbox"] == np.float32([0.2, 0.25, 0.7, 0.75]).tolist()
    assert (cat["area"], cat["difficult"], dog["difficult"]) == (50, False, True)
    assert (done.column("image_id", "val"), done.column("objects", "val")[0][0]["id"]) == (
        [2, 3],
        3,
    )
    for remark in ("'part'", "no list of a split names: 'd.jpg'", "no XML file for 1 image"):
        assert remark in done.said
    assert "left out the masks in 'SegmentationClass'" in done.result.notes
    assert "Segmentation" not in "".join(done.warnings)


def test_the_features_are_those_of_coco(tmp_path):
    ours = imported(put(tmp_path / "a", {"a.jpg": SIZE, "a.xml": voc(CAT)}), tmp_path).features
    theirs = imported(coco_folder(tmp_path / "b"), tmp_path).features
    assert set(ours) == set(theirs)
    for name in ("bbox", "bbox_xywh", "is_crowd", "id", "area", "category_id"):
        assert ours["objects"].feature[name] == theirs["objects"].feature[name]


def test_files_beside_their_pictures_keep_to_their_own_split(tmp_path):
    polygon = "<polygon><x1>5</x1><y1>2</y1><x2>15</x2><y2>2</y2><x3>5</x3><y3>7</y3></polygon>"
    files = {
        "train/a.jpg": SIZE,
        "train/a.xml": voc((*CAT, polygon), size=(0, 0)),
        "valid/a.jpg": (40, 10),
        "valid/a.xml": voc(("dog", (0, 0, 40, 10)), size=(40, 10)),
    }
    done = imported(put(tmp_path / "in", files), tmp_path)
    assert boxes_in(done, "valid") == {"a.jpg": [("dog", [0, 0, 40, 10])]}
    [[cat]] = done.column("objects")
    assert (cat["polygons"], cat["area"], done.column("width")) == ([[5, 2, 15, 2, 5, 7]], 25, [20])
    assert done.warnings == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (voc(CAT)[:-5], r"a\.xml, line 4: this is not XML"),
        (voc(CAT, ("cat", (1, 2, "3,5", 4))), r"line 4: expected a number .* <xmax>, found '3,5'"),
        (voc(("cat", (1, 2, "nan", 4))), "line 3: expected a number"),
        (voc(("cat", (1, 2, 3))), "line 3: <bndbox> has no <ymax>"),
        (voc(("cat", (9, 2, 3, 4))), "line 3: the box ends before it starts"),
        (voc((" ", (1, 2, 3, 4))), "line 3: the object has no <name>"),
        (voc((*CAT, "<difficult>2</difficult>")), "line 3: <difficult> must be 0 or 1"),
        (voc(CAT).replace("object>", "Object>"), "line 3: expected boxes in <object>"),
        (voc(CAT, size=(40, 20)), "for 40x20 pixels, but .* has 20x10"),
        (voc(("chât", CAT[1])).encode("cp1252"), "line 3: .*name its encoding"),
    ],
)
def test_a_malformed_file_is_named_and_nothing_is_written(tmp_path, text, message):
    with pytest.raises(rl.SourceError, match=message):
        imported(put(tmp_path / "in", {"a.jpg": SIZE, "a.xml": text}), tmp_path)
    assert not (tmp_path / "out").exists()


def test_pictures_may_be_elsewhere_and_an_absent_one_may_be_skipped(tmp_path):
    put(tmp_path, {"photos/a.jpg": SIZE, "in/a.xml": voc(CAT), "in/b.xml": voc(CAT, name="b.jpg")})
    with pytest.raises(rl.SourceError, match="media_root"):
        imported(tmp_path / "in", tmp_path)
    with pytest.raises(rl.ExampleError, match=r"b\.jpg"):
        imported(tmp_path / "in", tmp_path, media_root=tmp_path / "photos")
    done = imported(tmp_path / "in", tmp_path, media_root=tmp_path / "photos", skip_bad=1)
    assert done.column("file_name") == ["a.jpg"]


def test_a_folder_with_two_formats_needs_a_choice(tmp_path):
    put(tmp_path / "in", {"a.jpg": SIZE, "a.xml": voc(CAT), "a.txt": "0 .5 .5 1 1"})
    with pytest.raises(rl.UsageError, match="both VOC and YOLO"):
        imported(tmp_path / "in", tmp_path)
    assert boxes_in(imported(tmp_path / "in", tmp_path, format="yolo"))["a.jpg"][0][0] == "0"
    assert "objects" not in imported(tmp_path / "in", tmp_path, format="image").features


@pytest.mark.parametrize("mode", ["P", "RGB"])
def test_masks_come_from_the_pictures_of_objects(tmp_path, mode):
    files = {
        "JPEGImages/a.jpg": SIZE,
        "Annotations/a.xml": voc(CAT, CAT),
        "SegmentationObject/_": "",
    }
    numbers = np.zeros((10, 20), np.uint8)
    numbers[:3, :4], numbers[5:, 9:], numbers[4] = 1, 2, 255
    picture = PIL.Image.fromarray(numbers)
    picture.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, *[9] * 756, 224, 224, 192])
    picture.convert(mode).save(put(tmp_path / "in", files) / "SegmentationObject/a.png")
    done = imported(tmp_path / "in", tmp_path, layout="tf-od", masks=True)
    masks = rl.load(done.result.path)[0]["image/object/mask"]
    assert [
        np.asarray(m.to_list() if hasattr(m, "to_list") else m)[..., 0].tolist() for m in masks
    ] == [(numbers == n).tolist() for n in (1, 2)]


@needs_data
def test_a_public_tree(tmp_path):
    done = imported(DATA / "raw/voc", tmp_path)
    assert boxes_in(done) == {"2007_000001.jpg": [("cat", [1, 2, 2, 2]), ("person", [4, 5, 2, 2])]}
    assert boxes_in(done, "test") == {"2007_000002.jpg": []}


def test_other_xml_files_and_doubled_extensions(tmp_path):
    files = {"a.png.jpg": (20, 10), "a.png.xml": voc(("cat", [1, 1, 4, 4]), name="old.jpg")}
    done = imported(put(tmp_path / "in", files | {"project.xml": "<project/>"}), tmp_path)
    assert boxes_in(done) == {"a.png.jpg": [("cat", [1, 1, 3, 3])]}
    assert done.warnings == ["skipped 1 file of another kind: 'project.xml'"]
