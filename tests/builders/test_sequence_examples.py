"""`record="sequence_example"`, judged by protobuf, TensorFlow and TFDS."""

import json
import pickle

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf

import recordloom as rl
from recordloom import features as F
from recordloom.cli import main
from support import DATA, needs_data
from support.building import tree
from support.foreign import KINDLESS, flip, floats, ints, picture, save, sequence_example, strings
from support.values import plain

pytestmark = pytest.mark.filterwarnings("ignore:.*TFDS reads only the context")

SEQUENCE = {"record": "sequence_example"}
FEATURES = F.FeaturesDict(
    {
        "id": "int64",
        "ids": F.Tensor(shape=(None,), dtype="int32", optional=True),
        "place": F.FeaturesDict({"tags": F.Sequence(F.Text())}, optional=True),
        "clip": {
            "label": F.ClassLabel(names=["a", "b"], optional=True),
            "frames": F.Sequence(F.Tensor(shape=(2,), dtype="float32")),
        },
        "steps": F.Sequence(
            {
                "boxes": F.Tensor(shape=(None, 2), dtype="int64"),
                "reward": F.Scalar("float32", optional=True),
            },
            optional=True,
        ),
    }
)
FULL = {
    "id": 1,
    "ids": [],
    "place": {"tags": ["x", "y"]},
    "clip": {"label": 1, "frames": [[1, 2], [3, 4]]},
    "steps": {"boxes": [[[5, 6], [7, 8]], []], "reward": [None, 0.5]},
}
SPARSE = dict.fromkeys(FULL) | {"id": 2, "clip": {"label": None, "frames": []}}
EMPTY = SPARSE | {"id": 3, "steps": {"boxes": [], "reward": []}}
EXAMPLES = [FULL, SPARSE, EMPTY]


def messages(path, split=None):
    return list(map(tf.train.SequenceExample.FromString, rl.load(path, split).records()))


def format_of(path):
    [manifest] = path.glob("recordloom-meta/manifest-*.json")
    return json.loads(manifest.read_text())["format"]


def run(capsys, *words):
    with pytest.raises(SystemExit, match="0"):
        main(list(map(str, words)))
    return capsys.readouterr().out


@pytest.fixture
def path(tmp_path):
    rl.write(tmp_path / "clips", {"train": EXAMPLES}, features=FEATURES, **SEQUENCE)
    return tmp_path / "clips"


def test_top_level_sequences_become_feature_lists(path):
    full = sequence_example(
        {
            "clip/label": ints(1),
            "id": ints(1),
            "ids": ints(),
            "place/tags/ragged_flat_values": strings("x", "y"),
            "place/tags/ragged_row_lengths_0": ints(2),
        },
        {
            "clip/frames": [floats(1, 2), floats(3, 4)],
            "steps/boxes": [ints(5, 6, 7, 8), ints()],
            "steps/reward": [KINDLESS, floats(0.5)],
        },
    )
    first, sparse, _ = messages(path)
    assert first == tf.train.SequenceExample.FromString(full)
    assert list(sparse.feature_lists.feature_list) == ["clip/frames"]
    assert {"ids", "clip/label"}.isdisjoint(sparse.context.feature)


def test_every_reader_gives_what_examples_would(path, tmp_path):
    rl.write(tmp_path / "plain", {"train": EXAMPLES}, features=FEATURES)
    ours, usual = pickle.loads(pickle.dumps(rl.load(path))), rl.load(tmp_path / "plain")
    assert ours.features == FEATURES and plain(list(ours)) == plain(EXAMPLES)
    assert plain(list(ours.batches(2))) == plain(list(usual.batches(2)))
    assert plain(list(ours.as_tf(2))) == plain(list(usual.as_tf(2)))
    assert plain(ours.select(["clip/frames"])[0]) == {"clip": {"frames": [[1, 2], [3, 4]]}}
    assert (format_of(path), format_of(tmp_path / "plain")) == (2, 1)


def test_tensorflow_parses_it_with_our_spec(path, capsys):
    dataset = rl.load(path)
    specs, records = dataset.features.parse_spec(**SEQUENCE), list(dataset.records())
    assert specs == FEATURES.parse_spec(**SEQUENCE)
    context, lists, lengths = tf.io.parse_sequence_example(records, *specs)
    assert plain(context["id"]) == [1, 2, 3] and plain(context["clip/label"]) == [[1], [], []]
    assert plain(context["place/tags"]) == [[[b"x", b"y"]], [], []]
    assert plain(lists["clip/frames"])[0] == [[1, 2], [3, 4]]
    assert plain(lengths["clip/frames"]) == [2, 0, 0]
    assert plain(lists["steps/boxes"]) == [[[[5, 6], [7, 8]], []], [], []]
    assert plain(lists["steps/reward"]) == [[[], [0.5]], [], []]

    printed = {}
    exec(run(capsys, "info", path, "--parse-spec"), printed)
    theirs = tf.io.parse_single_sequence_example(records[0], *specs)
    assert plain(list(printed["parse"](records[0]))) == plain(list(theirs))


