from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.builders.engine.dataset_copy import blocks_to_copy
from recordloom.pipelines.dataset import internals


def pairs(dataset):
    return [(example["id"], example["v"]) for example in dataset]


@pytest.mark.parametrize("kind", ["dataset", "dict", "arrow", "pandas"])
def test_the_other_side_is_a_dataset_or_any_table(counted, dataset_of, kind):
    columns = {"id": [2, 0, 1, 9], "v": ["c.jpg", "a.jpg", "b.jpg", "z.jpg"]}
    other = {
        "dataset": lambda: dataset_of({"id": "int32", "v": F.Text()}, columns),
        "dict": lambda: columns,
        "arrow": lambda: pa.table(columns),
        "pandas": lambda: pa.table(columns).to_pandas(),
    }[kind]()
    assert pairs(counted(3).join(other, on="id")) == [(0, "a.jpg"), (1, "b.jpg"), (2, "c.jpg")]


def test_arrays_join_by_position_as_tensors(counted):
    vectors = np.arange(12, dtype=np.float16).reshape(3, 2, 2)
    labels = {"kind": F.ClassLabel(names=["a", "b"])}
    joined = counted(3).join({"v": vectors, "kind": ["b", "a", "b"]}, features=labels)
    batch = next(joined.batches(3))
    np.testing.assert_array_equal(batch["v"], vectors, strict=True)
    assert batch["kind"].tolist() == [1, 0, 1]
    with pytest.raises(rl.UsageError, match="found 2 and 3"):
        counted(2).join({"v": vectors})


def test_a_missing_key_is_an_error_unless_told_otherwise(counted):
    table = {"key": [2, 0, None], "v": [20, 0, 99]}
    on = {"id": "key"}
    with pytest.raises(rl.UsageError, match="example 1, with id=1"):
        counted(3).join(table, on)
    assert pairs(counted(3).join(table, on, missing="drop")) == [(0, 0), (2, 20)]
    optional = counted(3).join(table, on, missing="optional")
    assert pairs(optional) == [(0, 0), (1, None), (2, 20)]
    assert optional[1] == {"id": 1, "v": None}


@pytest.mark.parametrize(
    ("repeated", "expected"),
    [
        ("first", [(0, 1), (1, None), (2, 2)]),
        ("last", [(0, 4), (1, None), (2, 2)]),
        ("all", [(0, 1), (0, 3), (0, 4), (1, None), (2, 2)]),
    ],
)
def test_a_repeated_key_is_an_error_unless_told_otherwise(counted, repeated, expected):
    table = {"id": [0, 2, 0, 0], "v": [1, 2, 3, 4]}
    with pytest.raises(rl.UsageError, match="rows 0 and 2 both have id=0"):
        counted(3).join(table, on="id", missing="optional")
    assert pairs(counted(3).join(table, "id", missing="optional", repeated=repeated)) == expected


def test_missing_values_are_no_key(dataset_of):
    features = {"id": F.Scalar("int64", optional=True)}
    joined = dataset_of(features, [{}, {"id": 1}]).join(
        {"id": [None, None, 1], "v": [7, 8, 9]}, on="id", missing="optional"
    )
    assert pairs(joined) == [(None, None), (1, 9)]


def test_each_split_meets_its_own(dataset_of):
    left = dataset_of({"id": "int64"}, splits={"train": {"id": [0, 1]}, "test": {"id": [0]}})
    right = dataset_of({"v": "int64"}, splits={"test": {"v": [5]}, "train": {"v": [3, 4]}})
    joined = left.join(right)
    assert (pairs(joined["train"]), pairs(joined["test"])) == ([(0, 3), (1, 4)], [(0, 5)])
    with pytest.raises(rl.UsageError, match=r"split 'train'.*example 1"):
        left.join({"id": [0], "v": [1]}, on="id")


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        ({"id": [0]}, {}, "both sides of the join have 'id'"),
        ({"id": [0]}, {"on": "id"}, "no feature beside the key"),
        ({"id": ["0"], "v": [1]}, {"on": "id"}, "cannot be compared"),
        ({"ID": [0], "v": [1]}, {"on": "id"}, "other side.*no feature 'id'"),
        ({"v": [1]}, {"missing": "skip"}, "missing must be one of"),
        ({"v": [1]}, {"repeated": "all"}, "needs on="),
        ("labels.csv", {}, "a dataset, a table"),
    ],
)
def test_what_cannot_work_is_refused(counted, other, options, message):
    with pytest.raises(rl.Error, match=message):
        counted(1).join(other, **options)


def test_a_table_without_rows_has_no_partners(counted):
    table = pa.table({"id": pa.array([], "int64"), "v": pa.array([], "float32")})
    joined = counted(2).join(table, on="id", missing="optional")
    assert pairs(joined) == [(0, None), (1, None)]
    assert joined.features["v"].dtype == np.float32
    stream = pa.RecordBatchReader.from_batches(table.schema, [])
    assert len(counted(2).join(stream, on="id", missing="drop")) == 0


def test_damage_on_the_other_side_is_listed(counted):
    other = counted(3)
    shard = Path(other.files[0])
    shard.write_bytes(shard.read_bytes()[:-1] + b"!")
    with pytest.warns(rl.DataWarning):
        joined = counted(2).join(rl.load(other.path, on_damage="skip").select({"v": "id"}))
    assert pairs(joined) == [(0, 0), (1, 1)]
    assert len(joined.damage) == 1


@pytest.mark.parametrize("file_format", ["tfrecord", "array_record"])
@pytest.mark.parametrize("was_read", [False, True])
def test_a_side_that_was_updated_since_is_to_be_loaded_again(counted, file_format, was_read):
    other = counted(2, file_format=file_format)
    joined = counted(2).join(other.select({"v": "id"}))
    if was_read:
        assert pairs(joined) == [(0, 0), (1, 1)]
    rl.write(other.path, {"train": [{"id": 5}, {"id": 6}]}, mode="update")
    for dataset in joined, other:
        with pytest.raises(rl.DatasetError, match=r"load (it|the dataset) again"):
            list(dataset)


def test_large_partners_of_small_records_are_written_a_few_at_a_time(counted, dataset_of):
    large = dataset_of({"blob": "bytes"}, [{"blob": bytes(20 << 20)}])
    blocks = blocks_to_copy(*internals(counted(5).join(large[[0] * 5])))
    assert list(map(len, blocks)) == [1] * 5


@pytest.mark.parametrize("empty", [{}, {"inner": {}}])
def test_an_empty_dict_cannot_become_optional(counted, dataset_of, empty):
    other = dataset_of({"id": "int64", "extra": empty}, [{"id": 0, "extra": empty}])
    with pytest.raises(rl.SchemaError, match="'extra' is a dict without values"):
        counted(2).join(other, on="id", missing="optional")
    with pytest.raises(rl.SchemaError, match="'extra' is a dict without values"):
        rl.concat([counted(2), other], missing="optional")
    joined = counted(2).join(other, on="id", missing="drop")
    assert joined.to_arrow().to_pylist() == [{"id": 0, "extra": empty}]
    filled = dataset_of({"extra": {"v": "int64", **empty}}, [{"extra": {"v": 1, **empty}}])
    table = counted(2).join(filled, missing="optional").to_arrow()
    assert table["extra"].to_pylist() == [{"v": 1, **empty}, None]
