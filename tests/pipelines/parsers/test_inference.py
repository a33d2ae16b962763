import itertools
import json
import pickle
import warnings

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.pipelines.parsers import inference_sample
from support.examples import field
from support.foreign import (
    KINDLESS,
    example,
    floats,
    ints,
    numbered,
    picture,
    save,
    sequence_example,
    strings,
)
from support.media import recorded
from support.values import plain

pytestmark = pytest.mark.filterwarnings("error::recordloom.DataWarning")


@pytest.fixture
def load(tmp_path):
    paths = (tmp_path / f"{number}-file" for number in itertools.count())
    return lambda records, **options: rl.load(save(next(paths), records), **options)


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(inference_sample, "SAMPLE_RECORDS", 32)


def column(*features):
    return [{} if feature is None else {"x": feature} for feature in features]


def assert_same_in_tf(dataset):
    assert list(map(plain, dataset.as_tf(2))) == list(map(plain, dataset.batches(2)))


def ints_of(length, **options):
    return F.Tensor(shape=(length,), dtype="int64", **options)


@pytest.mark.parametrize(
    ("stored", "feature", "values"),
    [
        ([ints(1), ints(-2)], F.Scalar("int64"), [1, -2]),
        ([floats(0.5), None, KINDLESS], F.Scalar("float32", optional=True), [0.5, None, None]),
        ([ints(1, 2), ints(3, 4)], ints_of(2), [[1, 2], [3, 4]]),
        ([ints(1, 2), None], ints_of(2, optional=True), [[1, 2], None]),
        ([ints(1), ints()], ints_of(None), [[1], []]),
        ([ints(), ints()], ints_of(None), [[], []]),
        ([ints(1, 2), ints(), None], ints_of(None, optional=True), [[1, 2], [], None]),
        ([KINDLESS, KINDLESS], F.Scalar(bytes, optional=True), [None, None]),
        ([ints(1), strings(), floats()], F.Scalar("int64", optional=True), [1, None, None]),
        ([strings("é\n"), strings("")], F.Text(), ["é\n".encode(), b""]),
        ([strings("a"), strings(b"\xff")], F.Scalar(bytes), [b"a", b"\xff"]),
        ([strings(b"\1\0\0\0")], F.Scalar(bytes), [b"\1\0\0\0"]),
        ([strings("a", "b"), strings("c")], F.Sequence(F.Text()), [[b"a", b"b"], [b"c"]]),
        ([strings("GIF89a is a format")], F.Text(), [b"GIF89a is a format"]),
    ],
)
def test_one_key(load, stored, feature, values):
    dataset = load(column(*stored))
    assert dataset.features == F.FeaturesDict({"x": feature})
    for reader in (dataset, load(column(*stored), features=dataset.features)):
        assert [plain(example["x"]) for example in reader] == values
    assert_same_in_tf(dataset)


def test_keys_nest_where_they_can(load):
    keys = ["a", "a/b", "p/q", "p/q/r", "p/s/t", "/u", "v/", "w//x", "k/ragged_flat_values"]
    dataset = load([{key: ints(number) for number, key in enumerate(keys)}])
    assert dataset[0] == {
        "a": 0,
        "a/b": 1,
        "p": {"q": 2, "q/r": 3, "s": {"t": 4}},
        "/u": 5,
        "v/": 6,
        "w//x": 7,
        "k": {"ragged_flat_values": 8},
    }
    assert_same_in_tf(dataset)


@pytest.mark.parametrize(
    ("records", "expected"),
    [
        ([{"": ints(1), "_": ints(2)}], [{"__": 1, "_": 2}]),
        (
            [{"x": ints(1), "x.present": ints(0)}, {"x.present": ints(7)}],
            [{"x": 1, "x.present_": 0}, {"x": None, "x.present_": 7}],
        ),
        (
            [{"x": f, "x.present": ints(9)} for f in (ints(1), ints(), KINDLESS)],
            [{"x": x, "x.present_": 9} for x in ([1], [], None)],
        ),
        (
            column(ints(2**60 + 1), floats(0.5)),
            [{"x.int64": 2**60 + 1, "x.float": None}, {"x.int64": None, "x.float": 0.5}],
        ),
        ([sequence_example({"x": ints(1)}, {"x": [ints(2)]})], [{"x": 1, "x.steps": [2]}]),
        (
            [sequence_example({"x/ragged_flat_values": ints(5)}, {"x": [ints(1, 2), ints(3)]})],
            [{"x/ragged_flat_values_": 5, "x": [[1, 2], [3]]}],
        ),
    ],
)
def test_keys_that_need_another_name(load, records, expected):
    with pytest.warns(rl.DataWarning, match="is read as"):
        dataset = load(records)
    assert plain(list(dataset)) == expected
    assert plain(list(load(records, features=dataset.features))) == expected
    assert_same_in_tf(dataset)


