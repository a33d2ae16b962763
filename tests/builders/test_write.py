import gzip
import inspect
import json
import threading
import warnings

import google_crc32c
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from recordloom import features as F
from recordloom.builders import Batch, Writer, build, write
from recordloom.pipelines import load
from recordloom.records.errors import (
    BuildError,
    DataWarning,
    ExampleError,
    ExistsError,
    SchemaError,
    UsageError,
)
from recordloom.records.tfrecord.index import decode_index
from support.building import (
    FEATURES,
    directory,
    hash_order,
    rows,
    run_python,
    shard_bytes,
    stored,
    stored_ids,
    tree,
)

ROWS = rows(range(700))
TABLE = pa.Table.from_pylist(ROWS)

SOURCES = {
    "tuple": lambda: tuple(ROWS),
    "generator": lambda: (row for row in ROWS),
    "lists": TABLE.to_pydict,
    "arrays": lambda: {"id": np.arange(700), "text": np.array(TABLE["text"].to_pylist())},
    "table": lambda: TABLE,
    "chunked table": lambda: pa.Table.from_batches(TABLE.to_batches(33)),
    "record batch": lambda: TABLE.to_batches()[0],
    "reader": lambda: TABLE.to_reader(100),
    "record batches": lambda: iter(TABLE.to_batches(100)),
    "batches": lambda: (Batch(ROWS[n : n + 70]) for n in range(0, 700, 70)),
    "frame": lambda: pd.DataFrame(ROWS, index=range(700, 0, -1)),
}


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("source", SOURCES)
def test_every_kind_of_source_gives_the_same_shards(tmp_path, source, shuffle):
    options = {"features": FEATURES, "shuffle": shuffle, "num_shards": 3}
    write(tmp_path / "rows", {"train": ROWS}, **options)
    write(tmp_path / "other", {"train": SOURCES[source]()}, **options)
    assert shard_bytes(tmp_path / "other") == shard_bytes(tmp_path / "rows")


def test_the_order_is_kept_or_is_that_of_the_key_hashes(tmp_path):
    write(tmp_path / "kept", {"train": ROWS}, features=FEATURES, num_shards=4)
    write(tmp_path / "mixed", {"train": ROWS, "test": ROWS}, features=FEATURES, shuffle=True)
    assert stored_ids(tmp_path / "kept") == list(range(700))
    assert stored_ids(tmp_path / "mixed") == hash_order(range(700))
    assert stored_ids(tmp_path / "mixed", "test") == hash_order(range(700), "test")


def test_a_generator_may_reuse_its_dict_and_buffer(tmp_path):
    def examples():
        example = {"id": 0, "vector": np.zeros(2, np.int64)}
        for n in range(100):
            example["id"], example["vector"][:] = n, n
            yield example

    features = {"id": "int64", "vector": F.Tensor(shape=(2,), dtype="int64")}
    write(tmp_path, {"train": examples()}, features=features)
    assert [(e["id"], *e["vector"]) for e in stored(tmp_path)] == [(n, n, n) for n in range(100)]


@pytest.mark.parametrize("options", [{}, {"check": "decode"}, {"workers": 2}])
def test_a_loaded_dataset_is_copied_with_its_features_and_its_files_as_they_are(tmp_path, options):
    pixels = np.random.default_rng(0).integers(0, 255, (9, 16, 16, 3), np.uint8)
    features = {"id": "int64", "photo": F.Image(encoding_format="jpeg")}
    write(tmp_path / "a", {"train": {"id": range(9), "photo": pixels}}, features=features)
    write(tmp_path / "b", {"train": load(tmp_path / "a", "train[2:]")}, **options)
    assert list(load(tmp_path / "b").records()) == list(load(tmp_path / "a")[2:].records())
    assert load(tmp_path / "b").features == load(tmp_path / "a").features


