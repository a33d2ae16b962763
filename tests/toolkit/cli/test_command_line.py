import base64
import json
import os
import subprocess
import sys

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.cli import recordloom
from recordloom.pipelines.parsers import inference_sample
from recordloom.records.core import CODEC
from support.foreign import (
    KINDLESS,
    flip,
    floats,
    ids,
    ints,
    numbered,
    picture,
    save,
    sequence_example,
    strings,
)
from support.media import recorded
from support.values import plain

AWKWARD = "a'\"\\\n\x1b[2J\x9b\u202e); import os #"
FEATURES = F.FeaturesDict(
    {
        "id": F.Scalar("int64", doc=AWKWARD, element=F.elements.LabelsType()),
        "image": F.Image(shape=(None, None, 3)),
        "speech": F.Sequence(F.Audio(dtype="float32", sample_rate=8000)),
        "objects": F.Sequence({"box": F.BBoxFeature(), "label": F.ClassLabel(names=["a", "b"])}),
        "frames": F.Tensor(shape=(None, 2), dtype="float32"),
        "exact": F.Scalar("float64"),
        "maybe": F.Sequence("int64", optional=True),
        AWKWARD: F.Text(optional=True),
    }
)
EXAMPLE = {
    "id": 1,
    "image": picture()[0],
    "speech": [np.zeros(3, np.float32)],
    "objects": [{"box": [0, 0, 0.5, 1], "label": "b"}],
    "frames": [[0.1, np.nan], [np.inf, -np.inf]],
    "exact": 1700000000.123,
    "maybe": None,
    AWKWARD: AWKWARD,
}
BUILDER = """
import recordloom as rl

class Numbers(rl.Builder):
    version = "1.0.0"
    features = rl.features.FeaturesDict({"id": "int64"})

    def splits(self):
        return {"train": [1, 2]}

    def examples(self, item):
        yield item, {"id": VALUE}
"""


@pytest.fixture
def pets(tmp_path):
    splits = {"train": [EXAMPLE] * 3, "test": [EXAMPLE | {"id": 2}]}
    rl.write(tmp_path / "pets", splits, features=FEATURES, description=AWKWARD)
    return tmp_path / "pets"


def lines_of(out):
    return [json.loads(line, parse_constant=pytest.fail) for line in out.splitlines()]


def executed(source):
    exec(source, namespace := {})
    return namespace


def test_help_and_version(run):
    assert run("--version")[0] == f"recordloom {rl.__version__} ({CODEC})\n"
    assert "Commands:" in run(code=2)[1]
    for name in recordloom.commands:
        assert f"Examples:\n    recordloom {name} " in run(name, "--help")[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["info", "gone\x1b"], r"gone\x1b does not exist"),
        (["infos"], "No such command"),
        (["cat", "file", "--limit", "kyes=1"], "the limits are"),
        (["cat", "file", "--limit", "keys=0"], "positive"),
        (["cat", "file", "--limit", "keys=" + "9" * 400], "positive"),
        (["cat", "file", "--split", "tarin"], "did you mean 'train'"),
        (["cat", "file", "--select", "idd"], "did you mean 'id'"),
        (["verify", "file", "--storage-options", "[1]"], "JSON object"),
        (["repair", "file", "--out", "."], "is not empty"),
        (["repair", "file", "--out", ""], "the path is empty"),
        (["build", "x.py"], "no file x.py"),
    ],
)
def test_a_wrong_command_is_one_line(run, tmp_path, arguments, message):
    save(tmp_path / "file", numbered([1]))
    out, err = run(*arguments, code=2)
    assert (out, err.count("\n"), err[:7]) == ("", 1, "error: ")
    assert message in err


def test_a_missing_extra_is_named(run, monkeypatch):
    import fsspec.core

    def refuse(*_, **__):
        raise ImportError("no s3fs")

    monkeypatch.setattr(fsspec.core, "url_to_fs", refuse)
    assert 'pip install ".[s3]"' in run("info", "s3://bucket/data", code=3)[1]


