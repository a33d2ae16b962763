"""Folders, metadata tables, columns of paths, and COCO."""

import json

import numpy as np
import PIL.Image
import pytest
import soundfile

import recordloom as rl
from recordloom import features as F
from support.importing import imported


@pytest.fixture
def root(tmp_path):
    return tmp_path / "source"


def put(root, *names, text=None):
    """Each picture is 20 wide and 10 high, and its red is its position among the names."""
    for at, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            PIL.Image.new("RGB", (20, 10), (at, 0, 0)).save(root / name, "PNG")
        else:
            (root / name).write_bytes(text.encode())


def reds(done, split="train", name="image"):
    return [None if image is None else image[0, 0, 0] for image in done.column(name, split)]


def test_classes_and_strays(root, tmp_path):
    put(root, "train/b.PNG", "car/x/a.png", "car/._a.png")
    put(root, ".DS_Store", "car/Thumbs.db", "car/notes.docx", text="")
    done = imported(root, tmp_path)
    assert done.column("file_name") == ["car/x/a.png", "train/b.PNG"]
    assert (done.column("label"), reds(done)) == (["car", "train"], [1, 0])
    assert done.features["image"] == F.Image(shape=(10, 20, 3))
    assert "skipped 3 stray files" in done.said
    assert "skipped 1 file of another kind: 'car/notes.docx'" in done.warnings


def test_splits_share_their_classes_and_may_be_unlabelled(root, tmp_path):
    put(root, "Train/dog/a.png", "val/cat/a.png", "test/a.png")
    done = imported(root, tmp_path)
    assert list(done.result.info.splits) == ["train", "test", "val"]
    assert [done.column("label", s) for s in ("train", "val", "test")] == [["dog"], ["cat"], [None]]


def test_a_dataset_inside_its_source_is_not_imported_again(root):
    put(root, "cat/a.png", "dog/b.png")
    assert imported(root, root).column("label") == imported(root, root).column("label")


def test_transparency_is_kept_unless_rgb_is_asked_for(root, tmp_path):
    put(root, "a.png")
    PIL.Image.new("RGBA", (1, 1), (1, 2, 3, 4)).save(root / "b.png")
    assert imported(root, tmp_path).column("image")[1].tolist() == [[[1, 2, 3, 4]]]
    assert imported(root, tmp_path, types={"image": "rgb"}).column("image")[1].shape == (1, 1, 3)


def test_a_file_that_does_not_decode_is_named_or_skipped(root, tmp_path):
    put(root, "a.png")
    noise = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    PIL.Image.fromarray(noise).save(root / "b.jpg")
    data = (root / "b.jpg").read_bytes()
    (root / "b.jpg").write_bytes(data[:900] + data[-2:])  # Its structure is sound.
    with pytest.raises(rl.ExampleError, match=r"b\.jpg") as caught:
        imported(root, tmp_path)
    assert "skip_bad=10" in caught.value.__notes__[-1]
    done = imported(root, tmp_path, skip_bad=1)
    assert (done.column("file_name"), len(done.result.skipped)) == (["a.png"], 1)


def test_sounds_keep_their_samples_rates_and_channels(root, tmp_path):
    root.mkdir()
    soundfile.write(root / "a.wav", np.int16([16384, -1]), 8000)
    done = imported(root, tmp_path)
    assert done.features["audio"] == F.Audio(dtype="float32", sample_rate=8000)
    assert done.column("audio")[0].tolist() == [0.5, -1 / 32768]
    soundfile.write(root / "b.flac", np.int16([[8192, 0]]), 16000)
    sounds = imported(root, tmp_path).column("audio")
    assert [(sound["samples"].tolist(), sound["sample_rate"]) for sound in sounds] == [
        ([[0.5], [-1 / 32768]], 8000),
        ([[0.25, 0]], 16000),
    ]


