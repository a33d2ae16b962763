"""Batches that a reader made, written again."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import recordloom as rl
from recordloom import features as F
from support.schemas import schemas_with_cases

FEATURES = F.FeaturesDict(
    {
        "w": F.Scalar("float32", optional=True),
        "ids": F.Tensor(shape=(None,), dtype="int32"),
        "objects": F.Sequence({"label": "int64", "note": F.Text(optional=True)}),
    }
)
ROWS = [
    {"w": None, "ids": [0, 0], "objects": [{"label": 0}, {"label": 1, "note": ""}]},
    {"w": 0.0, "ids": [], "objects": []},
    {"w": 2.5, "ids": [7], "objects": [{"label": 0, "note": "a"}]},
]


def written(folder, rows=ROWS, features=FEATURES):
    rl.write(folder / "first", {"train": rows}, features=features)
    return rl.load(folder / "first", "train")


def copied(folder, batches, features=FEATURES, **options):
    rl.write(folder / "copy", {"train": map(rl.Batch, batches)}, features=features, **options)
    return list(rl.load(folder / "copy", "train").records())


@pytest.mark.filterwarnings("ignore::recordloom.DataWarning")
@pytest.mark.parametrize("media", [False, True])
@settings(max_examples=30, deadline=None, derandomize=True, phases=[Phase.generate])
@given(data=st.data(), pad=st.booleans())
def test_batches_of_any_schema_give_the_same_records(tmp_path_factory, media, data, pad):
    features, cases = data.draw(schemas_with_cases(media))
    folder = tmp_path_factory.mktemp("batches")
    ds = written(folder, [row for row, _ in cases], features)
    assert copied(folder, ds.batches(3, pad=pad), features) == list(ds.records())


@pytest.mark.parametrize("options", [{}, {"skip_bad": 1}, {"workers": 2}])
def test_missing_values_stay_missing_and_padding_is_dropped(tmp_path, options):
    ds = written(tmp_path)
    assert copied(tmp_path, ds.batches(2, pad=5, pad_value={"ids": -1}), **options) == list(
        ds.records()
    )


@pytest.mark.parametrize("pad", [False, True])
def test_batches_of_tensorflow(tmp_path, pad):
    ds = written(tmp_path)
    assert copied(tmp_path, ds.as_tf(2, pad=pad)) == list(ds.records())


def test_an_example_that_is_a_list_of_dicts(tmp_path):
    features = FEATURES["objects"]
    ds = written(tmp_path, [row["objects"] for row in ROWS], features)
    assert copied(tmp_path, ds.batches(2, pad=True), features) == list(ds.records())


def test_a_feature_may_have_the_name_of_a_length(tmp_path):
    features = F.FeaturesDict({"ids": F.Sequence("int64"), "ids.length": "int64"})
    copied(tmp_path, [{"ids": np.array([[1, 2]]), "ids.length": np.array([1])}], features)
    assert rl.load(tmp_path / "copy", "train")[0]["ids"].tolist() == [1, 2]


def test_a_missing_value_of_a_required_feature_is_refused(tmp_path):
    batches = written(tmp_path).select(["w"]).batches(3)
    with pytest.raises(rl.ExampleError, match=r"example 0, feature 'w'.*optional=True"):
        copied(tmp_path, batches, {"w": "float32"})


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("ids.length", [3, 0, 1], "'ids': a length is 3, but it is padded to 2"),
        ("ids.length", [-1, 0, 1], "'ids': a length is -1"),
        ("ids.length", [1.0, 0.0, 1.0], "'ids': expected one whole number"),
        ("w.present", [True], "'w': values, lengths and masks must be equally many"),
        ("w.present", [1, 0, 1], "'w': its mask must be of bool"),
        ("w.present", None, "'w': expected an array"),
        ("w.length", [1, 1, 1], "'w': expected the shape"),
        ("v.present", [True] * 3, "unexpected key 'v.present'"),
    ],
)
def test_lengths_and_masks_that_cannot_be_right_are_refused(tmp_path, name, value, message):
    batch = next(written(tmp_path).batches(3, pad=True))
    with pytest.raises(rl.ExampleError, match=message):
        copied(tmp_path, [batch | {name: value}])


def test_the_lengths_in_one_sequence_must_agree(tmp_path):
    batch = next(written(tmp_path).batches(3, pad=True))
    batch["objects"]["label.length"] = np.array([1, 0, 1])
    with pytest.raises(rl.ExampleError, match=r"'objects': .* must have the same lengths"):
        copied(tmp_path, [batch])
