"""What a write warns of or refuses: names that collide, schemas past a limit, unusable options."""

import pickle
import warnings

import fsspec
import numpy as np
import pytest
from fsspec.implementations.memory import MemoryFileSystem

import recordloom as rl
from recordloom import features as F
from recordloom.builders.engine import job
from support.building import FEATURES, rows, stored_ids


class CaseBlind(MemoryFileSystem):
    """A store that takes names as macOS does."""

    protocol = "caseblind"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("caseblind://")).lower()


fsspec.register_implementation("caseblind", CaseBlind)
ALIKE = [("train", "Train"), ("\u00c5", "\u212b"), ("\ud55c", "\u1112\u1161\u11ab")]


@pytest.mark.parametrize(("first", "second"), ALIKE)
def test_splits_that_would_collide_elsewhere_warn(tmp_path, first, second):
    with pytest.warns(rl.DataWarning, match="differ only in case or Unicode form"):
        rl.write(tmp_path / "a", {first: rows([1]), second: rows([2])}, features=FEATURES)
    rl.write(tmp_path / "b", {first: rows([1])}, features=FEATURES)
    with pytest.warns(rl.DataWarning, match="macOS"):
        rl.write(tmp_path / "b", {second: rows([2])}, mode="append")
    for path in (tmp_path / "a", tmp_path / "b"):
        assert [stored_ids(path, first), stored_ids(path, second)] == [[1], [2]]


def test_splits_that_really_collide_are_refused(tmp_path):
    url = f"caseblind://{tmp_path.name}"
    with pytest.raises(rl.UsageError, match="'train' and 'Train'"):
        rl.write(url, {"train": rows([1]), "Train": rows([2])}, features=FEATURES)
    rl.write(url, {"train": rows([1])}, features=FEATURES)
    with pytest.raises(rl.UsageError, match="'train' and 'Train'"):
        rl.write(url, {"Train": rows([2])}, mode="append")
    assert stored_ids(url) == [1]


def test_label_files_in_two_unicode_forms_warn(tmp_path):
    features = {"\u00e9": F.ClassLabel(names=["a"]), "e\u0301": F.ClassLabel(names=["b"])}
    with pytest.warns(rl.DataWarning, match=r"labels\.txt"):
        rl.write(tmp_path, {"train": [dict.fromkeys(features, 0)]}, features=features)


def nested(depth, leaf, wrap=lambda inner: {"a": inner}):
    for _ in range(depth):
        leaf = wrap(leaf)
    return leaf


def warnings_of_write(path, row, features, **options):
    with warnings.catch_warnings(record=True, action="always") as said:
        rl.write(path, {"train": [row]}, features=features, **options)
    return " ".join(str(warning.message) for warning in said)


@pytest.mark.parametrize("depth", [48, 49, 64, 65, 70, 128])
@pytest.mark.parametrize("kind", ["dicts", "lists"])
def test_a_write_names_the_depth_that_a_reader_needs(tmp_path, depth, kind):
    features, row = nested(depth, "int64"), nested(depth, 7)
    if kind == "lists":
        features = {"a": nested(depth - 1, "int64", F.Sequence)}
        row = {"a": nested(depth - 1, 7, lambda item: [item])}
    said = warnings_of_write(tmp_path, row, features)
    assert ("limit of 64; load the dataset with" in said and "nesting_depth" in said) == (
        depth > 64
    )
    assert ("TFDS cannot read" in said) == (depth > 48)
    if depth > 64:
        with pytest.raises(rl.LimitError):
            rl.load(tmp_path)
    warnings_of_write(tmp_path, row, features, mode="append")
    dataset = rl.load(tmp_path, limits=rl.Limits(nesting_depth=depth))
    assert len(list(dataset)) == 2
    assert pickle.loads(pickle.dumps(dataset.features)) == F.FeaturesDict(features)


@pytest.mark.parametrize("wrap", [lambda f: {"a": f}, F.Sequence, lambda f: F.Sequence({"a": f})])
def test_a_schema_too_deep_to_store_is_refused(tmp_path, wrap):
    with pytest.raises(rl.SchemaError, match="nest more than 128 deep"):
        rl.write(tmp_path, {"train": []}, features={"a": nested(400, "int64", wrap)})


def test_a_schema_that_holds_itself_is_refused():
    features = {}
    features["a"] = features["b"] = features
    with pytest.raises(rl.SchemaError, match="nest more than"):
        F.FeaturesDict(features)