def test_a_selection_of_a_loaded_dataset_leaves_the_other_features_behind(tmp_path):
    write(tmp_path / "a", {"train": ROWS}, features=FEATURES)
    write(tmp_path / "ids", {"train": {"id": range(700)}}, features={"id": "int64"})
    write(tmp_path / "b", {"train": load(tmp_path / "a").select(["id"])})
    write(tmp_path / "c", {"train": load(tmp_path / "a", features={"id": "int64"})})
    assert (
        shard_bytes(tmp_path / "b") == shard_bytes(tmp_path / "c") == shard_bytes(tmp_path / "ids")
    )


def test_missing_cells_of_a_frame_are_missing(tmp_path):
    frame = pd.DataFrame({"n": pd.array([2**60 + 1, None], "Int64"), "x": [1.5, np.nan]})
    features = {"n": F.Scalar("int64", optional=True), "x": "float32"}
    write(tmp_path, {"train": frame}, features=features)
    first, second = stored(tmp_path)
    assert (first["n"], second["n"]) == (2**60 + 1, None)
    assert np.isnan(second["x"])


@pytest.mark.parametrize("source", ["generator", "chunked table"])
def test_workers_give_the_same_shards(tmp_path, source):
    options = {"features": FEATURES, "shuffle": True, "num_shards": 3}
    write(tmp_path / "one", {"train": SOURCES[source]()}, **options)
    write(tmp_path / "two", {"train": SOURCES[source]()}, workers=2, **options)
    assert shard_bytes(tmp_path / "two") == shard_bytes(tmp_path / "one")


@pytest.mark.parametrize(
    "options, counts",
    [
        ({}, [10]),
        ({"num_shards": 4}, [2, 3, 3, 2]),
        ({"num_shards": 99}, [1] * 10),
        ({"shard_size": 300}, [5, 5]),
    ],
)
def test_shard_count_or_size_by_choice(tmp_path, options, counts):
    result = write(tmp_path, {"train": ROWS[:10]}, features=FEATURES, **options)
    assert [shard.count for shard in result.info.splits["train"].shards] == counts
    assert stored_ids(tmp_path) == list(range(10))


@pytest.mark.parametrize("num_shards", [1, 2])
def test_each_shard_has_a_checksum_and_an_index_that_no_glob_finds(tmp_path, num_shards):
    result = write(tmp_path, {"train": ROWS}, features=FEATURES, num_shards=num_shards, name="d")
    assert result.info == directory(tmp_path).info
    shards = result.info.splits["train"].shards
    for number, shard in enumerate(shards):
        content = (tmp_path / shard.name).read_bytes()
        assert shard.name == f"d-train.tfrecord-0000{number}-of-0000{num_shards}"
        assert shard.checksum == f"crc32c:{google_crc32c.value(content):08x}"
        offsets = decode_index((tmp_path / shard.index).read_bytes())
        assert (len(offsets) - 1, offsets[-1], shard.size) == (shard.count, *[len(content)] * 2)
    assert sorted(p.name for p in tmp_path.rglob("*.tfrecord*")) == [s.name for s in shards]


def test_gzip_shards_hold_the_plain_ones_and_no_time(tmp_path):
    write(tmp_path / "plain", {"train": ROWS}, features=FEATURES, num_shards=2)
    with pytest.warns(DataWarning, match="TFDS cannot read compressed") as said:
        write(tmp_path / "gz", {"train": ROWS}, features=FEATURES, num_shards=2, compression="gzip")
    assert len(said) == 1
    packed = shard_bytes(tmp_path / "gz")["train"]
    assert list(map(gzip.decompress, packed)) == shard_bytes(tmp_path / "plain")["train"]
    assert packed[0][3:8] == bytes(5)  # No flags, and a time of 0.
    write(tmp_path / "gz", {"train": rows([700])}, mode="append")
    assert shard_bytes(tmp_path / "gz")["train"][2].startswith(b"\x1f\x8b")
    assert stored_ids(tmp_path / "gz") == list(range(701))


