"""An argument that cannot be honoured is an error which names it, and nothing is written."""

import os

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom import testing
from recordloom import transforms as T
from recordloom.features import elements as E

FEATURES = {"n": "int64"}
CASES = [(1, 1)]
U = T.Descriptor.parse("u")


class Few(rl.Builder):
    features = FEATURES
    shuffle = False

    def splits(self):
        return {"train": range(4)}

    def examples(self, item):
        yield item, {"n": item}


def few(**attributes):
    return type("Few", (Few,), attributes)()


def executor(run, **attributes):
    def method(self, function, tasks):
        for task in tasks:
            function(task)
        return run(tasks)

    return type("Mine", (rl.Executor,), {"run": method, **attributes})()


def join(**options):
    usual = {"predictions": "p", "masks": "m", "vocabularies": [["a"]], "output_vocabulary": ["a"]}
    return T.JoinMaskedPredictions(**usual | options)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return rl.build(Few, tmp_path_factory.mktemp("few") / "data").path


CALLS = [
    ("resume", lambda d: rl.build(Few, "out", resume="no")),
    ("dry_run", lambda d: rl.build(Few, "out", dry_run="")),
    ("dry_run", lambda d: rl.build(Few, "out", dry_run=-1)),
    ("download_dir", lambda d: rl.build(Few, "out", download_dir=5)),
    ("download_dir", lambda d: rl.build(Few, "out", download_dir="memory://cache")),
    ("executor", lambda d: rl.build(Few, "out", executor="beam")),
    ("not both", lambda d: rl.build(Few, "out", executor=executor(iter), workers=2)),
    ("per_split", lambda d: rl.build(Few, "out", executor=executor(iter, tasks_per_split=0))),
    ("shuffle", lambda d: rl.build(few(shuffle="no"), "out")),
    ("configs", lambda d: few(configs={"small", "large"})),
    ("'smal'", lambda d: few(configs={"large": 2, "small": 1}, config_name="smal")),
    ("no config", lambda d: Few(["small"])),
    ("url", lambda d: few().download(5, sha256="0" * 64)),
    ("archive", lambda d: few().extract(None)),
    ("options", lambda d: rl.BeamExecutor("--runner=FnApiRunner")),
    ("options", lambda d: rl.BeamExecutor({"runner": "FnApiRunner"})),
    ("flags", lambda d: rl.BeamExecutor(["--direct_num_workers", 2])),
    ("flags", lambda d: rl.BeamExecutor(["--direct_num_workers=two"])),
    ("runner", lambda d: rl.BeamExecutor(runner=5)),
    ("limits", lambda d: rl.verify(d, limits={"keys": 5})),
    ("on_progress", lambda d: rl.verify(d, on_progress=True)),
    ("limits", lambda d: rl.repair(d, "out", limits=5)),
    ("on_progress", lambda d: rl.repair(d, "out", on_progress="bar")),
    ("sample", lambda d: rl.show(d, sample=True)),
    ("examples", lambda d: rl.show(d, examples="")),
    ("a path", lambda d: rl.show(d, 5)),
    ("'samples'", lambda d: rl.show(d, samples=5)),
    ("one split", lambda d: rl.show(d, split=["train"])),
    ("connector", lambda d: testing.check_connector(F.Text, CASES)),
    ("a pair", lambda d: testing.check_connector(F.Text(), ["ab"])),
    ("refused", lambda d: testing.check_connector(F.Text(), CASES, refused="text")),
    ("tensorflow", lambda d: testing.check_connector(F.Text(), CASES, tensorflow="no")),
    ("tolerance", lambda d: testing.check_round_trip(FEATURES, CASES, tolerance=np.nan)),
    ("cases", lambda d: testing.check_round_trip(FEATURES, None)),
    ("additional_tokens", lambda d: T.Vocabulary(["a"], additional_tokens={"b", "c"})),
    ("special_tokens", lambda d: T.Vocabulary.from_data(["a"], special_tokens=5)),
    ("data", lambda d: T.Vocabulary.from_data(5)),
    ("feature", lambda d: T.Vocabulary.from_data(["a"], 0)),
    ("min_count", lambda d: T.Vocabulary.from_data(["a"], min_count="2")),
    ("max_size", lambda d: T.Vocabulary.from_data(["a"], max_size=2.5)),
    ("encoding", lambda d: T.Vocabulary.from_csv("words.csv", encoding=8)),
    ("cannot be read", lambda d: T.Vocabulary.from_csv(d)),
    ("cannot be written", lambda d: T.Vocabulary(["a"]).save(d)),
    ("no word", lambda d: T.Vocabulary(["a"]).word([0])),
    ("predictions", lambda d: join(predictions={"p", "q"})),
    ("masks", lambda d: join(masks=[0])),
    ("vocabularies", lambda d: join(vocabularies=None)),
    ("step", lambda d: T.SpliceFrames("u", step=True)),
    ("frames_of", lambda d: T.SpliceFrames("u", frames_of=0)),
    ("element", lambda d: T.SpliceFrames("u", element="")),
    ("optional", lambda d: T.Need(optional="no")),
    ("dtype", lambda d: T.Need(dtype=())),
    ("dtype", lambda d: T.Need(dtype=["int32", "int64"])),
    ("input", lambda d: T.Like(["values"])),
    ("element", lambda d: T.Like("values", element=E.MaskType)),
    ("by node", lambda d: U.dim(13)),
    ("name of a node", lambda d: U.scale(0)),
    ("node 'u'", lambda d: U.row({"u": [1]}, 0)),
    ("node 'u'", lambda d: U.is_computable({"u": 1}, 0)),
    ("is_list", lambda d: E.AxisType("t", is_list="no")),
    ("size", lambda d: E.AxisType("t", True)),
    ("a set", lambda d: E.NeuralType({"t", "d"})),
    ("optional", lambda d: E.NeuralType(optional="no")),
    ("NeuralType", lambda d: E.NeuralType().compare(E.MaskType())),
    ("element type", lambda d: E.VoidType().compare("mask")),
    ("sample rate", lambda d: E.AudioSignal(True)),
    ("a set", lambda d: E.BoxCoordinates({"x", "y", "w", "h"})),
]


