import pathlib
import pickle
import warnings

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from support.numbered import FEATURES, example, flat_ids, write_numbered


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    splits = {"train": range(100), "test": range(100, 110)}
    return write_numbered(tmp_path_factory.mktemp("data") / "d", splits=splits, num_shards=3)


def test_iteration_and_indexing_give_what_was_written(path):
    dataset = rl.load(path, "train")
    assert len(dataset) == 100
    assert dataset.features == FEATURES
    for number, found in enumerate(dataset):
        written = example(number)
        for read in found, dataset[number], dataset[np.int32(number - 100)]:
            assert (read["id"], read["note"]) == (number, written["note"])
            assert read["tokens"].tolist() == written["tokens"].tolist()
            assert read["tokens"].dtype == np.int32
            assert read["objects"]["label"].tolist() == list(range(number % 4))


def test_several_examples_come_in_the_order_asked(path):
    dataset = rl.load(path, "train")
    assert [e["id"] for e in dataset.__getitems__([99, 0, 50, 0, -1])] == [99, 0, 50, 0, 99]
    assert dataset.__getitems__([]) == []


@pytest.mark.parametrize("index", [100, -101])
def test_an_index_out_of_range_is_an_index_error(path, index):
    with pytest.raises(IndexError, match="among 100") as caught:
        rl.load(path, "train")[index]
    assert isinstance(caught.value, rl.Error)


@pytest.mark.parametrize("index", [1.0, [1.0], np.array([[1]]), None, ["id"], {1, 2}, [True]])
def test_other_indices_are_refused(path, index):
    with pytest.raises(rl.UsageError):
        rl.load(path, "train")[index]


def test_a_slice_is_a_dataset(path):
    part = rl.load(path, "train")[30:70][-5:]
    assert [e["id"] for e in part] == [65, 66, 67, 68, 69]
    assert list(part[4:2]) == []


def test_splits_are_not_mixed_unasked(path):
    dataset = rl.load(path)
    assert dataset.splits == ("train", "test")
    for read in len, list, lambda d: d.batches(2), lambda d: d[0]:
        with pytest.raises(rl.UsageError, match="choose with split='train'"):
            read(dataset)
    assert (len(dataset["test"]), len(dataset["all"])) == (10, 110)


def test_a_dataset_pickles_with_its_selection(path):
    dataset = rl.load(path, "test").select({"number": "id"})
    assert next(iter(dataset)) == {"number": 100}
    assert list(pickle.loads(pickle.dumps(dataset))) == [{"number": n} for n in range(100, 110)]


def test_a_list_selects_and_keeps_nesting(path):
    dataset = rl.load(path, "train").select(["objects/area", "id"])
    assert dataset.features == F.FeaturesDict(
        {"id": "int64", "objects": F.Sequence({"area": "float32"})}
    )
    assert dataset[2].keys() == {"id", "objects"}
    assert {key: value.tolist() for key, value in dataset[2]["objects"].items()} == {"area": [1, 1]}


def test_a_dict_selects_and_renames(path):
    dataset = rl.load(path, "train").select({"labels": "objects/label", "text": "note"})
    assert dataset.features["labels"] == F.Sequence(F.ClassLabel(num_classes=3))
    batch = next(dataset.select(["text", "labels"]).batches(3))
    assert batch["labels"].tolist() == [[], [0], [0, 1]]
    assert batch["text.present"].tolist() == [True, False, False]


def test_a_wrong_selection_says_what_was_meant(path):
    dataset = rl.load(path, "train")
    with pytest.raises(rl.SchemaError, match="did you mean 'objects/label'"):
        dataset.select(["objects/lable"])
    with pytest.raises(rl.SchemaError, match=r"as in \{'number': 'id'\}"):
        dataset.select({"id": "number"})


def test_features_left_out_are_not_decoded(path):
    wrong = F.FeaturesDict({"id": "int64", "tokens": "int64"})
    dataset = rl.load(path, "train", features=wrong)
    with pytest.raises(rl.MismatchError, match=r"00003, record 0, offset 0, feature 'tokens'"):
        dataset[0]
    assert dataset.select("id")[5] == {"id": 5}


def test_records_are_the_stored_examples(path):
    assert list(rl.load(path, "test").records()) == [
        FEATURES.serialize_example(example(number)) for number in range(100, 110)
    ]


