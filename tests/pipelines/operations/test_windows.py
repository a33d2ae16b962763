import pickle
import random

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom import transforms as T
from support import DATA
from support.media import saved
from support.values import plain_text

STEP = {
    "action": F.Tensor(shape=(2,), dtype="float64"),
    "note": F.Text(optional=True),
    "seen": {"image": F.Image(shape=(2, 2, 1)), "ids": F.Sequence("int32")},
}
EPISODE = {"name": F.Text(), "steps": F.Dataset(STEP), "goal": F.Image(optional=True)}


def episode(number, length):
    values = range(number * 10, number * 10 + length)
    steps = {
        "action": [[n, n / 3] for n in values],
        "note": [None if n % 3 else f"né {n}" for n in values],
        "seen": {
            "image": [np.full((2, 2, 1), n, np.uint8) for n in values],
            "ids": [[n] * (n % 3) for n in values],
        },
    }
    goal = np.full((1, number, 3), number, np.uint8) if number % 2 else None
    return {"name": f"episode {number}", "steps": steps, "goal": goal}


@pytest.fixture
def episodes(dataset_of):
    def make(lengths, first=0, **options):
        rows = [episode(first + n, length) for n, length in enumerate(lengths)]
        return dataset_of(EPISODE, rows, **options)

    return make


@pytest.fixture
def decoded(monkeypatch):
    """The number of pictures in each call that decodes some."""
    counts, decode = [], F.Image._from_stored

    def counting(self, column, tf):
        counts.append(len(column))
        return decode(self, column, tf)

    monkeypatch.setattr(F.Image, "_from_stored", counting)
    return counts


def windows_by_hand(example, size, future):
    """`future` goes by a member's own name."""
    count = len(example["steps"]["action"])

    def cut(name, value, wanted):
        if name in future:
            wanted = range(wanted.start, wanted.stop + future[name])
        if isinstance(value, dict):
            members = {k: v for item in value.items() for k, v in cut(*item, wanted).items()}
        else:
            members = [value[min(max(at, 0), count - 1)] for at in wanted]
        mask = {f"{name}_mask": [0 <= at < count for at in wanted]}
        return {name: members} | (mask if name in (*future, "steps") else {})

    steps = example["steps"]
    return [example | cut("steps", steps, range(t - size + 1, t + 1)) for t in range(count)]


def inverted(example):
    images = example["steps"]["seen"]["image"]
    return {"steps": {"seen": {"image": list(255 - images)}}} if len(images) % 2 else {}


BEFORE = [
    lambda ds, other: ds,
    lambda ds, other: ds[::-1],
    lambda ds, other: ds.filter(lambda e: e["name"] != "episode 1", inputs="name"),
    lambda ds, other: ds.map(inverted),
    lambda ds, other: rl.concat([ds, other.map(lambda e: {"name": "other"}, inputs=[])]),
    lambda ds, other: rl.mix([ds, other], repeat_small=True),
    lambda ds, other: ds.join(ds[::-1].select({"partner": "goal"})),
]
FUTURES = [{}, {"action": 3}, {"steps/seen/image": 1, "note": 0}, {"seen": 2}, {"steps": 2}]


@pytest.mark.parametrize("seed", range(14))
def test_every_reader_gives_the_windows_of_a_plain_list(episodes, seed, tmp_path):
    chance = random.Random(seed)
    lengths = [3] + [chance.choice([0, 1, 2, 7]) for _ in range(6)]
    given = BEFORE[seed % len(BEFORE)](episodes(lengths, num_shards=2), episodes([2, 0], first=9))
    size, future = chance.randint(1, 4), FUTURES[seed % len(FUTURES)]
    ds = given.windows("steps", size=size, future=future)
    by_name = {path.rpartition("/")[2]: count for path, count in future.items()}
    rows = [row for example in plain_text(given) for row in windows_by_hand(example, size, by_name)]
    assert len(ds) == len(rows)
    assert plain_text(ds) == rows
    assert plain_text(pickle.loads(pickle.dumps(ds))) == rows
    some = [chance.randrange(len(rows)) for _ in range(9)]
    assert plain_text(ds[some]) == plain_text([ds[at] for at in some]) == [rows[at] for at in some]
    assert plain_text(ds.select(["steps_mask"])) == [{"steps_mask": r["steps_mask"]} for r in rows]
    assert ds.to_arrow()["name"].to_pylist() == [row["name"] for row in rows]
    rl.write(tmp_path / "copy", ds)
    assert plain_text(rl.load(tmp_path / "copy")) == rows

    options = {"shuffle": True, "select": {"action": "steps/action"}}
    batches = ds.batches(2, seed=seed, **options)
    first, state = plain_text(next(batches)), batches.state
    rest = plain_text(list(batches))
    assert plain_text(list(ds.batches(2, state=state, threads=2, **options))) == rest
    actions = [action for batch in (first, *rest) for action in batch["action"]]
    assert sorted(actions) == sorted(row["steps"]["action"] for row in rows)


