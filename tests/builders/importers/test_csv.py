import csv
import gzip
import io
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recordloom as rl
from recordloom import features as F
from recordloom.builders.importers.csv import reader
from support.importing import imported

CLEAN = "id,city,kg,seen\n1,Oslo,1.5,2024-01-31\n2,Lima,,2024-02-01\n3,Pune,2.25,2024-03-02\n"
ROWS = [
    {"id": 1, "city": "Oslo", "kg": 1.5, "seen": "2024-01-31"},
    {"id": 2, "city": "Lima", "kg": None, "seen": "2024-02-01"},
    {"id": 3, "city": "Pune", "kg": 2.25, "seen": "2024-03-02"},
]


@pytest.fixture
def load(tmp_path):
    def load(text, name="table.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return imported(tmp_path / name, tmp_path, **options)

    return load


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_CHARACTERS", 64)


def table(*cells, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("n", "x"), *enumerate(cells)])
    return text.getvalue()


def with_dates(*dates):
    text = CLEAN
    for row, date in zip(ROWS, dates, strict=True):
        text = text.replace(row["seen"], date)
    return text


SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "empty rows": CLEAN.replace("\n2", "\n\n  \n,,,\n2") + ",,,\n\n",
    "repeated header": CLEAN.replace("\n2", "\nid,city,kg,seen\n2"),
    "title": "Visits\n\n" + CLEAN,
    "padded title": "Visits,,,\nExported,2024-05-01,,\n,,,\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", ", "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "all quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "day first": with_dates("31/01/2024", "01/02/2024", "02/03/2024"),
    "month first": with_dates("1/31/2024", "2/1/2024", "3/2/2024"),
    "month names": with_dates("31 Jan 2024", '"February 1, 2024"', "2024/3/2"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_as_people_save_it_gives_the_same_rows(load, form):
    assert load(SAVED_AS[form]).rows() == ROWS


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["007", "12"], ["007", "12"]),
        (["+4712345678", "12"], ["+4712345678", "12"]),
        (["0x10", "12"], ["0x10", "12"]),
        (["9007199254740993", "-9223372036854775808"], [2**53 + 1, -(2**63)]),
        (["12345678901234567890123", "1"], ["12345678901234567890123", "1"]),
        (["9007199254740993", "0.5"], ["9007199254740993", "0.5"]),
        (["0.12345678901234567890", "1"], ["0.12345678901234567890", "1"]),
        (["1.000000000000000056e-01", "0.30000000000000004"], [0.1, 0.1 + 0.2]),
        (["1e999", "1"], ["1e999", "1"]),
        (["1e-999", "1"], ["1e-999", "1"]),
        (["1.9", "1.10"], ["1.9", "1.10"]),
        (["1.10", "2.25", "3"], [1.1, 2.25, 3.0]),
        (["TRUE", "false", ""], [True, False, None]),
        ([" 5 ", "n/a", " "], [5, None, None]),
        (["-inf", "1"], [float("-inf"), 1.0]),
        (["", ""], [None, None]),
        (["#1", "'a'", 'say "hi"', "a\r\nb", " c "], ["#1", "'a'", 'say "hi"', "a\r\nb", " c "]),
        (
            ["2024-01-31 09:05:00", "2024-01-31T09:05Z"],
            ["2024-01-31T09:05:00", "2024-01-31T09:05Z"],
        ),
        (["1/31/2024 12:05 AM +0100"], ["2024-01-31T00:05+01:00"]),
        (["2024-02-30", "31/01/2024"], ["2024-02-30", "2024-01-31"]),
        (["31/01/2024", "01/31/2024"], ["31/01/2024", "01/31/2024"]),
    ],
)
def test_no_value_changes(load, cells, values):
    found = load(table(*cells)).column("x")
    assert found == values
    assert list(map(type, found)) == list(map(type, values))


@pytest.mark.parametrize("usual", ["12", "1.5"])
@pytest.mark.parametrize("late", ["007", "+1", "0x1F", "unknown", "1" * 25, "1e999"])
def test_a_late_value_of_another_kind_keeps_the_column_as_text(load, small_blocks, usual, late):
    done = load(table(*[usual] * 40, late))
    assert done.column("x") == [usual] * 40 + [late]
    assert f"{late!r} (" in done.said
    assert "line 42" in done.said


