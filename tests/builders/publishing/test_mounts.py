"""Writing where the file system or the platform lacks something that Linux's own disks have."""

import errno
import itertools
import os
import sys

import pytest

import recordloom as rl
from support.building import FEATURES, Numbers, rows, stored_ids, tree


def refusing(code):
    def refuse(*arguments):
        raise OSError(code, os.strerror(code))

    return refuse


def no_folder_renames(patch):
    patch.setattr(os, "rename", refusing(errno.EMFILE))  # Files are moved with `os.replace`.


def no_flock(patch):
    patch.setattr("fcntl.flock", refusing(errno.ENOLCK))


def no_links_or_syncs(patch):
    patch.setattr(os, "link", refusing(errno.EPERM))
    patch.setattr(os, "fsync", refusing(errno.EINVAL))


def changing_inodes(patch):
    patch.setattr(os.path, "samestat", lambda *_: False)


def no_posix_calls(patch):
    patch.setitem(sys.modules, "fcntl", None)
    for name in ("pread", "preadv", "pwrite", "O_NONBLOCK", "O_DIRECTORY", "fork", "getuid"):
        patch.delattr(os, name)


LACKS = [no_folder_renames, no_flock, no_links_or_syncs, changing_inodes, no_posix_calls]


def write_in_every_mode(folder):
    rl.build(Numbers(items=2), folder / "d")
    for mode in ("overwrite", "append", "update"):
        with rl.Writer(folder / "d", features=FEATURES, mode=mode) as writer:
            writer.write_batch(rows(range(5)), split=mode)
            with pytest.raises(rl.BuildError, match="another write into"):
                rl.write(folder / "d", {"train": rows([1])}, mode="append")
    return tree(folder)


@pytest.mark.parametrize("lack", LACKS)
def test_the_files_are_those_of_any_other_write(tmp_path, monkeypatch, lack):
    expected = write_in_every_mode(tmp_path / "usual")
    with monkeypatch.context() as patch:
        lack(patch)
        found = write_in_every_mode(tmp_path / "lacking")
    assert found == expected


@pytest.mark.parametrize("step", range(6))
def test_a_move_that_stops_half_way_leaves_no_file(tmp_path, monkeypatch, step):
    no_folder_renames(monkeypatch)
    path, replace, moves = tmp_path / "d", os.replace, itertools.count()

    def failing(source, target):
        if target.startswith(f"{path}/") and next(moves) == step:
            assert not (path / "dataset_info.json").exists()
            raise KeyboardInterrupt
        replace(source, target)

    monkeypatch.setattr(os, "replace", failing)
    with pytest.raises(KeyboardInterrupt):
        rl.write(path, {"train": rows([1])}, features=FEATURES)
    assert not any(tree(tmp_path).values())
    rl.write(path, {"train": rows([1])}, features=FEATURES)
    assert stored_ids(path) == [1]


def test_a_lease_that_was_never_filled_lapses(tmp_path):
    lease = tmp_path / "d.recordloom-work" / "lock-0"
    lease.parent.mkdir()
    lease.touch()
    with pytest.raises(rl.BuildError, match="another write into"):
        rl.write(tmp_path / "d", {"train": rows([1])}, features=FEATURES)
    os.utime(lease, (0, 0))
    rl.write(tmp_path / "d", {"train": rows([1])}, features=FEATURES)
    assert os.listdir(tmp_path) == ["d"]