def test_info(run, pets):
    out, err = run("info", pets)
    rows = [line.split() for line in out.splitlines()]
    assert ["objects/label", "ClassLabel", "int64", "(None,)"] in [row[:4] for row in rows]
    assert ["train", "3", "1"] in [row[:3] for row in rows]
    assert ("LabelsType" in out, err) == (True, "")
    facts = json.loads(run("info", pets, "--json", "--split", "train[1:]")[0])
    assert facts["splits"]["train[1:]"]["examples"] == 2
    assert facts["splits"]["train[1:]"]["bytes"] == next(pets.glob("*train*")).stat().st_size
    assert facts["features"]["speech"]["shape"] == [None, None]
    assert F.from_config(facts["schema"]) == FEATURES


def test_info_on_loose_files(run, tmp_path, monkeypatch):
    monkeypatch.setattr(inference_sample, "SAMPLE_RECORDS", 32)
    save(tmp_path / "a", [*numbered(range(50)), {"late": ints(1)}])
    facts = json.loads(run("info", "a", "--json")[0])
    assert facts["inferred_from"] == {"records": 32, "complete": False}
    assert (facts["splits"]["train"]["examples"], list(facts["features"])) == (51, ["id"])
    assert json.loads(run("info", "a", "--json", "--no-count")[0])["splits"]["train"] == {
        **facts["splits"]["train"],
        "examples": None,
    }
    assert "late" in run("info", "a", "--infer-all")[0]
    assert "with --infer-all" in run("cat", "a", code=1)[1]
    assert "--limit record_bytes=N" in run("info", "a", "--limit", "record-bytes=4", code=1)[1]


def test_source_of_features_and_parse_spec(run, pets):
    assert executed(run("info", pets, "--features")[0])["features"] == FEATURES
    module = executed(run("info", pets, "--parse-spec")[0])
    # A ragged feature's value key is by default its name.
    assert FEATURES.parse_spec() == {
        key: item._replace(value_key=key) if getattr(item, "value_key", "") is None else item
        for key, item in module["spec"].items()
    }
    assert plain(module["parse"](next(rl.load(pets, "test").records()))["id"]) == 2


@pytest.mark.filterwarnings("ignore::recordloom.DataWarning")
def test_source_for_foreign_files(run, tmp_path):
    context = {AWKWARD: ints(1), "": floats(1, 2), "some": strings("a"), "mixed": ints(1)}
    lists = {"even": [ints(1, 2), ints(3, 4)], "uneven": [ints(1), ints()]}
    second = sequence_example(
        {AWKWARD: ints(2), "": floats(), "mixed": floats(1)}, {"uneven": [ints(5, 6)]}
    )
    path = save(tmp_path / "file", [sequence_example(context, lists), second])
    features = executed(run("info", path, "--features")[0])["features"]
    assert plain(list(rl.load(path, features=features))) == plain(list(rl.load(path)))
    parse = executed(run("info", path, "--parse-spec")[0])["parse"]
    assert [list(map(plain, parse(record))) for record in rl.load(path).records()] == [
        [{AWKWARD: 1, "": [1, 2], "some": [b"a"]}, {"even": [[1, 2], [3, 4]], "uneven": [[1], []]}],
        [{AWKWARD: 2, "": [], "some": []}, {"even": [], "uneven": [[5, 6]]}],
    ]


def test_cat(run, pets):
    lines = lines_of(run("cat", pets)[0])
    assert [line["id"] for line in lines] == [1, 1, 1, 2]
    assert lines_of(run("cat", pets, "-n", 10**30)[0]) == lines
    assert run("cat", pets, "-n", 0)[0] == ""
    assert lines[0] == {
        "id": 1,
        "image": {"image": "png", "shape": [4, 5, 3], "bytes": len(EXAMPLE["image"])},
        "speech": [{"audio": "samples", "length": 3, "channels": 1, "sample_rate": 8000}],
        "objects": {"box": [[0, 0, 0.5, 1]], "label": [1]},
        "frames": [[0.1, "NaN"], ["Infinity", "-Infinity"]],
        "exact": 1700000000.123,
        "maybe": None,
        AWKWARD: AWKWARD,
    }
    [line] = lines_of(run("cat", pets, "-n1", "--full", "--select=image", "--select=speech")[0])
    assert base64.b64decode(line.pop("image")["base64"]) == EXAMPLE["image"]
    assert line == {"speech": [[0, 0, 0]]}


