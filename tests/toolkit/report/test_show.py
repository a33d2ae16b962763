import subprocess
import sys

import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.cli import main
from support.pages import of_class, parse, text


@pytest.fixture
def path(tmp_path):
    splits = {"train": {"n": range(9), "same": [1] * 9}, "test": {"n": [20], "same": [1]}}
    rl.write(tmp_path / "data", splits, features={"n": "int64", "same": "int64"})
    return tmp_path / "data"


def run(*words):
    with pytest.raises(SystemExit) as ending:
        main(["show", *map(str, words)])
    return ending.value.code


def test_the_command_writes_the_page_and_prints_findings(path, tmp_path, capsys):
    out = tmp_path / "new" / "page.html"
    assert run(path, "--out", out) == 0
    assert capsys.readouterr().out == f"constant: same: Always 1.\nWrote {out}.\n"
    assert out.read_text("utf-8") == rl.show(path).html


def test_the_commands_options(path, tmp_path, capsys):
    out = tmp_path / "page.html"
    assert run(path, "--out", out, "--split", "train", "--sample", 4, "--examples", 2) == 0
    assert capsys.readouterr().out.endswith(", from a sample.\n")
    rows = of_class(parse(out.read_text("utf-8")), "rows")[0].find("tbody")
    assert [text(row).split()[0] for row in rows] == ["train", "train"]


def test_the_command_never_writes_over_data(path, capsys):
    info = path / "dataset_info.json"
    before = info.read_bytes()
    assert run(path, "--out", info) == 2
    assert "ends in .html" in capsys.readouterr().err and info.read_bytes() == before


def test_a_wrong_path_leaves_an_earlier_page(tmp_path, capsys):
    (out := tmp_path / "page.html").write_text("earlier")
    assert run(tmp_path / "nothing", "--out", out) == 2
    assert "does not exist" in capsys.readouterr().err and out.read_text() == "earlier"


@pytest.mark.parametrize("options", [{"sample": 0}, {"examples": -1}, {"split": "test"}])
def test_wrong_options(path, options):
    with pytest.raises(rl.UsageError, match=next(iter(options))):
        rl.show(rl.load(path), **options)


def test_a_dataset_displays_as_its_report_does(path):
    cell, page = parse(rl.load(path)._repr_html_()), parse(rl.show(path).html)
    for name in ("finding", "rows", "feature", "schema"):
        assert list(map(text, of_class(cell, name))) == list(map(text, of_class(page, name))) != []
    assert not [element for element in cell.iter() if element.get("id")]


@pytest.mark.parametrize(
    ("feature", "row"),
    [
        (
            F.FeaturesDict({"a": {"b": F.Scalar(bool, optional=True)}}),
            "a/b Scalar bool () optional",
        ),
        (F.Sequence("int32", 3, doc="Counts"), "Sequence Sequence(Scalar) int32 (3,) Counts"),
        (F.Audio(sample_rate=8000), "Audio Audio int64 (None,) AudioSignal(freq=8000)"),
        (F.FeaturesDict({}), ""),
    ],
)
def test_features_display_as_a_table(feature, row):
    assert text(parse(feature._repr_html_()).find(".//tbody")) == row


def test_nothing_heavy_is_imported_before_it_is_needed(path):
    code = f"""
import sys, recordloom as rl
assert not {{"jinja2", "PIL"}} & set(sys.modules)
assert rl.show({str(path)!r}).html
assert not {{"tensorflow", "pandas"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
