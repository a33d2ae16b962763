import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recordloom as rl
from recordloom.builders.importers import assign_splits
from recordloom.builders.importers.json import reader
from support.importing import imported


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "_BLOCK_CHARACTERS", 8)

    def load(text, name="rows.jsonl", **options):
        (tmp_path / name).write_bytes(text.encode())
        return imported(tmp_path / name, tmp_path, **options)

    return load


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize(
    "values",
    [
        [None, 1, 2**63 - 1],
        [1, 2**64 - 1],
        [1, 0.1],
        ["007", "", None, "2024-01-31 10:00"],
        [[], None, [None, 1]],
        [[[], [[1.5]], None]],
        [None, {"a": None, "b": []}, {"a": True, "b": [{"c": "é"}, None]}],
    ],
)
def test_values_come_back(load, values):
    assert load(lines(*({"x": value} for value in values))).column("x") == values


@pytest.mark.parametrize(
    "values", [[1, 2, "1"], [True, 1], [[1], {"a": 1}], [2**70, 1], [2**53 + 1, 0.5]]
)
def test_values_that_no_type_holds_are_json_text(load, values):
    done = load(lines(*({"x": value} for value in values)))
    assert done.column("x") == list(map(json.dumps, values))
    assert done.features["x"].doc.desc == "JSON"
    assert "column 'x' holds each value as JSON text" in done.warnings[0]


def test_digits_past_a_float_are_kept(load):
    texts = ["0.5", "0.12345678901234567890123", "1e999"]
    assert load("".join(f'{{"x": {text}}}\n' for text in texts)).column("x") == texts


def test_late_keys_and_empty_objects(load):
    rows = load(lines({"a": 1, "e": {}}, {}, {"": 2})).rows()
    assert rows == [
        {"a": 1, "e": "{}", "column_3": None},
        {"a": None, "e": None, "column_3": None},
        {"a": None, "e": None, "column_3": 2},
    ]


@pytest.mark.parametrize(
    "text", ['\ufeff{"a": 1}\r\n\r\n  \n{"a": 2}', '{"a": 1}\r{"a": 2}', '[\n{"a": 1},\n{"a": 2}]']
)
@pytest.mark.parametrize("name", ["rows.json", "rows.JSONL"])
def test_forms_of_file(load, text, name):
    assert load(text, name).column("a") == [1, 2]


def test_types_reach_inside_lists(load):
    text = lines({"objects": [{"kind": "dog", "n": "7"}, {"kind": "cat", "n": "8"}]})
    done = load(text, types={"objects/kind": "label", "objects/n": "int8"})
    assert done.features["objects/kind"].names == ["cat", "dog"]
    assert done.column("objects") == [[{"kind": "dog", "n": 7}, {"kind": "cat", "n": 8}]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n\n{"a": 2,}\n', "line 3: this is not JSON"),
        ('{"a": 1}\n5\n', "line 2: expected an object"),
        ('{"a": 1, "a": 2}\n', "line 1: an object has the key 'a' twice"),
        ('{"a": "x"}\n{"a": "\\ud83d"}\n', "line 2.*half of a character"),
        ('{\n"a": 1\n}\n', "spans several lines"),
        ('{"a": ' + "[" * 40 + "]" * 40 + "}", "nested"),
        ('{"a": ' + "[" * 100_000 + "}", "nested"),
        ("\n", "is empty"),
        ("[]", "is empty"),
        ('{"a": "\\udc00"}', "line 1.*half of a character"),
        ("\n" * 20 + "[{},\n?]", "line 22: this is not JSON"),
    ],
    ids=range(11),
)
def test_a_malformed_file_is_refused_with_its_line(load, text, message):
    with pytest.raises(rl.SourceError, match=message):
        load(text)


def test_a_key_that_only_a_new_row_has_moves_no_other_row(tmp_path):
    rows, shares = [{"id": n} for n in range(40)], {"train": 0.5, "test": 0.5}
    chosen = []
    for extra in ([], [{"id": 40, "a": 1, "z": "x"}]):
        (tmp_path / "rows.jsonl").write_text(lines(*rows, *extra))
        done = imported(tmp_path / "rows.jsonl", tmp_path, splits=shares)
        chosen.append(set(done.column("id", "test")) - {40})
    assert chosen[0] == chosen[1]
    assert 10 < len(chosen[0]) < 30


def _columns_of(values):
    return st.just(st.lists(st.none() | values, max_size=3)) | st.just(
        st.fixed_dictionaries({}, optional={"a": values, "b": st.none()})
    )


_SCALARS = [st.booleans(), st.integers(-(2**63), 2**63 - 1), st.floats(), st.text(), st.none()]


@settings(max_examples=150)
@given(
    st.recursive(st.sampled_from(_SCALARS), lambda kinds: kinds.flatmap(_columns_of)).flatmap(
        lambda values: st.lists(st.none() | values, min_size=1, max_size=5)
    )
)
def test_arrow_reads_lines_as_python_reads_an_array(tmp_path_factory, values):
    folder, rows, found = tmp_path_factory.mktemp("json"), [{"x": x} for x in values], []
    for path, text in {
        folder / "a.jsonl": lines(*rows),
        folder / "a.json": json.dumps(rows),
    }.items():
        path.write_text(text)
        (read,) = reader.JsonImporter({"train": [path]}).read(path)
        found.append((read.table.schema, repr(read.table.to_pylist())))
    assert found[0] == found[1]


def test_lines_are_checked_and_hashed_once_for_all_splits(load, monkeypatch):
    parsed, hashed, parse, draw = [], [], reader.parse_json, assign_splits.shares_of
    monkeypatch.setattr(reader, "parse_json", lambda *a: parsed.append(a) or parse(*a))
    monkeypatch.setattr(assign_splits, "shares_of", lambda k, s: hashed.extend(k) or draw(k, s))
    shares = {"train": 50, "val": 25, "test": 25}
    done = load(lines(*({"id": n} for n in range(30))), splits=shares, split_key="id")
    assert (len(parsed), len(hashed)) == (30, 30)
    expected = draw([b"%d" % n for n in range(30)], shares)
    for share, split in enumerate(shares):
        assert done.column("id", split) == [n for n in range(30) if expected[n] == share]


def test_rows_that_come_after_the_hashing_are_refused(tmp_path):
    (path := tmp_path / "rows.jsonl").write_text(lines({"id": 1}))
    importer = reader.JsonImporter({"train": [path]}, splits={"train": 0.5, "test": 0.5})
    assert list(importer.features) == ["id"]
    path.write_text(lines({"id": 1}, {"id": 2}))
    with pytest.raises(rl.SourceError, match="line 2 on, the source has changed"):
        rl.import_dataset(importer, tmp_path / "out")
