import pickle

import pytest

from recordloom.records.errors import UsageError
from recordloom.records.storage import Location


def test_a_relative_path_outlives_a_change_of_directory(tmp_path, monkeypatch):
    (tmp_path / "a").write_bytes(b"abc")
    monkeypatch.chdir(tmp_path)
    location = pickle.loads(pickle.dumps(Location("a")))
    monkeypatch.chdir("/")
    assert (str(location), location.read_bytes(), location.stat().size) == ("a", b"abc", 3)
    assert location == Location(f"file://{tmp_path}") / "a"


def test_a_folders_name_is_not_a_pattern(tmp_path):
    (folder := tmp_path / "run[1]").mkdir()
    for name in ("b.rec", "a.rec", "c.txt"):
        (folder / name).touch()
    assert [match.name for match in Location(folder).glob("*.rec")] == ["a.rec", "b.rec"]
    assert Location(tmp_path / "run*" / "*.txt").glob() == [Location(folder / "c.txt")]


def test_a_url(tmp_path):
    folder = Location(f"memory://{tmp_path.name}")
    assert not folder.is_local and not (folder / "a").exists()
    with (folder / "a").open("wb") as stream:
        stream.write(b"abc")
    assert folder.is_dir()
    assert [match.read_bytes() for match in folder.glob("*")] == [b"abc"]


def test_what_is_not_a_location():
    with pytest.raises(UsageError, match="found int"):
        Location(3)
    with pytest.raises(UsageError, match="nowhere://a"):
        Location("nowhere://a").exists()