def test_text_files(root, tmp_path):
    put(root, "pos/a.txt", "README.md", text="\ufeffGood.\r\n")
    put(root, "neg/a.txt", text="")
    done = imported(root, tmp_path)
    assert (done.column("text"), done.column("label")) == (["", "Good.\r\n"], ["neg", "pos"])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.csv", "file_name,kind\nimages/b.png,dog\n.\\images\\a.png,cat\n"),
        ("labels.csv", "kind;photo\ndog;b\ncat;a\n"),
        ("metadata.jsonl", '{"path": "b.png", "kind": "dog"}\n{"path": "a.png", "kind": "cat"}'),
    ],
)
def test_a_metadata_table(root, tmp_path, name, text):
    put(root, "images/a.png", "images/b.png", "images/c.png")
    put(root, name, text=text)
    done = imported(root, tmp_path, label="kind")
    assert list(done.features) == ["image", "file_name", "kind"]
    assert (reds(done), done.column("kind")) == ([1, 0], ["dog", "cat"])
    assert "skipped 1 file that no row" in done.warnings[0]


def test_a_metadata_table_in_each_split(root, tmp_path):
    put(root, "train/a.png", "test/a.png")
    put(root, "train/metadata.csv", text="file_name,n\na.png,007\n")
    put(root, "test/metadata.csv", text="file_name,n\na.png,8\n")
    done = imported(root, tmp_path)
    assert (reds(done), reds(done, "test"), done.column("n", "test")) == ([0], [1], ["8"])
    put(root, "test/metadata.csv", text="file_name,n\na.png,8\nz.png,9\n")
    with pytest.raises(rl.SourceError, match=r"line 3: there is no image file 'z.png'"):
        imported(root, tmp_path)


def test_a_column_of_paths(root, tmp_path):
    put(root, "pictures/a.png", "pictures/b.png")
    put(root, "t.csv", text="n,photo\n1,b.png\n2,\n3,a.png\n")
    with pytest.raises(rl.SourceError, match=r"line 2.*media_root"):
        imported(root / "t.csv", tmp_path, types={"photo": "image"})
    options = {"types": {"photo": "image"}, "media_root": root / "pictures"}
    assert reds(imported(root / "t.csv", tmp_path, **options), name="photo") == [1, None, 0]
    (root / "pictures/a.png").unlink()
    with pytest.raises(rl.ExampleError, match=r"line 4.*a\.png"):
        imported(root / "t.csv", tmp_path, **options)


def coco(*annotations):
    return {
        "images": [{"id": n, "file_name": f"{n}.png", "width": 20, "height": 10} for n in (9, 4)],
        "categories": [{"id": 90, "name": "dog"}, {"id": 3, "name": "cat"}],
        "annotations": list(annotations),
    }


DOG = {"id": 1, "image_id": 9, "category_id": 90, "bbox": [5, 2.5, 10, 5], "iscrowd": 0}


def test_coco_instances_and_captions_in_the_usual_layout(root, tmp_path):
    rle = {"counts": [3, 197], "size": [10, 20]}
    dog = DOG | {"segmentation": [[1, 2, 3.5, 4]]}
    crowd = DOG | {"category_id": 3, "bbox": [-1, 0, 30, 10], "iscrowd": 1, "segmentation": rle}
    caption = {"id": 5, "image_id": 4, "caption": "Empty."}
    put(root, "train2017/9.png", "train2017/4.png", "val2017/9.png", "val2017/4.png")
    put(root, "annotations/instances_train2017.json", text=json.dumps(coco(dog, crowd)))
    put(root, "annotations/captions_train2017.json", text=json.dumps(coco(caption)))
    put(root, "annotations/instances_val2017.json", text=json.dumps(coco(), indent=1))
    done = imported(root, tmp_path)
    assert (reds(done), reds(done, "val")) == ([0, 1], [2, 3])
    assert done.features["objects/label"].names == ["cat", "dog"]
    assert done.column("captions") == [[], [{"text": "Empty.", "id": 5}]]
    (first, second), none = done.column("objects")
    assert none == []
    assert (first["bbox"], first["label"]) == ([0.25, 0.25, 0.75, 0.75], "dog")
    assert (first["category_id"], first["is_crowd"], first["rle"]) == (90, False, None)
    assert first["polygons"] == [[1, 2, 3.5, 4]]
    assert (second["bbox"], second["bbox_xywh"]) == ([0, 0, 1, 1], [-1, 0, 30, 10])
    assert (second["is_crowd"], second["rle"]) == (True, rle)
    assert "edge for 1 object;" in done.said


