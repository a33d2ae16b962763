import errno
import itertools
import os
import shutil
import warnings

import pytest

from recordloom import features as F
from recordloom.builders import build, write
from recordloom.pipelines import load
from recordloom.records.errors import (
    BuildError,
    Error,
    ExampleError,
    ExistsError,
    NotFoundError,
    SchemaError,
)
from recordloom.records.io import atomic_files
from support.building import (
    FEATURES,
    Numbers,
    directory,
    hash_order,
    rows,
    run_python,
    stored,
    stored_ids,
    tree,
)

OLD, NEW = rows(range(20)), rows(range(100, 120))


def labelled(*names):
    return {"id": "int64", "pet": F.ClassLabel(names=names)}


@pytest.fixture
def path(tmp_path):
    write(tmp_path / "d", {"train": OLD, "test": OLD[:3]}, features=FEATURES, num_shards=2)
    return tmp_path / "d"


def test_create_refuses_to_replace_a_dataset(path):
    before = tree(path.parent)
    with pytest.raises(ExistsError, match='mode="overwrite"'):
        write(path, {"train": NEW}, features=FEATURES)
    assert tree(path.parent) == before


@pytest.mark.parametrize("mode", ["overwrite", "append", "update"])
def test_a_write_that_fails_half_way_changes_nothing(path, mode):
    before = tree(path.parent)
    with pytest.raises(ExampleError):
        write(path, {"train": NEW, "test": [{"id": 1}]}, features=FEATURES, mode=mode)
    assert tree(path.parent) == before


@pytest.mark.filterwarnings("ignore:the dataset is written")
@pytest.mark.parametrize("mode", ["overwrite", "append", "update"])
def test_a_full_disk_at_any_step_changes_nothing(path, mode, monkeypatch):
    before, create = tree(path.parent), atomic_files.create
    for step in itertools.count():
        calls = itertools.count()

        def failing(location, calls=calls, step=step):
            if next(calls) >= step:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return create(location)

        monkeypatch.setattr(atomic_files, "create", failing)
        try:
            write(path, {"train": NEW}, features=FEATURES, mode=mode, num_shards=2)
        except BuildError as error:
            assert "No space left" in str(error)
        if tree(path.parent) != before:
            break
    assert step > 8
    assert stored_ids(path)[-20:] == list(range(100, 120))


def test_overwrite_removes_its_own_files_and_no_others(tmp_path):
    old = {"train": [{"id": 1, "pet": 0}]}
    write(tmp_path, old, features=labelled("cat"), name="d", metadata={"a": 1})
    mine = ["README.md", "LICENSE", "mine.labels.txt", "backup.tfrecord-00000-of-00001"]
    for name in mine:
        (tmp_path / name).write_text("mine")
    write(tmp_path, {"test": NEW}, features=FEATURES, mode="overwrite", name="d")
    own = ["d-test.tfrecord-g1-00000-of-00001", "dataset_info.json", "features.json"]
    assert sorted(os.listdir(tmp_path)) == sorted([*mine, *own, "recordloom-meta"])
    assert len(os.listdir(tmp_path / "recordloom-meta")) == 2
    assert directory(tmp_path).info.metadata == {}


def test_a_file_in_the_way_of_a_new_shard_is_not_replaced(path):
    (path / "d-extra.tfrecord-00000-of-00001").write_text("mine")
    before = tree(path)
    with pytest.raises(ExistsError, match="not part of the dataset"):
        write(path, {"extra": NEW}, mode="append")
    assert tree(path) == before


def test_an_open_reader_fails_rather_than_read_other_rows(path):
    readers = []
    for _ in range(3):
        readers += directory(path).record_files("test")
        write(path, {"train": OLD}, features=FEATURES, mode="overwrite")
        write(path, {"test": NEW[:3]}, mode="append", num_shards=2)
    for file in readers:
        with pytest.raises(Error):
            list(file.blocks())


