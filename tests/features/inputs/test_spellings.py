"""A nested value may be given in a dict or under its whole path, however it is declared."""

import numpy as np
import pyarrow as pa
import pytest

import recordloom as rl
from recordloom import features as F
from support.building import shard_bytes
from support.media import saved


def spellings(c, d, e):
    return [
        {"a/b/c": c, "a/b/d": d, "a/e": e},
        {"a": {"b": {"c": c, "d": d}, "e": e}},
        {"a": {"b/c": c, "b/d": d, "e": e}},
        {"a/b": {"c": c, "d": d}, "a/e": e},
        {"a": {"b": {"c": c}, "e": e}, "a/b/d": d},
        {"a/b/c": c, "a/b": {"d": d}, "a": {"e": e}},
    ]


SCHEMAS = spellings("int64", F.Text(optional=True), F.Sequence("int64"))
ROWS = list(zip(spellings(1, "x", [2]), spellings(3, None, []), strict=True))
FORMS = {
    "rows": lambda n: list(ROWS[n]),
    "generator": lambda n: iter(ROWS[n]),
    "mixed rows": lambda n: [ROWS[n][0], ROWS[n - 1][1]],
    "columns": lambda n: spellings([1, 3], ["x", None], [[2], []])[n],
    "columns of dicts": lambda n: {key: [row[key] for row in ROWS[n]] for key in ROWS[n][0]},
    "arrow": lambda n: pa.Table.from_pylist(list(ROWS[n])),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("declared", range(len(SCHEMAS)))
def test_every_spelling_gives_the_same_records(tmp_path, declared, form):
    expected = F.FeaturesDict(SCHEMAS[0]).encode_batch(list(ROWS[0])).to_pylist()
    splits = {f"s{n}": FORMS[form](n) for n in range(len(ROWS))}
    rl.write(tmp_path, splits, features=SCHEMAS[declared])
    assert list(rl.load(tmp_path, "all").records()) == expected * len(ROWS)


@pytest.mark.parametrize("schema", [{"a/b": "int64"}, {"a": {"b": "int64"}}])
@pytest.mark.parametrize(
    "source",
    [
        [{"a": {"b": 1}, "a/b": 1}],
        {"a": {"b": [1]}, "a/b": [1]},
        {"a": [{"b": 1}], "a/b": [1]},
        pa.Table.from_pylist([{"a/b": 1, "a": {"b": 1}}]),
    ],
)
def test_both_spellings_at_once_are_refused(tmp_path, schema, source):
    with pytest.raises(rl.ExampleError, match="example 0: 'a/b' is given twice"):
        rl.write(tmp_path, {"train": source}, features=schema)


def test_a_misspelt_key_is_still_refused():
    with pytest.raises(rl.ExampleError, match=r"unexpected key 'a/bb' \(did you mean 'a/b'"):
        F.FeaturesDict({"a/b": "int64"}).serialize_example({"a": {"bb": 1}})


def test_a_missing_dict_stands_for_its_optional_values():
    features = F.FeaturesDict({"id": "int64", "a/b": F.Scalar("int64", optional=True)})
    given = [{"id": 1, "a": None}, {"id": 2, "a": {"b": 3}}]
    expected = features.encode_batch([{"id": 1}, {"id": 2, "a/b": 3}])
    assert features.encode_batch(given) == expected
    assert features.encode_batch(pa.Table.from_pylist(given)) == expected


def test_lists_take_both_spellings():
    features = F.FeaturesDict({"objects": F.Sequence({"box/x": "int64"})})
    rows = [
        {"objects": [{"box/x": 1}, {"box": {"x": 2}}]},
        {"objects": {"box": {"x": [1, 2]}}},
        {"objects/box/x": [1, 2]},
    ]
    assert len(set(map(features.serialize_example, rows))) == 1
    assert features.serialize_example({"objects/box/x": []})


def png(shade):
    return saved(np.full((2, 2, 3), shade, np.uint8))


@pytest.mark.parametrize(
    ("schema", "example"),
    [
        ({"a/b": F.Image()}, lambda path: {"a": {"b": path}}),
        ({"a": {"b": F.Image()}}, lambda path: {"a/b": path}),
        ({"a": F.Sequence({"b/c": F.Image()})}, lambda path: {"a": {"b": {"c": [path]}}}),
    ],
)
def test_files_are_read_as_they_were_when_given(tmp_path, schema, example):
    def examples():
        for shade in range(5):
            (tmp_path / "frame.png").write_bytes(png(shade))
            yield example(tmp_path / "frame.png")

    rl.write(tmp_path / "out", {"train": examples()}, features=schema)
    records = rl.load(tmp_path / "out").records()
    assert [png(shade) in record for shade, record in enumerate(records)] == [True] * 5


def test_rows_of_loose_shards_fit_the_schema_that_made_them(tmp_path):
    features = {"image/encoded": F.Scalar(bytes), "image/class/label": "int64"}
    rows = [{"image/encoded": b"\xff%d" % n, "image/class/label": n} for n in range(3)]
    rl.write(tmp_path / "a", {"train": rows}, features=features)
    loose = rl.load(rl.load(tmp_path / "a").files)
    assert loose[2]["image"]["class"]["label"] == 2
    for name, source in {"rows": list(loose), "dataset": loose}.items():
        rl.write(tmp_path / name, {"train": source}, features=features)
        assert shard_bytes(tmp_path / name) == shard_bytes(tmp_path / "a")
