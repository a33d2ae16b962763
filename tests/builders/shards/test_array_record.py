"""`file_format="array_record"`, judged by TFDS and Grain; and loose ArrayRecord files."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.cli import main
from support.building import Numbers, tree
from support.foreign import flip, ids
from support.values import plain

ARRAY_RECORD = {"file_format": "array_record"}
FEATURES = F.FeaturesDict({"id": "int64", "noise": F.Tensor(shape=(None,), dtype="float32")})
ROWS = [
    {"id": n, "noise": np.random.default_rng(n).random(20 * n, np.float32).tolist()}
    for n in range(30)
]


def write(path, rows=ROWS, **options):
    return rl.write(path, {"train": rows}, features=FEATURES, **ARRAY_RECORD | options)


@pytest.fixture
def path(tmp_path):
    write(tmp_path / "noise" / "1.0.0", num_shards=2)
    return tmp_path / "noise" / "1.0.0"


def shards(path):
    return sorted(path.glob("*.array_record*"))


def test_tfds_and_grain_read_it(path, caplog):
    import grain
    import tensorflow_datasets as tfds

    rl.write(path, {"train": ROWS[:2], "test": ROWS[:1]}, mode="append")
    rl.write(path, {"test": ROWS[5:7]}, mode="update")
    source = tfds.data_source("noise", data_dir=path.parents[1], download=False)
    assert plain(list(source["train"])) == ROWS + ROWS[:2]
    assert plain(list(source["test"])) == ROWS[5:7]
    records = grain.sources.ArrayRecordDataSource(list(map(str, shards(path))))
    assert list(grain.MapDataset.source(records)) == list(rl.load(path, "test+train").records())
    assert "group size" not in caplog.text


def test_every_reader_reads_it(path):
    dataset = rl.load(path)
    assert plain(list(dataset)) == ROWS and plain(dataset[17]) == ROWS[17]
    assert plain(next(iter(dataset.as_tf(30)))["noise"]) == [row["noise"] for row in ROWS]
    assert rl.verify(path).checked == ("counts", "checksums", "schema")
    [manifest] = (path / "recordloom-meta").iterdir()
    assert json.loads(manifest.read_text())["format"] == 1


def test_the_bytes_depend_only_on_the_examples(tmp_path):
    options = {"num_shards": 2, "shuffle": True, "name": "noise"}
    write(tmp_path / "a", **options)
    write(tmp_path / "b", pa.Table.from_pylist(ROWS), workers=2, **options)
    write(tmp_path / "c", file_format="tfrecord", **options)
    assert tree(tmp_path / "a") == tree(tmp_path / "b")
    assert list(rl.load(tmp_path / "a").records()) == list(rl.load(tmp_path / "c").records())


def test_builders_and_imports_write_it(tmp_path):
    rl.build(Numbers(), tmp_path / "built", **ARRAY_RECORD)
    assert shards(tmp_path / "built") and rl.verify(tmp_path / "built").ok
    with pytest.raises(rl.UsageError, match="written with file_format='array_record'"):
        rl.build(Numbers(), tmp_path / "built", file_format="tfrecord")
    (table := tmp_path / "a.csv").write_text("id\n4\n5\n")
    with pytest.raises(SystemExit, match="0"):
        main(["import", str(table), "--out", str(tmp_path / "a"), "--file-format", "array_record"])
    assert ids(rl.load(shards(tmp_path / "a"))) == [4, 5]


def test_an_overwrite_changes_the_format(path):
    rl.write(path, rl.load(path), mode="overwrite")
    assert not shards(path) and plain(list(rl.load(path))) == ROWS
    rl.write(path, rl.load(path), mode="overwrite", **ARRAY_RECORD)
    assert not list(path.rglob("*tfrecord*")) and plain(list(rl.load(path))) == ROWS


@pytest.mark.parametrize(
    "options, message",
    [
        ({"file_format": "parquet"}, "file_format must be one of"),
        ({"record": True}, "record must be one of"),
        ({"mode": "overwrite", "compression": "gzip"}, "leave out compression"),
        ({"mode": "append", "file_format": "tfrecord"}, "written with file_format='array_record'"),
    ],
)
def test_what_cannot_be_honoured_is_refused(path, options, message):
    before = tree(path.parent)
    with pytest.raises(rl.UsageError, match=message):
        write(path, **options)
    assert tree(path.parent) == before


def test_the_place_must_be_local():
    with pytest.raises(rl.UsageError, match="must be local"):
        write("memory://array-records")


@pytest.fixture
def loose(path, tmp_path):
    (tmp_path / "loose").mkdir()
    for name, shard in zip(["first", "second"], shards(path), strict=True):
        shutil.copy(shard, tmp_path / "loose" / name)
    return tmp_path / "loose"


def test_loose_files_open_whatever_their_names(loose, capsys):
    for place in (loose, loose / "*", sorted(loose.iterdir())):
        assert plain(list(rl.load(place))) == ROWS
    assert rl.verify(loose).ok
    with pytest.raises(SystemExit, match="0"):
        main(["info", str(loose), "--json"])
    facts = json.loads(capsys.readouterr().out)
    assert (facts["file_format"], facts["splits"]["train"]["examples"]) == ("array_record", 30)


def test_damage_is_found_and_repaired(path, loose, tmp_path):
    for source, file in [(path, shards(path)[1]), (loose, loose / "second")]:
        flip(file, 10_000)
        [problem] = rl.verify(source).problems
        kept = rl.load(rl.repair(source, tmp_path / f"fixed-{source.name}").path)
        assert ids(kept) == [n for n in range(30) if n != 15 + problem.record]
    assert len(shards(tmp_path / "fixed-1.0.0")) == 2 and rl.verify(tmp_path / "fixed-1.0.0").ok
    assert (tmp_path / "fixed-loose" / "first").read_bytes() == (loose / "first").read_bytes()
