import collections

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.pipelines.operations.compare import row_changes

pytestmark = pytest.mark.filterwarnings("ignore:TFDS cannot read")


def written(path, columns, features, **options):
    rl.write(path, {"train": columns}, features=features, **options)
    return rl.load(path)


@pytest.fixture
def sides(tmp_path):
    text = F.Text(optional=True)
    left = {"text": ["a", None, "b", "a"], "label": ["x", "y", "y", "y"]}
    right = {"text": [None, "a", "c", "a"], "label": ["y", "y", "x", "z"]}
    return (
        written(tmp_path / "left", left, {"text": text, "label": F.ClassLabel(names=[*"xy"])}),
        written(
            tmp_path / "right",
            right,
            {"text": text, "label": F.ClassLabel(names=[*"zyx"])},
            compression="gzip",
        ),
    )


def test_overlap_gives_every_pair_but_none_of_missing_values(sides):
    assert rl.overlap(*sides, on="text").tolist() == [[0, 1], [0, 3], [3, 1], [3, 3]]
    assert rl.overlap(*sides, on=["text", "label"]).tolist() == [[1, 0], [3, 1]]
    assert rl.overlap(*sides).tolist() == [[1, 0], [3, 1]]
    assert rl.overlap(sides[0][:0], sides[1], on="text").shape == (0, 2)


def test_overlap_of_pictures_inside_lists(tmp_path):
    features = {"views": F.Sequence({"image": F.Image(), "id": "int64"})}
    rows = [{"views": [{"image": np.full((2, 2, 3), n % 3, np.uint8), "id": n}]} for n in range(5)]
    ds = written(tmp_path / "ds", rows, features)
    assert rl.overlap(ds[:3], ds[3:], on="views/image").tolist() == [[0, 0], [1, 1]]
    assert rl.overlap(ds[:3], ds[3:], on="views").tolist() == []


@pytest.mark.parametrize("on", ["txt", [], 3, [3], [["text"]]])
def test_overlap_refuses_what_names_no_features(sides, on):
    with pytest.raises(rl.Error):
        rl.overlap(*sides, on=on)


def test_overlap_refuses_sides_that_it_cannot_compare(sides, tmp_path):
    rl.write(tmp_path / "ds", {"a": {"text": [1]}, "b": {"text": [2]}}, features={"text": "int8"})
    numbers = rl.load(tmp_path / "ds")
    with pytest.raises(rl.SchemaError, match="'text' cannot be compared"):
        rl.overlap(sides[0], numbers["a"], on="text")
    with pytest.raises(rl.UsageError, match="has the splits"):
        rl.overlap(numbers, numbers["a"], on="text")
    with pytest.raises(rl.UsageError, match="right must be a Dataset"):
        rl.overlap(sides[0], "path", on="text")


@pytest.mark.parametrize("seed", range(10))
def test_without_a_key_each_row_is_accounted_for_once(tmp_path, seed):
    random = np.random.default_rng(seed)
    before, after = (random.integers(6, size=random.integers(1, 12)) for _ in "ab")
    old = written(tmp_path / "old", {"x": before}, {"x": "int64"})
    changes = row_changes(old, written(tmp_path / "new", {"x": after}, {"x": "int8"}))
    ours, theirs = collections.Counter(before), collections.Counter(after)
    assert changes.unchanged == (ours & theirs).total()
    assert collections.Counter(before[[*changes.removed, *changes.changed[:, 0]]]) == ours - theirs
    assert collections.Counter(after[[*changes.added, *changes.changed[:, 1]]]) == theirs - ours