def test_coco_ids_written_with_a_point_are_integers(root, tmp_path):
    put(root, "9.png", "4.png")
    put(root, "a.json", text=json.dumps(coco(DOG | {"id": 1.0, "image_id": 9.0})))
    assert repr(imported(root, tmp_path).column("objects")[0][0]["id"]) == "1"


def test_a_coco_box_has_y_before_x(root, tmp_path):
    put(root, "9.png", "4.png")
    put(root, "a.json", text=json.dumps(coco(DOG | {"bbox": [10, 0, 5, 2.5]})))
    [[dog], _] = imported(root / "a.json", tmp_path).column("objects")
    assert dog["bbox"] == [0, 0.5, 0.25, 0.75]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (coco(DOG | {"image_id": 8}), r"annotations\[0\]: no entry of 'images' has the id 8"),
        (coco(DOG | {"category_id": 8}), "no entry of 'categories' has the id 8"),
        (coco(DOG | {"bbox": [1, 2, -3, 4]}), "negative width"),
        (coco(DOG | {"bbox": [1, 2, 3]}), "'bbox' must be"),
        (coco() | {"images": coco()["images"] * 2}, "already has the id 9"),
        (coco(DOG) | {"images": [coco()["images"][0] | {"width": 40}]}, "for 40x10 pixels"),
        (coco() | {"images": [coco()["images"][0] | {"file_name": "z.png"}]}, "media_root"),
    ],
)
def test_a_coco_file_that_contradicts_itself_is_refused(root, tmp_path, content, message):
    put(root, "9.png", "4.png")
    put(root, "a.json", text=json.dumps(content))
    with pytest.raises(rl.SourceError, match=message):
        imported(root / "a.json", tmp_path)


@pytest.mark.parametrize(
    "names",
    [
        ("images/train/cat/a.png", "images/val/dog/a.png"),
        ("pets/pets/train/cat/a.png", "pets/pets/val/dog/a.png"),
        ("train/train/cat/a.png", "val/val/dog/a.png"),
    ],
)
def test_a_folder_that_only_holds_the_others_is_no_class(root, tmp_path, names):
    put(root, *names)
    done = imported(root, tmp_path)
    assert (done.column("label"), done.column("label", "val")) == (["cat"], ["dog"])
    assert (done.column("file_name"), done.warnings) == ([names[0]], [])


@pytest.mark.parametrize(
    ("names", "labels", "warning"),
    [
        (("cat/a.png", "cover.png"), ["cat", None], "missing for 1 file outside"),
        (("cat/test/a.png", "dog/train/a.png"), ["cat", "dog"], "are not at the top"),
    ],
)
def test_a_doubtful_layout_is_named(root, tmp_path, names, labels, warning):
    put(root, *names)
    done = imported(root, tmp_path)
    assert done.column("label") == labels
    assert [warning in each for each in done.warnings] == [True]


@pytest.mark.parametrize(
    ("boxes", "warning"),
    [
        ([[0.1, 0.2, 0.3, 0.4]], "as if all were fractions"),
        ([[1, 1, 2, 2], [20, 1, 2, 2]], "1 of 2, and wholly outside it: 1"),
        ([[12, 6, 18, 9]] * 3, "3 of 3, and wholly outside it: 0"),
        ([[0, 0, 1, 1], [12, 6, 9, 4]], None),
    ],
)
def test_coco_boxes_in_another_convention_are_doubted(root, tmp_path, boxes, warning):
    put(root, "a.png")
    content = {
        "images": [{"id": 1, "file_name": "a.png", "width": 20, "height": 10}],
        "categories": [{"id": 3, "name": "cat"}],
        "annotations": [{"image_id": 1, "category_id": 3, "bbox": box} for box in boxes],
    }
    put(root, "instances.json", text=json.dumps(content))
    done = imported(root, tmp_path)
    assert [each["bbox_xywh"] for each in done.column("objects")[0]] == boxes
    assert [warning in each for each in done.warnings] == [True] * bool(warning)
