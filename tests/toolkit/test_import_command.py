import shlex

import PIL.Image
import pytest

import recordloom as rl
from recordloom.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(words):
        with pytest.raises(SystemExit) as ending:
            main(["import", *shlex.split(words)])
        return ending.value.code, *capsys.readouterr()

    return run


def test_it_prints_the_schema_and_refuses_to_replace(run, tmp_path):
    PIL.Image.new("RGB", (2, 2)).save(tmp_path / "a.png")
    (tmp_path / "t.csv").write_text(
        "photo,kind,n\n" + "".join(f"a.png,cat,{n}\n" for n in range(20))
    )
    command = "t.csv --out d --image photo --label kind --type n=int8 --split train=50,test=50"
    code, out, err = run(command)
    assert (code, err) == (0, "")
    assert "'kind': ClassLabel(names=['cat'])" in out
    assert "'n': Scalar('int8')" in out
    assert 0 < len(rl.load("d", split="test")) == 20 - len(rl.load("d", split="train")) < 20
    code, _, err = run(command)
    assert (code, "--overwrite" in err) == (2, True)


def test_the_fix_in_a_message_can_be_typed_as_it_stands(run, tmp_path):
    (tmp_path / "t.csv").write_text("n;net kg\n1;1,5\n")
    code, _, err = run("t.csv --out d")
    assert (code, err.count("\n")) == (1, 1)
    for fix, value in {"--decimal ,": 1.5, "--type 'net kg=text'": "1,5"}.items():
        assert fix in err
        assert run(f"t.csv --out d --overwrite {fix}")[0] == 0
        assert rl.load("d")[0]["net kg"] == value


def test_files_are_put_in_splits_by_name(run, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.jsonl").write_text(f'{{"x": "{name}"}}')
    assert run("train=a.jsonl held=b.jsonl --out d")[0] == 0
    assert list(rl.load("d", split="held")) == [{"x": "b"}]


@pytest.mark.parametrize(
    ("words", "cause"),
    [("t.xlsx --out d", "--format csv"), ("no.csv --out d", "no file"), ("t.xlsx", "--out")],
)
def test_a_wrong_argument(run, tmp_path, words, cause):
    (tmp_path / "t.xlsx").touch()
    code, _, err = run(words)
    assert (code, cause in err) == (2, True)
