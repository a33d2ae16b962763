"""`pad`, `truncate`, `pad_value` and `int64`, in every reader."""

import numpy as np
import pytest
import tensorflow as tf

import recordloom as rl
from recordloom import features as F

FEATURES = {
    "id": "int32",
    "ids": F.Tensor(shape=(None,), dtype="uint16"),
    "sound": F.Tensor(shape=(None, 2), dtype="float32", optional=True),
    "grid": F.Tensor(shape=(None, None, 1), dtype="uint8", encoding="bytes"),
    "lines": F.Sequence({"words": F.Sequence(F.Text()), "score": F.Scalar("int8", optional=True)}),
}
COUNT = 12


def row(n):
    return {
        "id": n,
        "ids": np.arange(1, n + 1),
        "sound": None if n % 4 == 1 else np.arange(n * 60.0).reshape(-1, 2),
        "grid": np.arange(1, (n % 5 + 1) * (n % 4 + 1) + 1).reshape(n % 5 + 1, -1, 1),
        "lines": [
            {"words": list("abcde"[: (n + at) % 6]), "score": at if at % 2 else None}
            for at in range(n % 5)
        ],
    }


def written(path, rows):
    rl.write(path, {"train": rows}, features=FEATURES)
    return rl.load(path)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return written(tmp_path_factory.mktemp("data") / "d", map(row, range(COUNT)))


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    array = np.asarray(value)
    if array.dtype.kind == "O":
        return array.shape, [s.decode() if isinstance(s, bytes) else s for s in array.flat]
    return array.shape, array.dtype, array.tolist()


def in_every_reader(dataset, size=4, **options):
    batches = list(dataset.batches(size, **options))
    parts = [dataset[at : at + size] for at in range(0, len(dataset), size)]
    expected = list(map(plain, batches))
    assert [plain(dataset.collate(part, **options)) for part in parts] == expected
    assert list(map(plain, dataset.as_tf(size, **options))) == expected
    return batches


@pytest.mark.parametrize("side", ["start", "end"])
def test_truncating_equals_padding_rows_that_were_cut_by_hand(dataset, tmp_path, side):
    def kept(size):
        return slice(size) if side == "end" else slice(-size, None)

    def cut(example):
        lines = [line | {"words": line["words"][kept(2)]} for line in example["lines"][kept(3)]]
        return example | {
            "ids": example["ids"][kept(6)],
            "sound": None if example["sound"] is None else example["sound"][kept(100)],
            "grid": example["grid"][kept(3), kept(2)],
            "lines": lines,
        }

    pad = {"ids": [2, 6], "sound": 100, "grid": (3, 2), "lines": (3, 2)}
    short = written(tmp_path, [cut(row(n)) for n in range(COUNT)])
    found = in_every_reader(dataset, pad=pad, truncate=side)
    assert list(map(plain, found)) == list(map(plain, short.batches(4, pad=pad)))
    if side == "start":
        singles = dataset.as_tf(pad=pad, truncate=side)
        assert list(map(plain, singles)) == list(map(plain, short.as_tf(pad=pad)))


def test_truncate_by_path_leaves_other_features_whole(dataset):
    pad, truncate = {"ids": 2, "grid": 2}, {"ids": "start", "grid": True}
    batch = next(dataset.batches(4, pad=pad, truncate=truncate))
    assert batch["ids"].tolist() == [[0, 0], [1, 0], [1, 2], [2, 3]]
    assert batch["ids.length"].tolist() == [0, 1, 2, 2]
    assert batch["grid.length"].tolist() == [1, 2, 2, 2]
    assert batch["grid.length_1"].tolist() == [1, 2, 3, 4]
    with pytest.raises(rl.UsageError, match="'grid': cannot pad to 2: a row has length 4"):
        next(dataset.batches(4, pad=pad, truncate={"ids": True}))


def test_a_member_of_a_sequence_is_cut_alone_where_no_sibling_can_fall_out_of_step(dataset):
    inner = next(dataset.batches(5, pad={"lines/words": (None, 1)}, truncate=True))["lines"]
    assert (inner["words"].shape, inner["score"].shape) == ((5, 4, 1), (5, 4))
    options = {"pad": {"lines/words": 2}, "truncate": True}
    inputs, _ = next(dataset.batches(5, as_supervised=("lines/words", "id"), **options))
    assert inputs["lines/words"].shape[:2] == (5, 2)
    with pytest.raises(rl.UsageError, match="belong to one Sequence"):
        dataset.as_tf(5, as_supervised=("lines/words", "lines/score"), **options)


def test_a_list_is_a_choice_of_sizes(dataset):
    ids = dataset.select("ids")
    for pad in [16, 3, 8], {"ids": [3, 8, 16]}:
        assert [b["ids"].shape[1] for b in in_every_reader(ids, pad=pad)] == [3, 8, 16]
    assert next(ids.batches(4, pad=range(4, 13, 4)))["ids"].shape == (4, 4)
    with pytest.raises(rl.UsageError, match="cannot pad to 8: a row has length 11"):
        list(ids.batches(4, pad=[3, 8]))
    with pytest.raises(tf.errors.OpError, match="cannot pad to 8: a row has length"):
        list(ids.as_tf(4, pad=[3, 8]))


