import json

import pyarrow.parquet as pq
import pytest

import recordloom as rl
from recordloom.sql.database import Database, QueryError
from recordloom.sql.query import matching


def chosen(dataset, where):
    return [index for _, _, indices in matching(dataset, where) for index in indices.tolist()]


@pytest.mark.parametrize(
    ("where", "holds"),
    [
        ("label = 'dog'", lambda n: n % 3 == 1),
        ("LABEL = 1 -- a dog", lambda n: n % 3 == 1),
        ("label = 'o''possum' OR label = 0", lambda n: n % 3 != 1),
        ("label IN ('cat', 'dog') AND NOT label < 1", lambda n: n % 3 == 1),
        ("label LIKE '%o%'", lambda n: n % 3),
        ("'dog' IN objects.label", lambda n: n % 4 > 1),
        ('list_contains("objects/label", 2)', lambda n: n % 4 == 3),
        ("'dog' = ANY(objects.label)", lambda n: n % 4 > 1),
        ("objects[-1].label = 'cat'", lambda n: n % 4 == 1),
        ("objects[-1]['label'] = 0", lambda n: n % 4 == 1),
        ("len([o FOR o IN objects IF o.label != 'cat']) = 2", lambda n: n % 4 == 3),
        ("list_max(objects.box.width) BETWEEN 0.39 AND 0.41", lambda n: n % 4),
        ("weight IS NULL", lambda n: n % 7 == 0),
        ("weight = 0.3", lambda n: n == 3),
        ("image.width = 41 AND sound.seconds > 0.2", lambda n: n % 2 and n % 5 == 4),
        ("index >= 58", lambda n: n >= 58),
    ],
)
def test_conditions(pets_with_media, where, holds):
    assert chosen(rl.load(pets_with_media, "train"), where) == list(filter(holds, range(60)))


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("lable = 1", "no feature 'lable' .did you mean 'label'"),
        ("label = 'dgo'", "no class 'dgo'"),
        ("'cta' IN objects.label", "no class 'cta'"),
        ("image.size > 1", "it has width, height"),
        ("objects.label = 1", "for a list, write"),
        ("weight", "true or false"),
        ("weight >", "syntax error"),
        (" ", "found nothing"),
        ("true\0 AND false", "NUL"),
        ("max(weight) > 1", "aggregates"),
        ("row_number() OVER () = 1", "sees one example"),
        ("true; SELECT 1", "no further clause"),
        ("true LIMIT 1", "no further clause"),
        ("true UNION SELECT 2", "no further clause"),
        ("EXISTS (FROM examples)", "cannot read FROM"),
        ("NOT " * 500 + "true", "depth"),
        ("true OR " * 2000 + "true", "10,000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_wrong_conditions(pets_with_media, where, message):
    with pytest.raises(QueryError, match=message):
        chosen(rl.load(pets_with_media, "train"), where)


def test_the_database_reaches_no_file_even_past_the_parser(tmp_path):
    (tmp_path / "secret.csv").write_text("a\n1\n")
    database = Database()
    for statement in (
        f"FROM read_csv('{tmp_path}/secret.csv')",
        f"COPY (SELECT 1) TO '{tmp_path}/out.csv'",
        "SET enable_external_access = true",
    ):
        with pytest.raises(QueryError, match=r"disabled|locked"):
            database.run(statement)
    assert [file.name for file in tmp_path.iterdir()] == ["secret.csv"]


def test_features_named_like_each_other_or_like_a_built_in(tmp_path):
    columns = {"a": [1, 2, 3], "A": [3, 2, 1], "index": [7, 8, 9], "order": [0, 1, 0]}
    rl.write(tmp_path, {"train": columns}, features=dict.fromkeys(columns, "int64"))
    dataset = rl.load(tmp_path)
    assert chosen(dataset, "a > A") == [2]
    assert chosen(dataset, 'index = 7 OR (_index = 1 AND "order" = 1)') == [0, 1]


def test_cat_and_export(run, pets_with_media, tmp_path):
    where = ["--where", "label = 'dog' AND index < 8", "--select", "weight"]
    out, _ = run("cat", pets_with_media, *where)
    assert [json.loads(line)["weight"] for line in out.splitlines()] == [0.1, 0.4, None, 0.1]
    assert len(run("cat", pets_with_media, *where, "-n", 2)[0].splitlines()) == 2
    run("export", pets_with_media, *where, "--to", "parquet", "--out", "out")
    counts = sorted(pq.read_metadata(file).num_rows for file in tmp_path.rglob("*.parquet"))
    assert counts == [1, 3]
    assert "no class" in run("cat", pets_with_media, "--where", "label = 'x'", code=2)[1]
    assert "--raw" in run("cat", pets_with_media, "--where", "true", "--raw", code=2)[1]
