"""The layout of the Object Detection API, as Model Garden's decoder reads it."""

import hashlib
import importlib.util
import runpy
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from support.boxes import coco_folder, put, voc
from support.importing import imported

DOG = 'dög "x"\\'


@pytest.fixture
def garden_decoder(monkeypatch):
    """The class, from its two files alone, since its package imports all of Model Garden."""
    if (package := importlib.util.find_spec("official")) is None:
        pytest.skip("needs: pip install --no-deps tf-models-official")
    folder = Path(package.origin).parent / "vision/dataloaders"
    base = types.SimpleNamespace(**runpy.run_path(str(folder / "decoder.py")))
    monkeypatch.setitem(sys.modules, "tf_keras", types.ModuleType("tf_keras"))  # Never used.
    monkeypatch.setitem(
        sys.modules, "official.vision.dataloaders", types.SimpleNamespace(decoder=base)
    )
    return runpy.run_path(str(folder / "tf_example_decoder.py"))["TfExampleDecoder"]


def records_in(folder):
    import tensorflow as tf

    return list(tf.data.TFRecordDataset(sorted(map(str, folder.glob("*.tfrecord*")))))


def test_model_garden_decodes_it(tmp_path, garden_decoder):
    imported(coco_folder(tmp_path / "in"), tmp_path, layout="tf-od", masks=True)
    full, empty = map(garden_decoder(include_mask=True).decode, records_in(tmp_path / "out"))
    assert (int(full["source_id"].numpy()), full["image"].shape) == (9, (10, 20, 3))
    assert np.allclose(full["groundtruth_boxes"], [[0.2, 0.2, 0.6, 0.6], [0, 0, 1, 0.1]])
    assert full["groundtruth_classes"].numpy().tolist() == [5, 2]
    assert full["groundtruth_is_crowd"].numpy().tolist() == [False, True]
    assert full["groundtruth_area"].numpy().tolist() == [32, 20]
    masks = np.zeros((2, 10, 20))
    masks[0, 2:6, 4:12] = masks[1, :, :2] = 1
    assert np.array_equal(full["groundtruth_instance_masks"], masks)
    assert empty["groundtruth_instance_masks"].shape == (0, 10, 20)


def test_the_keys_are_those_of_the_api(tmp_path):
    import tensorflow as tf

    done = imported(coco_folder(tmp_path / "in", ids=("a", "b")), tmp_path, layout="tf-od")
    one = dict.fromkeys(["encoded", "format", "filename", "source_id", "key/sha256"], tf.string)
    one |= {"height": tf.int64, "width": tf.int64}
    many = dict.fromkeys(["bbox/xmin", "bbox/xmax", "bbox/ymin", "bbox/ymax", "area"], tf.float32)
    many |= dict.fromkeys(["class/label", "is_crowd", "difficult"], tf.int64)
    many["class/text"] = tf.string
    spec = {f"image/{key}": tf.io.FixedLenFeature((), kind) for key, kind in one.items()}
    spec |= {f"image/object/{key}": tf.io.RaggedFeature(kind) for key, kind in many.items()}
    records = records_in(tmp_path / "out")
    assert set(tf.train.Example.FromString(records[0].numpy()).features.feature) == set(spec)
    read = {
        key: np.asarray(v.to_list()[0] if "object" in key else v).tolist()
        for key, v in tf.io.parse_example(records, spec).items()
    }
    files = [(tmp_path / "in" / name).read_bytes() for name in ("a.jpg", "b.png")]
    assert (read["image/encoded"], read["image/format"]) == (files, [b"jpeg", b"png"])
    assert read["image/key/sha256"] == [hashlib.sha256(f).hexdigest().encode() for f in files]
    assert read["image/source_id"] == [b"1", b"2"]
    assert read["image/object/class/text"] == [DOG.encode(), b"cat"]
    assert "masks=True draws masks" in done.said


