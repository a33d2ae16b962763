"""Datasets as Arrow tables and pandas frames, and written again from those."""

import duckdb
import numpy as np
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import recordloom as rl
from recordloom import features as F
from support.foreign import example, floats, ints, picture, save, sequence_example, strings
from support.schemas import schemas_with_cases

pytestmark = pytest.mark.filterwarnings("ignore::recordloom.DataWarning")

JPEG = picture(format="jpeg")[0]
FEATURES = F.FeaturesDict(
    {
        "id": F.Scalar("int64", optional=True),
        "score": F.Scalar("float16", optional=True),
        "label": F.ClassLabel(names=["cat", "dog"]),
        "image": F.Image(),
        "objects": F.Sequence(
            {"box": F.BBoxFeature(), "note": F.Text(optional=True)}, optional=True
        ),
    }
)
WIDE = {"x": F.Tensor(shape=(4096,), dtype="float32")}
OBJECTS = [{"box": [0, 0, 0.5, 1], "note": None}, {"box": [0, 0, 1, 1], "note": "é"}]
ROWS = [
    {"id": 2**62 + 1, "score": None, "label": 1, "image": JPEG, "objects": OBJECTS},
    {"id": None, "score": 0.5, "label": 0, "image": JPEG, "objects": []},
    {"id": 0, "score": np.inf, "label": -1, "image": JPEG, "objects": None},
]


def written(path, rows=ROWS, features=FEATURES, **options):
    rl.write(path, {"train": rows}, features=features, mode="overwrite", **options)
    return rl.load(path, "train")


def queried(ds):
    return duckdb.sql("from ds")


def assert_same_records(ds, table, folder, **options):
    copy = written(folder / "copy", table, ds.features, **options)
    assert list(copy.records()) == list(ds.records())


def test_nesting_and_missing_values_are_exact_and_media_stays_encoded(tmp_path):
    ds = written(tmp_path / "ds")
    assert ds.to_arrow().to_pylist() == ROWS
    assert pa.table(ds).to_pylist() == ROWS
    assert polars.DataFrame(ds).to_dicts() == ROWS
    assert pa.table(queried(ds)).to_pylist() == ROWS


def test_a_dataset_can_be_queried_twice_in_one_statement(tmp_path):
    ds = written(tmp_path / "ds")  # noqa: F841
    query = "select count(*), (select max(id) from ds) from (select unnest(objects) from ds)"
    assert duckdb.sql(query).fetchall() == [(2, 2**62 + 1)]


@pytest.mark.parametrize("media", [False, True])
@settings(max_examples=30, deadline=None, derandomize=True, phases=[Phase.generate])
@given(data=st.data())
def test_a_table_of_any_schema_gives_the_same_records(tmp_path_factory, media, data):
    features, cases = data.draw(schemas_with_cases(media))
    folder = tmp_path_factory.mktemp("tables")
    ds = written(folder / "ds", [row for row, _ in cases], features)
    table = ds.to_arrow()
    table.validate(full=True)
    assert ds[:0].to_arrow().schema == table.schema
    form = data.draw(st.sampled_from([pa.table, rl.Dataset.to_pandas, polars.DataFrame, queried]))
    assert_same_records(ds, form(ds), folder)


def test_pandas_keeps_large_integers_and_tells_nan_from_missing(tmp_path):
    features = {"id": FEATURES["id"], "x": F.Scalar("float64", optional=True), "n": "int8"}
    rows = [{"id": 2**62 + 1, "x": np.nan, "n": 1}, {"n": 2}]
    frame = (ds := written(tmp_path / "ds", rows, features)).to_pandas()
    assert frame["id"][0] == 2**62 + 1
    assert frame.isna().to_numpy().tolist() == [[False] * 3, [True, True, False]]
    assert frame["n"].dtype == np.int8
    assert_same_records(ds, frame, tmp_path)
    frame.loc[0, "n"] = 5
    assert frame["n"].tolist() == [5, 2]