@pytest.mark.parametrize("shuffle", [False, True])
def test_empty_splits_are_accepted_with_one_warning(tmp_path, shuffle):
    splits = {"train": ROWS[:1], "a": [], "b": iter([]), "c": TABLE[:0]}
    with pytest.warns(DataWarning, match="'a', 'b', 'c'; TFDS cannot read an empty") as said:
        result = write(tmp_path, splits, features=FEATURES, shuffle=shuffle)
    assert len(said) == 1
    assert result.written == {"train": 1, "a": 0, "b": 0, "c": 0}
    assert stored(tmp_path, "a") == []


@pytest.mark.parametrize("form, workers", [(list, 1), (iter, 1), (iter, 2)])
def test_the_first_bad_example_is_named_and_nothing_is_left(tmp_path, form, workers):
    examples = rows(range(700))
    examples[401]["id"], examples[400]["text"] = 3.5, None
    with pytest.raises(ExampleError, match="split 'test', example 400, feature 'text'"):
        splits = {"train": ROWS, "test": form(examples)}
        write(tmp_path / "out", splits, features=FEATURES, workers=workers)
    assert tree(tmp_path) == {}


def test_a_failing_source_raises_its_own_error_and_leaves_nothing(tmp_path):
    def examples():
        yield from ROWS
        raise FileNotFoundError("photo.jpg")

    with pytest.raises(FileNotFoundError, match=r"^photo\.jpg$"):
        write(tmp_path, {"train": examples()}, features=FEATURES)
    assert tree(tmp_path) == {}


@pytest.mark.parametrize("shuffle", [False, True])
def test_bad_examples_are_skipped_up_to_a_limit_and_reported(tmp_path, shuffle):
    bad = [0, 17, 18, 699]
    examples = [row | {"id": "?"} if row["id"] in bad else row for row in ROWS]
    options = {"features": FEATURES, "shuffle": shuffle}
    with pytest.raises(ExampleError, match=r"example 699.*skip_bad=3"):
        write(tmp_path, {"train": examples}, skip_bad=3, **options)
    with pytest.warns(DataWarning, match="skipped 4 bad examples"):
        result = write(tmp_path, {"train": iter(examples)}, skip_bad=4, **options)
    good = [n for n in range(700) if n not in bad]
    assert stored_ids(tmp_path) == (hash_order(good) if shuffle else good)
    report = (tmp_path / "recordloom-meta" / "skipped.jsonl").read_text().splitlines()
    assert [json.loads(line) for line in report] == [vars(each) for each in result.skipped]
    assert [(each.key, each.feature) for each in result.skipped] == [(n, "id") for n in bad]
    assert "'?'" in result.skipped[0].reason


def test_skipping_a_bad_example_does_not_empty_the_iterators_of_its_neighbours(tmp_path):
    examples = [{"a": iter([1, 2]), "b": b} for b in (1, "?", 3)]
    features = {"a": F.Sequence("int64"), "b": "int64"}
    with pytest.warns(DataWarning, match="skipped 1 ") as said:
        write(tmp_path, {"train": examples}, features=features, skip_bad=1)
    assert [example["a"].tolist() for example in stored(tmp_path)] == [[1, 2], [1, 2]]
    assert said[0].filename == __file__


def test_columns_of_unequal_length_are_an_error(tmp_path):
    with pytest.raises(ExampleError, match=r"split 'train'.*'id' has 2 values and 'text' has 1"):
        write(tmp_path, {"train": {"id": [1, 2], "text": ["a"]}}, features=FEATURES, skip_bad=9)


@F.register
class Noisy(F.FeatureConnector):
    storage = F.Scalar("int64")

    def encode_column(self, values):
        from recordloom.features.inputs.check_level import check_level, warn_once

        warn_once(f"checked by {check_level()}")
        return values


