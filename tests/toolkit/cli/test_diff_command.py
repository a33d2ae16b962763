import json

import pytest

import recordloom as rl
from recordloom import features as F

pytestmark = pytest.mark.filterwarnings("ignore:.*TFDS cannot read")

FEATURES = {"id": F.Text(), "label": F.ClassLabel(names=["cat", "dog"]), "w": "float32"}
ROWS = [{"id": f"r{n}", "label": ["cat", "dog"][n % 2], "w": n or float("nan")} for n in range(6)]


@pytest.fixture
def write(run):
    def write(path, features=FEATURES, compression=None, **splits):
        rl.write(path, splits, features=features, compression=compression)

    write("a", train=ROWS)
    return write


def test_equal_datasets_and_another_order(run, write):
    write("b", train=ROWS[::-1])
    assert run("diff", "a", "a")[0] == "schema: the same\ntrain: 6 rows unchanged\n"
    assert run("diff", "a", "b")[0].endswith("6 rows unchanged, in another order\n")


def test_rows_by_key(run, write):
    rows = [ROWS[5] | {"w": 0, "label": "cat"}, *ROWS[1:5], ROWS[0] | {"id": "new\x1b"}]
    write("b", train=rows, compression="gzip")
    assert run("diff", "a", "b", "--key", "id", code=1)[0].splitlines() == [
        "schema: the same",
        "train: 1 removed, 1 added, 1 changed, 4 rows unchanged, in another order",
        "  feature 'label' differs in 1 row",
        "  feature 'w' differs in 1 row",
        '  removed id="r0" (row 0 of A)',
        '  added id="new\\u001b" (row 5 of B)',
        '  changed id="r5" (row 5 of A, row 0 of B): label, w',
    ]
    result = json.loads(run("diff", "a", "b", "--key", "id", "--json", code=1)[0])
    changed = {"a": 5, "b": 0, "key": {"id": "r5"}, "features": ["label", "w"]}
    assert (result["same"], result["splits"]["train"]["rows"]["changed"]) == (False, [changed])


def test_without_a_key_an_edit_is_a_change_and_a_removal_shifts_nothing(run, write):
    write("b", train=[ROWS[0] | {"w": 9}, ROWS[1], *ROWS[4:]])
    assert run("diff", "a", "b", "-n", 1, code=1)[0].splitlines()[1:] == [
        "train: 2 removed, 1 changed, 3 rows unchanged",
        "  feature 'w' differs in 1 row",
        "  removed row 2 of A",
        "  and 1 more removed",
        "  changed row 0 of A, row 0 of B: w",
    ]


def test_schema_and_splits_change_while_the_rows_mean_the_same(run, write):
    features = {"id": F.Text(), "label": F.ClassLabel(names=["dog", "cat"]), "n": "int8"}
    rows = [{"id": row["id"], "label": row["label"], "n": 0} for row in ROWS]
    write("b", features, train=rows, test=rows[:1])
    assert run("diff", "a", "b", code=1)[0].splitlines() == [
        "schema: feature 'label': names[0] was 'cat' and is now 'dog'",
        "schema: feature 'w' was removed",
        "schema: feature 'n' was added",
        "test: the split was added, with 1 row",
        "train: 6 rows unchanged",
    ]
    assert "test" not in run("diff", "a", "b", "--split", "train", code=1)[0]


def test_lone_splits_are_compared_even_with_no_feature_in_common(run, write):
    write("b", {"other": "int8"}, test=[{"other": 1}])
    assert (
        "train and test: 6 removed, 1 added, 0 rows unchanged" in run("diff", "a", "b", code=1)[0]
    )


def test_an_empty_split_and_a_key_that_is_a_picture(run, write):
    write("b", {"image": F.Image()}, train=[{"image": [[[0, 0, 0]]]}], test=[])
    write("c", {"image": F.Image()}, train=[], test=[])
    assert 'removed image={"image": "png"' in run("diff", "b", "c", "--key", "image", code=1)[0]


def test_a_key_or_a_path_that_cannot_work(run, write):
    assert (
        "rows 0 and 2 have the same 'label'" in run("diff", "a", "a", "--key", "label", code=2)[1]
    )
    assert "did you mean 'id'" in run("diff", "a", "a", "--key", "idd", code=2)[1]
    assert "nowhere" in run("diff", "a", "nowhere", code=2)[1]
