import json
import warnings

import pytest

from recordloom.builders import write
from recordloom.records.errors import DatasetError, DataWarning, NotFoundError
from recordloom.records.io.location import Location
from recordloom.records.metadata.directory import is_dataset_directory, read_directory
from support.building import FEATURES, directory, rows, stored_ids


@pytest.fixture
def path(tmp_path):
    write(tmp_path, {"train": rows(range(6))}, features=FEATURES, num_shards=2, name="d")
    return tmp_path


def edit(file, change):
    content = json.loads(file.read_text())
    change(content)
    file.write_text(json.dumps(content, sort_keys=True))


def manifest_of(path):
    (file,) = path.glob("recordloom-meta/manifest-*.json")
    return file


def test_either_spelling_of_protobuf_json_is_read(tmp_path):
    message = {
        "name": "d",
        "file_format": "array_record",
        "supervised_keys": {"input": "x", "output": "y"},
        "splits": [
            {"name": "b", "shard_lengths": [2, "3"], "num_bytes": 9},
            {"name": "a", "shardLengths": ["1"], "filepathTemplate": "{SPLIT}/{SHARD_INDEX}"},
        ],
    }
    (tmp_path / "dataset_info.json").write_text(json.dumps(message), "utf-8-sig")
    found = directory(tmp_path)
    names = [shard.name for split in found.info.splits.values() for shard in split.shards]
    assert names == [
        "d-b.array_record-00000-of-00002",
        "d-b.array_record-00001-of-00002",
        "a/00000",
    ]
    assert (found.info.splits["b"].num_examples, found.info.supervised_keys) == (5, ("x", "y"))
    assert found.schema is found.tfds_features is found.read_text("x.labels.txt") is None


def test_a_folder_without_metadata_is_not_a_dataset(tmp_path):
    assert not is_dataset_directory(Location(tmp_path))
    with pytest.raises(NotFoundError, match="not a dataset directory"):
        directory(tmp_path)


def test_the_shards_of_an_unfinished_write_are_not_loose_files(path):
    (path / "dataset_info.json").unlink()
    assert is_dataset_directory(Location(path))
    with pytest.raises(NotFoundError, match="was stopped"):
        directory(path)


@pytest.mark.parametrize(
    "content",
    [
        "",
        "[]",
        '{"name": 5}',
        '{"splits": [{"shardLengths": ["1"]}]}',
        '{"splits": [{"name": "a", "shardLengths": ["-1"]}]}',
        '{"splits": [{"name": "a", "shardLengths": ["1"], "filepathTemplate": "{SPLIT.x}"}]}',
        '{"splits": [{"name": "a", "shardLengths": ["1", "1"], "filepathTemplate": "one"}]}',
        pytest.param("[" * 100_000, id="deep"),
    ],
)
def test_malformed_metadata_is_an_error_that_names_the_file(tmp_path, content):
    (tmp_path / "dataset_info.json").write_text(content)
    with pytest.raises(DatasetError, match=r"dataset_info\.json"):
        directory(tmp_path)


@pytest.mark.parametrize("name", ["../x", "/x", "a/../../x", "..\\x", "C:x", "a::b"])
def test_stored_names_stay_inside_the_directory(path, name):
    with pytest.raises(DatasetError, match="outside"):
        directory(path).read_text(name)
    edit(manifest_of(path), lambda m: next(iter(m["shards"].values())).update(index=name))
    with pytest.raises(DatasetError, match="outside"):
        directory(path)
    template = name + "{SHARD_INDEX}"
    edit(path / "dataset_info.json", lambda m: m["splits"][0].update(filepathTemplate=template))
    with pytest.raises(DatasetError, match="outside"):
        directory(path)


@pytest.mark.parametrize("renamed", [False, True])
def test_a_newer_format_asks_for_an_upgrade(path, renamed):
    manifest_of(path).write_text('{"format": 3}')
    if renamed:
        manifest_of(path).rename(manifest_of(path).with_name("manifest-other.json"))
    with pytest.raises(DatasetError, match=r"format 3.*up to 2; upgrade recordloom"):
        directory(path)


def test_editing_the_description_keeps_the_manifest(path):
    edit(path / "dataset_info.json", lambda message: message.update(description="Edited."))
    with warnings.catch_warnings(action="error"):
        found = directory(path)
    assert (found.info.description, found.schema) == ("Edited.", FEATURES.to_config())


@pytest.mark.parametrize(
    "change",
    [
        lambda message: message["splits"][0].update(numBytes="1"),
        lambda message: message["features"]["featuresDict"]["features"].pop("text"),
    ],
)
def test_the_manifest_is_not_trusted_once_another_tool_changes_the_data(path, change):
    edit(path / "dataset_info.json", change)
    with pytest.warns(DataWarning, match="another tool changed"):
        found = directory(path)
        assert stored_ids(path) == list(range(6))
    assert found.schema is None
    assert {(s.checksum, s.index) for s in found.info.splits["train"].shards} == {(None, None)}


def test_a_commit_during_the_read_gives_the_new_state_whole(path, monkeypatch):
    read_bytes = Location.read_bytes

    def overtaken(location):
        content = read_bytes(location)
        monkeypatch.undo()
        write(path, {"test": rows([9])}, features=FEATURES, mode="overwrite")
        return content

    monkeypatch.setattr(Location, "read_bytes", overtaken)
    found = read_directory(Location(path))
    assert list(found.info.splits) == ["test"]
    assert found.schema == FEATURES.to_config()
