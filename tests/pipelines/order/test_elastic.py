"""Global batches that are dealt out to any number of hosts."""

import itertools

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from support.numbered import ids_of, write_numbered

pytestmark = pytest.mark.filterwarnings("ignore:these files can only be read in order")


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    plain = rl.load(write_numbered(root / "plain", 50, num_shards=3))
    return {
        "plain": plain,
        "gzip": rl.load(write_numbered(root / "gzip", 50, num_shards=3, compression="gzip")),
        "chosen": plain[::-1][:43],
        "mixture": rl.mix([plain[:30], plain[30:]], weights=[3, 1]),
        "mapped": plain.map(
            lambda e, rng: {"id": rng.integers(1 << 40), "twice": np.tile(e["tokens"], 2)},
            features={"twice": F.Tensor(shape=(None,), dtype="int32")},
            random=True,
        ),
    }


def on_hosts(dataset, hosts, **options):
    """Each host's reader of global batches of 12."""
    return [
        dataset.batches(12 // hosts, shard=(host, hosts), elastic=True, **options)
        for host in range(hosts)
    ]


def global_batches(readers, steps=None):
    parts = [ids_of(itertools.islice(reader, steps)) for reader in readers]
    return [list(itertools.chain(*step)) for step in zip(*parts, strict=True)]


@pytest.mark.parametrize("name", ["plain", "gzip", "chosen", "mixture", "mapped"])
@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": False},
        {"shuffle": True, "drop_remainder": True},
        {"shuffle": True, "bucket_by": "tokens", "bucket_window": 2},
    ],
)
def test_a_state_resumes_on_any_number_of_hosts(datasets, name, options):
    dataset, options = datasets[name], options | {"seed": 4, "repeat": 2}
    expected = ids_of(dataset.batches(12, **options))
    for pause, before, after in [(2, 4, 3), (4, 1, 12), (5, 6, 2)]:
        readers = on_hosts(dataset, before, **options)
        assert {len(reader) for reader in readers} == {len(expected)}
        seen = global_batches(readers, pause)
        assert all(reader.state == readers[0].state for reader in readers)
        seen += global_batches(on_hosts(dataset, after, state=readers[-1].state, **options))
        assert seen == expected


def test_a_host_with_no_example_left_gets_an_empty_batch(datasets, tmp_path):
    features = {"id": "int64", "image": F.Image(shape=(2, 2, 3))}
    rows = [{"id": n, "image": np.zeros((2, 2, 3), np.uint8)} for n in range(50)]
    rl.write(tmp_path / "images", {"train": rows}, features=features)
    options = {"shard": (2, 4), "elastic": True, "repeat": 2, "pad": True}
    for dataset in rl.load(tmp_path / "images"), datasets["plain"], datasets["mapped"]:
        batches, in_tf = list(dataset.batches(3, **options)), list(dataset.as_tf(3, **options))
        assert [len(batch["id"]) for batch in batches] == [3, 3, 3, 3, 0] * 2
        assert ids_of(in_tf) == ids_of(batches)
        assert batches[4].keys() == batches[0].keys()


def test_what_cannot_resume_exactly_is_refused(datasets):
    dataset = datasets["plain"]
    with pytest.raises(rl.UsageError, match="batch_size times that number"):
        dataset.batches(4, shard=(0, 2), elastic=True, state=on_hosts(dataset, 3)[0].state)
    with pytest.raises(rl.UsageError, match="elastic=True in both runs"):
        on_hosts(dataset, 3, state=dataset.batches(4, shard=(0, 3)).state)
    with pytest.raises(rl.UsageError, match="elastic must be"):
        dataset.batches(4, elastic="yes")
    with pytest.raises(rl.UsageError, match="needs a batch_size"):
        dataset.as_tf(elastic=True)
