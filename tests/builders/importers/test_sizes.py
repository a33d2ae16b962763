"""Wide sources, many splits, and rows of very different sizes."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recordloom as rl
from recordloom.builders.importers import parquet, table_batches
from recordloom.builders.importers.csv import reader
from recordloom.builders.importers.detect_format import importer_for
from recordloom.builders.importers.folders import importer as folders
from support.capped import run_capped
from support.importing import imported


def test_sources_that_are_too_wide_are_refused_at_once(tmp_path):
    names = [f"c{n}" for n in range(150_000)]
    (tmp_path / "t.csv").write_text(",".join(names) + "\n" + ("0," * 149_999 + "0\n") * 20)
    (tmp_path / "t.jsonl").write_text(json.dumps(dict.fromkeys(names, 0)))
    pq.ParquetWriter(tmp_path / "t.parquet", pa.schema((n, pa.int8()) for n in names)).close()
    code = f"""
        for path in {list(map(str, tmp_path.iterdir()))}:
            try:
                rl.import_dataset(path, path + ".out")
            except rl.LimitError as error:
                print(error)
    """
    outcome = run_capped(code, megabytes=3000, cpu_seconds=15)
    assert outcome.output.count("150,000 columns") == 3, outcome.message


def test_a_wide_table_is_imported(tmp_path):
    rows = [[f"p{n}" for n in range(784)], *([str(n)] * 784 for n in range(20))]
    (tmp_path / "t.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
    code = f"rl.import_dataset({str(tmp_path / 't.tsv')!r}, {str(tmp_path / 'out')!r})"
    assert run_capped(code, megabytes=3000, cpu_seconds=15).error is None
    assert rl.load(tmp_path / "out")[19]["p783"] == 19


def largest_batch(source):
    importer = importer_for(source)
    [parts] = importer.parts().values()
    tables = [pa.table(rows.table) for part in parts for rows in importer.read(part)]
    sizes = [sum(len(text) for text in table["text"].to_pylist()) for table in tables]
    return sum(map(len, tables)), max(sizes)


@pytest.mark.parametrize("form", ["table", "categories", "parquet"])
def test_a_batch_follows_its_own_rows(tmp_path, monkeypatch, form):
    monkeypatch.setattr(table_batches, "BATCH_BYTES", 100_000)
    texts = pa.array(["a"] * 50_000 + ["b" * 1000] * 3000)
    source = pa.table({"text": texts.dictionary_encode() if form == "categories" else texts})
    if form == "parquet":
        pq.write_table(source, source := tmp_path / "t.parquet")
    count, size = largest_batch(source)
    assert (count, size <= 200_000) == (53_000, True)


@pytest.mark.parametrize(
    ("texts", "options", "most_rows"),
    [
        (["a", "bc"] * 10_000, {}, 20_000),
        (["a", "bc"] * 10_000, {"use_dictionary": False}, 20_000),
        (["a"] * 19_000 + ["b" * 100_000] * 1000, {}, 83),
        ([None] * 19_000 + ["b" * 100_000] * 1000, {}, 128),
        (["a"] * 19_000 + ["b" * 1000] * 1000, {"use_dictionary": False}, 128),
        (
            ["b" * 1000] * 20_000,
            {"use_dictionary": False, "column_encoding": {"a.text": "DELTA_BYTE_ARRAY"}},
            128,
        ),
    ],
    ids=["repeated", "plain", "long repeats", "after gaps", "much text", "shared prefixes"],
)
def test_parquet_text_is_read_in_large_steps_only_where_it_is_known_to_be_small(
    tmp_path, monkeypatch, texts, options, most_rows
):
    monkeypatch.setattr(parquet, "_MOST_TEXT_BYTES", 500_000)
    table = pa.table({"n": range(len(texts)), "a.text": texts})
    pq.write_table(table, path := tmp_path / "t.parquet", **options)
    counts = [len(batch) for batch in parquet._batches(pq.ParquetFile(path), path)]
    assert sum(counts) == len(texts)
    assert most_rows // 2 < max(counts) <= most_rows


def test_large_text_files_are_read_a_few_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "BATCH_BYTES", 1500)
    for number in range(9):
        (tmp_path / f"{number}.txt").write_text("a" * 1000)
    assert largest_batch(tmp_path) == (9, 2000)
    (tmp_path / "metadata.csv").write_text("file,n\n" + "".join(f"{n}.txt,{n}\n" for n in range(9)))
    assert largest_batch(tmp_path) == (9, 2000)
    assert imported(tmp_path, tmp_path).column("n") == list(range(9))


def test_the_source_is_not_read_again_for_each_of_many_splits(tmp_path, monkeypatch):
    reads, read = [], reader.CsvImporter.read
    monkeypatch.setattr(reader, "BLOCK_CHARACTERS", 256)
    monkeypatch.setattr(reader.CsvImporter, "read", lambda *a: reads.append(a) or read(*a))
    text = "n\tpart\n" + "".join(f"{n}\t{f's{n % 12}' if n % 24 else 'train'}\n" for n in range(96))
    (source := tmp_path / "t.tsv").write_text(text)
    done = imported(source, tmp_path, split_column="part", splits={"a": 0.5, "b": 0.5})
    assert len(reads) == 2
    assert done.column("n", "s5") == list(range(5, 96, 12))
    assert sorted(done.column("n", "a") + done.column("n", "b")) == [0, 24, 48, 72]
    source.write_text(text + "1e39\ts7\n")
    with pytest.raises(rl.ExampleError, match="line 98"):
        imported(source, tmp_path, split_column="part", types={"n": "float32"})


@pytest.mark.parametrize("count", [2, 9])
def test_views_of_text_are_divided_into_splits(tmp_path, count):
    names = [f"s{n % count}" for n in range(18)]
    columns = {"s": pa.array(names, pa.string_view())}
    columns["inner"] = pa.array([[name] for name in names], pa.large_list(pa.string_view()))
    done = imported(pa.table(columns), tmp_path, split_column="s")
    assert done.column("inner", "s1") == [["s1"]] * (18 // count)