def test_a_late_float_or_gap_widens_the_column(load):
    assert load(table(*["1"] * 900, "2.5", "")).column("x")[-3:] == [1.0, 2.5, None]


def test_na_is_missing_among_words_and_kept_among_country_codes(load):
    text = "kg,sex,country\n1,male,NO\nNA,NA,NA\n"
    done = load(text)
    assert done.rows()[1] == {"kg": None, "sex": None, "country": "NA"}
    assert len(done.warnings) == 2
    assert load(text, missing=["NA"]).rows()[1] == dict.fromkeys(["kg", "sex", "country"])
    assert load(text, missing=[]).rows()[1] == dict.fromkeys(["kg", "sex", "country"], "NA")
    assert load(text, types={"sex": str}).column("sex") == ["male", "NA"]
    assert load("kg,sex,none\n1,M,NA\nNA,NA,NA\n").rows()[1] == dict.fromkeys(["kg", "sex", "none"])
    assert load("kg,name\n1,Ann\n2,NA\n").column("name") == ["Ann", "NA"]


@pytest.mark.parametrize(
    ("text", "message", "options", "values"),
    [
        (
            table("01/02/2024"),
            "line 2.*'01/02/2024'.*date_order",
            {"date_order": "dmy"},
            ["2024-02-01"],
        ),
        (table("01/02/2024"), "line 2", {"date_order": "mdy"}, ["2024-01-02"]),
        (table("2", "1.234,5"), "line 3.*'1.234,5'.*decimal", {"decimal": ","}, [2, 1234.5]),
        (table("1,234"), "line 2.*'1,234'.*decimal", {"decimal": "."}, [1234]),
        (table("1.234", delimiter=";"), "line 2.*'1.234'.*decimal", {"decimal": ","}, [1234]),
        (table("1,2"), "line 2.*'1,2'.*types", {"types": {"x": "text"}}, ["1,2"]),
        ('n\tx\n1\t"Hi" he said\n', "line 2.*quotes=False", {"quotes": False}, ['"Hi" he said']),
        ("Visits\nby day\nn;x\n1;2\n3;4\n", 'line 3.*delimiter=";"', {"delimiter": ";"}, [2, 4]),
        ("x,2023,2024\n5,1,2\n", "line 1.*header_line", {"header_line": 1}, [5]),
        (table("é").encode("cp1252"), "not utf-8.*encoding", {"encoding": "cp1252"}, ["é"]),
        (table("é").encode("utf-16"), "not utf-8.*encoding", {"encoding": "utf-16"}, ["é"]),
    ],
)
def test_what_is_ambiguous_stops_until_an_option_settles_it(load, text, message, options, values):
    with pytest.raises(rl.SourceError, match=message):
        load(text)
    assert load(text, **options).column("x") == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3: expected 3 cells.*found 2"),
        ("a,b\n1,2\n3,4,5\n6,7,8\n9,1,2\n", "line 3: expected 2 cells.*found 3"),
        ('a,b\n1,"x\ny"\n\n2,z,z\n', "line 5: expected 2 cells"),
        ('a,b\n1,"open\n2,swallowed\n', "line 2: a quoted cell"),
        ('a,b\n1,"open\n2,swallowed\n3,"x"\n', "line 2: a quoted cell"),
        ("a,b\r\n" + "1,2\r\n" * 50 + "3\r\n", "line 52: expected 2 cells"),
        ("a;b\n1\n2\n3\n", "line 2: expected 2 cells divided by ';'"),
        ("", "is empty"),
        ("a,b\n", "no rows"),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(load, tmp_path, small_blocks, text, message):
    with pytest.raises(rl.SourceError, match=message):
        load(text)
    assert not (tmp_path / "out").exists()


def test_repeated_and_empty_names_lose_no_column(load):
    assert load(",a,a,a_2\n0,1,2,3\n").rows() == [{"column_1": 0, "a": 1, "a_3": 2, "a_2": 3}]


