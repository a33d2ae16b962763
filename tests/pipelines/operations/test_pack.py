import itertools
import pickle
import random

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F

TOKENS = F.Tensor(shape=(None,), dtype="int32")


@pytest.fixture
def documents(dataset_of):
    """Documents of these lengths, in which no token is used twice, and the first is 0."""

    def make(lengths, first=0, **options):
        bounds = itertools.pairwise(itertools.accumulate(lengths, initial=first))
        rows = [{"tokens": list(range(start, stop))} for start, stop in bounds]
        return dataset_of({"tokens": TOKENS}, rows, **options)

    return make


def segments(row, name="tokens", pad=0):
    """The pieces in a row by segment, once its positions and padding have been checked."""
    values, ids, positions = (row[name + end] for end in ("", "_segment_ids", "_positions"))
    assert ids.dtype == positions.dtype == np.int32
    assert (values[ids == 0] == pad).all() and not positions[ids == 0].any()
    found = {}
    for number in sorted(set(ids.tolist()) - {0}):
        places = np.flatnonzero(ids == number)
        assert positions[places].tolist() == (places - places[0]).tolist() == [*range(len(places))]
        found[number] = values[places].tolist()
    return found


def pieces(rows, name="tokens", pad=0):
    return sorted(piece for row in rows for piece in segments(row, name, pad).values())


def rows_in(batches):
    for batch in batches:
        yield from (dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True))


def plain(rows):
    return [{name: np.asarray(value).tolist() for name, value in row.items()} for row in rows]


def test_a_row_has_grains_names_and_numbers(documents):
    assert plain(documents([3, 2, 4]).pack(6, ["tokens"])) == [
        {
            "tokens": [0, 1, 2, 0, 0, 0],
            "tokens_segment_ids": [1, 1, 1, 0, 0, 0],
            "tokens_positions": [0, 1, 2, 0, 0, 0],
        },
        {
            "tokens": [3, 4, 5, 6, 7, 8],
            "tokens_segment_ids": [1, 1, 2, 2, 2, 2],
            "tokens_positions": [0, 1, 0, 1, 2, 3],
        },
    ]


BEFORE = [
    lambda ds, other: ds,
    lambda ds, other: ds[::-1],
    lambda ds, other: ds.filter(lambda e: len(e["tokens"]) != 2),
    lambda ds, other: ds.map(lambda e: {"tokens": e["tokens"][::2]}),
    lambda ds, other: rl.concat([ds, other.map(lambda e: {"tokens": -e["tokens"]})]),
    lambda ds, other: rl.mix([ds, other], [2, 1], repeat_small=True),
    lambda ds, other: other.pack(40).select(["tokens"]),
]


@pytest.mark.parametrize("seed", range(21))
def test_every_reader_gives_each_token_once(documents, seed, tmp_path):
    chance = random.Random(seed)
    length, overlong = chance.choice([1, 5, 16, 64]), chance.choice(["split", "truncate"])
    lengths = [chance.choice([0, 1, 2, 5, chance.randrange(40)]) for _ in range(50)]
    given = BEFORE[seed % len(BEFORE)](documents(lengths, num_shards=3), documents([7] * 9, 5000))
    ds = given.pack(length, "tokens", overlong=overlong, pad_value=-1)
    expected = [
        example["tokens"][start : start + length].tolist()
        for example in given
        for start in range(0, len(example["tokens"]), length)
        if overlong == "split" or not start
    ]
    assert pieces(ds, pad=-1) == sorted(expected)
    rows = plain(ds)
    assert len(ds) == len(rows)
    assert plain(pickle.loads(pickle.dumps(ds))) == rows
    assert plain([ds[-1], ds[0]]) == [rows[-1], rows[0]]
    assert plain(ds[[-1, 0, 0]]) == [rows[-1], rows[0], rows[0]]
    assert plain(rows_in(b for n in range(3) for b in ds.batches(4, shard=(n, 3)))) == rows
    assert ds.to_arrow().to_pylist() == rows
    rl.write(tmp_path / "copy", ds)
    assert plain(rl.load(tmp_path / "copy")) == rows

    batches = ds.batches(3, shuffle=True, seed=seed)
    first, state = next(batches), batches.state
    rest = plain(rows_in(batches))
    assert plain(rows_in(ds.batches(3, shuffle=True, state=state, threads=2))) == rest
    assert sorted(plain(rows_in([first])) + rest, key=repr) == sorted(rows, key=repr)


