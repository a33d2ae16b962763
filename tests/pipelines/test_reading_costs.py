"""Memory follows the batch, and work is linear."""

import os
import sys
import tracemalloc
from unittest import mock

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.pipelines.order import shuffle_buffer
from recordloom.pipelines.sources.record_ranges import Rows
from support.numbered import flat_ids

pytestmark = pytest.mark.filterwarnings(
    "ignore:these files can only be read in order", "ignore:TFDS cannot read"
)

MEGABYTE = 1 << 20
SIDE = 512
BUCKETS = {"bucket_by": "data", "bucket_window": 100}


class Filled(F.FeatureConnector):
    """A number that is read as a large array."""

    storage = F.Scalar("int64")
    shape, dtype = (SIDE, SIDE), np.dtype("uint8")

    def decode_example_np(self, stored):
        return np.full(self.shape, stored, self.dtype)


class Fill(rl.transforms.Transform):
    def __init__(self):
        self.needs = {"n": np.integer}
        self.makes = {"filled": F.Tensor(shape=(SIDE, SIDE), dtype="uint8")}

    def apply(self, columns, ops):
        return {"filled": np.ones((len(columns["n"]), SIDE, SIDE), np.uint8)}


@pytest.fixture(scope="module")
def masks(tmp_path_factory):
    """1,000 small records that decode to 250 MB."""
    path = tmp_path_factory.mktemp("data") / "masks"
    mask = F.Tensor(shape=(None, SIDE), dtype="uint8", encoding="zlib")
    rows = [{"n": 1, "mask": np.zeros((SIDE, SIDE), np.uint8)}] * 10
    features = {"n": "int64", "mask": mask}
    rl.write(path / "few", {"train": rows}, features=features)
    many = rl.load(path / "few", "+".join(["train"] * 100))
    rl.write(path / "many", {"train": many}, features=features)
    return lambda **options: rl.load(path / "many", **options)


def tiny_then_large(path, **options):
    """10 tiny records, and then 200 MB of large ones."""
    features = {"data": F.Sequence(F.Scalar(bytes))}
    tiny, large = ([{"data": [bytes(size)]}] * 10 for size in (1, 200_000))
    rl.write(path, {"train": tiny, "large": large}, features=features, **options)
    return rl.load(path, "train" + "+large" * 100)


def peak_megabytes(read):
    tracemalloc.start()
    try:
        read()
        return tracemalloc.get_traced_memory()[1] / MEGABYTE
    finally:
        tracemalloc.stop()


def calls_in(work):
    calls = []
    sys.setprofile(lambda frame, event, argument: calls.append(event))
    try:
        work()
    finally:
        sys.setprofile(None)
    return len(calls)


@pytest.mark.parametrize(
    "start",
    [
        lambda load: iter(load()),
        lambda load: load().batches(8),
        lambda load: load().batches(8, shuffle=True),
        lambda load: load().batches(32, bucket_by="mask"),
        lambda load: load(features={"n": Filled()}).batches(8),
        lambda load: load().select("n").transform(Fill()).batches(8, shuffle=True),
    ],
    ids=["examples", "in order", "shuffled", "buckets", "own connector", "transform"],
)
def test_records_that_expand_are_decoded_a_few_at_a_time(masks, start):
    assert peak_megabytes(lambda: next(start(masks))) < 100


@pytest.mark.parametrize(
    "options", [{"shuffle": True}, {"start": 1}, BUCKETS, BUCKETS | {"shuffle": True}]
)
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_windows_go_by_the_real_sizes_of_records(tmp_path, monkeypatch, compression, options):
    monkeypatch.setattr(shuffle_buffer, "_MEMORY_BYTES", MEGABYTE)
    dataset = tiny_then_large(tmp_path / "d", compression=compression)
    assert peak_megabytes(lambda: next(dataset.batches(8, **options))) < 30


@pytest.mark.parametrize("size", [None, 8])
def test_tf_data_is_handed_windows_by_their_real_sizes(tmp_path, monkeypatch, size):
    features = {"id": "int64", "data": F.Scalar(bytes)}
    rows = [{"id": n, "data": bytes(200_000 * (n >= 1000))} for n in range(1060)]
    rl.write(tmp_path / "d", {"train": rows}, features=features)
    held, take = [], Rows.take
    monkeypatch.setattr(Rows, "take", lambda *given: held.append(take(*given)) or held[-1])
    pipeline = rl.load(tmp_path / "d").as_tf(size, start=1)
    assert pipeline.reduce(1, lambda n, _: n + 1) == -(-1060 // (size or 1))
    assert max(window.nbytes for window in held) <= 2 * MEGABYTE


def test_blocks_end_with_a_batch_so_that_none_is_copied(tmp_path):
    rows = [{"data": bytes(20_000 + n)} for n in range(200)]
    rl.write(tmp_path / "d", {"train": rows}, features={"data": F.Scalar(bytes)}, num_shards=2)
    ends = np.cumsum(
        list(map(len, rl.load(tmp_path / "d", "train[3:]")._source.blocks(multiple=30)))
    )
    assert len(ends) > 2
    assert [end for end in ends if end % 30] == [97, 197]


def test_many_shards_are_each_opened_for_many_records(tmp_path):
    columns = {"id": np.arange(40_000)}
    rl.write(tmp_path / "d", {"train": columns}, features={"id": "int64"}, num_shards=128)
    batches = rl.load(tmp_path / "d").batches(100, shuffle=True)
    with mock.patch("os.open", wraps=os.open) as opened:
        assert sorted(flat_ids(batches)) == list(range(40_000))
    assert opened.call_count == 128


@pytest.mark.parametrize("term", ["train[{}shard]", "train[{0}:{0}]"])
def test_each_term_of_a_split_string_costs_the_same(tmp_path, term):
    def calls(count):
        path, columns = tmp_path / f"d{count}", {"id": np.arange(count)}
        rl.write(path, {"train": columns}, features={"id": "int64"}, num_shards=count)
        dataset = rl.load(path)
        return calls_in(lambda: dataset["+".join(map(term.format, range(count)))])

    assert calls(60) < 12 * calls(6)


class CountedName(str):
    comparisons = 0
    __hash__ = str.__hash__

    def __eq__(self, other):
        CountedName.comparisons += 1
        return super().__eq__(other)


def test_a_selection_is_not_searched_for_each_feature(tmp_path):
    names = [f"f{n}" for n in range(200)]
    features = dict.fromkeys(names, "int64")
    rl.write(tmp_path / "d", {"train": [dict.fromkeys(names, 1)]}, features=features)
    before = CountedName.comparisons
    selected = rl.load(tmp_path / "d").select(list(map(CountedName, names[::2])))
    assert list(selected[0]) == names[::2]
    assert CountedName.comparisons - before < 10 * len(names)


@pytest.mark.parametrize("item", ["int32", {"a": "int32", "b": F.Tensor(shape=(2,), dtype="int8")}])
def test_collating_lists_takes_no_step_for_each_item(tmp_path, item):
    def collated(length):
        values = np.arange(length) % 100
        row = values if item == "int32" else {"a": values, "b": np.stack([values, values], 1)}
        path = tmp_path / f"d{length}"
        rl.write(path, {"train": [{"x": row}] * 4}, features={"x": F.Sequence(item)})
        dataset = rl.load(path)
        examples = list(dataset)
        np.testing.assert_equal(dataset.collate(examples), next(dataset.batches(4, pad=True)))
        return calls_in(lambda: dataset.collate(examples))

    assert collated(500) < 2 * collated(5)