@pytest.mark.parametrize(
    ("feature", "value", "expected"),
    [
        (F.Scalar("bfloat16"), 1.5, 1.5),
        (F.Scalar("uint64"), 2**64 - 1, 2**64 - 1),
        (F.Scalar("complex128"), 1 - 2j, {"real": 1, "imag": -2}),
        (F.Tensor(shape=(2, None), dtype=bool, encoding="zlib"), [[1], [0]], [[True], [False]]),
        (F.Tensor(shape=(0,), dtype="int8"), [], []),
        (F.Tensor(shape=(100_001,), dtype="int8"), [1] * 100_001, [1] * 100_001),
        (
            F.Tensor(shape=(None, None), dtype="int8"),
            np.zeros((0, 5)),
            {"data": [], "shape": [0, 5]},
        ),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_values_that_arrow_has_no_plain_type_for(tmp_path, feature, value, expected):
    ds = written(tmp_path / "ds", [{"x": value}], {"x": feature})
    assert pa.table(queried(ds)).to_pylist() == [{"x": expected}]
    assert_same_records(ds, ds.to_arrow(), tmp_path)
    assert_same_records(ds, ds.to_arrow().to_pylist(), tmp_path)


@pytest.mark.parametrize("shape", [[2, 2], [-1, -3], [3]])
def test_data_that_does_not_fill_its_shape_is_refused(tmp_path, shape):
    table = pa.Table.from_pylist([{"x": {"data": [1, 2, 3], "shape": shape}}])
    with pytest.raises(rl.ExampleError, match=r"example 0, feature 'x.*expected shape"):
        written(tmp_path / "ds", table, {"x": F.Tensor(shape=(None, None), dtype="int8")})


def test_a_picture_of_floats_and_texts_in_several_languages(tmp_path):
    features = {
        "depth": F.Image(shape=(None, None, 1), dtype="float32"),
        "depths": F.Video((None, 2, 2, 1), dtype="float32"),
        "texts": F.TranslationVariableLanguages(),
    }
    depth = np.full((2, 2, 1), 0.1, np.float32)
    rows = [{"depth": depth, "depths": [depth], "texts": {"fr": ["a", "b"], "en": "c"}}]
    ds = written(tmp_path / "ds", rows, features)
    assert_same_records(ds, ds.to_arrow(), tmp_path)


@F.register
class Cents(F.FeatureConnector):
    storage = F.Scalar("int64")
    dtype = np.dtype("float64")

    def encode_example(self, value):
        return round(value * 100)

    def decode_example_np(self, stored):
        return stored / 100


def test_a_users_connector_shows_what_it_stores_and_does_not_convert_that_again(tmp_path):
    features = {"price": Cents(optional=True), "parts": F.Sequence({"price": Cents()})}
    ds = written(
        tmp_path / "ds", [{"price": 1.5, "parts": [{"price": 2}]}, {"parts": []}], features
    )
    table = ds.to_arrow()
    assert table.to_pylist()[0] == {"price": 150, "parts": [{"price": 200}]}
    pq.write_table(table, tmp_path / "table.parquet")
    for form in table, ds.to_pandas(), pq.read_table(tmp_path / "table.parquet"):
        assert_same_records(ds, form, tmp_path)
    assert_same_records(ds, table.to_reader(1), tmp_path, skip_bad=1)
    frame = ds.to_pandas().astype({"parts": object})
    assert_same_records(ds, frame, tmp_path, skip_bad=1)
    replaced = table.set_column(0, "price", pa.array([3, None]))
    assert written(tmp_path / "new", replaced, features)[0]["price"] == 3


def test_an_example_that_is_a_list_of_dicts_gives_columns_of_lists(tmp_path):
    ds = written(tmp_path / "ds", [[{"a": 1}, {"a": 2}], []], F.Sequence({"a": "int64"}))
    assert ds.to_arrow().to_pydict() == {"a": [[1, 2], []]}
    assert_same_records(ds, ds.to_pandas(), tmp_path)


def test_foreign_files_and_sequence_examples(tmp_path):
    rows = [example({"id": ints(1), "tags": strings(b"a", b"b")}), example({"tags": strings()})]
    save(tmp_path / "a.tfrecord", rows)
    expected = [{"id": 1, "tags": ["a", "b"]}, {"id": None, "tags": []}]
    assert rl.load(tmp_path / "a.tfrecord").to_arrow().to_pylist() == expected
    steps = {"frames": [floats(1, 2), floats(3, 4)]}
    save(tmp_path / "b.tfrecord", [sequence_example({"id": ints(7)}, steps)])
    table = rl.load(tmp_path / "b.tfrecord").to_arrow()
    assert table.to_pylist() == [{"id": 7, "frames": [[1, 2], [3, 4]]}]


def test_text_that_is_not_utf8_is_refused_by_its_place(tmp_path):
    save(tmp_path / "a.tfrecord", [example({"x": strings(text)}) for text in (b"a", b"\xff")])
    with pytest.raises(rl.MismatchError, match=r"record 1.*feature 'x'.*Scalar\(bytes\)"):
        rl.load(tmp_path / "a.tfrecord", features={"x": F.Text()}).to_arrow()


def test_a_derived_dataset_gives_the_table_of_its_examples(tmp_path):
    ds = written(tmp_path / "ds")
    derived = (
        rl.concat([ds, ds[::-1]])
        .filter(lambda e: e["label"] >= 0, inputs=["label"])
        .map(lambda e: {"name": str(e["id"])}, features={"name": F.Text()}, inputs=["id"])
        .join({"label": ["cat", "dog"], "legs": [3, 4]}, on="label")
    )
    rows = [ROWS[at] for at in (0, 1, 1, 0)]
    expected = [row | {"name": str(row["id"]), "legs": 3 + row["label"]} for row in rows]
    assert derived.to_arrow().to_pylist() == expected
    assert derived.stats("legs")["legs"]["mean"] == 3.5
    assert len(rl.overlap(derived, ds, on=["image", "objects"])) == 4


def test_media_comes_many_rows_at_a_time(tmp_path):
    assert written(tmp_path / "ds", ROWS * 20).to_arrow()["image"].num_chunks == 1


def test_several_splits_are_named_in_a_column(tmp_path):
    splits = {"train": {"x": [1, 2]}, "test": {"x": [3]}}
    rl.write(tmp_path / "ds", splits, features={"x": "int64"})
    ds = rl.load(tmp_path / "ds")
    assert ds.to_arrow().to_pydict() == {"x": [1, 2, 3], "split": ["train", "train", "test"]}
    assert ds.to_pandas()["split"].tolist() == ["train", "train", "test"]
    assert ds["all"].to_arrow().column_names == ["x"]
    with pytest.raises(rl.UsageError, match="the column 'split', which is a feature here"):
        ds.select({"split": "x"}).to_arrow()


def test_the_stream_reads_a_file_only_when_it_gets_there(tmp_path):
    ds = written(tmp_path / "ds", {"x": np.zeros((800, 4096), np.float32)}, WIDE, num_shards=4)
    with open(ds.files[-1], "r+b") as file:
        file.seek(100)
        file.write(b"damage")
    reader = pa.RecordBatchReader.from_stream(ds)
    assert 0 < reader.read_next_batch().num_rows < 800
    with pytest.raises(pa.ArrowException, match="00003-of-00004, record 0"):
        reader.read_all()
    with pytest.raises(rl.DamageError):
        ds.to_arrow()


@pytest.mark.parametrize("method", ["to_arrow", "to_pandas"])
def test_a_table_is_refused_under_classes_in_another_order(tmp_path, method):
    def features(*names):
        return {"objects": F.Sequence({"label": F.ClassLabel(names=names)})}

    ds = written(tmp_path / "pets", [{"objects": {"label": ["dog"]}}], features("cat", "dog"))
    table = getattr(ds, method)()
    with pytest.raises(rl.SchemaError, match="'cat' is 0 in the source, and 1 here"):
        rl.write(tmp_path / "copy", {"train": table}, features=features("dog", "cat"))
    with pytest.raises(rl.UsageError, match=r"recordloom\.write"):
        rl.import_dataset(ds, tmp_path / "copy")
