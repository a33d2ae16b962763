from pathlib import Path

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from support.examples import framed
from support.pages import of_class, parse, report_of, text

PETS = F.ClassLabel(names=["cat", "dog", "eel"])
MAYBE = F.Scalar("int64", optional=True)


def found(report):
    return [(finding.kind, finding.message) for finding in report.findings]


@pytest.mark.parametrize(
    ("feature", "train", "test", "kind", "message"),
    [
        ("int64", [7] * 4, [7] * 2, "constant", "Always 7."),
        ("float32", [0.5] * 4, [0.5] * 2, "constant", "Always 0.5."),
        (F.Text(), ["a"] * 4, ["a"] * 2, "constant", "Always “a”."),
        (bytes, [b"\xff"] * 4, [b"\xff"] * 2, "constant", "Always the same bytes."),
        (MAYBE, [None] * 4, [None], "all missing", "Missing from every example."),
        (MAYBE, [1, 2], [None], "all missing", "Missing from every example of test."),
        (MAYBE, [1, None, None], [2, None], "mostly missing", "60% of values missing."),
        (F.Sequence("int64"), [[1, 2]], [[]], "always empty", "Empty in every example of test."),
        ("float32", [1, np.nan, np.nan], [2], "NaN", "Values that are NaN: 2 in train."),
        ("float32", [np.inf], [-np.inf], "infinite", "Infinite values: 1 in train and 1 in test."),
        (
            PETS,
            [0, 1, 2],
            [0, 1],
            "absent class",
            "test lacks 1 class found in other splits: “eel”.",
        ),
        (PETS, [0, 1], [0, 1], "unused class", "No example of 1 of the 3 classes: “eel”."),
        (PETS, [0, 1, 2], [-1, -1], "unlabelled", "No label in test."),
        (
            PETS,
            [0] * 59 + [1] * 9 + [2],
            [0, 1, 2],
            "imbalance",
            "“cat” (60) is 30 times as common as “eel” (2).",
        ),
        (
            F.BBoxFeature(),
            [[0, 0, 1, 1]],
            [[0, 0, 0, 1]],
            "empty box",
            "Boxes with no area: 1 in test.",
        ),
    ],
)
def test_each_fault_gives_just_its_finding(tmp_path, feature, train, test, kind, message):
    splits = {"train": [{"x": x} for x in train], "test": [{"x": x} for x in test]}
    report = report_of(tmp_path, {"x": feature}, **splits)
    assert found(report) == [(kind, message)]
    assert list(map(text, of_class(parse(report.html), "finding"))) == [f"{kind} x {message}"]


def test_sound_data_gives_none(tmp_path):
    rows = [{"pet": n % 3, "size": n / 7, "name": f"n{n}"} for n in range(90)]
    features = {"pet": PETS, "size": "float32", "name": F.Text()}
    report = report_of(tmp_path, features, train=rows[:60], test=rows[60:])
    assert report.findings == []
    assert "Nothing suspicious" in report.html


def test_an_undeclared_label_is_known_by_its_name(tmp_path):
    train, test = [0, 1, 2] * 4, [0, 1]
    report = report_of(
        tmp_path,
        {"label": "int64", "floor": "int64"},
        train={"label": train, "floor": train},
        test={"label": test, "floor": test},
    )
    assert [(f.kind, f.feature) for f in report.findings] == [("absent class", "label")]


def test_a_sample_does_not_make_a_rare_class_absent(tmp_path):
    labels = [0, 1] * 500
    splits = {"train": {"pet": [*labels[:98], 2, 2]}, "test": {"pet": labels}}
    report = report_of(tmp_path, {"pet": PETS}, {"sample": 100}, **splits)
    assert "absent class" not in dict(found(report))
    assert "absent class" in dict(found(rl.show(tmp_path / "data")))


def test_examples_in_two_splits(tmp_path):
    rows = [{"text": str(n) * 300} for n in range(9)]
    report = report_of(tmp_path, {"text": F.Text()}, train=rows[:6], test=rows[4:])
    message = "Also in train, byte for byte: 2 of 5 examples read from test."
    assert found(report) == [("overlap", message)]