def test_cat_of_foreign_and_raw_records(run, tmp_path):
    wav = recorded([0.0] * 4)
    save(tmp_path / "a", [{"b": strings(b"\xff"), "k": KINDLESS, "w": strings(wav)}])
    summary = {"audio": "wav", "length": 4, "channels": 1, "sample_rate": 8000, "bytes": len(wav)}
    assert lines_of(run("cat", "a")[0]) == [{"b": {"base64": "/w=="}, "k": None, "w": summary}]
    save(tmp_path / "b", [b"\xff", b"\xff", sequence_example({"k": KINDLESS}, {"s": [floats(1)]})])
    assert "not Examples" in run("info", "b")[0]
    assert "cat --raw" in run("cat", "b", code=1)[1]
    assert lines_of(run("cat", "b", "--raw")[0])[1:] == [
        {"base64": "/w=="},
        {"context": {"k": {}}, "feature_lists": {"s": [{"float_list": [1.0]}]}},
    ]


@pytest.mark.filterwarnings("always")
def test_damage_from_cat_to_repair(run, tmp_path):
    path = save(tmp_path / "file", numbered(range(3)))
    flip(path, size := path.stat().st_size // 3)
    place = f"file, record 1, offset {size}"
    out, err = run("cat", "file", code=1)
    assert (lines_of(out), err.startswith(f"error: {place}")) == ([{"id": 0}], True)
    out, err = run("cat", "file", "--skip-damage")
    assert (ids(lines_of(out)), err.count("\n"), err[:9]) == ([0, 2], 1, "warning: ")
    assert run("verify", "file", code=1)[0].startswith(place)
    assert json.loads(run("verify", "file", "--json", code=1)[0])["problems"][0]["offset"] == size
    out, err = run("repair", "file", "--out", "fixed")
    assert (out.startswith(place), "Kept 2 records in fixed" in out, err) == (True, True, "")
    assert json.loads(run("repair", "file", "--out", "again", "--json")[0])["kept"] == 2
    assert run("verify", "fixed")[0].startswith("fixed: OK; 2 intact records")


@pytest.mark.filterwarnings("always")
def test_build(run, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])
    (tmp_path / "counting.py").write_text(BUILDER.replace("VALUE", "item"))
    assert "2 examples passed" in run("build", "counting.py", "--dry-run")[0]
    assert "2 shards" in run("build", "counting.py", "--out", "out", "--num-shards", "2")[0]
    assert sorted(ids(rl.load(tmp_path / "out"))) == [1, 2]
    assert "--overwrite builds it again" in run("build", "counting.py", "--out", "out")[1]
    assert "4 examples" in run("build", "counting.py", "--out", "out", "--append")[0]
    for name, value, message in [
        ("zero", "1 / 0", "zero.py, line 12: ZeroDivisionError"),
        ("syntax", "(", "syntax.py, line 12: SyntaxError"),
        ("half", "0.5", "example 1, feature 'id'"),
    ]:
        (tmp_path / f"{name}.py").write_text(BUILDER.replace("VALUE", value))
        err = run("build", f"{name}.py", "--out", name, code=1)[1]
        assert (message in err, err.count("\n")) == (True, 1), err
    assert "Traceback" in run("--traceback", "build", "zero.py", "--dry-run", code=1)[1]


def test_commands_start_light(pets, tmp_path):
    save(tmp_path / "file", numbered([1]))
    script = f"""if True:
        import contextlib, sys
        from recordloom.cli import main
        for path in {[str(pets), str(tmp_path / "file")]!r}:
            for command in ("info", "info --features", "info --parse-spec", "cat", "verify"):
                try:
                    main([*command.split(), path])
                except SystemExit as ending:
                    assert not ending.code
        heavy = {{"tensorflow", "tensorflow_datasets", "pandas", "fsspec", "tqdm"}}
        assert not heavy & sys.modules.keys(), heavy & sys.modules.keys()
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_source_is_utf8_in_any_locale(tmp_path):
    path = save(tmp_path / "file", [{"größe": ints(1)}])
    command = [sys.executable, "-m", "recordloom", "info", path, "--features"]
    source = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert list(executed(source)["features"]) == ["größe"]


def test_a_closed_pipe_is_quiet(tmp_path):
    path = save(tmp_path / "file", numbered(range(30_000)))
    command = [sys.executable, "-m", "recordloom", "cat", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b'{"id": 0}\n'
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_progress_shows_on_a_terminal(tmp_path):
    import termios

    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    command = [sys.executable, "-m", "recordloom", "verify", save(tmp_path / "a", numbered([1]))]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        assert b"Verifying" in terminal.read(4096)