def test_sizes_areas_and_masks_shrink_with_the_picture(tmp_path):
    options = {"layout": "tf-od", "masks": True, "max_side": 10, "jpeg_quality": 90}
    imported(coco_folder(tmp_path / "in"), tmp_path, **options)
    read = rl.load(tmp_path / "out").to_arrow().to_pylist()[0]
    masks = [F.Image(shape=(5, 10, 1)).to_array(mask) for mask in read["image/object/mask"]]
    assert F.Image().to_array(read["image/encoded"]).shape == (5, 10, 3)
    assert (read["image/height"], read["image/width"]) == (5, 10)
    assert [mask.sum() for mask in masks] == read["image/object/area"] == [8, 5]
    assert read["image/object/bbox/xmax"] == pytest.approx([0.6, 0.1])
    assert read["image/key/sha256"] == hashlib.sha256(read["image/encoded"]).hexdigest()


def test_the_label_map_comes_and_goes_with_the_dataset(tmp_path):
    file = tmp_path / "out/label_map.pbtxt"
    imported(coco_folder(tmp_path / "coco"), tmp_path, layout="tf-od")
    text = 'item {\n  id: 2\n  name: "cat"\n}\nitem {\n  id: 5\n  name: "dög \\"x\\"\\\\"\n}\n'
    assert file.read_text("utf-8") == text
    rl.write(tmp_path / "copy", rl.load(tmp_path / "out"))
    assert (tmp_path / "copy/label_map.pbtxt").read_text("utf-8") == text

    put(tmp_path / "voc", {"a.jpg": (20, 10), "a.xml": voc(("cat", (1, 1, 4, 4)))})
    imported(tmp_path / "voc", tmp_path, layout="tf-od", mode="append")
    assert rl.load(tmp_path / "out")[2]["image/object/class/label"].tolist() == [2]
    with pytest.raises(rl.SourceError, match=r"a\.jpg, object 1: .* only a box"):
        imported(tmp_path / "voc", tmp_path, layout="tf-od", masks=True)
    assert file.read_text("utf-8") == text
    put(tmp_path / "owls", {"a.jpg": (20, 10), "a.xml": voc(("owl", (1, 1, 4, 4)))})
    imported(tmp_path / "owls", tmp_path, layout="tf-od", mode="update")
    assert rl.load(tmp_path / "out")[0]["image/object/class/label"].tolist() == [6]
    imported(tmp_path / "voc", tmp_path)
    assert not file.exists()


def test_classes_from_0_move_up_and_a_bad_picture_may_be_skipped(tmp_path):
    files = {"a.jpg": (9, 9), "b.jpg": "cut", "classes.txt": "background\ncat"}
    put(tmp_path / "in", files | {"a.txt": "0 .5 .5 1 1\n1 .5 .5 1 1", "b.txt": ""})
    done = imported(tmp_path / "in", tmp_path, layout="tf-od", skip_bad=1, shuffle=True)
    [example] = rl.load(done.result.path)
    assert example["image/object/class/label"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layout": "tfod"}, "layout must be 'tf-od'"),
        ({"masks": True}, "masks=True is for layout"),
        ({"layout": "tf-od", "masks": "yes"}, "masks must be"),
        ({"layout": "tf-od", "types": {"image": "skip"}}, "features of its own"),
        ({"layout": "tf-od", "format": "image"}, "is for images with boxes"),
    ],
)
def test_options_that_cannot_work_are_refused(tmp_path, options, message):
    with pytest.raises(rl.UsageError, match=message):
        imported(coco_folder(tmp_path / "in"), tmp_path, **options)


@pytest.mark.parametrize("classes", ["cat", [], {0: "cat"}, {"cat": 1}, ["cat", "cat"], [1], None])
def test_the_schema_needs_classes_from_1(classes):
    with pytest.raises(rl.SchemaError):
        F.detection_features(classes)


def test_the_layout_is_never_written_as_sequence_examples(tmp_path):
    with pytest.raises(rl.UsageError, match="take plain Examples"):
        imported(coco_folder(tmp_path / "in"), tmp_path, layout="tf-od", record="sequence_example")
