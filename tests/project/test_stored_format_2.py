"""`format_2/` is a dataset with all that the second format adds. It is never written again."""

import json
from pathlib import Path

import pytest

import recordloom as rl
from recordloom import features as F
from support.building import tree
from support.values import plain

pytestmark = pytest.mark.filterwarnings("ignore:.*TFDS reads")

PINNED = Path(__file__).with_name("format_2")

GRID = F.Tensor(shape=(None, None), dtype="float16", encoding="tensor_proto")
FEATURES = F.FeaturesDict(
    {
        "id": F.Scalar("int64"),
        "label": F.ClassLabel(names=["cat", "dog"], optional=True),
        "sizes": F.Tensor(shape=(None,), dtype="int32", optional=True),
        "grid": GRID,
        "names": F.Tensor(shape=(2,), dtype="string", encoding="tensor_proto", optional=True),
        "words": F.Sequence(F.Text()),
        "steps": F.Sequence(
            {
                "place": F.Tensor(shape=(2,), dtype="float32"),
                "reward": F.Scalar("float32", optional=True),
                "seen": F.Sequence("int64"),
            },
            optional=True,
        ),
    }
)
FULL = {
    "id": 1,
    "label": 1,
    "sizes": [],
    "grid": [[0.5, -2.0]],
    "names": [b"a", b""],
    "words": ["héllo", ""],
    "steps": {"place": [[1, 2], [3, 4]], "reward": [None, 0.5], "seen": [[7, 8], []]},
}
SPARSE = dict.fromkeys(FULL) | {"id": 2, "grid": [[]], "words": []}


def write(path):
    splits = {"train": [FULL, SPARSE]}
    rl.write(path, splits, features=FEATURES, name="pinned", record="sequence_example")


@pytest.mark.filterwarnings("error::recordloom.DataWarning")
def test_it_opens_whole():
    dataset = rl.load(PINNED)
    assert dataset.features == FEATURES
    assert plain(list(dataset)) == plain([FULL, SPARSE])
    assert rl.verify(PINNED).problems == []


def test_a_write_today_stores_the_same(tmp_path):
    write(tmp_path / "today")
    assert tree(tmp_path / "today") == tree(PINNED)


@pytest.mark.parametrize(
    "feature, options, number",
    [
        (F.Sequence({"deep": GRID}), {}, 2),
        (F.Audio(encoding="tensor_proto"), {}, 2),
        (F.Sequence("int64"), {"record": "sequence_example"}, 2),
        (F.Sequence("int64"), {"record": "example", "file_format": "array_record"}, 1),
        (F.ClassLabel(names=["encoding", "tensor_proto", "feature_lists"]), {}, 1),
    ],
)
@pytest.mark.filterwarnings("ignore:no examples were written")
def test_only_what_format_1_cannot_describe_is_format_2(tmp_path, feature, options, number):
    rl.write(tmp_path, {"train": []}, features={"feature_lists": feature}, **options)
    [manifest] = tmp_path.glob("recordloom-meta/manifest-*.json")
    assert json.loads(manifest.read_text())["format"] == number
