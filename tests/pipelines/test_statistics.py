import json

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F

NO_NUMBERS = dict.fromkeys(["min", "max", "mean", "std"])


def stats_of(folder, feature, values, **options):
    rl.write(folder / "ds", {"train": [{"x": value} for value in values]}, features={"x": feature})
    found = rl.load(folder / "ds", **options).stats()
    return json.loads(json.dumps(found, default=np.ndarray.tolist))


def test_numbers_leave_out_what_is_missing_or_not_finite(tmp_path):
    found = stats_of(tmp_path, F.Scalar("float32", optional=True), [1, None, 3, np.nan, np.inf])
    numbers = {"min": 1, "max": 3, "mean": 2, "std": 1, "nan": 1, "infinite": 1}
    assert found == {"x": {"count": 4, "missing": 1, **numbers}}


@pytest.mark.parametrize(
    "feature",
    [
        F.Tensor(shape=(None, 3), dtype="uint8"),
        F.Tensor(shape=(None, 3), dtype="bfloat16", optional=True),
        F.Sequence(F.Tensor(shape=(3,), dtype="float64")),
        F.Sequence(F.Sequence("int32", length=3)),
    ],
)
def test_vectors_have_statistics_for_each_place_of_the_last_axis(tmp_path, feature):
    steps = np.random.default_rng(0).integers(100, size=(50, 3))
    found = stats_of(tmp_path, feature, np.split(steps, [0, 7, 30]))["x"]
    assert (found["count"], found["missing"]) == (50, 0)
    for name in NO_NUMBERS:
        np.testing.assert_allclose(found[name], getattr(steps, name)(axis=0))


def test_pictures_are_measured_by_channel_unless_they_stay_files(tmp_path):
    pictures = [np.full((size, 2, 3), [0, 10, 4 * size], np.uint8) for size in (1, 3)]
    assert stats_of(tmp_path, F.Image(), pictures)["x"]["mean"] == [0, 10, 10]
    files = rl.load(tmp_path / "ds", decode=False).stats("x")["x"]
    assert files == {"count": 2, "missing": 0, "nan": None, "infinite": None, **NO_NUMBERS}


def test_features_in_lists_and_dicts_go_by_their_paths(tmp_path):
    item = {"ids": F.Tensor(shape=(None,), dtype="int64"), "note": F.Text(optional=True)}
    items = [{"ids": [2**62 + 1, 5]}, {"ids": [], "note": "a"}]
    found = stats_of(tmp_path, F.Sequence(item, optional=True), [items, None])
    assert (found["x/ids"]["count"], found["x/ids"]["max"]) == (2, 2**62 + 1)
    assert (found["x/note"]["count"], found["x/note"]["missing"]) == (1, 2)


def test_normalize_takes_the_statistics(tmp_path):
    features = {"x": F.Tensor(shape=(2,), dtype="float32")}
    rl.write(tmp_path / "ds", {"train": {"x": [[1, 10], [3, 30]]}}, features=features)
    ds = rl.load(tmp_path / "ds")
    normalized = ds.transform(rl.transforms.Normalize(ds.stats(["x"])))
    (made,) = normalized.features.keys() - {"x"} or {"x"}
    found = normalized.stats(made)[made]
    np.testing.assert_allclose([found["mean"], found["std"]], [[0, 0], [1, 1]], atol=1e-6)


def test_no_numbers_give_no_mean(tmp_path):
    found = stats_of(tmp_path, F.Tensor(shape=(2,), dtype="int8", optional=True), [None])
    assert found["x"] == {"count": 0, "missing": 1, "nan": [0, 0], "infinite": [0, 0], **NO_NUMBERS}


def test_each_split_has_statistics_of_its_own(tmp_path):
    splits = {"train": {"x": [1, 3], "y": [0, 0]}, "test": {"x": [10], "y": [0]}}
    rl.write(tmp_path / "ds", splits, features={"x": "int64", "y": "int64"})
    ds = rl.load(tmp_path / "ds")
    means = {name: {p: s["mean"] for p, s in each.items()} for name, each in ds.stats("x").items()}
    assert means == {"train": {"x": 2}, "test": {"x": 10}}
    for wrong in ["z"], [], 3, {"y": "x"}:
        with pytest.raises(rl.Error):
            ds.stats(wrong)
