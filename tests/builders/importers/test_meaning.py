"""Classes, boxes, channels and rates mean in the dataset what they meant in the source."""

import json

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

import recordloom as rl
from recordloom import features as F
from support.importing import imported


@pytest.fixture
def parquet(tmp_path):
    def parquet(name, classes, values):
        label = {"_type": "ClassLabel", "names": classes.split()}
        is_list = isinstance(values[0], list)
        info = {"features": {"y": {"_type": "List", "feature": label} if is_list else label}}
        table = pa.table({"y": values}, metadata={"huggingface": json.dumps({"info": info})})
        pq.write_table(table, tmp_path / f"{name}.parquet")
        return tmp_path / f"{name}.parquet"

    return parquet


def test_files_with_classes_in_another_order(parquet, tmp_path):
    files = [parquet("a", "dog cat", [0, 1]), parquet("b", "cat ant dog", [0, 2, -1, None])]
    assert imported(files, tmp_path).column("y") == ["dog", "cat", "cat", "dog", -1, None]
    with pytest.raises(rl.SchemaError, match=r"c\.parquet, row 2.*no class 'ant'"):
        imported([files[0], parquet("c", "cat ant", [0, 1])], tmp_path)
    with pytest.raises(rl.ExampleError, match="row 1"):
        imported([files[0], parquet("d", "cat", [1])], tmp_path)


def test_appended_classes_in_another_order(parquet, tmp_path):
    imported(parquet("a", "dog cat", [0, 1]), tmp_path)
    done = imported(parquet("b", "cat dog", [0, 0]), tmp_path, mode="append")
    assert done.column("y") == ["dog", "cat", "cat", "cat"]
    with pytest.raises(rl.SchemaError, match="no class 'ant'"):
        imported(parquet("c", "ant bee", [0]), tmp_path, mode="append")


def test_a_given_label_maps_by_name_or_renames(parquet, tmp_path):
    label = F.ClassLabel(names=["cat", "dog"])
    source = parquet("a", "dog cat", [0, 0, 1])
    assert imported(source, tmp_path, types={"y": label}).column("y") == ["dog", "dog", "cat"]
    assert imported(source, tmp_path, label="y").column("y") == ["dog", "dog", "cat"]
    done = imported(source, tmp_path, types={"y": F.ClassLabel(names=["hund", "katt"])})
    assert done.column("y") == ["hund", "hund", "katt"]
    assert "keeps its numbers" in done.warnings[0]
    with pytest.raises(rl.SchemaError, match="no class 'dog'"):
        imported(source, tmp_path, types={"y": F.ClassLabel(names=["cat", "ant"])})
    for wanted in (label, F.Sequence(label)):
        done = imported(parquet("b", "dog cat", [[0, 1], []]), tmp_path, types={"y": wanted})
        assert done.column("y") == [["dog", "cat"], []]


def test_numbers_of_a_given_label_are_not_appended_to_other_classes(tmp_path):
    table = pa.table({"y": [0]})
    imported(table, tmp_path, types={"y": F.ClassLabel(names=["dog", "cat"])})
    types = {"y": F.ClassLabel(names=["cat", "dog"])}
    with pytest.raises(rl.SchemaError, match="was 'dog' and is now 'cat'"):
        imported(table, tmp_path, types=types, mode="append")


@pytest.fixture
def coco(tmp_path):
    def coco(classes):
        PIL.Image.new("RGB", (20, 10)).save(tmp_path / "a.png")
        content = {
            "images": [{"id": 1, "file_name": "a.png", "width": 20, "height": 10}],
            "categories": [{"id": n, "name": name} for n, name in enumerate(classes.split())],
            "annotations": [{"image_id": 1, "category_id": 0, "bbox": [1, 2, 3, 4]}],
        }
        (tmp_path / "a.json").write_text(json.dumps(content))
        return tmp_path / "a.json"

    return coco


def test_coco_categories_map_by_name(coco, tmp_path):
    types = {"objects/label": F.ClassLabel(names=["cat", "dog"])}
    imported(coco("dog cat"), tmp_path, types=types)
    imported(coco("dog ant cat"), tmp_path, mode="append")
    done = imported(coco("cat"), tmp_path, mode="append")
    assert [each["label"] for [each] in done.column("objects")] == ["dog", "dog", "cat"]


@pytest.mark.parametrize(
    "types",
    [
        {"objects/bbox": F.BBoxFeature(bbox_format="REL_XYXY")},
        {"objects/bbox_xywh": F.Sequence(F.BBoxFeature(bbox_format="XYXY"))},
        {"objects": F.Sequence({"bbox": F.BBoxFeature(bbox_format="XYWH")})},
    ],
)
def test_coco_boxes_are_not_given_another_format(coco, tmp_path, types):
    with pytest.raises(rl.UsageError, match="holds boxes as"):
        imported(coco("dog"), tmp_path, types=types)


@pytest.mark.parametrize(("first", "second"), [("L", "RGB"), ("RGB", "RGBA")])
def test_appended_pictures_lose_no_channel(tmp_path, first, second):
    (source := tmp_path / "source").mkdir()
    PIL.Image.new(first, (2, 2)).save(source / "a.png")
    imported(source, tmp_path)
    PIL.Image.new(second, (2, 2)).save(source / "a.png")
    with pytest.raises(rl.SchemaError, match="shape"):
        imported(source, tmp_path, mode="append")


def test_sounds_at_another_rate_are_not_appended(tmp_path):
    (source := tmp_path / "source").mkdir()
    soundfile.write(source / "a.wav", np.int16([1, 2]), 8000)
    imported(source, tmp_path)
    soundfile.write(source / "a.wav", np.int16([1, 2]), 16000)
    with pytest.raises(rl.Error, match="16000"):
        imported(source, tmp_path, mode="append")


def test_a_write_refuses_hugging_face_classes_in_another_order(parquet, tmp_path):
    import datasets

    table = pq.read_table(parquet("a", "dog cat", [[0, 1]]))
    theirs = datasets.Features({"y": datasets.List(datasets.ClassLabel(names=["dog", "cat"]))})
    dataset = datasets.Dataset.from_dict({"y": [[0, 1]]}, theirs)

    def write(source, names):
        features = {"y": F.Sequence(F.ClassLabel(names=names.split()))}
        rl.write(tmp_path / "out", {"train": source}, features=features, mode="overwrite")
        return rl.load(tmp_path / "out")[0]["y"].tolist()

    for source in (table, table.to_batches(), dataset, dataset.to_iterable_dataset()):
        with pytest.raises(rl.SchemaError, match="'dog' is 0 in the source, and 1"):
            write(source, "cat dog")
        assert write(source, "dog cat ant") == [0, 1]
    malformed = table.replace_schema_metadata({"huggingface": "{"})
    for source in (iter(dataset), table.replace_schema_metadata(), malformed):
        assert write(source, "cat dog") == [0, 1]
