"""No option of an import is ignored."""

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recordloom as rl
from support.importing import imported


@pytest.fixture
def sources(tmp_path):
    (tmp_path / "t.tsv").write_text('a\tb\n1\t"x\n')
    (tmp_path / "t.jsonl").write_text('{"a": 1}\n')
    pq.write_table(table := pa.table({"a": [1]}), tmp_path / "t.parquet")
    (tmp_path / "t.folder").mkdir()
    PIL.Image.new("RGB", (1, 1)).save(tmp_path / "t.folder/a.png")
    return {path.suffix[1:]: path for path in tmp_path.iterdir()} | {"table": table}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, "no") for name in ("quotes", "shuffle", "dry_run", "mode", "compression")),
        *((name, 5) for name in ("label", "split_column", "encoding", "delimiter", "field")),
        *((name, 5) for name in ("media_root", "missing", "types", "splits", "format", "decimal")),
        ("label", ["a"]),
        ("types", {0: "text"}),
        ("missing", iter(["NA"])),
        ("header_line", "1"),
        ("workers", 0),
    ],
)
def test_a_wrong_value_is_refused_before_the_source_is_read(sources, tmp_path, name, value):
    with pytest.raises(rl.Error, match=name):
        rl.import_dataset(sources["tsv"], tmp_path / "out", **{name: value})


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        *((kind, "field", "data") for kind in ("tsv", "parquet", "table", "folder")),
        ("jsonl", "quotes", False),
        ("folder", "header_line", 0),
    ],
)
def test_an_option_that_the_source_has_no_use_for(sources, tmp_path, kind, name, value):
    with pytest.raises(rl.UsageError, match=f"{name}=.* is for"):
        rl.import_dataset(sources[kind], tmp_path / "out", **{name: value})


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        *((kind, "encoding", "cp1252") for kind in ("parquet", "table", "folder")),
        *((kind, "media_root", ".") for kind in ("jsonl", "table", "folder")),
        *((kind, "media_root", "no/such/folder") for kind in ("jsonl", "folder")),
        ("table", "format", "csv"),
    ],
)
def test_a_harmless_option_with_no_use_is_a_warning(sources, tmp_path, kind, name, value):
    with pytest.warns(rl.DataWarning, match=f"{name}=.* is (for|not a folder)"):
        result = rl.import_dataset(sources[kind], tmp_path / "out", **{name: value})
    plain = rl.import_dataset(sources[kind], tmp_path / "plain/out")
    assert result.info.splits == plain.info.splits


def test_a_media_root_that_is_no_folder(sources, tmp_path):
    def run(path, out):
        with pytest.warns(rl.DataWarning, match="nowhere.* is not a folder"):
            options = {"types": {"photo": "image"}, "media_root": tmp_path / "nowhere"}
            rl.import_dataset(pa.table({"photo": [path]}), tmp_path / out, **options)

    run(str(sources["folder"] / "a.png"), "absolute")
    assert rl.load(tmp_path / "absolute")[0]["photo"].shape == (1, 1, 3)
    with pytest.raises(rl.SourceError, match="media_root"):
        run("a.png", "relative")


def test_flags_may_be_numbers(sources, tmp_path):
    done = imported(sources["tsv"], tmp_path, quotes=0, shuffle=np.True_, dry_run=None)
    assert done.column("b") == ['"x']