def test_append_adds_rows_and_splits_and_leaves_old_shards_alone(path):
    def stamps():
        return {p: (p.stat().st_ino, p.stat().st_mtime_ns) for p in path.glob("*.tfrecord*")}

    before, reader = stamps(), directory(path).record_files("train")[0]
    write(path, {"extra": NEW, "train": NEW[:5]}, mode="append")
    result = write(path, {"train": NEW[5:]}, features=FEATURES, mode="append", num_shards=2)
    assert stamps().items() > before.items()
    assert sum(map(len, reader.blocks())) == 10
    assert stored_ids(path) == [*range(20), *range(100, 120)]
    assert list(directory(path).info.splits) == ["train", "test", "extra"]
    assert all(shard.checksum for shard in directory(path).info.splits["train"].shards)
    assert "train: 40 examples (15 new), 5 shards" in str(result)


def test_appending_nothing_changes_nothing(path):
    before = tree(path)
    write(path, {"train": []}, mode="append")
    assert tree(path) == before


def test_append_refuses_other_features(path):
    with pytest.raises(SchemaError, match="feature 'text' was removed"):
        write(path, {"train": [{"id": 1}]}, features={"id": "int64"}, mode="append")


def test_a_dataset_may_be_overwritten_from_itself(path):
    def odd():
        yield from (example for example in load(path, "train") if example["id"] % 2)

    write(path, {"train": odd()}, features=FEATURES, mode="overwrite")
    assert stored_ids(path) == list(range(1, 20, 2))


# Repeats a build on copies of a folder, and kills it just before its first change to the file
# system, then before its second, and so on, until one gets through.
KILLER = """
    import itertools, os, shutil, signal
    from recordloom.builders import build
    from support.building import Numbers

    start, mode = sys.argv[1:]
    build(Numbers(items=1), f"{start}-warm-up", num_shards=2)
    for step in itertools.count():
        shutil.copytree(start, f"{start}-{step}")
        if os.fork() == 0:
            changes = itertools.count()
            def strike(event, arguments):
                if event in ("os.rename", "os.remove", "os.link", "os.rmdir"):
                    if next(changes) == step:
                        os.kill(os.getpid(), signal.SIGKILL)
            sys.addaudithook(strike)
            build(Numbers(items=2, first=10), f"{start}-{step}/d", mode=mode, num_shards=2)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.wait()[1])
        if status != -signal.SIGKILL:
            print(step)
            sys.exit(status)
"""


def state_of(path):
    try:
        found = directory(path)
    except NotFoundError:
        return None
    return {split: stored(path, split) for split in found.info.splits}, found.info.metadata


@pytest.mark.parametrize(
    "mode, start",
    [
        ("create", "absent"),
        ("create", "empty"),
        ("overwrite", "other"),
        ("append", "same"),
        ("update", "other"),
    ],
)
def test_a_kill_at_any_step_leaves_the_old_dataset_or_the_new(tmp_path, mode, start):
    path = tmp_path / "start" / "d"
    (path.parent if start == "absent" else path).mkdir(parents=True)
    if start == "other":
        old = {"train": [{"id": 1, "pet": "dog"}]}
        write(path, old, features=labelled("cat", "dog"), name="numbers", metadata={"old": True})
    elif start == "same":
        write(path, {"train": OLD}, features=FEATURES, num_shards=2)
    finished = run_python(KILLER, path.parent, mode)
    assert finished.returncode == 0, finished.stderr
    steps = int(finished.stdout)
    old, new = state_of(path), state_of(tmp_path / f"start-{steps}" / "d")
    ids = [int(example["id"]) for example in new[0]["train"]]
    assert ids == list(range(20 if start == "same" else 0)) + hash_order(range(100, 120))

    committed = []
    for step in range(steps):
        folder = tmp_path / f"start-{step}"
        state = state_of(folder / "d")
        assert state in (old, new), step
        committed.append(state == new)
        if start == "absent":
            assert (folder / "d").exists() == committed[-1]
        if mode == "append" and committed[-1] and not list(folder.rglob("intent.json")):
            continue  # It had finished, so calling again would rightly append again.
        with warnings.catch_warnings(action="ignore"):
            build(Numbers(items=2, first=10), folder / "d", mode=mode, num_shards=2)
        assert state_of(folder / "d") == new, step
        if start == "other" and committed[-1]:
            assert len(tree(folder)) == len(tree(tmp_path / f"start-{steps}")), step
        else:
            assert tree(folder) == tree(tmp_path / f"start-{steps}"), step
        shutil.rmtree(folder)
    assert committed == sorted(committed) and committed.count(False) > 10 and committed[-1]
