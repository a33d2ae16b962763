"""Parquet, Arrow, pandas and Hugging Face, and the options that every source shares."""

import datetime
import hashlib
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile

import recordloom as rl
from recordloom import features as F
from support.importing import imported

MAP = pa.map_(pa.string(), pa.int8())
COLUMNS = {
    "uint64": (pa.array([2**64 - 1, None], pa.uint64()), 2**64 - 1),
    "float16": (pa.array(np.float16([0.5, 0]), mask=np.array([False, True])), 0.5),
    "date": (pa.array([datetime.date(1, 2, 3), None]), "0001-02-03"),
    "nanoseconds": (pa.array([-1, None], pa.timestamp("ns")), "1969-12-31T23:59:59.999999999"),
    "zoned": (pa.array([1, None], pa.timestamp("ms", "Asia/Tokyo")), "1970-01-01T00:00:00.001Z"),
    "time": (pa.array([datetime.time(1, 2, 3, 4), None]), "01:02:03.000004"),
    "duration": (pa.array([90, None], pa.duration("ms")), 90),
    "decimal": (pa.array([Decimal("12345678901234567890.10"), None]), "12345678901234567890.10"),
    "bytes": (pa.array([b"\xff\0", None], pa.binary(2)), b"\xff\0"),
    "dictionary": (pa.array(["a", None]).dictionary_encode(), "a"),
    "view": (pa.array(["a", None], pa.string_view()), "a"),
    "null": (pa.nulls(2), None),
    "map": (pa.array([[("k", None)], None], MAP), [{"key": "k", "value": None}]),
    "dates": (pa.array([[{"on": datetime.date(2024, 1, 31)}], None]), [{"on": "2024-01-31"}]),
}


@pytest.mark.parametrize("through_parquet", [False, True])
def test_every_arrow_type_is_exact(tmp_path, through_parquet):
    source = pa.table({name: array for name, (array, _) in COLUMNS.items()})
    if through_parquet:
        # Older versions of Arrow write no views to Parquet.
        source = source.drop_columns("view").append_column("view", source["view"].cast("string"))
        pq.write_table(source, source := tmp_path / "t.parquet", row_group_size=1)
    done = imported(source, tmp_path)
    assert done.rows() == [{n: value for n, (_, value) in COLUMNS.items()}, dict.fromkeys(COLUMNS)]
    assert "Asia/Tokyo" in done.features["zoned"].doc.desc


def test_slices_fixed_lists_and_tensors(tmp_path):
    tensors = np.arange(12, dtype=np.float32).reshape(3, 2, 2)
    table = pa.table(
        {
            "map": pa.array([[("a", 1)], [("b", 2)], []], MAP),
            "pair": pa.array([[1, 2], None, [5, 6]], pa.list_(pa.int8(), 2)),
            "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors),
        }
    )
    assert imported(table.slice(1), tmp_path).rows() == [
        {"map": [{"key": "b", "value": 2}], "pair": None, "tensor": tensors[1].tolist()},
        {"map": [], "pair": [5, 6], "tensor": tensors[2].tolist()},
    ]


def test_an_override_converts_on_request(tmp_path):
    table = pa.table(
        {"at": pa.array([5], pa.timestamp("s")), "price": [Decimal("1.10")], "id": [7]}
    )
    done = imported(table, tmp_path, types={"at": "int64", "price": "float64", "id": "text"})
    assert done.rows() == [{"at": 5, "price": 1.1, "id": "7"}]
    assert done.features["at"].doc.desc == "seconds since 1970-01-01"


def test_a_type_that_cannot_be_stored_is_named_and_can_be_skipped(tmp_path):
    table = pa.table({"a": [1], "span": pa.array([(1, 2, 3)], pa.month_day_nano_interval())})
    with pytest.raises(rl.SourceError, match=r"column 'span'.*skip"):
        imported(table, tmp_path)
    assert imported(table, tmp_path, types={"span": "skip"}).rows() == [{"a": 1}]


