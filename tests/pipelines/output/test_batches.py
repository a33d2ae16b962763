import json

import numpy as np
import pytest

import recordloom as rl
from recordloom.pipelines.order import read_plan
from support.numbered import example, flat_ids, ids_of, write_numbered

pytestmark = pytest.mark.filterwarnings("ignore:these files can only be read in order")

STATE = {"seed": 1, "epoch": 1, "start": 1, "setup": 0}


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(read_plan, "_WINDOW_RECORDS", 24)


@pytest.fixture(scope="module", params=[None, "gzip"])
def dataset(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "d"
    return rl.load(write_numbered(path, 103, num_shards=4, compression=request.param))


@pytest.mark.parametrize("size", [1, 7, 26, 103, 500])
def test_batches_run_across_shards_in_order(dataset, size):
    batches = dataset.batches(size)
    expected = [list(range(103))[at : at + size] for at in range(0, 103, size)]
    assert len(batches) == len(expected)
    assert ids_of(batches) == expected
    whole = [batch for batch in expected if len(batch) == size]
    assert ids_of(dataset.batches(size, drop_remainder=True)) == whole


def test_variable_lengths_are_ragged_or_padded_with_their_lengths(dataset):
    ragged = next(dataset.batches(3))
    assert ragged["objects"]["label"].tolist() == [[], [0], [0, 1]]
    assert ragged["note"].tolist() == ["note 0", "", ""]
    assert ragged["note.present"].tolist() == [True, False, False]
    padded = next(dataset.batches(3, pad={"tokens": 9}))
    assert padded["objects"]["label"].tolist() == [[0, 0], [0, 0], [0, 1]]
    assert padded["objects"]["label.length"].tolist() == [0, 1, 2]
    assert padded["tokens"][2].tolist() == [2, 3, 4, 0, 0, 0, 0, 0, 0]
    assert padded["tokens.length"].tolist() == [0, 7, 3]


def test_padding_never_cuts(dataset):
    with pytest.raises(rl.UsageError, match="'tokens': cannot pad to 5: a row has length 7"):
        next(dataset.batches(3, pad=5))


def test_a_shuffle_depends_on_seed_and_epoch_alone(dataset):
    def order(size=8, **options):
        return flat_ids(dataset.batches(size, shuffle=True, shuffle_buffer=30, **options))

    assert sorted(order(seed=1)) == list(range(103)) != order(seed=1)
    assert order(seed=1) == order(5, seed=1) != order(seed=2)
    assert order(seed=1, repeat=2) == order(seed=1) + order(seed=1, epoch=1) != order(seed=1) * 2
    assert order() != order()


def test_only_compressed_files_fall_back_to_a_buffer(dataset, recwarn):
    first = ids_of(dataset.batches(20, shuffle=True, seed=0, shuffle_buffer=4))[0]
    said = ["by shard and in a buffer of 4" in str(warning.message) for warning in recwarn]
    shards = {number // 26 for number in first}
    assert (said, len(shards) == 4) == (([True], False) if dataset.info.compression else ([], True))


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("count", [2, 5, 200])
def test_shards_hold_each_example_once(dataset, shuffle, count):
    def parts(**options):
        shards = [(index, count) for index in range(count)]
        return [
            flat_ids(dataset.batches(3, shuffle=shuffle, seed=0, shard=s, **options))
            for s in shards
        ]

    assert sorted(np.concatenate(parts())) == list(range(103))
    assert {len(part) for part in parts(drop_remainder=True)} == {103 // count // 3 * 3}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": True, "shuffle_buffer": 16},
        {"shuffle": True, "seed": 4, "shard": (1, 2), "drop_remainder": True, "epoch": 3},
        {"shuffle": True, "bucket_by": "tokens", "bucket_window": 4},
        {"bucket_by": "tokens", "bucket_window": 4},
    ],
)
def test_reading_resumes_after_every_batch(dataset, options):
    batches = dataset.batches(10, repeat=2, **options)
    states, seen = [json.dumps(batches.state)], []
    for batch in batches:
        seen.append(batch["id"].tolist())
        states.append(json.dumps(batches.state))
    for taken, state in enumerate(states):
        rest = dataset.batches(10, repeat=2, state=json.loads(state), **options)
        assert len(rest) == len(seen) - taken
        assert ids_of(rest) == seen[taken:]


def test_a_state_from_another_setup_is_refused(dataset):
    state = dataset.batches(10, shuffle=True).state
    for other, size in (dataset, 11), (dataset[1:], 10):
        with pytest.raises(rl.UsageError, match="saved from other files, or with another batch"):
            other.batches(size, shuffle=True, state=state)


@pytest.mark.parametrize("name", ["seed", "shuffle_buffer", "bucket_window"])
def test_an_option_that_does_nothing_alone_warns(dataset, name):
    with pytest.warns(rl.DataWarning, match=f"{name} does nothing alone") as caught:
        assert next(dataset.batches(2, **{name: 4}))["id"].tolist() == [0, 1]
    assert caught[0].filename == __file__


@pytest.mark.parametrize("name", ["seed", "epoch", "start"])
def test_a_state_wins_over_an_option_that_contradicts_it(dataset, name):
    batches = dataset.batches(10, shuffle=True, seed=0)
    next(batches)
    with pytest.warns(rl.DataWarning, match=f"{name}=2 contradicts the state") as caught:
        again = dataset.batches(10, shuffle=True, state=batches.state, **{name: 2})
    assert next(again)["id"].tolist() == next(batches)["id"].tolist()
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_options_may_stand_ready_while_they_are_switched_off(dataset):
    off = {"shuffle": 0, "seed": np.int64(1), "shuffle_buffer": 9, "bucket_by": None}
    assert flat_ids(dataset.batches(50, bucket_window=2, **off)) == list(range(103))


def test_buckets_cut_the_padding_and_lose_nothing(dataset):
    def read(**options):
        batches = list(dataset.batches(8, shuffle=True, seed=0, pad=True, **options))
        assert sorted(flat_ids(batches)) == list(range(103))
        return sum(batch["tokens"].size for batch in batches)

    needed = sum(len(example(number)["tokens"]) for number in range(103))
    assert read(bucket_by="tokens") < 1.2 * needed < 1.6 * needed < read()


def test_pairs_keep_their_lengths_and_masks(dataset):
    inputs, label = next(dataset.batches(2, as_supervised=("tokens", "id")))
    assert (inputs.tolist()[0], label.tolist()) == ([], [0, 1])
    inputs, _ = next(dataset.batches(2, pad=True, as_supervised=("tokens", "id")))
    assert inputs.keys() == {"tokens", "tokens.length"}
    inputs, _ = next(dataset.batches(2, as_supervised=({"n": "note", "a": "objects/area"}, "id")))
    assert inputs.keys() == {"n", "n.present", "a"}


def test_stored_supervised_keys_are_used(tmp_path):
    dataset = rl.load(write_numbered(tmp_path / "d", 3, supervised_keys=("tokens", "id")))
    assert next(dataset.batches(3, as_supervised=True))[1].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size must be"),
        ({"batch_size": 2.0}, "batch_size must be"),
        ({"shufle": True}, "unknown option 'shufle'"),
        ({"repeat": True}, "repeat must be"),
        ({"shard": (2, 2)}, "index from 0 to 1"),
        ({"shard": (0, 2), "shuffle": True}, "need a seed"),
        ({"pad": {"token": 4}}, "did you mean 'tokens'"),
        ({"pad": {"id": 4}}, "only a None in its shape"),
        ({"pad": "longest"}, "whole number"),
        ({"bucket_by": "id"}, "length varies"),
        ({"as_supervised": True}, "no supervised keys"),
        ({"as_supervised": "id"}, r"\(input, label\)"),
        ({"batch_size": np.array([2, 3])}, "batch_size must be"),
        ({"repeats": 2}, "did you mean 'repeat'"),
        ({"epoch": ""}, "epoch must be"),
        ({"shuffle": np.array([True, False])}, "shuffle must be"),
        ({"drop_remainder": "no"}, "drop_remainder must be"),
        ({"state": STATE | {"seed": None}}, r"state\['seed'\] must be"),
    ],
)
def test_bad_options_are_refused_before_reading(dataset, options, message):
    with pytest.raises(rl.Error, match=message):
        dataset.batches(**{"batch_size": 2, **options})