def test_operations_follow(documents):
    ds = documents([3, 1, 4, 1, 2, 2, 3]).pack(4)
    rows = plain(ds)
    alone = ds.filter(lambda e: e["tokens_segment_ids"].max() == 1, inputs="tokens_segment_ids")
    assert plain(alone) == [row for row in rows if max(row["tokens_segment_ids"]) == 1] != []
    shifted = ds.map(lambda e: {"tokens": e["tokens"] + 1}, batched=True)
    assert [e["tokens"].tolist() for e in shifted] == [[n + 1 for n in r["tokens"]] for r in rows]
    other = documents([4] * 4, first=100).pack(4)
    assert plain(rl.concat([ds, other])) == rows + plain(other)
    assert plain(rl.mix([ds, other]))[1::2] == plain(other)
    assert plain(ds.select({"p": "tokens_positions"})) == [
        {"p": r["tokens_positions"]} for r in rows
    ]
    assert "tokens_segment_ids" in ds._repr_html_()


def test_a_mixture_of_packed_datasets_is_weighted_by_tokens(documents):
    short, long = documents([2] * 400).pack(16), documents([16] * 50, first=1000).pack(16)
    batch = next(rl.mix([short, long], [3, 1]).batches(16, shuffle=True, seed=0))
    assert (batch["tokens"] >= 1000).mean() == 0.25


def test_each_split_is_packed_apart(dataset_of):
    splits = {"train": {"tokens": [[1], [2, 3], [4, 5]]}, "test": {"tokens": [[6], [7]]}}
    ds = dataset_of({"tokens": TOKENS}, splits=splits)
    packed = ds.pack(3)
    assert pieces(packed["train"]) == [[1], [2, 3], [4, 5]]
    assert plain(packed["test"]) == plain(ds["test"].pack(3))
    assert len(pieces(packed["all"])) == 5
    state = packed["test"].batches(1).state
    assert state == ds["test"].pack(3).batches(1).state != ds["test"].pack(4).batches(1).state


def test_features_of_one_length_stay_aligned_and_keep_their_types(dataset_of):
    features = {
        "tokens": F.Sequence("uint16"),
        "mask": F.Tensor(shape=(None,), dtype="bool", optional=True),
        "vectors": F.Tensor(shape=(None, 2), dtype="float64"),
        "words": F.Sequence({"tag": F.ClassLabel(num_classes=9), "at": F.Sequence("int8", 2)}),
        "pair": F.Tensor(shape=(2,), dtype="float16"),
        "title": F.Text(),
    }
    rows = [
        {
            "tokens": [n] * n,
            "mask": None if n == 3 else [True] * n,
            "vectors": np.full((n, 2), n / 10),
            "words": {"tag": [n] * n, "at": [[n, -n]] * n},
            "pair": [n, n],
            "title": "",
        }
        for n in (2, 3, 4, 5)
    ]
    paths = ["tokens", "mask", "vectors", "words/tag", "words/at", "pair"]
    ds = dataset_of(features, rows).pack(8, paths, pad_value={"words/tag": -100})
    assert [*ds.features][::3] == paths
    for row in ds:
        tokens, is_real = row["tokens"], row["tokens_segment_ids"] > 0
        assert [row[p].dtype for p in paths] == ["uint16", bool, "float64", "int64", "int8", "f2"]
        assert row["mask"].tolist() == (is_real & (tokens != 3)).tolist()
        assert (row["mask_segment_ids"] == row["tokens_segment_ids"] * row["mask"]).all()
        assert (row["vectors"] == tokens[:, None] / 10).all()
        assert (row["words/tag"] == np.where(is_real, tokens.astype(int), -100)).all()
        assert (row["words/at"] == tokens[:, None] * [1, -1]).all()
        assert (row["pair"] == tokens * (row["tokens_positions"] < 2)).all()


