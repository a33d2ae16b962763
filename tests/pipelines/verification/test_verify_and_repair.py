import gzip
import json
import os
import zlib

import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.records.tfrecord.index import encode_index
from support.examples import framed
from support.foreign import flip, ids, ints, numbered, picture, save, strings

FEATURES = F.FeaturesDict({"id": "int64", "label": F.ClassLabel(names=["cat", "dog"])})


def write(path, **options):
    splits = {"train": range(10), "test": range(10, 14)}
    examples = {name: [{"id": n, "label": n % 2} for n in ns] for name, ns in splits.items()}
    rl.write(path, examples, features=FEATURES, num_shards=2, **options)
    return path


@pytest.fixture
def pets(tmp_path):
    return write(tmp_path / "pets", description="Pets.", metadata={"source": "drawn"})


def shard(directory, split, number):
    return sorted(directory.glob(f"*-{split}.tfrecord*"))[number]


def places(result):
    return [(os.path.basename(p.file), p.record, p.offset) for p in result.problems]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_sound_dataset(pets):
    progress = []
    result = rl.verify(pets, on_progress=lambda count, size: progress.append(count))
    assert (bool(result), result.files, result.records, sum(progress)) == (True, 4, 14, 14)
    assert result.checked == ("CRCs", "counts", "checksums", "indexes", "schema")


def test_verify_goes_on_after_each_problem(pets):
    first, second, gone = shard(pets, "train", 0), shard(pets, "train", 1), shard(pets, "test", 0)
    size = first.stat().st_size // 5
    flip(first, size + 20)
    flip(first, 3 * size + 2)
    os.truncate(second, 4 * size + 3)
    gone.unlink()
    result = rl.verify(pets)
    assert places(result) == [
        (first.name, 1, size),
        (first.name, 3, 3 * size),
        (second.name, 4, 4 * size),
        (gone.name, None, None),
    ]
    assert (bool(result), result.records) == (False, 9)
    assert f"{first}, record 1, offset {size}: the record fails its checksum" in repr(result)


def test_a_shard_swapped_for_another(pets):
    shard(pets, "train", 0).write_bytes(shard(pets, "train", 1).read_bytes())
    [problem] = rl.verify(pets).problems
    assert "expected the checksum" in problem.reason


def test_whole_records_missing(pets):
    os.truncate(path := shard(pets, "test", 1), path.stat().st_size // 2)
    [problem] = rl.verify(pets).problems
    assert problem.reason == "expected 2 records in the file, found 1"


def test_indexes(pets):
    stale, damaged, gone, _ = sorted(pets.glob("*/*.index"))
    stale.write_bytes(encode_index([1, 2]))
    flip(damaged, 17)
    gone.unlink()
    found = {problem.file: problem.reason for problem in rl.verify(pets).problems}
    assert found == {
        str(stale): "the index does not match its shard",
        str(damaged): "the index is cut short or fails its checksum",
        str(gone): "this index is missing",
    }


def test_damaged_metadata(pets, tmp_path):
    manifest = next(pets.glob("*/manifest*"))
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"schema": {"connector": 1}}))
    result = rl.verify(pets)
    assert (len(result.problems), result.records, "schema" in result.checked) == (1, 14, False)
    (pets / "dataset_info.json").write_text("{")
    assert "dataset_info.json is malformed" in rl.verify(pets).problems[0].reason
    with pytest.raises(rl.DatasetError, match="to save the records alone"):
        rl.repair(pets, tmp_path / "out")
    assert rl.repair(pets / "*.tfrecord*", tmp_path / "out").kept == 14
    with pytest.raises(rl.NotFoundError):
        rl.verify(tmp_path / "gone")


def test_every_record_that_does_not_fit(tmp_path):
    records = [{"a": ints(1), "b": ints(1)} for _ in range(6)]
    records[1]["b"], records[3]["a"], records[4] = ints(1, 2), ints(300), b"\xff"
    result = rl.verify(save(tmp_path / "file", records), features={"a": "uint8", "b": "uint8"})
    assert [(p.record, p.feature) for p in result.problems] == [(1, "b"), (3, "a"), (4, None)]
    assert [p.record for p in rl.verify(tmp_path / "file").problems] == [4]


def test_other_features_are_held_to_the_stored_class_names(pets):
    assert rl.verify(pets, features={"label": F.ClassLabel(names=["dog", "cat"])})
    result = rl.verify(pets, features={"label": F.ClassLabel(names=["dog", "bird"])})
    assert len(result.problems) == 7 and "'cat' is not a class" in result.problems[0].reason


