import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from recordloom import features as F
from recordloom.builders import Batch, Builder, Writer, build, find_builder
from recordloom.builders.resume import checkpoints
from recordloom.records.errors import (
    BuildError,
    DataWarning,
    ExampleError,
    ExistsError,
    NotFoundError,
    SchemaError,
    UsageError,
)
from support.building import (
    FEATURES,
    Numbers,
    directory,
    hash_order,
    items_begun,
    python_command,
    rows,
    run_python,
    shard_bytes,
    stored,
    stored_ids,
    tree,
)


@pytest.fixture
def out(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data" / "out"


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    path = tmp_path_factory.mktemp("expected")
    build(Numbers(), path, num_shards=3)
    return shard_bytes(path)


class Given(Builder):
    """Each work item is the list of what it yields."""

    features = FEATURES

    def __init__(self, *items, shuffle=True):
        self.items, self.shuffle = items, shuffle

    def splits(self):
        return {"train": self.items}

    def examples(self, item):
        return item


def keyed(ids, bad=()):
    return [(row["id"], row | {"text": None} if row["id"] in bad else row) for row in rows(ids)]


def test_examples_are_ordered_by_key_hash_whatever_the_items(out):
    result = build(Numbers(items=150), out, num_shards=4)
    assert result.written == {"train": 1500, "test": 10}
    assert stored_ids(out) == hash_order(range(1500))
    assert os.listdir(out.parent) == ["out"]


def test_two_workers_give_the_same_shards_and_their_progress_adds_up(out, expected, capsys):
    build(Numbers(), out, num_shards=3, workers=2, progress=True)
    assert shard_bytes(out) == expected
    assert "Encoding: 70.0 examples" in capsys.readouterr().err


@pytest.mark.parametrize("shuffle", [False, True])
def test_batches_and_pairs_mix(out, shuffle):
    table = pa.Table.from_pylist(rows(range(90)))
    first = [*keyed(range(5)), Batch(table[5:40], keys=range(5, 40)), *keyed([40])]
    second = [Batch(table[41:].to_pydict(), keys=np.arange(41, 90))]
    build(Given(first, [], second, shuffle=shuffle), out, num_shards=2)
    assert stored_ids(out) == (hash_order(range(90)) if shuffle else list(range(90)))


def test_batches_without_keys_are_keyed_by_item_and_position(out):
    build(Given([Batch(rows(range(10)))], [Batch(rows([10])), Batch(rows(range(11, 20)))]), out)
    keys = hash_order(f"{n // 10}:{n % 10}" for n in range(20))
    assert stored_ids(out) == [int(key.replace(":", "")) for key in keys]


def test_the_description_and_the_config_are_stored(out):
    class HTTPLogs(Numbers):
        version = "2.0.1"
        description = """
            Two
              lines.
        """
        citation, license, supervised_keys = "@misc{x}", "MIT", ("text", "id")
        configs = {"small": 1, "large": 3}  # noqa: RUF012

        def __init__(self, config=None):
            Builder.__init__(self, config)
            super().__init__(items=self.config)

        def splits(self):
            self.metadata = {"items": np.int64(self.items)}
            return super().splits()

    assert build(HTTPLogs, out / "default").written["train"] == 10
    assert build(HTTPLogs("large"), out / "large").written["train"] == 30
    info = directory(out / "large").info
    assert (info.name, info.config_name, info.version) == ("http_logs", "large", "2.0.1")
    assert (info.description, info.citation, info.license) == ("Two\n  lines.", "@misc{x}", "MIT")
    assert (info.supervised_keys, info.metadata) == (("text", "id"), {"items": 3})
    assert directory(out / "default").info.config_name == "small"
    with pytest.raises(UsageError, match=r"no config 'huge'; it has \['small', 'large'\]"):
        HTTPLogs("huge")


@pytest.mark.parametrize(
    "splits, message",
    [
        ([1], "must return a dict"),
        ({"train": "a.csv"}, "put a single item in a list"),
        ({"train": {1, 2}}, "sort it"),
        ({"train": [rows([1])]}, r"must yield \(key, example\)"),
        ({"train": [[Batch(rows([1]), keys=[1, 2])]]}, "1 examples came with 2 keys"),
    ],
)
def test_a_builder_that_breaks_the_contract_is_told_how(out, splits, message):
    builder = Given()
    builder.splits = lambda: splits
    with pytest.raises(UsageError, match=message):
        build(builder, out)
    assert tree(out.parent) == {}


class TestBuildingAgain:
    def test_a_finished_dataset_is_reused(self, out, tmp_path):
        build(Numbers(), out)
        before, changed = tree(out.parent), (out / "recordloom-meta").stat().st_mtime_ns
        with pytest.warns(DataWarning, match="already built"):
            result = build(Numbers(control=tmp_path), out)
        assert (out / "recordloom-meta").stat().st_mtime_ns == changed  # Not even for a lock.
        assert result.reused and str(result).startswith("Reused numbers 1.0.0")
        assert not (tmp_path / "log").exists()
        assert tree(out.parent) == before

    def test_another_schema_is_an_error_that_names_the_difference(self, out):
        build(Numbers(), out)
        changed = Numbers()
        changed.features = {"id": "int32", "text": F.Text()}
        with pytest.raises(SchemaError, match=r"feature 'id'.*int64.*int32"):
            build(changed, out)
        build(changed, out, mode="overwrite")
        assert stored(out)[0]["id"].dtype == np.int32

    def test_another_version_is_not_passed_off_as_this_one(self, out):
        build(Numbers(), out)
        newer = Numbers()
        newer.version = "2.0.0"
        with pytest.raises(ExistsError, match=r"holds numbers 1\.0\.0.*makes numbers 2\.0\.0"):
            build(newer, out)

    def test_a_dataset_that_has_lost_a_shard_is_not_reused(self, out):
        build(Numbers(), out)
        next(out.glob("*test.tfrecord*")).unlink()
        with pytest.raises(BuildError, match="missing or changed"):
            build(Numbers(), out)


class TestResume:
    def stop(self, builder, out, error=LookupError, how="fail-4"):
        (builder.control / how).touch()
        with pytest.raises(error) as raised:
            build(builder, out, num_shards=3)
        (builder.control / how).unlink()
        items_begun(builder.control)
        return raised.value

    @pytest.mark.parametrize(
        "error, how", [(LookupError, "fail-4"), (KeyboardInterrupt, "interrupt-4")]
    )
    def test_after_an_exception(self, out, tmp_path, expected, error, how):
        raised = self.stop(Numbers(control=tmp_path), out, error, how)
        assert "call again to resume" in raised.__notes__[-1]
        assert not out.exists()
        assert build(Numbers(control=tmp_path), out, num_shards=3).resumed_items == 4
        assert items_begun(tmp_path) == [4, 5, -1]
        assert shard_bytes(out) == expected
        assert os.listdir(out.parent) == ["out"]

    def test_after_a_kill_and_with_other_workers(self, out, tmp_path, expected):
        (tmp_path / "kill-3").touch()
        code = """
            from pathlib import Path
            from recordloom.builders import build
            from support.building import Numbers
            build(Numbers(control=Path(sys.argv[1])), sys.argv[2], num_shards=3)
        """
        assert run_python(code, tmp_path, out).returncode == -signal.SIGKILL
        (tmp_path / "kill-3").unlink()
        assert items_begun(tmp_path) == [0, 1, 2, 3]
        build(Numbers(control=tmp_path), out, num_shards=3, workers=2)
        assert sorted(items_begun(tmp_path)) == [-1, 3, 4, 5]
        assert shard_bytes(out) == expected

    def test_a_long_task_saves_as_it_goes(self, out, tmp_path, monkeypatch):
        monkeypatch.setattr(checkpoints, "SAVE_SECONDS", 0)
        self.stop(Numbers(items=200, control=tmp_path), out, how="fail-6")
        assert build(Numbers(items=200, control=tmp_path), out).resumed_items == 6
        assert stored_ids(out) == hash_order(range(2000))

    def test_after_a_full_disk(self, out, tmp_path):
        # The kernel refuses to let any file grow past the limit, as a full disk does.
        code = """
            import resource
            from pathlib import Path
            from recordloom.builders import build
            from support.building import Numbers
            resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
            build(Numbers(control=Path(sys.argv[1])), sys.argv[2])
        """
        assert "BuildError: cannot write" in run_python(code, tmp_path, out).stderr
        assert not out.exists()
        assert build(Numbers(control=tmp_path), out).resumed_items == 7
        assert stored_ids(out) == hash_order(range(60))

    @pytest.mark.parametrize(
        "change",
        [
            {"version": "1.0.1"},
            {"features": {"id": "int32", "text": F.Text()}},
            {"splits": lambda self: {"train": [0, 1, 2, 3, 4, 6], "test": [-1]}},
            {"shuffle": False},
            {"configs": {"only": 1}},
        ],
    )
    def test_work_of_another_build_is_not_mixed_in(self, out, tmp_path, change):
        self.stop(Numbers(control=tmp_path), out)
        other = type("Numbers", (Numbers,), change)(control=tmp_path)
        assert build(other, out).resumed_items == 0
        assert len(items_begun(tmp_path)) == 7

    def test_work_is_dropped_if_the_builder_is_set_up_otherwise_or_on_request(self, out, tmp_path):
        builder = Numbers(control=tmp_path)
        self.stop(builder, out / "a")
        self.stop(builder, out / "b")
        assert build(builder, out / "a", resume=False).resumed_items == 0
        builder.scale = 2
        assert build(builder, out / "b").resumed_items == 0

    @pytest.mark.parametrize("pattern", ["*.frames", "*.table", "*.json"])
    def test_damaged_work_is_done_again(self, out, tmp_path, expected, pattern):
        self.stop(Numbers(control=tmp_path), out)
        file = next(out.parent.rglob(pattern))
        file.write_bytes(bytes(file.stat().st_size))
        assert build(Numbers(control=tmp_path), out, num_shards=3).resumed_items == 3
        assert shard_bytes(out) == expected

    @pytest.mark.parametrize("form", [str, Path])
    def test_only_changed_source_files_are_read_again(self, out, tmp_path, form):
        class Files(Builder):
            features, shuffle = FEATURES, False

            def splits(self):
                return {"train": map(form, sorted(tmp_path.glob("*.txt")))}

            def examples(self, path):
                yield path, {"id": int(Path(path).read_text()), "text": ""}

        for name, text in {"a": "1", "b": "2", "c": "oops"}.items():
            (tmp_path / f"{name}.txt").write_text(text)
        with pytest.raises(ValueError, match=r"work item .*c\.txt"):
            build(Files, out)
        (tmp_path / "a.txt").write_text("10")
        (tmp_path / "c.txt").write_text("3")
        assert build(Files, out).resumed_items == 1
        assert stored_ids(out) == [10, 2, 3]

    def test_duplicate_keys_are_not_saved_to_fail_again(self, out):
        with pytest.raises(ExampleError, match="split 'train', example 3: 2 examples"):
            build(Given(keyed(range(4)), keyed(range(3, 6))), out)
        assert tree(out.parent) == {}


class TestBadExamples:
    builder = Given(keyed(range(10), bad=[7]), keyed(range(10, 20)), keyed(range(20, 30), bad=[21]))

    def test_one_in_a_worker_stops_the_build(self, out):
        with pytest.raises(ExampleError, match=r"split 'train', example (7|21), feature 'text'"):
            build(self.builder, out, workers=2)
        assert not out.exists()

    @pytest.mark.parametrize("workers", [1, 2])
    def test_the_limit_holds_over_all_items_and_attempts(self, out, workers):
        with pytest.raises(ExampleError, match="skip_bad=1"):
            build(self.builder, out, skip_bad=1, workers=workers)
        with pytest.raises(ExampleError):
            build(self.builder, out)
        with pytest.warns(DataWarning, match="skipped 2 bad examples"):
            result = build(self.builder, out, skip_bad=2)
        assert [each.key for each in result.skipped] == [7, 21]
        assert stored_ids(out) == hash_order(set(range(30)) - {7, 21})

    def test_a_dry_run_tries_a_few_and_writes_nothing(self, out, tmp_path):
        result = build(Numbers(control=tmp_path), out, dry_run=15)
        assert (result.dry_run, result.written) == (True, {"train": 15, "test": 10})
        assert items_begun(tmp_path) == [0, 1, -1]
        assert build(self.builder, out, dry_run=7).written == {"train": 7}
        assert build(Given([Batch(rows(range(50)))]), out, dry_run=True).written == {"train": 10}
        with pytest.raises(ExampleError, match="example 7"):
            build(self.builder, out, dry_run=True)
        with pytest.raises(ExampleError, match="example 1: 2 examples"):
            build(Given(keyed([1, 1])), out, dry_run=True)
        assert tree(out.parent) == {}


class TestWorkers:
    def test_a_dead_worker_is_an_error_and_the_build_resumes(self, out, tmp_path, expected):
        (tmp_path / "kill-5").touch()
        with pytest.raises(BuildError, match=r"worker process died \(SIGKILL"):
            build(Numbers(control=tmp_path), out, num_shards=3, workers=2)
        (tmp_path / "kill-5").unlink()
        assert build(Numbers(control=tmp_path), out, num_shards=3).resumed_items >= 2
        assert shard_bytes(out) == expected

    def test_warnings_reach_the_user_once(self, out):
        class Wary(Numbers):
            def examples(self, item):
                warnings.warn("odd data", DataWarning, stacklevel=1)
                warnings.warn("overflow", RuntimeWarning, stacklevel=1)
                return super().examples(item)

        with pytest.warns() as said:
            build(Wary(), out, workers=2)
        found = [(each.category, str(each.message)) for each in said]
        assert found == [(DataWarning, "odd data"), (RuntimeWarning, "overflow")]

    def test_an_error_that_cannot_be_pickled_is_still_told(self, out):
        class Fragile(Numbers):
            def examples(self, item):
                raise RuntimeError("the cause", threading.Lock())

        with pytest.raises(BuildError, match="the cause"):
            build(Fragile(), out, workers=2)

    def test_a_builder_that_cannot_be_pickled_is_told_so(self, out):
        builder = Numbers()
        builder.lock = threading.Lock()
        with pytest.raises(UsageError, match="workers need a copy"):
            build(builder, out, workers=2)

    @pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
    def test_workers_end_with_the_build(self, out, tmp_path, stop):
        code = """
            import os, pathlib, signal, time
            from recordloom.builders import build
            from support.building import Numbers
            signal.signal(signal.SIGINT, signal.default_int_handler)
            folder = pathlib.Path(sys.argv[1])
            class Slow(Numbers):
                def examples(self, item):
                    (folder / f"{os.getpid()}.pid").touch()
                    time.sleep(600)
            build(Slow(), sys.argv[2], workers=2)
        """
        with subprocess.Popen(python_command(code, tmp_path, out), stderr=subprocess.PIPE) as child:
            while len(list(tmp_path.glob("*.pid"))) < 2:
                assert child.poll() is None
                time.sleep(0.05)
            child.send_signal(stop)
            # The workers share the pipe, so it closes only when they have all gone.
            child.communicate(timeout=120)
        assert child.returncode == -stop
        assert build(Numbers(), out).written["train"] == 60


@pytest.mark.parametrize("mode", ["create", "overwrite"])
def test_a_second_write_into_the_path_is_refused_and_harms_nothing(out, mode):
    if mode == "overwrite":
        build(Numbers(), out)
    code = """
        from recordloom.builders import build
        from support.building import Numbers
        build(Numbers(), sys.argv[1], mode="overwrite")
    """
    with Writer(out, features=FEATURES, mode=mode) as writer:
        writer.write_batch(rows(range(500)))
        assert "BuildError: another write into" in run_python(code, out).stderr
        with pytest.raises(BuildError, match="another write into"):
            build(Numbers(), out, mode="append")
    assert stored_ids(out) == list(range(500))


class TestFindBuilder:
    SOURCE = """
import dataclasses
from recordloom.builders import Builder
from neighbour_of_recipe import FACTOR

@dataclasses.dataclass
class Item:
    number: int

class Base(Builder):
    features = {"id": "int64"}
    configs = {"few": 2, "many": 5}
    def splits(self):
        return {"train": [Item(n) for n in range(self.config)]}

class Scaled(Base):
    def examples(self, item):
        yield item.number, {"id": item.number * FACTOR}

if __name__ == "__main__":
    raise SystemExit("not to be run")
"""

    @pytest.fixture
    def file(self, tmp_path, monkeypatch):
        monkeypatch.setattr("sys.path", list(sys.path))
        (tmp_path / "neighbour_of_recipe.py").write_text("FACTOR = 10")
        (tmp_path / "my recipe.py").write_text(self.SOURCE)
        return tmp_path / "my recipe.py"

    def test_workers_need_no_copy_of_the_file(self, file, out):
        builder = find_builder(file, config="many")
        file.unlink()
        build(builder, out, workers=2)
        assert sorted(stored_ids(out)) == [0, 10, 20, 30, 40]

    def test_one_of_several_must_be_named(self, file):
        file.write_text(self.SOURCE + "class Other(Scaled): pass")
        with pytest.raises(UsageError, match=r"name one of \['Scaled', 'Other'\]"):
            find_builder(file)
        assert type(find_builder(file, name="Other")).__name__ == "Other"
        with pytest.raises(UsageError, match="Base must define examples"):
            find_builder(file, name="Base")
        with pytest.raises(UsageError, match="no builder called 'Typo'"):
            find_builder(file, name="Typo")

    def test_a_file_without_one_is_told_so(self, file):
        with pytest.raises(UsageError, match="defines no subclass"):
            find_builder(file.with_name("neighbour_of_recipe.py"))
        with pytest.raises(NotFoundError):
            find_builder(file.with_name("absent.py"))


def variant(**attributes):
    return type("Variant", (Numbers,), attributes)(items=2)


@pytest.mark.parametrize("dry_run", [False, True])
def test_examples_that_returns_nothing_is_told_to_yield(out, dry_run):
    with pytest.raises(UsageError, match=r"Variant\.examples\(\) must yield.*returned NoneType"):
        build(variant(examples=lambda self, item: None), out, dry_run=dry_run)


def test_a_table_is_not_taken_for_a_list_of_its_columns(out):
    table = pa.table({"file": ["a", "b"]})
    for items in (table, table.to_pandas()):
        with pytest.raises(UsageError, match="a table, whose items are its columns"):
            build(variant(splits=lambda self, items=items: {"train": items}), out)


def test_a_worker_that_exits_does_not_end_the_program(out):
    with pytest.raises(BuildError, match=r"ended by sys\.exit\(0\)"):
        build(variant(examples=lambda self, item: sys.exit(0)), out, workers=2)


def test_an_attribute_under_its_tfds_name_is_pointed_out(out):
    with pytest.warns(DataWarning, match="Variant.VERSION has no effect; set `version`"):
        build(variant(VERSION="2.0.0"), out, dry_run=True)
    with warnings.catch_warnings(action="error"):
        build(variant(VERSION="2.0.0", version="2.0.0"), out, dry_run=True)


class Folders(Builder):
    """Each text file below a work item holds an id. The last item fails until it exists."""

    features = FEATURES

    def __init__(self, *folders):
        self.folders = folders

    def splits(self):
        return {"train": self.folders}

    def examples(self, folder):
        os.stat(folder)
        ids = [int(file.read_text()) for file in Path(folder).rglob("*.txt")]
        return zip(ids, rows(ids), strict=True)


@pytest.mark.parametrize("form", [str, Path])
@pytest.mark.parametrize(
    "changed, ids", [(None, [1]), ("new.txt", [1, 20]), ("deep/old.txt", [20])]
)
def test_a_folder_is_read_again_if_anything_in_it_has_changed(tmp_path, form, changed, ids):
    first, last = tmp_path / "first", tmp_path / "last"
    (first / "deep").mkdir(parents=True)
    (first / "deep" / "old.txt").write_text("1")
    builder, out = Folders(form(first), form(last)), first / "out"
    with pytest.raises(FileNotFoundError):
        build(builder, out)
    last.mkdir()
    if changed:
        (first / changed).write_text("20")
    assert build(builder, out).resumed_items == (changed is None)
    assert sorted(stored_ids(out)) == ids


def test_a_folder_that_every_item_names_is_walked_once(out, tmp_path, monkeypatch):
    walked, walk = [], os.walk
    monkeypatch.setattr(os, "walk", lambda top, **more: walked.append(top) or walk(top, **more))
    items = [(tmp_path, number) for number in range(100)]
    examples = lambda self, item: keyed([item[1]])  # noqa: E731
    build(variant(splits=lambda self: {"train": items}, examples=examples), out)
    assert walked == [str(tmp_path)]


def test_the_command_builds_into_the_usual_path_and_reports_reuse_once(tmp_path):
    source = """
from recordloom import Builder

class Pets(Builder):
    features = {"id": "int64"}
    configs = {"small": 1}
    def splits(self):
        return {"train": [7]}
    def examples(self, item):
        yield item, {"id": item}
"""
    (tmp_path / "pets.py").write_text(source)
    command = [sys.executable, "-m", "recordloom", "build", "pets.py"]
    for start in ("Wrote pets", "Reused pets"):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert done.stdout.startswith(start) and "already built" not in done.stderr
    assert stored_ids(tmp_path / "pets" / "small" / "1.0.0") == [7]