def test_the_check_level_reaches_connectors_and_a_warning_is_given_once(tmp_path):
    with pytest.warns(DataWarning) as said:
        write(tmp_path, {"train": {"n": range(5000)}}, features={"n": Noisy()}, check="decode")
    assert [str(each.message) for each in said].count("checked by decode") == 1


def test_the_description_is_stored(tmp_path):
    described = {
        "description": "Zahlen üben",
        "citation": "@misc{n}",
        "license": "CC0",
        "homepage": "https://example.org",
        "supervised_keys": ({"t": "text"}, "id"),
        "metadata": {"mean": [0.5]},
    }
    path = tmp_path / "my-numbers" / "2.1.0"
    result = write(path, {"train": ROWS}, features=FEATURES, **described)
    info = directory(path).info
    assert {key: getattr(info, key) for key in described} == described
    assert (info.name, info.version) == ("my_numbers", "2.1.0")
    assert "train: 700 examples, 1 shard" in str(result)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"splits": ROWS}, "by split"),
        ({"splits": {"all": ROWS}}, "'all'"),
        ({"splits": {"../up": ROWS}}, "a split's name"),
        ({"splits": {"train": "data.csv"}}, "expected examples"),
        ({"features": None}, "features="),
        ({"mode": "w"}, "mode must be"),
        ({"compression": "zip"}, "compression must be"),
        ({"check": "full"}, "check must be"),
        ({"num_shards": 0}, "num_shards must be"),
        ({"num_shards": 1, "shard_size": 1}, "not both"),
        ({"workers": 0}, "workers must be"),
        ({"skip_bad": True}, "skip_bad must be"),
        ({"name": "a/b"}, "a dataset's name"),
        ({"version": "1.0"}, "a version"),
        ({"metadata": {"a": object()}}, "metadata must be"),
        ({"supervised_keys": ("text", "label")}, "names 'label'"),
        ({"features": F.Text()}, "FeaturesDict"),
    ],
)
def test_options_that_cannot_work_are_refused(tmp_path, options, message):
    with pytest.raises((UsageError, SchemaError), match=message):
        write(tmp_path / "out", **{"splits": {"train": ROWS}, "features": FEATURES} | options)
    assert tree(tmp_path) == {}


@pytest.mark.parametrize("other, count", [(Writer, 22), (build, 12)])
def test_shared_options_have_the_types_and_defaults_of_write(other, count):
    own, theirs = (inspect.signature(each).parameters for each in (write, other))
    shared = (own.keys() & theirs.keys()) - {"path", "splits"}
    assert len(shared) == count
    assert [theirs[name] for name in shared] == [own[name] for name in shared]


@pytest.mark.parametrize("mode", ["create", "overwrite", "append"])
def test_a_file_or_a_folder_of_other_files_is_refused(tmp_path, mode):
    (tmp_path / "thesis.tex").write_text("mine")
    for path in (tmp_path, tmp_path / "thesis.tex"):
        with pytest.raises(ExistsError):
            write(path, {"train": ROWS}, features=FEATURES, mode=mode)
    assert tree(tmp_path) == {"thesis.tex": b"mine"}


def test_a_work_dir_takes_the_work_and_is_left_clean(tmp_path, monkeypatch):
    monkeypatch.setattr("recordloom.builders.engine.chunker.CHUNK_BYTES", 300)

    def examples():
        yield from ROWS
        assert list((tmp_path / "fast").rglob("*.frames"))

    write(tmp_path / "out", {"train": examples()}, features=FEATURES, work_dir=tmp_path / "fast")
    assert tree(tmp_path / "fast") == {}
    assert stored_ids(tmp_path / "out") == list(range(700))


@pytest.mark.parametrize("inside", ["", "work"])
def test_a_work_dir_in_the_dataset_is_refused_before_any_work(tmp_path, inside):
    with pytest.raises(UsageError, match="work_dir must lie outside"):
        write(tmp_path / "d", {"train": ROWS}, features=FEATURES, work_dir=tmp_path / "d" / inside)
    assert tree(tmp_path) == {}