def test_kinds_that_differ_only_between_groups(load):
    with pytest.warns(rl.DataWarning):
        dataset = load(column(*[ints(1)] * 256, *[floats(2)] * 9))
    assert dataset[-1] == {"x.int64": None, "x.float": 2}


def test_a_key_of_mixed_kinds_can_be_left_out(load):
    records = [{"x": kind(1), "y": ints(2)} for kind in (ints, floats)]
    assert list(load(records, overrides={"x": None})) == [{"y": 2}] * 2


def test_steps_of_mixed_kinds_are_named(load):
    with pytest.raises(rl.MismatchError, match=r"record 0.*'x': expected .*int64, found .*float"):
        list(load([sequence_example({}, {"x": [ints(1), floats(2)]})]))


def test_a_key_named_like_a_length(load):
    dataset = load([{"x": ints(*range(n)), "x.length": ints(9)} for n in (1, 2)])
    assert plain(next(dataset.batches(2))) == {"x": [[0], [0, 1]], "x.length": [9, 9]}
    with pytest.raises(rl.UsageError, match="rename one of them"):
        next(dataset.batches(2, pad=True))


def images(*files):
    return column(*(strings(file[0]) for file in files))


@pytest.mark.parametrize(
    ("shapes", "dtype", "declared"),
    [
        ([(4, 5, 3), (4, 5, 3)], np.uint8, (4, 5, 3)),
        ([(4, 5, 4), (4, 6, 4)], np.uint8, (None, None, 4)),
        ([(4, 5, 1), (3, 3, 1)], np.uint16, (None, None, 1)),
        ([(4, 5, 1), (4, 5, 3)], np.uint8, (4, 5, None)),
    ],
)
def test_images(load, shapes, dtype, declared):
    files = [picture(shape, dtype) for shape in shapes]
    dataset = load(images(*files))
    assert dataset.features["x"] == F.Image(shape=declared, dtype=dtype)
    assert [plain(e["x"]) for e in dataset] == [pixels.tolist() for _, pixels in files]
    assert [e["x"] for e in load(images(*files), decode=False)] == [data for data, _ in files]
    assert_same_in_tf(dataset)


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ([picture((2, 2, 1)), picture((2, 2, 1), np.uint16)], "uint16 .* and a uint8"),
        ([picture(), picture(), [b"<html>"]], "only 2 of 3"),
        ([[recorded([0.0], rate)] for rate in (8000, 16000)], "16000 Hz.* and .*8000 Hz"),
    ],
)
def test_media_that_no_one_feature_holds_stays_bytes(load, files, why):
    with pytest.warns(rl.DataWarning, match=f"left as bytes.*{why}"):
        assert [e["x"] for e in load(images(*files))] == [file[0] for file in files]


@pytest.mark.parametrize("format", ["wav", "flac"])
def test_audio(load, format):
    samples = [[0.5, -0.25], [0.0, 0.125]]
    dataset = load(images([recorded(samples, format=format)]))
    assert (dataset.features["x"].sample_rate, plain(dataset[0])) == (8000, {"x": samples})


def test_sequence_examples(load):
    records = [
        sequence_example(
            {"id": ints(1)},
            {
                "frames": [floats(1, 2), floats(3, 4)],
                "words": [strings("a", "b"), strings(), strings("c")],
                "gaps": [ints(1), KINDLESS],
                "some": [],
                "pictures": [strings(picture((1, 1, 1))[0])],
            },
        ),
        sequence_example({"id": ints(2)}, {"frames": [], "words": [], "gaps": [], "pictures": []}),
        sequence_example(
            {"id": ints(3)},
            {"frames": [], "words": [], "gaps": [], "pictures": [], "some": [ints(7)]},
        ),
    ]
    dataset = load(records)
    assert dataset.features["frames"] == F.Sequence(F.Tensor(shape=(2,), dtype="float32"))
    assert plain(dataset[0]) == {
        "id": 1,
        "frames": [[1, 2], [3, 4]],
        "words": [[b"a", b"b"], [], [b"c"]],
        "gaps": [1, None],
        "some": [],
        "pictures": [picture((1, 1, 1))[1].tolist()],
    }
    assert [plain(e) for e in dataset.select(["some"])] == [{"some": v} for v in ([], None, [7])]
    assert plain(list(pickle.loads(pickle.dumps(dataset)))) == plain(list(dataset))
    assert_same_in_tf(dataset)
    assert_same_in_tf(dataset.select({"f": "frames"}))


