import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F


def ids(dataset, **options):
    return [n for batch in dataset.batches(16, **options) for n in batch["id"].tolist()]


def test_an_index_is_copied(counted):
    index = np.array([3, -1], np.int32)
    chosen = counted(5)[index]
    index[:] = 0
    assert ids(chosen) == [3, 4]
    assert ids(counted(5)[[]]) == ids(counted(5)[4:2:2]) == []


@pytest.mark.parametrize("index", [[5], [-6], [True] * 4, np.array([2**63], np.uint64)])
def test_an_index_beyond_the_examples_is_refused(counted, index):
    with pytest.raises(IndexError):
        counted(5)[index]


def test_filter_and_unique_decode_no_other_feature(dataset_of):
    stored = dataset_of(
        {"id": "int64", "image": bytes}, [{"id": n // 2, "image": b"junk"} for n in range(6)]
    )
    dataset = rl.load(stored.files, features={"id": "int64", "image": F.Image()})
    assert len(dataset.filter(lambda e: e["id"] > 0, inputs="id")) == 4
    assert len(dataset.unique(on="id")) == len(dataset.unique()) == 3


def test_an_operation_applies_to_every_split_or_else_hides_the_others(dataset_of):
    dataset = dataset_of(
        {"id": "int64"}, splits={"train": {"id": range(8)}, "test": {"id": [8, 9]}}
    )
    even = dataset.filter(lambda e: e["id"] % 2 == 0)
    assert (ids(even["train[50%:]"]), ids(even["test"]), ids(even["all"])) == (
        [4, 6],
        [8],
        [0, 2, 4, 6, 8],
    )
    with pytest.raises(rl.UsageError, match=r"the splits are \['train'\]"):
        dataset["train"].filter(bool)["test"]
    with pytest.raises(rl.ExampleError, match=r"split 'test', example 1.*ZeroDivisionError"):
        dataset.filter(lambda e: 1 // int(e["id"] - 9))


@pytest.mark.parametrize("result", [True, None, [True], [1, 0, 1]])
def test_a_batched_filter_must_give_a_mask(counted, result):
    with pytest.raises(rl.ExampleError, match="expected 3 booleans"):
        counted(3).filter(lambda batch: result, batched=True)


def test_drop_reaches_inside_and_changes_the_records(dataset_of):
    features = {"id": "int64", "s": F.Sequence({"a": "int8", "b": "int8"})}
    dataset = dataset_of(features, [{"id": 1, "s": [{"a": 2, "b": 3}]}])
    assert dataset.drop("s/a")[0]["s"].keys() == {"b"}
    assert list(dataset.drop(["s/a", "s/b"]).records()) == list(
        dataset_of({"id": "int64"}, {"id": [1]}).records()
    )
    with pytest.raises(rl.UsageError, match="no feature"):
        dataset.drop(["id", "s"])


@pytest.mark.filterwarnings("ignore:.*compressed")
def test_compressed_files_stream_through_what_keeps_their_order(counted):
    packed = counted(300, compression="gzip", num_shards=4)
    for dataset in (packed, rl.load(packed.files, features=packed.features)):
        some = dataset.filter(lambda e: e["id"] % 3)[::2].map(lambda e: {"id": -e["id"]})
        expected = [-n for n in range(300) if n % 3][::2]
        both = rl.concat([some, dataset[[5, 5, 200]]]).join({"n": range(103)})
        assert ids(both) == [*expected, 5, 5, 200]
        assert both[101] == {"id": 5, "n": 101}
        options = {"shuffle": True, "seed": 0, "shuffle_buffer": 20}
        shuffled = [n for host in (0, 1) for n in ids(both, shard=(host, 2), **options)]
        assert sorted(shuffled) == sorted(ids(both)) != shuffled
        assert ids(both, start=2, **options) == ids(both, **options)[32:]
    for jump in (
        lambda: packed[::-1],
        lambda: packed[[2, 1]],
        lambda: rl.mix([packed]),
        lambda: counted(300).join(packed.select({"n": "id"})),
    ):
        with pytest.raises(rl.UsageError, match="compressed files can only be read in order"):
            jump()


def test_a_derived_dataset_shows(dataset_of):
    rows = [{"id": n, "image": np.zeros((2, 2, 3), np.uint8)} for n in range(20)]
    dataset = dataset_of({"id": "int64", "image": F.Image()}, rows)
    named = dataset.map(lambda e: {"name": f"row-{e['id']}"}, features={"name": F.Text()})
    page = rl.mix([named[[17, 3]], dataset], missing="optional")._repr_html_()
    assert "row-17" in page and "row-5" not in page


@pytest.mark.parametrize("function", [rl.load, rl.verify])
def test_a_dataset_is_not_taken_for_a_list_of_paths(counted, function):
    with pytest.raises(rl.UsageError, match="found the loaded <Dataset"):
        function(counted(3)[::2])
