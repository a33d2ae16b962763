"""Tables that can be read in two ways stop or warn, and name the option that settles it."""

import json

import pytest

import recordloom as rl
from recordloom.builders.importers.csv import reader
from recordloom.builders.importers.json import reader as json_files
from support.importing import imported


@pytest.fixture
def load(tmp_path):
    def load(name, text, **options):
        (tmp_path / name).write_bytes(text.encode())
        return imported(tmp_path / name, tmp_path, **options)

    return load


SENTENCES = ["Plain", '"It opens', "between", 'it closes"', "last"]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("t.tsv", "n\ttext", "{n}\t{text}"),
        ("t.tsv", "text\tn", "{text}\t{n}"),
        ("t.csv", "n,text,m", "{n},{text},{n}"),
        ("t.tsv", "text", "{text}"),
    ],
)
def test_a_stray_quote_that_joins_rows_is_named(load, monkeypatch, name, header, row, end):
    monkeypatch.setattr(reader, "BLOCK_CHARACTERS", 4)
    text = end.join([header, *(row.format(n=n, text=t) for n, t in enumerate(SENTENCES))])
    [warning] = load(name, text).warnings
    assert "line 3: the quote that starts '\"It opens" in warning
    assert "quotes=False" in warning
    done = load(name, text, quotes=False)
    assert (done.column("text"), done.warnings) == (SENTENCES, [])


def test_quotes_that_a_tsv_does_not_need_are_named(load):
    text = 'n\ttext\n1\tPlain\n2\t"Said aloud."\n'
    assert "line 3" in load("t.tsv", text).warnings[0]
    assert load("t.tsv", text, quotes=True).warnings == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.tsv", 'n\ttext\n1\t"two\nlines"\n2\t"say ""hi"""\n'),
        ("t.tsv", '"n"\t"text"\n1\t"a"\n2\t"b"\n'),
        ("t.csv", 'n,text\n1,"a"\n2,"b"\n'),
        ("t.csv", 'n,text\n1,"a\nb, c"\n2,"d, e"\n'),
    ],
)
def test_a_file_that_is_plainly_quoted_is_not_doubted(load, name, text):
    done = load(name, text)
    assert (done.column("n"), done.warnings) == ([1, 2], [])


def test_quotes_that_join_cells_name_the_option(load):
    with pytest.raises(rl.SourceError, match=r"line 3.*quotes=False"):
        load("t.tsv", 'a\tb\nx\ty\n"one\ttwo"\nx\ty\n')


@pytest.mark.parametrize(
    "names", [("take-0", "take-1"), ("LJ001-0001", "LJ002-0017"), ("dog.wav", "cat.flac")]
)
def test_a_first_row_that_is_like_the_others_is_no_header(load, names):
    text = "".join(f"{name}|Well, {name[:2]}|Hello\n" for name in names)
    with pytest.raises(rl.SourceError, match=r"line 1.*header_line=0"):
        load("metadata.csv", text, delimiter="|")
    done = load("metadata.csv", text, delimiter="|", header_line=0)
    assert done.column("column_1") == list(names)
    assert load("metadata.csv", text, delimiter="|", header_line=1).warnings == []


def test_a_name_that_is_also_a_value_is_doubted(load):
    assert "header_line=0" in load("t.tsv", "ham\tHi\nspam\tWin\nham\tBye\n").warnings[0]
    assert "header_line=0" in load("t.psv", "a|Hi, you|Hi, you\nb|Bye|Bye\n").warnings[0]
    assert load("t.tsv", "x1\tx2\n1\t2\nx1\tx2\n3\t4\n").warnings == []


DOCUMENT = {"version": "1", "data": [{"q": "a"}, {"q": "b"}]}


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(DOCUMENT),
        "\n" + json.dumps(DOCUMENT) + "\n\n",
        json.dumps(DOCUMENT, indent=2),
        json.dumps(DOCUMENT).replace("[", "[\n"),
    ],
    ids=range(4),
)
def test_one_object_is_described_and_its_field_imported(load, monkeypatch, text):
    monkeypatch.setattr(json_files, "_BLOCK_CHARACTERS", 8)
    with pytest.raises(rl.SourceError, match=r'one object.*field="data" to import the 2 there'):
        load("t.json", text)
    assert load("t.json", text, field="data").rows() == DOCUMENT["data"]


def test_a_field_may_be_nested_or_have_a_name_from_coco(load):
    text = json.dumps({"result": {"annotations": [{"q": "a"}]}})
    with pytest.raises(rl.SourceError, match='field="result/annotations"'):
        load("t.json", text)
    assert load("t.json", text, field="result/annotations").column("q") == ["a"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"rows": [{"q": 1}]}', 'is not there.*field="rows"'),
        ('{"data": 5}', "holds 5, which is no list"),
        ('{"data": []}', "is empty under 'data'"),
        ('{"data": [1]}', "item 1: expected an object"),
        ('[{"data": []}]', "not one object"),
        ('{"data": [{}]}\n{"data": [{}]}\n', "one value a line"),
    ],
)
def test_a_field_that_holds_no_rows_is_refused(load, text, message):
    with pytest.raises(rl.SourceError, match=message):
        load("t.json", text, field="data")


def test_one_object_that_may_be_one_example_still_is(load, tmp_path):
    assert "seem to name columns" in load("t.json", '{"a": [1, 2], "b": [3, 4]}').warnings[0]
    assert load("t.jsonl", json.dumps(DOCUMENT)).warnings == []
    for name in "xy":
        (tmp_path / f"each_{name}.json").write_text(json.dumps(DOCUMENT))
    done = imported(tmp_path / "each_*.json", tmp_path)
    assert (done.column("version"), len(done.warnings)) == (["1", "1"], 1)