def test_a_plain_parse_is_refused(path):
    dataset = rl.load(path)
    with pytest.raises(rl.UsageError, match=r"parse_spec\(record='sequence_example'"):
        dataset.features.parse_spec()
    with pytest.raises(rl.UsageError, match="feature list"):
        dataset.features.deserialize_example_np(next(dataset.records()))
    with pytest.raises(rl.UsageError, match="record must be"):
        FEATURES.parse_spec(record="sequence")


def test_tfds_reads_the_context_and_the_write_says_so(tmp_path):
    import tensorflow_datasets as tfds

    with pytest.warns(rl.DataWarning, match="TFDS reads only the context"):
        rl.write(tmp_path / "a", {"train": EXAMPLES}, features=FEATURES, **SEQUENCE)
    found = plain(list(tfds.builder_from_directory(tmp_path / "a").as_dataset(split="train")))
    assert found[0] == {
        "id": 1,
        "ids": [],
        "place": {"tags": [[b"x", b"y"]]},
        "clip": {"label": [1]},
    }
    assert [example["id"] for example in found] == [1, 2, 3]


class Counting(rl.Builder):
    name, version = "counting", "1.0.0"
    features = F.FeaturesDict({"n": "int64", "below": F.Sequence("int64")})

    def splits(self):
        return {"train": range(4)}

    def examples(self, item):
        yield item, {"n": item, "below": list(range(item))}


