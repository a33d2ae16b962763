"""Collating examples that augmentation has changed."""

import numpy as np
import PIL.Image
import pytest

import recordloom as rl
from recordloom import features as F


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "d"
    features = {
        "image": F.Image(shape=(None, None, 3)),
        "label": F.ClassLabel(num_classes=3),
        "name": F.Text(),
        "weights": F.Tensor(shape=(None,), dtype="float32", optional=True),
        "objects": F.Sequence({"box": F.Tensor(shape=(4,), dtype="float32")}),
    }
    rows = [
        {
            "image": np.full((n + 2, 4, 3), n, np.uint8),
            "label": n,
            "name": f"n{n}",
            "weights": [1.0] * n if n != 1 else None,
            "objects": {"box": np.ones((n, 4))},
        }
        for n in range(3)
    ]
    rl.write(path, {"train": rows}, features=features)
    return rl.load(path)


def collated(dataset, change, **options):
    return dataset.collate([example | change(example) for example in dataset], **options)


def test_another_dtype_keeps_the_declared_axes(dataset):
    batch = collated(dataset, lambda e: {"image": e["image"][:, ::-1] / np.float32(2)})
    assert batch.keys() == next(dataset.batches(3, pad=True)).keys()
    assert (batch["image"].shape, batch["image"].dtype) == ((3, 4, 4, 3), np.float32)
    assert batch["image"][1, :, 0, 0].tolist() == [0.5, 0.5, 0.5, 0]
    assert batch["image.length"].tolist() == [2, 3, 4]


def test_arrays_of_one_new_shape_are_stacked(dataset):
    batch = collated(dataset, lambda e: {"image": np.zeros((3, 8, 8)), "name": 7}, pad=5)
    assert (batch["image"].shape, "image.length" in batch) == ((3, 3, 8, 8), False)
    assert (batch["name"].dtype, batch["objects"]["box"].shape) == (np.int64, (3, 5, 4))


def test_further_keys(dataset):
    def change(example):
        n = int(example["label"])
        return {
            "ids": list(range(n)),
            "weight": n / 2 if n else 1,
            "view": PIL.Image.fromarray(example["image"]),
            "meta": {"flipped": n == 1, "words": ["a\0"] * n},
            "parts": [np.arange(at + 1) for at in range(n)],
            "marks": [{"at": at} for at in range(n)],
        }

    batch = collated(dataset, change, pad={"ids": [4, 8]}, pad_value={"ids": -1})
    assert batch["ids"].tolist() == [[-1] * 4, [0, -1, -1, -1], [0, 1, -1, -1]]
    assert batch["weight"].tolist() == [1, 0.5, 1]
    assert (batch["view"].shape, batch["view.length"].tolist()) == ((3, 4, 4, 3), [2, 3, 4])
    assert batch["meta"]["flipped"].tolist() == [False, True, False]
    assert batch["meta"]["words"].tolist() == [["", ""], ["a\0", ""], ["a\0", "a\0"]]
    assert batch["parts.length_1"].tolist() == [[0, 0], [1, 0], [1, 2]]
    assert batch["marks"]["at.length"].tolist() == [0, 1, 2]


def test_lengths_do_not_depend_on_what_a_batch_happens_to_hold(dataset):
    batch = dataset.select("label").collate(
        [{"ids": [1, 2], "mel": np.ones((5, 2))}], pad={"mel": None}
    )
    assert sorted(batch) == ["ids", "ids.length", "mel", "mel.length", "mel.length_1"]


def test_changes_inside_lists_and_optional_values(dataset):
    def change(example):
        box, weights = example["objects"]["box"], example["weights"]
        return {
            "objects": {"box": box.astype(float), "area": box[:, 0]},
            "weights": None if weights is None else weights.astype(int),
        }

    batch = collated(dataset, change)
    assert sorted(batch["objects"]) == ["area", "area.length", "box", "box.length"]
    assert (batch["objects"]["box"].shape, batch["objects"]["box"].dtype) == ((3, 2, 4), float)
    assert batch["weights.present"].tolist() == [True, False, True]
    assert batch["weights"].dtype == int


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"extra": 1}, "'extra': an example has no value"),
        ({"label": None}, "'label': an example has no value"),
        ({"label": "cat"}, r"'label': expected shape \(\) and dtype int64, as in the first"),
        ({"image": np.zeros((2, 2, 3))}, "'image': expected shape .* and dtype uint8"),
        ({"name": object()}, "'name': expected numbers, strings or an array"),
        ({"objects": 3}, "'objects': expected a dict"),
    ],
)
def test_examples_must_agree_with_each_other(dataset, change, message):
    with pytest.raises(rl.ExampleError, match=message):
        dataset.collate([dataset[0], dataset[1] | change])


def test_pairs_and_empty_examples_are_refused(dataset):
    with pytest.raises(rl.ExampleError, match="found no keys"):
        dataset.select("label").collate([{}])
    with pytest.raises(rl.ExampleError, match="expected a dict of features by name, found tuple"):
        dataset.collate([(example["image"], example["label"]) for example in dataset])