@pytest.mark.parametrize("overlong", ["error", "truncate"])
def test_features_with_lengths_of_their_own_share_segment_ids(dataset_of, overlong):
    chance, most = random.Random(0), 20 if overlong == "truncate" else 6
    rows = [
        {"inputs": [n] * chance.randint(1, 16), "targets": [-n] * chance.randint(0, most)}
        for n in range(1, 300)
    ]
    ds = dataset_of({"inputs": TOKENS, "targets": TOKENS}, rows)
    found = []
    for row in ds.pack({"inputs": 16, "targets": 6}, overlong=overlong):
        assert (row["inputs"].shape, row["targets"].shape) == ((16,), (6,))
        targets = segments(row, "targets")
        found += [(inputs, targets.get(n, [])) for n, inputs in segments(row, "inputs").items()]
    assert sorted(found) == [(row["inputs"], row["targets"][:6]) for row in rows]


@pytest.mark.parametrize(
    ("low", "high", "most_padding"), [(1, 40, 0.005), (50, 150, 0.01), (1, 512, 0.02)]
)
def test_rows_are_full_and_not_sorted_by_length(dataset_of, low, high, most_padding):
    lengths = np.random.default_rng(0).integers(low, high, 6000)
    ds = dataset_of({"tokens": TOKENS}, {"tokens": [np.ones(n, np.int32) for n in lengths]})
    ids = next(ds.pack(512).batches(6000))["tokens_segment_ids"]
    assert np.count_nonzero(ids) == lengths.sum()
    assert (ids == 0).mean() < most_padding
    early, late = (half.max(axis=1).mean() for half in np.array_split(ids, 2))
    assert 0.75 < early / late < 1.33


def test_many_examples_are_packed_a_stretch_at_a_time(dataset_of):
    ds = dataset_of({"tokens": TOKENS}, {"tokens": np.arange(70_000).reshape(-1, 1)}).pack(7)
    batch = next(ds.batches(len(ds)))
    assert batch["tokens"][batch["tokens_segment_ids"] > 0].tolist() == [*range(70_000)]
    assert len(ds) <= 10_002


def test_nothing_to_pack_gives_no_rows(documents):
    for ds in (documents([0, 0]), documents([3])[:0]):
        assert len(ds.pack(4)) == 0 and not list(ds.pack(4).batches(2))
        assert ds.pack(4).__getitems__([]) == []


def test_an_overlong_example_is_named(documents):
    with pytest.raises(rl.ExampleError, match=r"'train', example 2, feature 'tokens'.* 5,.*split"):
        documents([1, 4, 5]).pack(4)
    with pytest.raises(rl.ExampleError, match=r"'train\[1:\]', example 1"):
        documents([1, 4, 5])["train[1:]"].pack(4)


def test_a_tokenizer_runs_for_the_scan_and_once_for_each_read(dataset_of):
    calls = []

    def tokenize(example):
        calls.append(example["text"])
        return {"tokens": list(example["text"].encode())}

    ds = dataset_of({"text": F.Text()}, {"text": ["abcdefg", "h"]})
    packed = ds.map(tokenize, features={"tokens": TOKENS}).pack(4, ["tokens"], overlong="split")
    assert next(packed.batches(2))["tokens"].astype(np.uint8).tobytes() == b"abcdefgh"
    assert calls == ["abcdefg", "h"] * 2


def test_a_random_map_varies_by_epoch_but_may_not_change_lengths(documents):
    ds = documents([5] * 20)
    noisy = ds.map(lambda e, rng: {"tokens": rng.permutation(e["tokens"])}, random=True).pack(10)
    first, again, second = (plain(noisy.batches(10, seed=1, epoch=n)) for n in (0, 0, 1))
    assert first == again != second
    cropped = ds.map(lambda e, rng: {"tokens": e["tokens"][: rng.integers(6)]}, random=True)
    with pytest.raises(rl.MismatchError, match=r"record \d+.*'tokens'.*when pack was called"):
        list(cropped.pack(10).batches(10, epoch=1))