def test_every_way_of_writing_gives_the_same_records(tmp_path, capsys):
    rows = [{"n": n, "below": list(range(n))} for n in range(4)]
    options = {"features": Counting.features, **SEQUENCE}
    rl.write(tmp_path / "plain", {"train": rows}, features=Counting.features)
    rl.write(tmp_path / "copy", rl.load(tmp_path / "plain"), **SEQUENCE)
    rl.write(tmp_path / "arrow", {"train": pa.Table.from_pylist(rows)}, **options)
    rl.write(tmp_path / "workers", {"train": iter(rows)}, workers=2, **options)
    rl.write(tmp_path / "grain", {"train": rows}, file_format="array_record", **options)
    with rl.Writer(tmp_path / "pushed", **options) as writer:
        writer.write(rows[0])
        writer.write_batch(rows[1:])
    rl.build(Counting(), tmp_path / "built", **SEQUENCE)
    (table := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run(capsys, "import", table, "--out", tmp_path / "imported", "--record", "sequence_example")
    expected = [sequence_example({"n": ints(n)}, {"below": map(ints, range(n))}) for n in range(4)]
    for name in ("copy", "arrow", "workers", "grain", "pushed", "built", "imported"):
        assert sorted(rl.load(tmp_path / name).records()) == sorted(expected), name
    with pytest.raises(rl.UsageError, match="written with record='sequence_example'"):
        rl.build(Counting(), tmp_path / "built", record="example")


def test_an_append_and_an_update_keep_the_kind_of_record(path):
    [full, *_] = messages(path)
    rl.write(path, {"train": [FULL], "test": [SPARSE]}, mode="append")
    rl.write(path, {"test": [FULL]}, mode="update", features=FEATURES, **SEQUENCE)
    assert messages(path, "train[3:]+test") == [full, full] and format_of(path) == 2
    new, rows = {"words": F.Sequence(F.Text())}, [{"words": ["a"]}]
    rl.write(path, {"train": rows, "test": rows}, mode="update", features=new)
    assert list(rl.load(path, "test").records()) == [
        sequence_example({}, {"words": [strings("a")]})
    ]


@pytest.mark.parametrize("mode", ["append", "update"])
def test_kinds_of_record_are_never_mixed(path, tmp_path, mode):
    rl.write(tmp_path / "plain", rl.load(path))
    assert not messages(tmp_path / "plain")[0].HasField("feature_lists")
    before = tree(tmp_path)
    for target, record in [(path, "example"), (tmp_path / "plain", "sequence_example")]:
        with pytest.raises(rl.UsageError, match="was written with record="):
            rl.write(target, {"train": [FULL]}, mode=mode, record=record)
    assert tree(tmp_path) == before
    rl.write(path, {"more": rl.load(tmp_path / "plain")}, mode=mode)
    assert messages(path, "more") == messages(path, "train")


def test_it_is_described_verified_and_repaired(path, tmp_path, capsys):
    described = run(capsys, "info", path)
    assert "tf.train.SequenceExample" in described and "Inferred" not in described
    assert rl.verify(path).ok
    flip(next(path.glob("*.tfrecord*")), -6)
    assert rl.repair(path, tmp_path / "fixed").lost == 1
    assert plain(list(rl.load(tmp_path / "fixed"))) == plain([FULL, SPARSE])
    assert format_of(tmp_path / "fixed") == 2


def test_other_features_are_converted_as_they_are_read(tmp_path):
    def pets(*names):
        return {"pets": F.Sequence(F.ClassLabel(names=names))}

    rl.write(tmp_path, {"train": [{"pets": ["a"]}]}, features=pets("a", "b"), **SEQUENCE)
    assert plain(rl.load(tmp_path, features=pets("b", "a"))[0]) == {"pets": [1]}


def test_media_and_encoded_tensors_are_steps_too(tmp_path):
    data, pixels = picture()
    features = {"clip": F.Video(shape=(None, 4, 5, 3))}
    features["grids"] = F.Sequence(F.Tensor(shape=(None, None), dtype="float64"))
    example = {"clip": [data, data], "grids": [[[0.1]]]}
    rl.write(tmp_path, {"train": [example]}, features=features, **SEQUENCE)
    assert plain(rl.load(tmp_path)[0]) == plain(example | {"clip": np.stack([pixels] * 2)})
    assert set(messages(tmp_path)[0].feature_lists.feature_list) == {
        *("clip", "grids/shape", "grids/value")
    }
    assert rl.verify(tmp_path).ok


def test_without_a_sequence_the_records_are_examples(tmp_path):
    for mode in ("create", "append"):
        rl.write(tmp_path, {"train": [{"x": 1}]}, features={"x": "int64"}, mode=mode, **SEQUENCE)
    assert format_of(tmp_path) == 1 and len(messages(tmp_path)) == 2


@pytest.mark.parametrize(
    "item", [F.Sequence(F.Sequence("int64")), F.Sequence("int64", optional=True)]
)
def test_items_that_no_step_holds_are_refused(tmp_path, item):
    with pytest.raises(rl.SchemaError, match="'x' cannot be a feature list"):
        rl.write(tmp_path / "a", {"train": []}, features={"x": F.Sequence(item)}, **SEQUENCE)
    assert not list(tmp_path.iterdir())


@pytest.fixture
def theirs(tmp_path):
    """A context with a list of texts, keys that are missing, and one key in both parts."""
    records = [
        sequence_example(
            {"tags": strings("a", "b"), "x": ints(1), "rare": floats(1)},
            {"x": [floats(1), KINDLESS], "words": [strings("c"), strings()]},
        ),
        sequence_example({"tags": strings("d"), "x": ints(2), "rare": KINDLESS}, {"x": []}),
    ]
    return save(tmp_path / "theirs.tfrecord", records)


@pytest.mark.filterwarnings("ignore:.*is read as 'x.steps'")
def test_foreign_files_copy_to_equal_messages(theirs, tmp_path):
    rl.write(tmp_path / "a", rl.load(theirs), **SEQUENCE)
    rl.write(tmp_path / "b", rl.load(tmp_path / "a"), **SEQUENCE)
    assert messages(tmp_path / "b") == messages(theirs)
    assert plain(list(rl.load(tmp_path / "b"))) == plain(list(rl.load(theirs)))

    expected = messages(theirs)
    for message in expected:
        del message.context.feature["rare"]
    rl.write(tmp_path / "c", rl.load(theirs, overrides={"rare": None}), **SEQUENCE)
    assert messages(tmp_path / "c") == expected


@pytest.mark.filterwarnings("ignore:.*is read as 'x.steps'", "ignore:skipped 1 bad")
def test_a_copy_checks_what_it_keeps(theirs, tmp_path):
    dataset = rl.load(theirs, overrides={"x": F.Scalar("int64", maximum=1)})
    assert rl.write(tmp_path / "a", dataset, skip_bad=1, **SEQUENCE).written == {"train": 1}


@needs_data
@pytest.mark.parametrize(
    "name", ["tfx_sequence.gz", "ml4ir_ranking.tfrecord", "gdmix_per_member.tfrecord"]
)
def test_real_files_copy_to_equal_messages(tmp_path, name):
    source = DATA / "records" / name
    rl.write(tmp_path, rl.load(source), **SEQUENCE)
    assert messages(tmp_path) == messages(source)
    copy = rl.load(tmp_path)
    specs = copy.features.parse_spec(**SEQUENCE)
    lists = tf.io.parse_sequence_example(list(copy.records()), *specs)[1]
    assert all(plain(values[0]) == plain(copy[0][key]) for key, values in lists.items())


def test_derived_datasets_are_read_and_written(path, tmp_path):
    rl.write(tmp_path / "plain", rl.load(path))
    both = rl.concat([rl.load(path), rl.load(tmp_path / "plain")])
    chosen = both.filter(lambda example: example["id"] != 2)
    assert plain(list(chosen)) == plain([FULL, EMPTY] * 2)
    rl.write(tmp_path / "lists", {"train": chosen}, **SEQUENCE)
    assert messages(tmp_path / "lists") == messages(path)[::2] * 2
    rl.write(tmp_path / "examples", {"train": chosen})
    assert messages(tmp_path / "examples") == messages(tmp_path / "plain")[::2] * 2