def test_progress_shows_examples_bytes_and_rate_only_when_wanted(tmp_path, capsys):
    write(tmp_path / "quiet", {"train": ROWS}, features=FEATURES)
    assert capsys.readouterr() == ("", "")
    write(tmp_path / "shown", {"train": ROWS}, features=FEATURES, progress=True)
    line = capsys.readouterr().err.rpartition("\r")[2]
    assert all(part in line for part in ("train", "700/700", "examples/s", "kB"))


def test_writing_loads_no_heavy_package(tmp_path):
    code = """
        from recordloom.builders import write
        rows = [{"id": 1, "text": "a"}] * 50
        features = {"id": "int64", "text": str}
        write(sys.argv[1], {"train": rows}, features=features, shuffle=True, num_shards=2)
        print(*{"tensorflow", "tensorflow_datasets", "fsspec", "loky", "tqdm"} & set(sys.modules))
        print(*(name for name in sys.modules if "porters" in name or ".report" in name), end="")
    """
    finished = run_python(code, tmp_path)
    assert (finished.stdout, finished.stderr) == ("\n", "")


def test_the_code_that_writes_is_loaded_when_it_is_named():
    code = """
        import recordloom as rl
        assert "recordloom.builders" not in sys.modules
        assert "<table" in rl.features.Text()._repr_html_()
        assert (rl.builders.write, rl.report.show) == (rl.write, rl.show)
    """
    assert run_python(code).stderr == ""


class TestWriter:
    def test_examples_and_batches_mix_and_appear_only_on_exit(self, tmp_path):
        with Writer(tmp_path / "out", features=FEATURES) as writer:
            for row in ROWS[:100]:
                writer.write(row)
                writer.write(row, split="test")
            writer.write_batch(TABLE[100:699])
            writer.write(ROWS[699])
            assert not (tmp_path / "out").exists()
        assert writer.result.written == {"train": 700, "test": 100}
        assert stored_ids(tmp_path / "out") == list(range(700))

    def test_keys_decide_the_shuffled_order(self, tmp_path):
        with Writer(tmp_path, features=FEATURES, shuffle=True) as writer:
            writer.write_batch(TABLE[50:], keys=TABLE["id"][50:])
            for row in ROWS[:50]:
                writer.write(row, key=row["id"])
        assert stored_ids(tmp_path) == hash_order(range(700))

    def test_an_exception_publishes_nothing(self, tmp_path):
        with pytest.raises(KeyboardInterrupt), Writer(tmp_path / "o", features=FEATURES) as writer:
            writer.write_batch(ROWS)
            raise KeyboardInterrupt
        assert tree(tmp_path) == {}
        with pytest.raises(UsageError, match="only after"):
            _ = writer.result

    def test_catching_an_error_cannot_lose_examples(self, tmp_path):
        with pytest.raises(BuildError, match="has failed"):  # noqa: SIM117
            with Writer(tmp_path, features=FEATURES) as writer, pytest.raises(ExampleError):
                writer.write_batch([*ROWS, {"id": 1}])
        assert tree(tmp_path) == {}

    def test_threads_may_share_it(self, tmp_path):
        with Writer(tmp_path, features=FEATURES) as writer:
            threads = [
                threading.Thread(target=lambda n=n: list(map(writer.write, ROWS[n::4])))
                for n in range(4)
            ]
            for step in ("start", "join"):
                for thread in threads:
                    getattr(thread, step)()
        assert sorted(stored_ids(tmp_path)) == list(range(700))

    def test_it_works_only_inside_its_block(self, tmp_path):
        writer = Writer(tmp_path, features=FEATURES)
        with pytest.raises(UsageError, match="with block"):
            writer.write(ROWS[0])
        with warnings.catch_warnings(action="ignore"), writer:
            pass
        with pytest.raises(UsageError, match="with block"):
            writer.write(ROWS[0])
        assert writer.result.written == {"train": 0}


