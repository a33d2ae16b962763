"""Replacing some splits of a dataset, and writing a loaded dataset whole."""

import json

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from support.building import FEATURES, Numbers, directory, rows, stored_ids, tree

ABOUT = {
    "description": "Numbers.",
    "citation": "@misc{n}",
    "license": "CC0",
    "homepage": "https://example.org",
    "supervised_keys": ("text", "id"),
    "metadata": {"unit": "none"},
}


@pytest.fixture
def path(tmp_path):
    splits = {"train": rows(range(20)), "test": rows([50, 51])}
    rl.write(tmp_path / "d", splits, features=FEATURES, num_shards=2, version="2.0.0", **ABOUT)
    return tmp_path / "d"


def about(path):
    return {field: getattr(directory(path).info, field) for field in ABOUT}


def pets(*names):
    return {"pet": F.ClassLabel(names=names)}


def test_a_split_is_replaced_from_itself_and_all_else_stays(path):
    def stamps():
        return {p: (p.stat().st_ino, p.stat().st_mtime_ns) for p in path.glob("*-test.*")}

    before = stamps()
    for _ in range(2):
        result = rl.write(
            path, {"new": rows([7]), "train": rl.load(path, "train[5:]")}, mode="update"
        )
    assert result.written == {"new": 1, "train": 10}
    assert stored_ids(path) == list(range(10, 20))
    assert (stamps(), about(path), result.info.version) == (before, ABOUT, "2.0.0")
    assert rl.load(path).splits == ("train", "test", "new")
    assert len(list(path.glob("*.tfrecord*"))) == len(list(path.rglob("*.index"))) == 4
    assert rl.verify(path).ok


def test_an_open_reader_keeps_the_other_splits_and_never_gets_new_rows(path):
    unread, begun = rl.load(path), rl.load(path, "train")
    assert begun[0]["id"] == 0
    rl.write(path, {"train": rows(range(100, 120))}, mode="update", num_shards=2)
    assert [example["id"] for example in unread["test"]] == [50, 51]
    for dataset in (unread["train"], begun):
        with pytest.raises(rl.Error, match=r"has changed|does not exist"):
            dataset[15]


def test_features_change_only_with_every_split(path):
    narrow, before = rl.load(path).select(["id"]), tree(path)
    with pytest.raises(rl.SchemaError, match=r"'text' was removed.*splits \['test'\] too"):
        rl.write(path, {"train": narrow["train"]}, mode="update")
    with pytest.raises(rl.SchemaError, match="'text' was removed"):
        rl.Writer(path, features=narrow.features, mode="update").__enter__()
    assert tree(path) == before
    with pytest.warns(rl.DataWarning, match="supervised keys .* are dropped"):
        rl.write(path, narrow, mode="update")
    assert list(rl.load(path, "test")) == [{"id": 50}, {"id": 51}]
    assert about(path) == ABOUT | {"supervised_keys": None}


def test_labels_keep_their_meaning(tmp_path):
    path, cat = tmp_path / "d", [{"pet": "cat"}]
    rl.write(path, {"train": cat, "test": cat}, features=pets("cat", "dog"))
    rl.write(tmp_path / "other", {"train": cat}, features=pets("dog", "cat"))
    other = rl.load(tmp_path / "other")
    with pytest.raises(rl.SchemaError, match="features differ"):
        rl.write(path, other, mode="update")
    rl.write(path, other, mode="update", features=rl.load(path).features)
    assert rl.load(path, "train")[0]["pet"] == 0
    rl.write(path, {"train": other, "test": other}, mode="update")
    assert rl.load(path, "test")[0]["pet"] == 1
    assert (path / "pet.labels.txt").read_text().split() == ["dog", "cat"]


def test_what_is_given_of_the_description_is_stored(path):
    new = {"description": "Fewer.", "metadata": {"a": 1}}
    rl.write(path, {"train": rows([1])}, mode="update", version="1.0.0", **new)
    assert (about(path), directory(path).info.version) == (ABOUT | new, "1.0.0")
    with pytest.raises(rl.UsageError, match="cannot rename 'd' to 'e'"):
        rl.write(path, {"train": rows([1])}, mode="update", name="e")


