"""TFDS's builders on our engine, our writes into its directories, and TFDS reading the results."""

import subprocess
import sys
import warnings

import nbformat
import numpy as np
import pytest
import tensorflow_datasets as tfds
from nbclient import NotebookClient

from recordloom import features as F
from recordloom.builders import build, find_builder, write
from recordloom.records.errors import (
    DatasetError,
    DataWarning,
    ExampleError,
    SchemaError,
    UsageError,
)
from support.building import FEATURES, directory, hash_order, rows, stored, stored_ids, tree

pytestmark = pytest.mark.usefixtures("offline_tfds")


class LoomPets(tfds.core.GeneratorBasedBuilder, skip_registration=True):
    name = "loom_pets"
    VERSION = tfds.core.Version("1.2.0")
    SUPPORTED_VERSIONS = [tfds.core.Version("1.1.0")]  # noqa: RUF012
    RELEASE_NOTES = {"1.2.0": "Tags.", "1.1.0": "Dogs."}  # noqa: RUF012
    BUILDER_CONFIGS = (
        tfds.core.BuilderConfig(name="shuffled", description="By hash."),
        tfds.core.BuilderConfig(name="numbered"),
        tfds.core.BuilderConfig(name="given"),
    )

    def _info(self):
        return tfds.core.DatasetInfo(
            builder=self,
            description="Pets.",
            features=tfds.features.FeaturesDict(
                {
                    "id": np.int64,
                    "pet": tfds.features.ClassLabel(num_classes=2),
                    "tags": tfds.features.Sequence(tfds.features.Text()),
                }
            ),
            supervised_keys=("tags", "pet"),
            disable_shuffling=self.builder_config.name != "shuffled",
            license="CC0",
            metadata=tfds.core.MetadataDict(),
        )

    def _split_generators(self, dl_manager):
        assert isinstance(dl_manager, tfds.download.DownloadManager)
        self.info.features["pet"].names = ["cat", "dog"]
        return {tfds.Split.TRAIN: self._generate_examples(50), "test": self._generate_examples(7)}

    def _generate_examples(self, count):
        for n in range(count):
            key = {"numbered": (n * 37) % 101, "given": f"{-n}"}.get(self.builder_config.name)
            yield f"dir\\{n}" if key is None else key, pet(n)
        self.info.metadata["last"] = count


def pet(n):
    return {"id": n, "pet": ["cat", "dog"][n % 2], "tags": ["t"] * (n % 3)}


def prepared(folder, config="shuffled", **options):
    builder = LoomPets(data_dir=folder, config=config, **options)
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(num_shards=4, try_download_gcs=False)
    )
    return folder / "loom_pets" / config / "1.2.0"


def ids_by_tfds(path, split="train"):
    config = tfds.ReadConfig(interleave_cycle_length=1, try_autocache=False)
    examples = tfds.builder_from_directory(path).as_dataset(split=split, read_config=config)
    return [int(example["id"]) for example in examples]


@pytest.mark.parametrize("config, workers", [("shuffled", 2), ("numbered", 1), ("given", 1)])
def test_a_tfds_builder_gives_tfds_s_order_and_shards(tmp_path, config, workers):
    theirs, ours = prepared(tmp_path / "tfds", config), tmp_path / "ours"
    build(LoomPets(data_dir=tmp_path / "x", config=config), ours, num_shards=4, workers=workers)
    for split in ("train", "test"):
        assert stored_ids(ours, split) == ids_by_tfds(ours, split) == ids_by_tfds(theirs, split)
    expected, found = (tfds.builder_from_directory(path).info for path in (theirs, ours))
    for field in ("full_name", "description", "supervised_keys", "disable_shuffling"):
        assert getattr(found, field) == getattr(expected, field)
    assert found.as_proto.splits == expected.as_proto.splits
    assert found.features["pet"].names == ["cat", "dog"]
    assert found.metadata["last"] == 7
    assert found.release_notes == directory(theirs).info.release_notes == LoomPets.RELEASE_NOTES
    assert directory(ours).info.license == directory(theirs).info.license == "CC0"


def test_todays_code_does_not_pass_for_an_older_version(tmp_path):
    with pytest.raises(UsageError, match=r"makes version 1\.2\.0; its version 1\.1\.0 can only"):
        build(LoomPets(data_dir=tmp_path / "x", version="1.1.0"), tmp_path / "ours")


def test_what_tfds_has_built_is_reused(tmp_path):
    path = prepared(tmp_path)
    with pytest.warns(DataWarning, match="already built"):
        assert build(LoomPets(data_dir=tmp_path / "x"), path).reused