def test_a_file_with_no_header_keeps_its_first_row(load):
    assert load("1,a\n2,b\n", header_line=0).column("column_1") == [1, 2]


def test_a_title_that_may_be_the_header_is_named(load):
    text = "Values,\ntext,label\ngood,pos\n"
    assert "header_line=2" in load(text).warnings[0]
    assert load(text, header_line=2).rows() == [{"text": "good", "label": "pos"}]


def test_a_name_that_tells_the_delimiter_needs_no_sniffer(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    assert load("Visits\n" + CLEAN.replace(",", "\t"), name="t.tsv").rows() == ROWS
    assert load("text\na, b\nc, d\n", name="t.tsv").column("text") == ["a, b", "c, d"]
    with pytest.raises(rl.SourceError, match=r'line 1.*delimiter=","'):
        load(CLEAN, name="t.tsv")


def test_one_column_is_not_divided(load):
    assert load("text\na|b\nc\nd;e\nf\n").column("text") == ["a|b", "c", "d;e", "f"]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_an_empty_line_in_one_column_is_a_missing_value(load, small_blocks, end):
    text = end.join(["x", "1", *[""] * 70, "3", '""', "4", *[""] * 70])
    assert load(text).column("x") == [1, *[None] * 70, 3, None, 4]


def test_backslash_escapes(load):
    assert load('a,b\n"x \\" y",1\nz,2\n').column("a") == ['x " y', "z"]
    assert load('a,b\n"C:\\dir\\",1\nz,2\n').column("a") == ["C:\\dir\\", "z"]


def test_a_name_with_glob_characters_means_that_file(load, tmp_path):
    (tmp_path / "it's a1.csv").write_text("other\n9\n")
    assert load(CLEAN, name="it's a[1]*.csv").rows() == ROWS


def test_a_compressed_file(load):
    assert load(gzip.compress(CLEAN.encode()), name="table.csv.gz").rows() == ROWS
    with pytest.raises(rl.SourceError, match="cannot read"):
        load(gzip.compress(CLEAN.encode())[:-12], name="table.csv.gz")


def test_types_can_be_overridden(load):
    types = {"id": "uint8", "kg": F.Scalar("float32"), "seen": "skip"}
    done = load(CLEAN, types=types, label="city")
    assert done.features == F.FeaturesDict(
        {
            "id": "uint8",
            "city": F.ClassLabel(names=["Lima", "Oslo", "Pune"]),
            "kg": F.Scalar("float32", optional=True),
        }
    )
    assert done.column("city") == ["Oslo", "Lima", "Pune"]
    assert load(table("007", "12.0"), types={"x": int}).column("x") == [7, 12]
    with pytest.raises(rl.SourceError, match=r"line 3, column 'x': expected uint8, found '300'"):
        load(table("1", "300"), types={"x": "uint8"})
    with pytest.raises(rl.ExampleError, match=r"line 3.*feature 'x'"):
        load(table("1", "1e39"), types={"x": "float32"})


def test_labels_sort_as_numbers_and_name_lookalikes(load):
    assert load(table("10", "2", " 2", ""), label="x").features["x"].names == ["2", "10"]
    done = load(table("cafe\u0301", "café", "Café"), label="x")
    assert done.features["x"].names == ["Café", "café"]
    assert "look alike" in done.warnings[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [(table("1.5 kg", "2 kg"), "has a unit"), ("n,date\n1,45292\n", "count of days")],
)
def test_what_may_be_meant_otherwise_is_named(load, text, cause):
    assert cause in load(text).warnings[0]


@settings(max_examples=25)
@given(st.lists(st.text('a1.,;"\n\r é\ufeff', min_size=1), min_size=1, max_size=30))
def test_any_text_survives_any_cut_into_blocks(tmp_path_factory, cells):
    folder = tmp_path_factory.mktemp("csv")
    (folder / "t.csv").write_bytes(table(*cells).encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "BLOCK_CHARACTERS", 16)
        done = imported(folder / "t.csv", folder, delimiter=",", types={"x": "text"})
    assert done.column("x") == cells