def test_only_the_frames_that_are_returned_are_decoded(episodes, decoded):
    ds = episodes([9, 9]).drop("goal").windows("steps", 2)
    assert not decoded
    assert ds[13]["steps"]["seen"]["image"][:, 0, 0, 0].tolist() == [13, 14]
    assert decoded == [2]
    next(ds[2:6].batches(4))
    assert decoded == [2, 5]
    next(ds.batches(4, select=["steps/action"]))
    assert decoded == [2, 5]


def test_an_episode_is_read_once_for_a_batch(episodes):
    seen = []
    ds = episodes([5, 5]).map(lambda e: seen.append(e["name"]) or {}, inputs="name")
    windows = ds.windows("steps", 2)
    seen.clear()
    next(windows.batches(10, shuffle=True, seed=0))
    assert seen == ["episode 0", "episode 1"]


def test_a_write_keeps_the_bytes_of_each_frame(dataset_of, tmp_path, decoded):
    files = []
    for seed in range(3):
        pixels = np.random.default_rng(seed).integers(256, size=(8, 8, 3), dtype=np.uint8)
        files.append(saved(pixels, "JPEG"))
    ds = dataset_of({"clip": F.Video(encoding_format="jpeg")}, [{"clip": files}])
    rl.write(tmp_path / "copy", ds.windows("clip", 2))
    assert not decoded
    assert rl.load(tmp_path / "copy").to_arrow()["clip"].to_pylist() == [
        [files[a], files[b]] for a, b in [(0, 0), (0, 1), (1, 2)]
    ]


@pytest.mark.parametrize(
    "feature",
    [
        F.Sequence("int32"),
        F.Sequence("int32", 3),
        F.Tensor(shape=(3,), dtype="int32"),
        F.Tensor(shape=(None,), dtype="int32", encoding="zlib", optional=True),
    ],
    ids=repr,
)
def test_a_list_or_an_array_inside_a_dict(dataset_of, feature):
    rows = [{"log": {"id": 7, "values": [1, 2, 3]}}]
    rows += [{"log": {"id": 8, "values": None}}] * feature.optional
    ds = dataset_of({"log": {"id": "int64", "values": feature}}, rows)
    assert plain_text(ds.windows("log/values", 2, future={"log/values": 1})) == [
        {"log": {"id": 7, "values": [1, 1, 2], "values_mask": [False, True, True]}},
        {"log": {"id": 7, "values": [1, 2, 3], "values_mask": [True, True, True]}},
        {"log": {"id": 7, "values": [2, 3, 3], "values_mask": [True, True, False]}},
    ]


def test_operations_follow_in_every_split(dataset_of):
    splits = {"train": [episode(1, 3), episode(2, 0)], "test": [episode(3, 2)]}
    ds = dataset_of(EPISODE, splits=splits).windows("steps", 2)
    assert (len(ds["train"]), len(ds["test"])) == (3, 2)
    whole = ds.filter(lambda e: e["steps_mask"].all(), inputs="steps_mask")
    assert [e["steps"]["action"][:, 0].tolist() for e in whole["all"]] == [
        *([10, 11], [11, 12], [30, 31])
    ]
    resized = ds["test"].transform(T.Resize((4, 6), inputs={"image": "steps/seen/image"}))
    assert plain_text(resized[1]["resized"]) == [np.full((4, 6, 1), n).tolist() for n in (30, 31)]
    assert plain_text(rl.mix([ds["train"], ds["test"]]))[1::2] == plain_text(ds["test"])
    assert "steps_mask" in ds._repr_html_()