@pytest.mark.parametrize(
    ("feature", "value"),
    [
        (F.Text(), lambda n: str(n) * 64),
        (F.Image(), lambda n: np.full((4, 4, 3), n, np.uint8)),
        (F.Audio(), lambda n: np.arange(9) + n),
        (F.Audio(sample_rate=8000, lazy_decode=True), lambda n: np.arange(9) + n),
        (F.Video(), lambda n: np.full((2, 4, 4, 3), n, np.uint8)),
    ],
)
def test_a_long_text_or_media_in_two_splits(tmp_path, feature, value):
    train = [{"id": n, "x": value(n)} for n in range(6)]
    test = [{"id": -n, "x": value(n)} for n in range(4, 9)]
    report = report_of(tmp_path, {"id": "int64", "x": feature}, train=train, test=test)
    assert list(map(str, report.findings)) == ["x: Also in train: 2 of 5 values read from test."]


def test_short_texts_and_long_categories_are_no_overlap(tmp_path):
    rows = [{"id": n, "name": f"n{n % 20}", "licence": "ab"[n % 2] * 80} for n in range(30)]
    features = {"id": "int64", "name": F.Text(), "licence": F.Text()}
    assert found(report_of(tmp_path, features, train=rows[:20], test=rows[20:])) == []


@pytest.mark.filterwarnings("ignore::recordloom.DataWarning")
@pytest.mark.parametrize("train", [[], [{"x": 1}, {"x": 2}]])
def test_empty_splits(tmp_path, train):
    report = report_of(tmp_path, {"x": "int64"}, train=train, test=[])
    assert found(report)[-1] == ("empty split", "test has no examples.")
    assert len(report.findings) == (1 if train else 2)
    assert len(of_class(parse(report.html), "feature")) == bool(train)


@pytest.fixture
def shards(tmp_path):
    rl.write(tmp_path / "data", {"train": {"x": range(100)}}, features={"x": "int64"}, num_shards=2)
    return list(map(Path, rl.load(tmp_path / "data").files))


@pytest.mark.parametrize("is_loose", [False, True])
def test_damage_is_named_and_the_rest_is_shown(tmp_path, shards, is_loose):
    data = bytearray(shards[0].read_bytes())
    data[len(data) // 2 + 14] ^= 1
    shards[0].write_bytes(data)
    report = rl.show(shards if is_loose else tmp_path / "data")
    ((kind, message),) = found(report)
    assert kind == "damage" and f"{shards[0].name}, record 25" in message
    assert "99 examples" in text(parse(report.html))


@pytest.mark.parametrize("pattern", ["", "*.tfrecord*"])
def test_a_missing_shard(tmp_path, shards, pattern):
    shards[0].unlink()
    report = rl.show(tmp_path / "data" / pattern)
    (finding,) = report.findings
    assert shards[0].name in finding.message
    assert "74.5" in report.html


def test_records_that_do_not_fit_are_named_and_left_out(tmp_path):
    features = F.FeaturesDict({"x": "int64"})
    payloads = [features.serialize_example({"x": n}) for n in range(10)]
    payloads[3] = F.FeaturesDict({"x": F.Text()}).serialize_example({"x": "three"})
    (tmp_path / "file").write_bytes(framed(payloads))
    report = rl.show(tmp_path / "file", features=features)
    ((kind, message),) = found(report)
    assert kind == "unreadable" and "record 3" in message
    assert "4.667" in report.html


def test_a_schema_that_fits_no_record(tmp_path, shards):
    report = rl.show(shards, features={"y": "int64"})
    assert {finding.kind for finding in report.findings} == {"unreadable"}
    assert of_class(parse(report.html), "feature") == []


def test_pictures_and_sounds_that_cannot_be_opened(tmp_path):
    rows = [{"image": b"<html>", "sound": b"<html>"}]
    rl.write(tmp_path, {"train": rows}, features={"image": bytes, "sound": bytes})
    report = rl.show(tmp_path, features={"image": F.Image(), "sound": F.Audio(lazy_decode=True)})
    assert found(report) == [("bad media", "Values that cannot be opened: 1 in train.")] * 2
    (card,) = of_class(parse(report.html), "card")
    assert "expected a PNG" in text(card) and "expected a WAV" in text(card)


def test_records_that_are_not_examples(tmp_path):
    (tmp_path / "file").write_bytes(framed([b"\xff\x00brain.Event", b"\xfe"]))
    report = rl.show(tmp_path / "file")
    assert [finding.kind for finding in report.findings] == ["not Examples"]
    assert "ff 00 62" in report.html and "|..brain.Event| 13 bytes" in report.html


def test_an_index_outside_the_classes(tmp_path):
    rl.write(tmp_path, {"train": {"pet": [0, 1, 2, 7]}}, features={"pet": "int64"})
    report = rl.show(tmp_path, features={"pet": PETS})
    assert found(report) == [("unknown class", "No class has the index 7.")]