@pytest.mark.parametrize(("named", "call"), CALLS, ids=[named for named, _ in CALLS])
def test_a_wrong_argument(data, tmp_path, monkeypatch, named, call):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(rl.Error, match=named):
        call(data)
    assert not os.listdir()


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["cat", "--split", ""], "split is empty"),
        (["info", "--features", "--split", "tarin"], "tarin"),
        (["info", "--limit", "keys=1.5"], "1.5"),
        (["info", "--limit", "batch-bytes=1", "--limit", "batch_bytes=2"], "twice"),
    ],
)
def test_a_wrong_flag(run, data, words, named):
    assert named in run(*words, data, code=2)[1]


def test_a_report_is_not_saved_as_a_folder(data, tmp_path):
    (tmp_path / "a.html").mkdir()
    with pytest.raises(rl.UsageError, match="is a folder"):
        rl.show(data, tmp_path / "a.html")


def test_numpy_values_and_numbers_still_serve_as_switches(data, tmp_path):
    assert rl.build(few(shuffle=0), tmp_path / "a", dry_run=np.True_).written == {"train": 4}
    assert rl.build(Few, tmp_path / "a", dry_run=np.int8(1)).written == {"train": 1}
    assert not rl.build(Few, tmp_path / "a", dry_run=0, resume=np.False_).dry_run
    assert rl.show(data, sample=np.int64(2)).is_sampled


def test_an_executor_that_yields_a_task_twice_repeats_no_example(tmp_path):
    rl.build(Few, tmp_path / "out", executor=executor(lambda tasks: [*tasks, *tasks]))
    assert [example["n"] for example in rl.load(tmp_path / "out")] == [0, 1, 2, 3]


def test_an_executor_that_leaves_a_task_out_fails_the_build(tmp_path):
    with pytest.raises(rl.BuildError, match="did not yield 1 of its 4 tasks"):
        rl.build(Few, tmp_path / "out", executor=executor(lambda tasks: tasks[1:]))


def test_a_harmless_argument_with_no_effect_is_a_warning(run, data):
    with pytest.warns(rl.DataWarning, match="only one"):
        rl.BeamExecutor(["--runner=FlinkRunner"], runner="FnApiRunner")
    with pytest.warns(rl.DataWarning, match="on_damage"):
        rl.show(data, on_damage="raise")
    printed, warned = run("cat", "--raw", "--infer-all", data)
    assert printed == run("cat", "--raw", data)[0]
    assert "--infer-all has no effect" in warned


def test_unusual_arguments_that_say_what_is_meant(data, tmp_path):
    class Indexed:
        def __getitem__(self, position):
            return ["a", "b"][position]

    assert list(T.Vocabulary.from_data(Indexed(), min_count=-1)) == ["a", "b"]
    assert list(T.Vocabulary.from_data(["c"], special_tokens=Indexed())) == ["a", "b", "c"]
    assert rl.verify(data, on_progress=False).ok
    assert len(rl.load(rl.build(Few, tmp_path / "out", download_dir="", resume=1.0).path)) == 4
