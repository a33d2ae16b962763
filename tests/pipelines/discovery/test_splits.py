import pytest
import tensorflow_datasets as tfds

import recordloom as rl
from support.numbered import write_numbered


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    splits = {"train": range(150), "dev-2": range(150, 160)}
    return write_numbered(tmp_path_factory.mktemp("data") / "d", splits=splits, num_shards=4)


def ids(path, split):
    return [example["id"] for example in rl.load(path, split).select("id")]


@pytest.mark.parametrize(
    "split",
    [
        "train",
        "all",
        "train[:90%]",
        "train[1%:3%]",
        "train[-33%:]",
        "train[12.5%:-12.5%]",
        "train[10:20%]",
        "train[1_0:-1_0]",
        "train[-7:]",
        "train[2shard]",
        "train[1shard:3shard]",
        "train[-1shard:]",
        "train[:5] + dev-2[50%:]+train[3:8]",
        tfds.Split.TRAIN,
        tfds.core.ReadInstruction("train", from_=1, to=-1, unit="shard") + "dev-2",
        tfds.core.ReadInstruction("train", to=90, unit="%", rounding="pct1_dropremainder"),
        *tfds.even_splits("train[5:]+dev-2", 3)[::2],
        tfds.split_for_jax_process("all", process_index=3, process_count=4, drop_remainder=True),
    ],
)
def test_a_split_selects_what_it_does_in_tfds(path, split):
    builder = tfds.builder_from_directory(path)
    in_order = tfds.ReadConfig(interleave_cycle_length=1)
    theirs = builder.as_dataset(split=split, read_config=in_order).map(lambda e: e["id"])
    assert ids(path, split) == list(theirs.as_numpy_iterator())
    assert len(rl.load(path, split)) == len(ids(path, split))


def test_even_splits_hold_each_example_once_even_if_some_are_empty(path):
    parts = rl.load(path, tfds.even_splits("dev-2", 12))
    assert [[example["id"] for example in part] for part in parts] == [
        *([n] for n in range(150, 160)),
        [],
        [],
    ]
    assert rl.load(path)[tfds.even_splits("train", 3)[1]].split == "train[50:100]"


@pytest.mark.parametrize("split", ["train[:0shard]", "train[:0]", "train[7:7]", "dev-2[-1%:]"])
def test_an_empty_range_is_empty(path, split):
    dataset = rl.load(path, split)
    assert (len(dataset), list(dataset)) == (0, [])
    assert list(dataset.batches(4, shuffle=True, repeat=None)) == []


def test_the_two_sides_of_a_cut_hold_each_example_once(path):
    for percent in range(-100, 101, 3):
        sides = ids(path, f"dev-2[:{percent}%]") + ids(path, f"dev-2[{percent}%:]")
        assert sides == list(range(150, 160))


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ("train[20:10]", "starts at 20, after its end at 10"),
        ("trian", "did you mean 'train'"),
        ("train[5]", "expected terms"),
        ("train[::2]", "expected terms"),
        ("", "expected terms"),
        ("train[:101%]", "beyond 100%"),
        ("train[:151]", "beyond the 150 examples"),
        ("train[4shard]", "has 4 shards"),
        ("train[1.5:]", "only a percentage"),
        ("train[10%:2shard]", "different units"),
        ("all[:10%]", "takes no slice"),
        (3, "a split is a string"),
        (["train", 3], "a split is a string"),
        (tfds.even_splits("trian", 2)[0], "Unknown split 'trian'"),
    ],
)
def test_a_bad_split_string_is_refused(path, split, message):
    with pytest.raises(rl.UsageError, match=message):
        rl.load(path, split)