def test_a_tfds_builder_resumes_from_its_finished_splits(tmp_path, monkeypatch):
    source = """
import os
import numpy as np
import tensorflow_datasets as tfds

class LoomLegacy(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")
    def _info(self):
        features = tfds.features.FeaturesDict({"id": np.int64})
        return tfds.core.DatasetInfo(builder=self, features=features)
    def _split_generators(self, dl_manager):
        counts = {"train": 9, "test": 4}
        return [tfds.core.SplitGenerator(name, {"count": n}) for name, n in counts.items()]
    def _generate_examples(self, count):
        if count == 4:
            os.environ["SOURCE_IS_UP"]
        yield from ((n, {"id": n}) for n in range(count))
"""
    (tmp_path / "loom_legacy.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    with pytest.raises(KeyError):
        build(find_builder(tmp_path / "loom_legacy.py"), tmp_path / "out")
    monkeypatch.setenv("SOURCE_IS_UP", "1")
    assert build(find_builder(tmp_path / "loom_legacy.py"), tmp_path / "out").resumed_items == 1
    assert stored_ids(tmp_path / "out") == hash_order(range(9))


def test_a_tfds_builder_that_gives_no_examples_is_refused(tmp_path):
    class Piped(LoomPets, skip_registration=True):
        def _split_generators(self, dl_manager):
            return {"train": None}

    with pytest.raises(UsageError, match="port it"):
        build(Piped(data_dir=tmp_path), tmp_path / "out")


def test_tfds_reads_our_appends_and_overwrites(tmp_path):
    write(tmp_path, {"train": rows(range(40))}, features=FEATURES, num_shards=2)
    write(tmp_path, {"train": rows(range(40, 50)), "test": rows([7])}, mode="append")
    read_by_default = tfds.builder_from_directory(tmp_path).as_dataset(split="train")
    assert [int(example["id"]) for example in read_by_default] == list(range(50))
    assert ids_by_tfds(tmp_path, "train[-15:]+test") == [*range(35, 50), 7]
    features = {"id": "int64", "pet": F.ClassLabel(names=["ant", "bee"])}
    write(tmp_path, {"train": {"id": [1], "pet": [1]}}, features=features, mode="overwrite")
    write(tmp_path, {"train": {"id": [2], "pet": ["ant"]}}, mode="append")
    assert ids_by_tfds(tmp_path) == [1, 2]
    assert tfds.builder_from_directory(tmp_path).info.features["pet"].names == ["ant", "bee"]


def test_append_to_what_tfds_wrote(tmp_path):
    path = prepared(tmp_path)
    before, old = tree(path), ids_by_tfds(path)
    with pytest.raises(SchemaError, match="features differ"):
        write(path, {"train": rows([1])}, features=FEATURES, mode="append")
    assert tree(path) == before
    write(path, {"train": [pet(100), pet(101)], "extra": [pet(102)]}, mode="append")
    assert ids_by_tfds(path) == stored_ids(path) == [*old, 100, 101]
    assert ids_by_tfds(path, "extra") == [102]
    assert [name for name in before if tree(path)[name] != before[name]] == ["dataset_info.json"]
    assert LoomPets(data_dir=tmp_path).info.splits["train"].num_examples == 52


def test_overwrite_what_tfds_wrote(tmp_path):
    path = prepared(tmp_path)
    write(path, {"train": rows([5])}, features=FEATURES, mode="overwrite", name="d")
    assert ids_by_tfds(path) == [5]
    left = ["d-train.tfrecord-g1-00000-of-00001", "dataset_info.json", "features.json"]
    assert sorted(file.name for file in path.iterdir()) == [*left, "recordloom-meta"]


def test_append_to_another_file_format_is_refused(tmp_path):
    path = prepared(tmp_path, file_format="parquet")
    with pytest.raises(DatasetError, match="stored as parquet"):
        write(path, {"train": [pet(1)]}, mode="append")


def test_our_files_stay_valid_when_tfds_saves_the_same_dataset_again(tmp_path):
    write(tmp_path, {"train": rows(range(5))}, features=FEATURES)
    before = directory(tmp_path)
    tfds.builder_from_directory(tmp_path).info.write_to_directory(tmp_path)
    with warnings.catch_warnings(action="error"):
        after = directory(tmp_path)
    assert (after.schema, after.info.splits) == (before.schema, before.info.splits)


AFTER_TENSORFLOW = """
import tensorflow as tf
from recordloom.builders import Builder, build

FACTOR = int(tf.add(1, 2))

class Tripled(Builder):
    features = {"id": "int64"}
    def splits(self):
        return {"train": range(6)}
    def examples(self, item):
        yield item, {"id": item * FACTOR}

build(Tripled, "out", workers=2)
"""


def test_a_builder_in_a_script_without_a_main_guard_has_workers(tmp_path):
    (tmp_path / "script.py").write_text(AFTER_TENSORFLOW)
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True, timeout=300)
    assert sorted(stored_ids(tmp_path / "out")) == [0, 3, 6, 9, 12, 15]