def test_declared_feature_lists(load):
    records = [sequence_example({}, {"s/a": [ints(1, 2), ints(3)], "s/b": [ints(4), ints(5)]})]
    dataset = load(records, features={"s": F.Sequence({"a": ints_of(None), "b": "uint8"})})
    assert plain(dataset[0]) == {"s": {"a": [[1, 2], [3]], "b": [4, 5]}}
    assert_same_in_tf(dataset)
    # Three values in two steps must not pass for three steps.
    with pytest.raises(rl.MismatchError, match=r"record 0.*'s/a\[0\]': expected 1 value, found 2"):
        list(load(records, features={"s/a": F.Sequence("int64")}))
    with pytest.raises(rl.SchemaError, match="is a feature list"):
        load(records, features={"s/a": "int64"})


def test_a_declared_feature_list_that_the_sample_lacks(load, small_sample):
    records = [sequence_example({}, {"a": [ints(1)]})] * 40
    records += [sequence_example({}, {"b": [ints(2), ints(3)]})]
    assert plain(list(load(records, features={"b": F.Sequence("int64")}))[-1]) == {"b": [2, 3]}


STEPS = sequence_example({}, {"x": [ints(1)]})
LATE = {
    "a new key": ({"x": ints(1)}, {"x": ints(1), "new": ints(2)}),
    "a kind": ({"x": ints(1)}, {"x": floats(1)}),
    "a first kind": ({"x": KINDLESS}, {"x": floats(1)}),
    "a length": ({"x": ints(1, 2)}, {"x": ints(1)}),
    "an absence": ({"x": ints(1)}, {}),
    "an absent list": ({"x": ints()}, {}),
    "an empty list": ({"x": KINDLESS}, {"x": strings()}),
    "not text": ({"x": strings("a")}, {"x": strings(b"\xff")}),
    "not an image": ({"x": strings(picture()[0])}, {"x": strings("none")}),
    "channels": ({"x": strings(picture()[0])}, {"x": strings(picture((4, 5, 4))[0])}),
    "depth": tuple({"x": strings(picture((2, 2, 1), t)[0])} for t in (np.uint8, np.uint16)),
    "a rate": tuple({"x": strings(recorded([0.0], rate))} for rate in (8000, 16000)),
    "feature lists": ({"y": ints(1)}, sequence_example({"y": ints(1)}, {"x": [ints(1)]})),
    "a new feature list": (STEPS, sequence_example({}, {"x": [ints(1)], "y": [ints(1)]})),
    "an absent feature list": (STEPS, sequence_example({}, {})),
    "a step's size": (STEPS, sequence_example({}, {"x": [ints(1, 2), ints()]})),
}


@pytest.mark.parametrize("case", LATE)
def test_a_late_contradiction(load, small_sample, case):
    import tensorflow as tf

    usual, late = LATE[case]
    records = [usual] * 50 + [late, usual]
    dataset = load(records)
    message = r'file, record 50, offset \d+.*sample of 32 records.*infer="all"'
    for read in (list, lambda d: d[50], lambda d: list(d.batches(8, shuffle=True))):
        with pytest.raises(rl.MismatchError, match=message):
            read(dataset)
    with pytest.raises(tf.errors.OpError, match=message):
        list(dataset.as_tf(8))
    with warnings.catch_warnings(action="ignore"):
        assert len(list(load(records, infer="all"))) == 52


def test_a_selection_leaves_late_keys_alone(load, small_sample):
    records = [{"x": ints(1), "y": ints(2)}] * 40 + [{"x": ints(3), "z": ints(4)}]
    assert list(load(records).select(["x"]))[-1] == {"x": 3}


def test_the_sample_is_spread_over_files_and_splits(tmp_path, small_sample):
    for number in range(99):
        save(tmp_path / f"train-{number}", [{f"last{number == 98}": ints(1)}] * 20)
    save(tmp_path / "test-0", [{"test": ints(1)}] * 20)
    assert set(rl.load(tmp_path, "train").features) == {"lastFalse", "lastTrue", "test"}


def test_opening_reads_a_bounded_part(tmp_path, monkeypatch):
    from recordloom.records.io.compression import PlainStream

    path = save(tmp_path / "file", [example({"x": strings(b"x" * 100_000)})] * 300)
    sizes, extend = [], PlainStream.extend
    monkeypatch.setattr(PlainStream, "extend", lambda *a: sizes.append(a[2]) or extend(*a))
    rl.load(path)
    assert 0 < sum(sizes) < 8 << 20


def test_overrides(load):
    records = [{"label": ints(1), "junk": floats(1), "o/a": ints(1, 2), "o/b": ints(3, 4)}]
    overrides = {
        "label": F.ClassLabel(names=["no", "yes"]),
        "junk": None,
        "o": F.Sequence({"a": "uint8", "b": "int64"}),
    }
    dataset = load(records, overrides=overrides)
    assert plain(dataset[0]) == {"label": 1, "o": {"a": [1, 2], "b": [3, 4]}}
    assert dataset.features["label"].names == ["no", "yes"]
    assert_same_in_tf(dataset)
    with pytest.raises(rl.SchemaError, match="did you mean 'label'"):
        load(records, overrides={"lable": "int32"})
    with pytest.raises(rl.UsageError, match="not both"):
        load(records, overrides=overrides, features={"label": "int64"})