def test_a_write_names_the_keys_that_a_reader_needs(tmp_path, monkeypatch):
    monkeypatch.setattr(job, "DEFAULT_LIMITS", rl.Limits(keys=2))
    features = {"a": "int64", "b": F.Sequence(F.Sequence("int64"))}
    assert "have 3 keys" in warnings_of_write(tmp_path, {"a": 1, "b": [[2]]}, features)
    assert rl.load(tmp_path, limits=rl.Limits(keys=3))[0]["a"] == 1


def test_a_write_names_the_limit_that_its_compressed_shards_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(job, "DEFAULT_LIMITS", rl.Limits(decompressed_bytes=100))
    said = warnings_of_write(tmp_path, {"a": "x" * 100}, {"a": str}, compression="gzip")
    assert "Limits(decompressed_bytes=" in said


@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": "no"},
        {"shuffle": 42},
        {"progress": "off"},
        {"mode": np.array(["create", "append"])},
        {"storage_options": "anon"},
        {"storage_options": {1: 2}},
        {"work_dir": __file__},
        {"metadata": nested(100_000, 1)},
        {"metadata": {1: "a", "1": "b"}},
        {"supervised_keys": (np.array(["id", "text"]), "id")},
        {"description": 3, "mode": "append"},
        {"version": 2, "mode": "append"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_an_option_that_cannot_work_is_named(tmp_path, options):
    rl.write(tmp_path, {"train": rows([1])}, features=FEATURES)
    with pytest.raises(rl.Error, match=next(iter(options))):
        rl.write(tmp_path, {"train": []}, features=FEATURES, **{"mode": "overwrite"} | options)
    assert stored_ids(tmp_path) == [1]


@pytest.mark.parametrize("option", [{"num_shards": np.uint8(255)}, {"shard_size": np.uint16(900)}])
def test_numpy_integers_do_not_wrap_around(tmp_path, option):
    rl.write(tmp_path, {"train": rows(range(300))}, features=FEATURES, **option)
    assert stored_ids(tmp_path) == list(range(300))


@pytest.mark.parametrize("kind", [list, iter])
def test_an_example_that_holds_itself_is_a_bad_one(tmp_path, kind):
    row = {"id": 1}
    row["text"] = row
    with pytest.raises(rl.ExampleError, match="example 0"):
        rl.write(tmp_path, {"train": kind([row])}, features=FEATURES)


@pytest.mark.parametrize("flag", [0, 1, None, np.True_, np.int64(0)])
def test_other_spellings_of_a_flag_work(tmp_path, flag):
    result = rl.write(tmp_path, {"train": rows([1])}, features=FEATURES, shuffle=flag)
    assert result.info.ordered == (not flag)


@pytest.mark.parametrize(
    "options", [{"name": "other"}, {"version": "1.0.0"}, {"storage_options": {"anon": True}}]
)
def test_an_option_with_no_effect_warns(tmp_path, options):
    rl.write(tmp_path, {"train": rows([1])}, features=FEATURES, version="2.0.0")
    with pytest.warns(rl.DataWarning, match=next(iter(options))):
        rl.write(tmp_path, {"train": rows([2])}, mode="append", **options)


def test_splits_and_keys_of_a_wrong_type_are_refused(tmp_path):
    with pytest.raises(rl.UsageError, match="split's name"):
        rl.Writer(tmp_path, features=FEATURES, splits=2)
    with (
        pytest.raises(rl.UsageError, match="split's name"),
        rl.Writer(tmp_path, features=FEATURES) as writer,
    ):
        writer.write(rows([1])[0], split=["train"])
    for keys in ({"a", "b"}, np.array(2)):
        with pytest.raises(rl.UsageError, match="one key for each example"):
            rl.write(tmp_path, {"train": [rl.Batch(rows([1, 2]), keys)]}, features=FEATURES)


def test_a_dict_is_not_made_of_a_sequence():
    with pytest.raises(rl.SchemaError, match="expected a dict of features"):
        F.FeaturesDict(F.Sequence({"a": "int64"}))


@pytest.mark.parametrize("mode", ["overwrite", "append", "update"])
@pytest.mark.parametrize("start", [rl.write, rl.Writer, rl.build, rl.import_dataset])
def test_a_mode_given_as_a_flag_is_pointed_to_its_option(tmp_path, start, mode):
    with pytest.raises(rl.UsageError, match=f'no option {mode}=; use mode="{mode}"'):
        start(tmp_path, **{mode: True})