def test_a_builder_in_a_notebook_has_workers(tmp_path):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(AFTER_TENSORFLOW)])
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    assert sorted(stored_ids(tmp_path / "out")) == [0, 3, 6, 9, 12, 15]


def adapted(tmp_path, features, generate):
    """A TFDS builder whose splits both come from `generate(builder, split)`."""

    class Adapted(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        name = "adapted"
        VERSION = tfds.core.Version("1.0.0")
        _generate_examples = generate

        def _info(self):
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features())
            )

        def _split_generators(self, dl_manager):
            return {split: self._generate_examples(split) for split in ("train", "test")}

    return Adapted(data_dir=tmp_path / "tfds")


def test_numerals_and_labels_from_a_csv_file_are_read_as_tfds_reads_them(tmp_path):
    def features():
        return {
            "n": np.int32,
            "pair": tfds.features.Tensor(shape=(2,), dtype=np.float32),
            "rows": tfds.features.Sequence({"n": np.int64, "code": tfds.features.Text()}),
            "digit": tfds.features.ClassLabel(num_classes=4),
        }

    def generate(self, split):
        yield 0, {"n": "6", "pair": ["NaN", 1], "rows": [{"n": "-1", "code": "07"}], "digit": "3"}
        by_column = {"n": ["2"], "code": ["1"]}
        yield 1, {"n": b" 7", "pair": ("1e3", ".5"), "rows": by_column, "digit": b"1"}

    original = adapted(tmp_path, features, generate)
    build(adapted(tmp_path, features, generate), tmp_path / "ours")
    original.download_and_prepare()
    np.testing.assert_equal(stored(tmp_path / "ours"), stored(original.data_dir))


@pytest.mark.parametrize("value", ["3.9", float("nan"), 300.5, "300", ""])
def test_a_numeral_that_does_not_fit_is_still_refused(tmp_path, value):
    builder = adapted(tmp_path, lambda: {"n": np.uint8}, lambda *_: [("a", {"n": value})])
    with pytest.raises(ExampleError, match="split 'train', example 'a', feature 'n'"):
        build(builder, tmp_path / "out")


@pytest.mark.parametrize("naming_split", ["train", "test"])
def test_class_names_set_by_a_generator_are_never_lost(tmp_path, naming_split):
    def generate(self, split):
        if split == naming_split:
            self.info.features["pets"].feature.names = ["cat", "dog"]
        yield from ((n, {"pets": [n if naming_split == "test" else "dog"]}) for n in range(2))

    def features():
        return {"pets": tfds.features.Sequence(tfds.features.ClassLabel(num_classes=2))}

    builder, out = adapted(tmp_path, features, generate), tmp_path / "out"
    if naming_split == "test":
        with pytest.raises(SchemaError, match="name them in _split_generators"):
            build(builder, out)
        return
    build(builder, out)
    assert [example["pets"].tolist() for example in stored(out)] == [[1], [1]]
    assert tfds.builder_from_directory(out).info.features["pets"].feature.names == ["cat", "dog"]


def test_a_split_that_hands_something_to_the_next_is_not_skipped_on_resume(tmp_path):
    def generate(self, split):
        if split == "test" and (tmp_path / "down").exists():
            raise LookupError
        for n in range(3):
            self.last_id = getattr(self, "last_id", 0) + 1
            yield n, {"id": self.last_id}

    (tmp_path / "down").touch()
    with pytest.raises(LookupError):
        build(adapted(tmp_path, lambda: {"id": np.int64}, generate), tmp_path / "out")
    (tmp_path / "down").unlink()
    build(adapted(tmp_path, lambda: {"id": np.int64}, generate), tmp_path / "out")
    assert sorted(stored_ids(tmp_path / "out", "test")) == [4, 5, 6]


def test_tfds_shuffles_the_files_of_a_shuffled_write_and_guards_an_ordered_one(tmp_path):
    def read(shuffle, **options):
        path, splits = tmp_path / "d", {"train": rows(range(9))}
        write(path, splits, features=FEATURES, shuffle=shuffle, num_shards=3, mode="overwrite")
        builder, config = tfds.builder_from_directory(path), tfds.ReadConfig(**options)
        examples = builder.as_dataset(split="train", shuffle_files=True, read_config=config)
        return sorted(int(example["id"]) for example in examples)

    assert read(True) == read(False, enable_ordering_guard=False) == list(range(9))
    with pytest.raises(ValueError, match="ordered dataset"):
        read(False)