def test_several_variable_axes_take_an_entry_each(dataset):
    grid = dataset.select("grid")
    assert next(grid.batches(2, pad={"grid": [5, 7]}))["grid"].shape == (2, 5, 7, 1)
    batches = in_every_reader(grid[:4], 2, pad={"grid": [[2, 5], 7]})
    assert [batch["grid"].shape for batch in batches] == [(2, 2, 7, 1), (2, 5, 7, 1)]
    spec = grid.as_tf(2, pad={"grid": [[2, 5], 7]}, drop_remainder=True).element_spec
    assert spec["grid"].shape.as_list() == [2, None, 7, 1]


def test_pad_value_fills_values_but_no_lengths_or_masks(dataset):
    values = {"ids": -100, "sound": -np.inf, "grid": 255, "lines/words": "<pad>", "lines/score": -1}
    (batch,) = in_every_reader(dataset[:3], pad=True, pad_value=values, int64=["ids"])
    assert batch["ids"].tolist() == [[-100, -100], [1, -100], [1, 2]]
    assert np.isneginf(batch["sound"][:2]).all()
    assert batch["grid"][0, :, :, 0].tolist() == [[1, 255, 255], [255] * 3, [255] * 3]
    lines = batch["lines"]
    assert lines["words"][1].tolist() == [["a", "<pad>", "<pad>"], ["<pad>"] * 3]
    assert lines["words.length_1"].tolist() == [[0, 0], [1, 0], [2, 3]]
    assert lines["score"].tolist() == [[-1, -1], [0, -1], [0, 1]]
    assert lines["score.present"].tolist() == [[False, False], [False, False], [False, True]]


def test_one_pad_value_must_suit_only_what_is_returned(dataset):
    inputs, _ = next(dataset.batches(2, pad=2, pad_value=7, as_supervised=("ids", "id")))
    assert inputs["ids"].tolist() == [[7, 7], [1, 7]]


def test_int64_leaves_pixels_and_never_wraps(dataset, tmp_path):
    batch = in_every_reader(dataset[:4], pad=True, int64=True)[0]
    assert {batch["id"].dtype, batch["ids"].dtype, batch["lines"]["score"].dtype} == {np.dtype(int)}
    assert (batch["grid"].dtype, batch["sound"].dtype) == (np.uint8, np.float32)
    rl.write(tmp_path, {"train": [{"hash": 2**63}]}, features={"hash": "uint64"})
    for read in rl.load(tmp_path).batches, rl.load(tmp_path).as_tf:
        with pytest.raises((rl.UsageError, tf.errors.OpError), match="does not fit int64"):
            list(read(1, int64=True))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pad": True, "truncate": True}, "truncate needs a size"),
        ({"pad": False, "truncate": True}, "truncate needs a size"),
        ({"pad": 4, "truncate": "left"}, "'start' to cut off the start"),
        ({"pad": 4, "truncate": 4}, "truncate must be"),
        ({"pad": {"ids": 4}, "truncate": {"grid": True}}, "pad gives it no size"),
        ({"pad": 4, "truncate": {"id": True}}, "pad gives it no size"),
        ({"pad": 4, "truncate": {"idz": True}}, "truncate: there is no feature 'idz'"),
        ({"pad": 4, "truncat": True}, "did you mean 'truncate'"),
        ({"pad": {"lines/words": 2}, "truncate": True}, "cut 'lines/words' and 'lines/score'"),
        ({"pad": 2, "truncate": {"lines": True, "lines/score": "start"}}, "belong to one Sequence"),
        ({"pad": {"lines": 2, "lines/score": 3}, "truncate": True}, "belong to one Sequence"),
        ({"pad": False, "pad_value": 1}, "pad_value does nothing alone"),
        ({"pad": True, "pad_value": -1}, "'ids': -1 does not fit uint16"),
        ({"pad": True, "pad_value": 1}, "'lines/words': expected a string"),
        ({"pad": True, "pad_value": {"ids": 0.5}}, "0.5 does not fit uint16"),
        ({"pad": True, "pad_value": {"ids": "0"}}, "expected uint16"),
        ({"pad": True, "pad_value": {"ids": [0, 1]}}, "expected uint16"),
        ({"pad": True, "pad_value": {"id": 0}}, "no variable axis"),
        ({"pad": []}, "a list of no sizes"),
        ({"pad": [4, 0]}, "a whole number from 1"),
        ({"pad": (4, 8)}, "give a list for a choice"),
        ({"pad": {"sound": (400, 2)}}, r"for a choice of sizes on one axis, write \[400, 2\]"),
        ({"pad": {"grid": [2, 4, 8]}}, r"write \[\[2, 4, 8\]\]"),
        ({"int64": ["sound"]}, "holds no integers"),
        ({"int64": 1}, "int64 must be"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(dataset, options, message):
    with pytest.raises(rl.Error, match=message):
        dataset.batches(2, **options)
    with pytest.raises(rl.Error, match=message):
        dataset.collate(dataset[:2], **options)