def test_a_flood_of_mismatches_is_cut_short(tmp_path):
    flip(path := save(tmp_path / "file", numbered(range(500))), -1)
    *mismatches, damage, note = rl.verify(path, features={"id": "float32"}).problems
    assert (len(mismatches), damage.record, note.record) == (100, 499, None)


def test_media_is_decoded_fully(tmp_path):
    good = picture((32, 32, 3), format="jpeg")[0]
    files = [good, good, good[: len(good) * 3 // 4], good, b"<html>", good]
    result = rl.verify(save(tmp_path / "file", [{"i": strings(good, file)} for file in files]))
    assert [(p.record, p.feature) for p in result.problems] == [(2, "i"), (4, "i")]


def test_media_is_checked_where_readers_do_not_decode_it(tmp_path):
    data = picture()[0]
    path = save(tmp_path / "file", [{"i": strings(data)}, {"i": strings(data[:-20])}])
    assert [p.record for p in rl.verify(path, features={"i": F.Image(decode=False)}).problems] == [
        1
    ]


@pytest.mark.filterwarnings("ignore:TFDS cannot read")
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_repairing_a_sound_dataset_gives_the_same_files(tmp_path, compression):
    source = write(tmp_path / "pets", compression=compression, license="MIT")
    result = rl.repair(source, out := tmp_path / "out")
    assert (result.kept, result.lost, result.damage) == (14, 0, [])
    assert {path.relative_to(out): data for path, data in contents(out).items()} == {
        path.relative_to(source): data for path, data in contents(source).items()
    }


def test_repairing_a_dataset(pets, tmp_path):
    flip(shard(pets, "train", 0), 20)
    shard(pets, "test", 0).unlink()
    before = contents(pets)
    result = rl.repair(pets, tmp_path / "out")
    assert (result.kept, result.lost, len(result.damage)) == (11, 3, 2)
    assert contents(pets) == before
    dataset = rl.load(tmp_path / "out")
    assert (ids(dataset["train"]), ids(dataset["test"])) == (list(range(1, 10)), [12, 13])
    assert (dataset.features, dataset.info.description) == (FEATURES, "Pets.")
    assert dataset.info.metadata == {"source": "drawn"}
    assert rl.verify(tmp_path / "out").ok


def test_repairing_loose_files(tmp_path):
    source, out = tmp_path / "source", tmp_path / "out"
    flip(save(source / "train/a", numbered(range(3))), 14)
    save(source / "train/b", numbered([3]), zlib.compress)
    (source / "test").mkdir()
    (source / "test/a").write_bytes(gzip.compress(framed(numbered([4, 5])))[:-4])
    assert len(rl.verify(source).problems) == 2
    result = rl.repair(source, out)
    assert (result.kept, result.lost) == (5, None)
    assert (out / "train/a").read_bytes() == framed(numbered([1, 2]))
    assert zlib.decompress((out / "train/b").read_bytes()) == framed(numbered([3]))
    assert gzip.decompress((out / "test/a").read_bytes()) == framed(numbered([4, 5]))


def test_missing_loose_shards(tmp_path):
    source = save(tmp_path / "source" / "x-0-of-3", numbered([1])).parent
    (source / "x-1-of-3").symlink_to("nowhere")
    assert sorted(places(rl.verify(source))) == [(f"x-{n}-of-3", None, None) for n in (1, 2)]
    result = rl.repair(source, tmp_path / "out")
    assert (result.kept, len(result.damage), os.listdir(result.path)) == (1, 2, ["x-0-of-3"])


def test_repair_never_writes_over_or_into_anything(pets, tmp_path):
    loose = save(tmp_path / "loose" / "file", numbered([1]))
    (tmp_path / "link").symlink_to(pets)
    (tmp_path / "notes").write_text("These are not records.")
    before = contents(tmp_path), sorted(tmp_path.iterdir())
    for source, out, error in [
        (pets, pets, rl.UsageError),
        (pets, tmp_path / "link" / "inside", rl.UsageError),
        (loose.parent, loose.parent / "inside", rl.UsageError),
        (loose, loose.parent, rl.ExistsError),
        (loose, loose, rl.ExistsError),
        (loose, pets, rl.ExistsError),
        (tmp_path / "notes", tmp_path / "out", rl.DatasetError),
    ]:
        with pytest.raises(error):
            rl.repair(source, out)
    assert (contents(tmp_path), sorted(tmp_path.iterdir())) == before


@pytest.mark.parametrize("pattern", ["", "*.tfrecord*"])
def test_an_interrupted_repair_leaves_nothing(pets, tmp_path, pattern):
    def interrupt(count, size):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rl.repair(pets / pattern, tmp_path / "out", on_progress=interrupt)
    assert list(tmp_path.iterdir()) == [pets]