def test_lengths_that_change_after_the_scan_are_an_error(dataset_of):
    lengths = iter([3, 2])
    ds = dataset_of({"values": F.Sequence("int32")}, [{"values": [1, 2, 3]}])
    windows = ds.map(lambda e: {"values": e["values"][: next(lengths)]}).windows("values", 2)
    with pytest.raises(rl.MismatchError, match="is 2, and was 3 when windows was called"):
        windows[0]


def test_a_damaged_frame_is_named_and_spares_the_other_windows(dataset_of, tmp_path):
    frames = [saved(np.zeros((2, 2, 3), np.uint8)), b"no picture"]
    files = dataset_of({"frames": F.Sequence("bytes")}, [{"frames": frames}]).files
    ds = rl.load(files, features={"frames": F.Sequence(F.Image())}).windows("frames", 1)
    assert not np.any(plain_text(ds[0]["frames"]))
    with pytest.raises(rl.MismatchError, match=r"record 0.*frames\[1\]"):
        ds[1]


def test_tf_data_gives_the_same_windows(episodes):
    tf = pytest.importorskip("tensorflow")
    ds = episodes([3, 0, 4]).windows("steps", 2, future={"action": 2})
    options = {"shuffle": True, "seed": 0, "epoch": 0, "pad": True}
    tensors = ds.as_tf(3, **options)
    assert tensors.element_spec["steps"]["seen"]["image"].shape.as_list() == [None, 2, 2, 2, 1]
    found = [tf.nest.map_structure(lambda t: t.numpy(), batch) for batch in tensors]
    assert plain_text(found) == plain_text(list(ds.batches(3, **options)))


@pytest.mark.skipif(not (DATA / "tfds/bridge_dataset").exists(), reason="needs the public files")
def test_robot_episodes():
    bridge = rl.load(DATA / "tfds/bridge_dataset")["train[:2]"]
    bridge = bridge.select(["steps/action", "steps/language_instruction", "episode_metadata"])
    rows = [row for e in plain_text(bridge) for row in windows_by_hand(e, 2, {"action": 3})]
    assert plain_text(bridge.windows("steps", 2, future={"action": 3})) == rows != []


@pytest.mark.parametrize(
    ("arguments", "future", "message"),
    [
        (("step", 2), None, "did you mean 'steps'"),
        ((["steps"], 2), None, "the path of a Sequence"),
        (("name", 2), None, "needs a Sequence"),
        (("steps", 0), None, "size must be a whole number from 1"),
        (("steps", 2), 3, "future must be a dict"),
        (("steps", 2), {"actions": 1}, "did you mean 'action'"),
        (("steps", 2), {"name": 1}, "not in 'steps'"),
        (("steps", 2), {"action": -1}, "whole number from 0"),
        (("steps", 2), {"seen": 1, "seen/ids": 2}, "twice"),
    ],
)
def test_what_cannot_work_is_refused(episodes, arguments, future, message):
    with pytest.raises(rl.Error, match=message):
        episodes([1]).windows(*arguments, future=future)


@pytest.mark.filterwarnings("ignore:TFDS cannot read compressed")
def test_compressed_files_a_second_mask_and_windows_past_the_limit_are_refused(episodes):
    with pytest.raises(rl.UsageError, match=r"compressed files .* cannot be cut into windows"):
        episodes([1], compression="gzip").windows("steps", 2)
    with pytest.raises(rl.SchemaError, match="adds 'steps_mask'"):
        episodes([1]).windows("steps", 2).windows("steps", 2)
    with pytest.raises(rl.LimitError, match="batch_bytes"):
        episodes([1]).windows("steps", 2_000_000_000)[0]


def test_outputs_of_transforms_that_are_named_into_the_steps_are_cut_too(episodes):
    transforms = (
        T.Resize((1, 1), inputs={"image": "steps/seen/image"}, outputs={"resized": "steps/small"}),
        T.Resize((1, 1), inputs={"image": "goal"}, outputs={"resized": "steps/goal"}),
        T.Normalize({"steps/action": {"mean": 1, "std": 1}}, outputs={"normalized": "steps/moved"}),
    )
    windows = episodes([3, 4]).transform(*transforms).windows("steps", 2, future={"moved": 1})
    last = windows[-1]
    assert last["steps/small"].ravel().tolist() == [12, 13]
    assert last["steps/moved"][:, 0].tolist() == [11, 12, 12]
    assert last["steps/moved_mask"].tolist() == [True, True, False]
    assert last["steps/goal"].shape == (1, 1, 3)