def test_an_override_adds_a_rare_key_and_settles_media(load, small_sample):
    grey, colour = ({"x": strings(picture((2, 2, channels))[0])} for channels in (1, 3))
    overrides = {"x": F.Image(), "rare": F.Text(optional=True)}
    examples = list(load([colour] * 40 + [grey | {"rare": strings("a")}], overrides=overrides))
    assert (examples[-1]["x"].shape, examples[-1]["rare"]) == ((2, 2, 3), "a")


def test_declared_features_name_the_record_that_does_not_fit(load):
    import tensorflow as tf

    dataset = load(numbered([1, 300]), features={"id": "uint8"})
    with pytest.raises(rl.MismatchError, match=r"file, record 1, offset \d+, feature 'id'") as e:
        list(dataset)
    assert "infer" not in e.value.reason
    with pytest.raises(tf.errors.OpError, match="file, record 1, offset"):
        list(dataset.as_tf(2))


def test_our_own_shards_as_loose_files(tmp_path):
    features = F.FeaturesDict(
        {"a": F.Sequence(F.Sequence("int64")), "b": F.Sequence("int64", optional=True)}
    )
    examples = [{"a": [[1], [], [2, 3]], "b": b} for b in (None, [], [1])]
    rl.write(tmp_path / "ours", {"train": examples}, features=features)
    for path in (tmp_path / "ours", tmp_path / "ours" / "*.tfrecord*"):
        dataset = rl.load(path, features=features)
        assert plain(list(dataset)) == examples
        assert_same_in_tf(dataset)
    assert plain(rl.load(path)[0]["a"]["ragged_row_lengths_0"]) == [1, 0, 2]
    with pytest.raises(rl.UsageError, match="has a stored one"):
        rl.load(tmp_path / "ours", overrides={"a": None})


@pytest.mark.parametrize("payload", [b"\xff plain bytes", field(5, b"an event")])
@pytest.mark.parametrize("count", [1, 3000])
def test_other_payloads_are_raw_records(load, payload, count):
    dataset = pickle.loads(pickle.dumps(load([payload] * count, decode=False)))
    assert (len(dataset), list(dataset[:1].records())) == (count, [payload])
    for use in (list, lambda d: d[0], lambda d: d.features, lambda d: next(d.batches(2))):
        with pytest.raises(rl.Error, match=r"these records are not Examples.*records\(\)"):
            use(dataset)


def test_one_stranger_among_examples_is_named(load):
    with pytest.raises(rl.MismatchError, match=r"record 2.*not one$"):
        list(load([*numbered([1, 2]), b"\xff", *numbered([3])]))


def test_limits_on_inferred_schemas(load):
    with pytest.raises(rl.LimitError, match=r"nested 5,001 deep.*nesting_depth"):
        load([{"a/" * 5000 + "a": ints(1)}])
    assert load([{"a/" * 63 + "a": ints(1)}])[0]
    records = [{f"key{number}": ints(1)} for number in range(600)]
    with pytest.raises(rl.LimitError, match=r"file.*distinct keys.*limit of 500"):
        load(records, limits=rl.Limits(keys=500))
    assert load(records, limits=rl.Limits(keys=600))[599]["key599"] == 1
    with pytest.raises(rl.LimitError, match="record_bytes"):
        load([{"x": strings("x" * 100)}], limits=rl.Limits(record_bytes=50))


@pytest.mark.parametrize("as_tfds_wrote_it", [False, True])
def test_limits_on_stored_schemas(tmp_path, as_tfds_wrote_it):
    features = {"a": {"b": {"c": "int64"}}, "type": "int64"}
    rl.write(tmp_path, {"train": [{"a": {"b": {"c": 1}}, "type": 2}]}, features=features)
    if as_tfds_wrote_it:
        next(tmp_path.glob("*/manifest*")).unlink()
    assert rl.load(tmp_path, limits=rl.Limits(nesting_depth=3, keys=2))[0]["type"] == 2
    for name, value in (("nesting_depth", 2), ("keys", 1)):
        with pytest.raises(rl.LimitError, match=f"{tmp_path}.*{name}="):
            rl.load(tmp_path, limits=rl.Limits(**{name: value}))


def test_a_directory_without_features_gets_inferred_ones(tmp_path):
    save(tmp_path / "d-test.tfrecord-00000-of-00001", numbered([4]))
    info = {"name": "d", "splits": [{"name": "test", "shardLengths": ["1"]}]}
    (tmp_path / "dataset_info.json").write_text(json.dumps(info))
    assert list(rl.load(tmp_path, "test")) == [{"id": 4}]