def test_tf_data_gives_the_same_rows_with_static_shapes(documents):
    pytest.importorskip("tensorflow")
    ds = documents([3, 9, 1, 4, 0, 2] * 5).pack(8, overlong="split")
    options = {"shuffle": True, "seed": 0, "epoch": 1, "drop_remainder": True}
    tensors = ds.as_tf(4, **options)
    assert {tuple(spec.shape) for spec in tensors.element_spec.values()} == {(4, 8)}
    assert plain(tensors) == plain(ds.batches(4, **options))
    assert plain(ds.as_tf()) == plain(ds)
    with pytest.raises(rl.UsageError, match=r"pack\(\) runs in Python"):
        ds.as_tf(4, portable=True)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((0, "tokens"), {}, "length must be a whole number"),
        ((8.0, "tokens"), {}, "length must be a whole number"),
        ((1 << 40, "tokens"), {}, "at most"),
        ((8, []), {}, "at least one feature"),
        (({},), {}, "at least one feature"),
        (({"tokens": 8}, ["tokens"]), {}, "leave out features="),
        ((8, ["token"]), {}, "did you mean 'tokens'"),
        ((8,), {}, "'text' cannot be packed: it holds strings"),
        ((8, ["label"]), {}, "it is one value"),
        ((8, ["words"]), {}, "members, 'words/gap'"),
        ((8, ["words/gap"]), {}, "items may be missing"),
        ((8, ["grid"]), {}, "only the first axis may vary"),
        ((8, ["tokens", "tokens_positions"]), {}, "'tokens_positions' twice"),
        ((8, "tokens"), {"overlong": "drop"}, "overlong must be one of"),
        ((8, "tokens"), {"pad_value": 0.5}, "pad_value does not suit 'tokens'"),
        ((8, "tokens"), {"pad_value": None}, "pad_value does not suit 'tokens'"),
        ((8, "tokens"), {"pad_value": {"label": 1}}, "'label', which is not packed"),
    ],
)
def test_what_cannot_work_is_refused(dataset_of, arguments, options, message):
    features = {
        "tokens": TOKENS,
        "tokens_positions": TOKENS,
        "text": F.Text(),
        "label": "int64",
        "words": F.Sequence({"gap": F.Scalar("int32", optional=True)}),
        "grid": F.Tensor(shape=(None, None), dtype="int32"),
    }
    row = dict.fromkeys(["tokens", "tokens_positions", "words"], ()) | {"text": "", "label": 0}
    with pytest.raises(rl.Error, match=message):
        dataset_of(features, [row | {"grid": [[1]]}]).pack(*arguments, **options)


@pytest.mark.filterwarnings("ignore:TFDS cannot read compressed")
def test_compressed_files_and_rows_past_the_limit_are_refused(documents):
    with pytest.raises(rl.UsageError, match=r"compressed files .* cannot be packed"):
        documents([1], compression="gzip").pack(4)
    with pytest.raises(rl.LimitError, match="batch_bytes"):
        documents([1]).pack(2_000_000_000)[0]


def test_packed_rows_are_not_packed_again(documents):
    with pytest.raises(rl.SchemaError, match="'tokens' is packed already"):
        documents([1, 2]).pack(4, "tokens").pack(8, "tokens")
    names = {"copy": "tokens", "tokens": "tokens", "tokens_segment_ids": "tokens_segment_ids"}
    with pytest.raises(rl.SchemaError, match="'tokens' is packed already"):
        documents([1, 2]).pack(4, "tokens").select(names).pack(8, ["copy", "tokens"])


@pytest.mark.parametrize("options", [{"pad_value": -100}, {"truncate": True}])
def test_batches_do_not_pretend_to_pad_or_cut_packed_rows(documents, options):
    with pytest.raises(rl.UsageError, match="give the length and pad_value to pack"):
        documents([1, 2]).pack(4, "tokens").batches(1, pad=2, **options)
