import json

import pytest

import recordloom as rl
from recordloom.builders.importers import json_files
from support.importing import imported


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(json_files, "_BLOCK_CHARACTERS", 8)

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
    ],
    ids=range(8),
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