def test_skipping_keeps_every_intact_example(tmp_path):
    (file,) = rl.load(write_numbered(tmp_path / "d", 3)).files
    with open(file, "r+b") as stream:
        stream.seek(20)
        stream.write(b"\xff")
    with pytest.raises(rl.DamageError, match="record 0, offset 0"):
        list(rl.load(tmp_path / "d"))
    dataset = rl.load(tmp_path / "d", on_damage="skip")
    with pytest.warns(rl.DataWarning, match="record 0") as said:
        assert [e["id"] for e in dataset] == [1, 2]
        assert (len(dataset), dataset[-1]["id"], dataset[0]["id"]) == (2, 2, 1)
    assert len(said) == 1
    assert [(d.file, d.record, d.offset) for d in dataset.damage] == [(file, 0, 0)]


@pytest.mark.parametrize("flipped", [[], [3], [20, 1500, 1501, -2]])
def test_skipping_keeps_random_access_and_the_global_shuffle(tmp_path, flipped):
    file = pathlib.Path(rl.load(write_numbered(tmp_path / "d", 90, num_shards=3)).files[1])
    content = bytearray(file.read_bytes())
    for at in flipped:
        content[at] ^= 1
    file.write_bytes(content)
    for source in (tmp_path / "d", tmp_path / "d" / "*.tfrecord*"):
        dataset = rl.load(source, on_damage="skip")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "skipped damage")
            count = len(dataset)
        ids = [e["id"] for e in dataset]
        assert count == len(ids) == 90 - len(dataset.damage)
        assert [e["id"] for e in dataset.__getitems__(range(count)[::-1])] == ids[::-1]
        whole = rl.load(write_numbered(tmp_path / "whole", splits={"train": ids}, mode="overwrite"))
        options = {"shuffle": True, "seed": 1, "start": 2}
        assert flat_ids(dataset.batches(8, **options)) == flat_ids(whole.batches(8, **options))


def test_a_list_of_splits_gives_a_list_of_datasets(path):
    first, rest, test = rl.load(path, split=["train[:10%]", "train[10%:]", "test"])
    assert [(len(d), d[0]["id"]) for d in (first, rest, test)] == [(10, 0), (90, 10), (10, 100)]
    with pytest.raises(rl.UsageError, match="a split is a string"):
        rl.load(path, split=["train", 0])


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda ds: ds[: 0.8 * len(ds)], "whole numbers"),
        (lambda ds: ds[::0], "step of a slice"),
        (lambda ds: ds[np.array([1, 2]) :], "whole numbers"),
        (lambda ds: ds[np.array(1.5)], "index with a number"),
        (lambda ds: ds["train[:\N{FULLWIDTH DIGIT FIVE}]"], "expected terms"),
        (lambda ds: ds.__getitems__(3), "a list of indices"),
        (lambda ds: ds.collate(ds[0]), "a list of examples"),
        (lambda ds: ds.select(3), "a list of paths"),
        (lambda ds: ds.batches(2, shuffle="no"), "shuffle must be True or False"),
        (lambda ds: ds.batches(2, as_supervised=([{"x": "id"}], "id")), "there is no feature"),
    ],
)
def test_wrong_arguments_are_usage_errors(path, misuse, message):
    with pytest.raises(rl.Error, match=message):
        misuse(rl.load(path, "train"))


def test_options_and_states_may_be_arrays_of_one_number(tmp_path):
    rl.write(tmp_path / "d", {"train": {"id": np.arange(20)}}, features={"id": "int64"})
    dataset = rl.load(tmp_path / "d")
    batches = dataset.batches(np.array(4), shuffle=np.array(True), seed=np.array(3))
    next(batches)
    state = {name: np.array(value) for name, value in batches.state.items()}
    np.testing.assert_equal(list(dataset.batches(4, shuffle=True, state=state)), list(batches))


def test_features_of_a_batch_share_no_row_splits(tmp_path):
    features = {"a": F.Sequence("int64"), "b": F.Sequence("int64")}
    rl.write(tmp_path, {"train": [{"a": [1, 2], "b": [3, 4]}] * 2}, features=features)
    batch = next(rl.load(tmp_path).batches(2))
    batch["a"].row_splits += 10
    assert batch["b"].row_splits.tolist() == [0, 2, 4]