def test_a_folder_of_shards_with_other_columns_in_one_split(tmp_path):
    (folder := tmp_path / "data").mkdir()
    pq.write_table(pa.table({"x": pa.array([1], "int8"), "y": ["a"]}), folder / "train-0.parquet")
    pq.write_table(pa.table({"y": ["b"], "x": [300]}), folder / "train-1.parquet")
    pq.write_table(pa.table({"x": [3]}), folder / "test-0.parquet")
    done = imported(folder, tmp_path, label="y")
    assert done.rows() == [{"x": 1, "y": "a"}, {"x": 300, "y": "b"}]
    assert done.rows("test") == [{"x": 3, "y": None}]
    pq.write_table(pa.table({"x": ["3"]}), folder / "test-0.parquet")
    with pytest.raises(rl.SourceError, match=r"test-0.parquet, row 1, column 'x': expected int64"):
        imported(folder, tmp_path)
    (folder / "test-0.parquet").write_bytes(b"PAR1")
    with pytest.raises(rl.SourceError, match=r"test-0.parquet as Parquet"):
        imported(folder, tmp_path)


def test_a_stream_that_can_be_drawn_only_once(tmp_path):
    batches = [pa.record_batch({"x": [number, None]}) for number in range(3)]
    reader = pa.RecordBatchReader.from_batches(batches[0].schema, iter(batches))
    assert imported(reader, tmp_path).column("x") == [0, None, 1, None, 2, None]


def test_a_pandas_frame(tmp_path):
    columns = {
        "kg": [1.5, np.nan],
        "n": pd.array([2**62 + 1, None], "Int64"),
        "kind": pd.Categorical(["b", "a"]),
        "mixed": [1, "1"],
        "vector": [np.float32([1, 2]), np.float32([3])],
        "month": pd.PeriodIndex(["2024-01", None], freq="M"),
        7: [True, False],
    }
    frame = pd.DataFrame(columns, index=pd.Index(["p", "q"], name="id"))
    done = imported(frame, tmp_path, label="kind")
    assert [list(row.values()) for row in done.rows()] == [
        ["p", 1.5, 2**62 + 1, "b", "1", [1, 2], "2024-01", True],
        ["q", None, None, "a", '"1"', [3], None, False],
    ]
    moments = [datetime.date(2024, 1, 1), datetime.datetime(2024, 1, 1, 5)]
    with pytest.raises(rl.SourceError, match="mixes values of date and datetime"):
        imported(pd.DataFrame({"at": pd.Series(moments, dtype=object)}), tmp_path)


