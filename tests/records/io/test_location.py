import pickle
import re

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from recordloom.records.errors import UsageError
from recordloom.records.io import atomic_files
from recordloom.records.io.location import Location


def test_a_relative_path_outlives_a_change_of_directory(tmp_path, monkeypatch):
    (tmp_path / "a").write_bytes(b"abc")
    monkeypatch.chdir(tmp_path)
    location = pickle.loads(pickle.dumps(Location("a")))
    monkeypatch.chdir("/")
    assert (str(location), location.read_bytes(), location.stat().size) == ("a", b"abc", 3)
    assert location == Location(f"file://{tmp_path}") / "a"


@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_a_folders_name_is_not_a_pattern(tmp_path, scheme):
    folder = Location(f"{scheme}{tmp_path}/run[1]")
    for name in ("a?.rec", "c.txt", "inner/d"):
        atomic_files.put(folder / name, b"")
    assert folder.entries() == {"a?.rec": False, "c.txt": False, "inner": True}
    assert Location(f"{scheme}{tmp_path}/run*/*.txt").glob() == [folder / "c.txt"]


class Hosted(MemoryFileSystem):
    """Leaves the host out of its paths, as SFTP and HDFS do."""

    protocol = "hosted"

    @classmethod
    def _strip_protocol(cls, path):
        return re.sub("^hosted://[^/]*", "", path).rstrip("/")


@pytest.mark.parametrize("start", ["hosted://me@host:22", "simplecache::memory://"])
def test_the_matches_of_a_pattern_keep_the_start_of_its_url(tmp_path, start):
    fsspec.register_implementation("hosted", Hosted)
    atomic_files.put(Location(f"memory://{tmp_path}/a"), b"abc")
    [match] = Location(f"{start}{tmp_path}/*").glob()
    assert (str(match), match.read_bytes()) == (f"{start}{tmp_path}/a", b"abc")


def test_a_url(tmp_path):
    folder = Location(f"memory://{tmp_path.name}")
    assert not folder.is_local and not (folder / "a").exists()
    with (folder / "a").open("wb") as stream:
        stream.write(b"abc")
    assert folder.is_dir()
    assert [match.read_bytes() for match in (folder / "*").glob()] == [b"abc"]


def test_what_is_not_a_location():
    with pytest.raises(UsageError, match="found int"):
        Location(3)
    with pytest.raises(UsageError, match="found an empty string"):
        Location("")
    with pytest.raises(UsageError, match="nowhere://a"):
        Location("nowhere://a").exists()
