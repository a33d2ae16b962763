import shlex

import PIL.Image
import pytest

import recordloom as rl


@pytest.fixture
def run_import(run):
    return lambda words, code=0: run("import", *shlex.split(words), code=code)


def test_it_prints_the_schema_and_refuses_to_replace(run_import, tmp_path):
    PIL.Image.new("RGB", (2, 2)).save(tmp_path / "a.png")
    (tmp_path / "t.csv").write_text(
        "photo,kind,n=\n" + "".join(f"a.png,cat,{n}\n" for n in range(20))
    )
    command = "t.csv --out d --image photo --label kind --type n==int8 --split train=50,test=50"
    out, err = run_import(command)
    assert err == ""
    assert "'kind': ClassLabel(names=['cat'])" in out
    assert "'n=': Scalar('int8')" in out
    assert 0 < len(rl.load("d", split="test")) == 20 - len(rl.load("d", split="train")) < 20
    assert "--overwrite" in run_import(command, code=2)[1]


def test_the_fix_in_a_message_can_be_typed_as_it_stands(run_import, tmp_path):
    (tmp_path / "t.csv").write_text("n;net kg\n1;1,5\n")
    _, err = run_import("t.csv --out d", code=1)
    assert err.count("\n") == 1
    for fix, value in {"--decimal ,": 1.5, "--type 'net kg=text'": "1,5"}.items():
        assert fix in err
        run_import(f"t.csv --out d --overwrite {fix}")
        assert rl.load("d")[0]["net kg"] == value


def test_files_and_patterns_are_put_in_splits_by_name(run_import, tmp_path):
    (tmp_path / "year=1").mkdir()
    for name in ("a", "b2", "b1", "year=1/c"):
        (tmp_path / f"{name}.jsonl").write_text(f'{{"x": "{name}"}}')
    run_import("train=a.jsonl held=b*.jsonl --out d")
    assert list(rl.load("d", split="held")) == [{"x": "b1"}, {"x": "b2"}]
    run_import("year=1/c.jsonl ./year=*/*.jsonl --out e")
    assert list(rl.load("e")) == [{"x": "year=1/c"}] * 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("t.xlsx --out d", "--format csv"),
        ("no*.csv --out d", "no file"),
        ("'' --out d", "empty"),
        ("t.csv", "--out"),
        ("t.csv --out ''", "the path is empty"),
        ("test=t.csv t.csv --out d", "as in train=t.csv"),
        ("t.csv --out d --split a=50,a=50,b=50", "'a' is given twice"),
        ("t.csv --out d --label x --type x=text", "give --label x or --type x=text, not both"),
        ("t.csv --out d --overwrite --append", "not both"),
        ("t.csv --out d --shard-size 0", "--shard-size"),
        ("t.csv --out d --shard-size 1MB --num-shards 2", "--num-shards or --shard-size"),
    ],
)
def test_a_wrong_argument(run_import, tmp_path, words, cause):
    (tmp_path / "t.xlsx").touch()
    (tmp_path / "t.csv").write_text("x\na\n")
    assert cause in run_import(words, code=2)[1]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["t.csv", "t.xlsx"]


def test_the_rows_of_one_json_object(run_import, tmp_path):
    (tmp_path / "t.json").write_text('{"version": "1", "data": [{"q": "a"}, {"q": "b"}]}')
    assert "--field data" in run_import("t.json --out d", code=1)[1]
    run_import("t.json --out d --field data")
    assert [row["q"] for row in rl.load("d")] == ["a", "b"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--image a --audio a", "two types"),
        ("--image a --type a=text", "two types"),
        ("--append", "--out DIR"),
        ("--field data", "--field data is for JSON"),
    ],
)
def test_flags_that_cannot_be_honoured(run_import, tmp_path, flags, message):
    (tmp_path / "t.tsv").write_text("a\n1\n")
    assert message in run_import(f"t.tsv --dry-run {flags}", code=2)[1]