def test_hugging_face_labels_images_and_audio(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    import datasets

    pixels, samples = np.arange(18, dtype=np.uint8).reshape(2, 3, 3), np.int16([0, 16384, -8192])
    PIL.Image.fromarray(pixels).save(tmp_path / "p.png")
    soundfile.write(sound := io.BytesIO(), samples, 8000, format="WAV")
    columns = {
        "label": [1, -1],
        "tags": [[0, 1], []],
        "image": [str(tmp_path / "p.png"), None],
        "audio": [{"bytes": sound.getvalue(), "path": "s.wav"}] * 2,
        "grid": [[[1, 2]], [[3, 4]]],
    }
    features = {
        "label": datasets.ClassLabel(names=["no", "maybe", "yes"]),
        "tags": datasets.List(datasets.ClassLabel(names=["z", "a"])),
        "image": datasets.Image(),
        "audio": datasets.Audio(decode=False),
        "grid": datasets.Array2D((1, 2), "int32"),
    }
    train = datasets.Dataset.from_dict(columns).cast(datasets.Features(features))
    train.to_parquet(tmp_path / "t.parquet")
    both = datasets.DatasetDict(train=train, test=train.select([1]))
    for source in (train, tmp_path / "t.parquet", train.to_iterable_dataset(), both):
        done = imported(source, tmp_path)
        first, second = done.rows()
        assert done.features["label"].names == ["no", "maybe", "yes"]
        assert (first["label"], first["tags"], first["grid"]) == ("maybe", ["z", "a"], [[1, 2]])
        assert (second["label"], second["image"]) == (-1, None)
        np.testing.assert_array_equal(first["image"], pixels)
        assert first["audio"].tolist() == [0, 0.5, -0.25]
    assert done.column("label", "test") == [-1]


def test_hashed_splits_follow_the_documented_rule(tmp_path):
    table = pa.table({"user": [n % 50 for n in range(200)], "n": range(200)})
    done = imported(table, tmp_path, splits={"train": 80, "test": 20}, split_key="user")
    share = {user: hashlib.sha256(b"%d" % user).digest()[:8] for user in range(50)}
    tested = [n for n in range(200) if int.from_bytes(share[n % 50]) / 2**64 >= 0.8]
    assert done.column("n", "test") == tested != []
    assert done.column("n") == [n for n in range(200) if n not in tested]


def test_a_row_keeps_its_split_when_others_come_and_go(tmp_path):
    rows = [{"kind": "a", "ids": [n]} for n in range(60)]
    splits = {"train": 0.5, "test": 0.5}
    before = imported(pa.Table.from_pylist(rows[:40]), tmp_path, splits=splits).rows("test")
    moved = pa.Table.from_pylist(rows[::-1]).select(["ids", "kind"])
    after = imported(moved, tmp_path, splits=splits).rows("test")
    assert 10 < len(before) < 30
    assert [row for row in after if row["ids"][0] < 40] == before[::-1]


def test_a_column_names_the_splits(tmp_path):
    table = pa.table({"n": [1, 2, 3], "set": ["train", "test", "train"]})
    done = imported(table, tmp_path, split_column="set")
    assert (done.column("n"), done.column("n", "test")) == ([1, 3], [2])
    with pytest.raises(rl.SourceError, match="row 2, column 'set'"):
        imported(pa.table({"set": ["train", None]}), tmp_path, split_column="set")
    with pytest.raises(rl.UsageError, match="already has a split 'test'"):
        imported(table, tmp_path, split_column="set", splits={"train": 0.5, "test": 0.5})


def test_a_changed_source_is_never_answered_with_the_old_data(tmp_path):
    imported(pa.table({"x": [1]}), tmp_path)
    with pytest.raises(rl.ExistsError, match="overwrite"):
        rl.import_dataset(pa.table({"x": [2]}), tmp_path / "out")
    assert imported(pa.table({"x": [2]}), tmp_path).column("x") == [2]
    assert imported(pa.table({"x": [3]}), tmp_path, mode="append").column("x") == [2, 3]


def test_work_saved_by_a_failed_import_is_not_used_for_another_source(tmp_path):
    def tables(first, second):
        return {"train": pa.table({"x": [first]}), "test": pa.table({"x": [second]})}

    with pytest.raises(rl.ExampleError, match="test, row 1"):
        imported(tables(1, 300), tmp_path, types={"x": "int8"})
    assert imported(tables(2, 3), tmp_path, types={"x": "int8"}).column("x") == [2]


def test_shuffling_workers_and_dry_runs(tmp_path):
    table = pa.table({"x": range(50)})
    assert rl.import_dataset(table, tmp_path / "out", dry_run=True).features["x"] == F.Scalar(int)
    assert not (tmp_path / "out").exists()
    shuffled = imported(table, tmp_path, shuffle=True).column("x")
    assert shuffled != sorted(shuffled) == list(range(50))
    assert imported(table, tmp_path, shuffle=True, workers=2).column("x") == shuffled


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "KIND"}, "did you mean 'kind'"),
        ({"types": {"kind": "integer"}}, "the types are"),
        ({"splits": {"train": 0.8, "test": 0.3}}, "add up"),
        ({"split_key": "kind"}, "needs the share"),
        ({"splits": {"train": 1}, "split_key": "kinds"}, "did you mean 'kind'"),
        ({"missing": "NA"}, "must be a list"),
        ({"missing": ["NA"]}, "is for CSV files"),
        ({"encoding": "klingon"}, "no text encoding"),
    ],
)
def test_a_wrong_option_is_refused(tmp_path, options, message):
    with pytest.raises(rl.UsageError, match=message):
        imported(pa.table({"kind": ["a"]}), tmp_path, **options)