def test_iterators_in_a_dict_of_columns_survive_a_bad_neighbour(tmp_path):
    features = {"items": F.Sequence("int64"), "number": "int64"}
    columns = {"items": [iter([1, 2]), iter([3]), iter([4, 5])], "number": [0, "bad", 2]}
    with pytest.warns(DataWarning):
        write(tmp_path / "d", {"train": columns}, features=features, skip_bad=1)
    assert [e["items"].tolist() for e in load(tmp_path / "d")] == [[1, 2], [4, 5]]


class ByIndex:
    """Has a length and an index and no more, as a PyTorch dataset does."""

    def __init__(self, get):
        self.get = get

    def __len__(self):
        return 3

    def __getitem__(self, index):
        return self.get(index)


def test_a_source_with_only_a_length_and_an_index_ends_at_its_length(tmp_path):
    write(tmp_path / "d", {"train": ByIndex(ROWS.__getitem__)}, features=FEATURES)
    assert stored_ids(tmp_path / "d") == [0, 1, 2]
    with pytest.raises(IndexError):
        write(tmp_path / "e", {"train": ByIndex(ROWS[:2].__getitem__)}, features=FEATURES)
    assert not (tmp_path / "e").exists()


def test_an_append_says_which_part_of_a_description_it_does_not_store(tmp_path):
    described = {"version": "2.0.0", "supervised_keys": ["text", "id"], "metadata": {"a": (1,)}}
    write(tmp_path, {"train": ROWS[:1]}, features=FEATURES, **described)
    with warnings.catch_warnings(action="error"):
        write(tmp_path, {"train": ROWS[:1]}, mode="append")
        write(tmp_path, {"train": ROWS[:1]}, mode="append", **described)
    with pytest.warns(DataWarning, match="keeps the dataset's own version and metadata;"):
        write(tmp_path, {"train": ROWS[:1]}, mode="append", version="3.0.0", metadata={"a": 2})


def test_an_append_to_nothing_says_so(tmp_path):
    with pytest.raises(UsageError, match=r"no dataset at .*typo to append to"):
        write(tmp_path / "typo", {"train": ROWS}, mode="append")


@pytest.mark.parametrize("keys", [5, "abc"])
def test_one_key_for_a_whole_batch_is_refused(tmp_path, keys):
    with (
        pytest.raises(UsageError, match="one key for each"),
        Writer(tmp_path, features=FEATURES) as writer,
    ):
        writer.write_batch(ROWS[:3], keys=keys)


def test_writes_that_share_a_work_dir_and_a_relative_path_stay_apart(tmp_path, monkeypatch):
    options = {"features": FEATURES, "work_dir": tmp_path / "work"}
    (tmp_path / "other").mkdir()
    monkeypatch.chdir(tmp_path)
    with Writer("d", **options) as writer:
        writer.write_batch(ROWS)
        monkeypatch.chdir(tmp_path / "other")
        write("d", {"train": ROWS[:1]}, **options)
    assert stored_ids(tmp_path / "d") == list(range(700))


def test_large_pictures_do_not_pile_up_after_small_ones(tmp_path):
    made, waiting = [], []

    class Counted(F.Image):
        def encode_example(self, value):
            waiting.append(len(made) - len(waiting))
            return super().encode_example(value)

    def examples():
        for side in [1] * 600 + [1024] * 6:
            made.append(side)
            yield {"masks": [np.zeros((side, side, 1), np.uint8)]}

    write(
        tmp_path,
        {"train": examples()},
        features={"masks": F.Sequence(F.register(Counted)(shape=(None, None, 1)))},
    )
    assert max(waiting[:600]) > 100
    assert max(waiting[600:]) <= 2