@pytest.mark.parametrize("features", [None, FEATURES])
def test_a_missing_dataset_is_not_made(tmp_path, features):
    with pytest.raises(rl.NotFoundError, match=r"no dataset at .*typo to update"):
        rl.write(tmp_path / "typo", {"train": rows([1])}, features=features, mode="update")
    assert tree(tmp_path) == {}


def test_a_writer_replaces_only_what_it_is_given(path):
    before = tree(path)
    with rl.Writer(path, mode="update"):
        pass
    assert tree(path) == before
    with rl.Writer(path, mode="update") as writer:
        writer.write(rows([3])[0], split="test")
    assert (stored_ids(path), stored_ids(path, "test")) == (list(range(20)), [3])


def test_a_build_replaces_its_own_splits(path):
    rl.write(path, {"extra": rows([9])}, mode="update")
    rl.build(Numbers(items=1, first=3), path, mode="update")
    assert (sorted(stored_ids(path)), stored_ids(path, "extra")) == (list(range(30, 40)), [9])
    assert about(path) == ABOUT


@pytest.mark.filterwarnings("ignore:skipped")
def test_the_report_forgets_the_bad_examples_of_a_replaced_split(path):
    mixed, report = [*rows([1]), {"id": "?"}], path / "recordloom-meta/skipped.jsonl"
    rl.write(path, {"train": mixed, "train2": mixed}, mode="update", skip_bad=2)
    rl.write(path, {"train": rows([1])}, mode="update")
    assert json.loads(report.read_text())["split"] == "train2"
    rl.write(path, {"train2": rows([1])}, mode="update")
    assert not report.exists()


def test_tfds_reads_its_own_dataset_after_updates(tmp_path, offline_tfds):
    import tensorflow_datasets as tfds

    class Pets(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("3.0.0")

        def _info(self):
            features = {
                "id": np.int64,
                "pet": tfds.features.ClassLabel(names=["cat"]),
            }
            features = tfds.features.FeaturesDict(features)
            return tfds.core.DatasetInfo(builder=self, features=features, description="Pets.")

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples(), "test": self._generate_examples()}

        def _generate_examples(self):
            yield 1, {"id": 1, "pet": "cat"}

    def read():
        built = tfds.builder_from_directory(path)
        assert (built.info.description, str(built.info.version)) == ("Pets.", "3.0.0")
        return {k: list(v.as_numpy_iterator()) for k, v in built.as_dataset().items()}

    builder = Pets(data_dir=tmp_path)
    builder.download_and_prepare()
    path = builder.data_path
    rl.write(path, {"train": [{"id": 2, "pet": "cat"}]}, mode="update")
    assert read() == {"train": [{"id": 2, "pet": 0}], "test": [{"id": 1, "pet": 0}]}
    rl.write(path, rl.load(path).select({"number": "id"}), mode="update")
    assert read() == {"train": [{"number": 2}], "test": [{"number": 1}]}
    assert not list(path.glob("*.labels.txt"))


def test_a_dataset_is_written_with_its_splits_and_description(path, tmp_path):
    assert rl.write(tmp_path / "a", rl.load(path)).written == {"train": 20, "test": 2}
    assert about(tmp_path / "a") == ABOUT
    rl.write(tmp_path / "b", rl.load(path).select(["id"]), citation="Mine.")
    assert about(tmp_path / "b") == ABOUT | {"supervised_keys": None, "citation": "Mine."}


def test_chosen_examples_keep_the_name_of_their_split(path, tmp_path):
    assert rl.write(tmp_path / "a", rl.load(path, "test[:50%]")).written == {"test": 1}
    assert rl.write(tmp_path / "b", rl.load(path)["train"][3:5]).written == {"train": 2}
    for split in ("all", "train+test"):
        with pytest.raises(rl.UsageError, match="come from several splits"):
            rl.write(tmp_path / "c", rl.load(path, split))
