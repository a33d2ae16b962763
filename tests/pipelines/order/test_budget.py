"""Batches whose padded size stays within a total."""

import itertools
import json

import pytest

import recordloom as rl
from recordloom import features as F
from support.numbered import flat_ids, ids_of, write_numbered

OPTIONS = {"bucket_by": "tokens", "budget": 24, "bucket_window": 3, "shuffle": True, "seed": 1}
TOKENS = {"tokens": F.Tensor(shape=(None,), dtype="int32")}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return rl.load(write_numbered(tmp_path_factory.mktemp("data") / "d", 99, num_shards=3))


@pytest.mark.parametrize(
    ("shape", "widths"),
    [
        ({"pad": True}, set(range(11))),
        ({"pad": {"tokens": [3, 8, 12]}}, {3, 8, 12}),
        ({"pad": [2, 6], "truncate": True}, {2, 6}),
        ({"select": {"id": "id", "x": "tokens"}, "pad": {"x": [5, 12]}}, {5, 12}),
    ],
)
def test_padded_batches_fit_the_budget_and_fill_it(dataset, shape, widths):
    options = OPTIONS | shape | {"bucket_window": 20}
    batches = list(dataset.batches(8, **options))
    shapes = [batch["x" if "select" in shape else "tokens"].shape for batch in batches]
    assert sorted(flat_ids(batches)) == list(range(99))
    assert {width for _, width in shapes} <= widths
    assert all(rows <= 8 and rows * width <= 24 for rows, width in shapes)
    assert sum(rows < 8 and (rows + 1) * width <= 24 for rows, width in shapes) <= 1
    assert len(dataset.batches(8, **options)) == len(batches)


def test_tf_data_gives_the_same_batches(dataset):
    options = OPTIONS | {"repeat": 2, "shard": (1, 3), "pad": [4, 12]}
    expected = [batch["tokens"].tolist() for batch in dataset.batches(8, **options)]
    assert [b["tokens"].numpy().tolist() for b in dataset.as_tf(8, **options)] == expected


@pytest.mark.parametrize("kind", ["mixture", "random", "marked"])
def test_lengths_that_differ_between_visits_of_a_record_are_measured_again(dataset, kind):
    def cut(example, rng):
        return {"tokens": example["tokens"][: rng.integers(11)]}

    short = dataset.map(lambda e: {"tokens": e["tokens"][:2]}, features=TOKENS)
    dataset = {
        "mixture": rl.mix([dataset[:20], dataset[20:]], weights=[1, 1]),
        "random": dataset.map(cut, random=True),
        "marked": rl.mix([short, dataset], weights=[3, 1]),
    }[kind]
    options = OPTIONS | {"repeat": 3, "pad": True, "bucket_window": 1}
    readers = [dataset.batches(2, shard=(n, 2), **options | {"budget": 12}) for n in range(2)]
    assert len(readers[0]) == len(readers[1])
    found = [batch for reader in readers for batch in reader]
    assert all(batch["tokens"].size <= 12 for batch in found)
    assert sorted(flat_ids(found)) == sorted(
        flat_ids(dataset.batches(9, shuffle=True, seed=1, repeat=3))
    )


def test_resuming_and_counting_measure_little(dataset):
    seen = []
    counted = dataset.map(lambda e: seen.append(1) or {"tokens": e["tokens"]}, inputs=["tokens"])
    options = OPTIONS | {"repeat": 5, "select": "id"}
    batches = counted.batches(4, **options)
    total = len(batches)
    assert len(seen) == 99
    next(itertools.islice(batches, total - 3, None))
    state, rest = json.loads(json.dumps(batches.state)), ids_of(batches)
    seen.clear()
    resumed = counted.batches(4, state=state, **options)
    assert (len(resumed), ids_of(resumed)) == (2, rest)
    assert len(seen) <= 24
    assert ids_of(counted.batches(4, start=total - 2, **options)) == rest


def test_an_example_over_the_budget_is_named(dataset):
    with pytest.raises(rl.RecordError, match=r"00000-of.*record 3.*'tokens'.*length 10, which is"):
        list(dataset[:5].batches(4, bucket_by="tokens", budget=9))
    with pytest.raises(rl.RecordError, match="length 7, or 16 when padded"):
        list(dataset.batches(4, bucket_by="tokens", budget=12, pad=[4, 16]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bucket_by": None}, "name it with bucket_by"),
        ({"budget": 0}, "budget must be"),
        ({"budget": "1M"}, "budget must be"),
        ({"elastic": True}, "cannot go with elastic"),
        ({"drop_remainder": True}, "cannot go with drop_remainder"),
    ],
)
def test_what_cannot_be_honoured_is_refused(dataset, options, message):
    with pytest.raises(rl.UsageError, match=message):
        dataset.batches(4, **OPTIONS | options)


@pytest.mark.parametrize("change", [{"budget": 30}, {"pad": [12]}, {"shard": (0, 2)}])
def test_a_state_serves_only_the_same_batches(dataset, change):
    with pytest.raises(rl.UsageError, match="this state was saved"):
        dataset.batches(4, state=dataset.batches(4, **OPTIONS).state, **OPTIONS | change)
