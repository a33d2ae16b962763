"""Every option of `load`, and of the features that it gives, is honoured or refused."""

import tracemalloc
import zlib

import numpy as np
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom.features.inference import key_statistics
from support.foreign import floats, ids, ints, numbered, picture, save, sequence_example, strings
from support.media import png_of

PIXELS = np.zeros((2, 2, 3), np.uint8)


@pytest.fixture(scope="module")
def episodes(tmp_path_factory):
    path = tmp_path_factory.mktemp("episodes")
    features = {"id": "int64", "steps": F.Dataset({"image": F.Image(), "wrist": F.Image()})}
    example = {"id": 1, "steps": [{"image": PIXELS, "wrist": PIXELS}]}
    rl.write(path, {"train": [example]}, features=features)
    return path


@pytest.mark.parametrize("decode", [{"steps/image": False}, {"steps": 0, "steps/wrist": True}])
def test_decode_goes_by_path(episodes, decode):
    dataset = rl.load(episodes, decode=decode)
    steps = dataset[0]["steps"]
    assert steps["image"][0].startswith(b"\x89PNG")
    assert np.array_equal(steps["wrist"][0], PIXELS)
    assert next(iter(dataset.as_tf(1)))["steps"]["image"][0, 0].numpy() == steps["image"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decode": "no"}, "decode must be"),
        ({"decode": ["steps/image"]}, "decode must be"),
        ({"decode": {"steps": {"image": False}}}, "decode must be"),
        ({"decode": {"steps/imag": False}}, "did you mean 'steps/image'"),
        ({"decode": {"id": False}}, "not stored as media"),
        ({"overrides": {1: None}}, "overrides must be"),
        ({"storage_options": "anon"}, "storage_options must be"),
        ({"features": F.Image()}, "FeaturesDict"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_refused(episodes, options, message):
    with pytest.raises(rl.Error, match=message):
        rl.load(episodes, **options)


@pytest.mark.parametrize("option", ["features", "overrides", "decode"])
def test_records_that_are_not_examples_take_no_features(tmp_path, option):
    path = save(tmp_path / "f", [b"\xff\xff"] * 3)
    with pytest.raises(rl.DatasetError, match="not Examples"):
        rl.load(path, **{option: {"id": False if option == "decode" else "int64"}})


def test_an_override_of_a_group_does_not_undo_one_of_a_member(tmp_path):
    path = save(tmp_path / "f", [{"id": ints(1), "a/b": ints(2), "a/c": ints(3)}])
    assert rl.load(path, overrides={"a/b": "int8", "a": None})[0] == {"id": 1, "a": {"b": 2}}


@pytest.mark.parametrize("options", [{}, {"features": {"x": F.Sequence("int64")}}])
def test_feature_lists_are_never_parsed_as_empty(tmp_path, options):
    record = sequence_example({"id": ints(1)}, {"x": [ints(4), ints(5)]})
    dataset = rl.load(save(tmp_path / "f", [record]), **options)
    for features in (dataset.features, dataset.select(["x"]).features):
        for method in (features.deserialize_example_np, features.deserialize_example):
            with pytest.raises(rl.UsageError, match=r"'x' is a feature list.*dataset\[i\]"):
                method(record)
        with pytest.raises(rl.UsageError, match="--parse-spec"):
            features.parse_spec()
    again = dataset.features.deserialize_example_np(dataset.features.serialize_example(dataset[0]))
    assert again["x"].tolist() == [4, 5]
    with pytest.raises(rl.UsageError, match="feature list"):
        F.FeaturesDict({"x": F.Sequence("int64")}).deserialize_example_np(record)
    assert F.FeaturesDict({"id": "int64"}).deserialize_example_np(record) == {"id": 1}


def test_renamed_keys_are_never_parsed_as_missing(tmp_path):
    with pytest.warns(rl.DataWarning, match="other kinds"):
        dataset = rl.load(save(tmp_path / "f", [{"x": ints(1)}, {"x": floats(0.5)}]))
    with pytest.raises(rl.UsageError, match="stored under the key 'x'"):
        dataset.features.deserialize_example_np(next(dataset.records()))


@pytest.mark.parametrize("pad", ["yes", 0, {"y": 3}, {"x": (3, 3)}, {"x": 2.5}])
def test_deserialize_example_checks_pad(pad):
    features = F.FeaturesDict({"x": F.Sequence("int64")})
    with pytest.raises(rl.UsageError, match="pad"):
        features.deserialize_example(features.serialize_example({"x": [1]}), pad=pad)


@pytest.mark.parametrize(
    "call",
    [
        lambda: F.ClassLabel(names={"cat": 1, "dog": 0}),
        lambda: F.ClassLabel(names_file=3),
        lambda: F.ClassLabel(names_file="."),
        lambda: F.ClassLabel(num_classes=2).str2int(1),
        lambda: F.ClassLabel(num_classes=2).int2str("1"),
        lambda: F.ClassLabel(num_classes=2).int2str(np.arange(2)),
        lambda: F.BBoxFeature(bbox_format="CXCYWH"),
        lambda: F.BBoxFeature(clip="no"),
        lambda: F.FeaturesDict({"x": "int64"}).deserialize_example(5),
        lambda: F.FeaturesDict({"x": "int64"}).decode_batch([b""]),
    ],
)
def test_connectors_refuse_wrong_arguments(call):
    with pytest.raises(rl.Error):
        call()


def test_a_picture_past_the_limit_opens_and_is_refused_when_decoded(tmp_path):
    side = 10980
    png = png_of(side, side, 1, 0, [], compressed=zlib.compress(bytes(side * (side // 8 + 2))))
    path = save(tmp_path / "f", [{"id": ints(7), "x": strings(png)}])
    assert rl.load(path, decode=False)[0]["x"] == png
    assert rl.load(path, features={"x": bytes})[0]["x"] == png
    assert rl.load(path, overrides={"x": None})[0] == {"id": 7}
    dataset = rl.load(path)
    assert ids(dataset.select(["id"])) == [7]
    with pytest.raises(rl.LimitError, match="max_pixels"):
        dataset[0]


SIDE_FILES = ["idx", "tfindex", "sha256sum", "crc32c", "meta", "stats", "npy", "dvc"]


@pytest.mark.parametrize("pattern", ["", "walk*"])
def test_side_files_are_left_out(tmp_path, pattern):
    for n in range(2):
        save(tmp_path / f"walk_{n}.tfrecord", numbered([n]))
        save(tmp_path / f"walk_{n}.tfrecord.spec", [b"\xaa\x03\x00"])
        for suffix in SIDE_FILES:
            (tmp_path / f"walk_{n}.tfrecord.{suffix}").write_text("0 31\n")
    save(tmp_path / "walk_1.tfrecord.more", numbered([2]))
    save(tmp_path / "events.out.tfevents.1.host", [b"\x09" + bytes(8)])
    save(tmp_path / "walk_9.tfrecord.part", numbered([9]))
    with pytest.warns(rl.DataWarning, match=r"left out.*walk_9\.tfrecord\.part"):
        assert ids(rl.load(tmp_path / pattern)) == [0, 1, 2]


def test_side_files_open_when_they_are_all_that_is_asked_for(tmp_path):
    save(tmp_path / "walk_0.tfrecord.spec", [b"\xaa\x03\x00"])
    assert len(rl.load(tmp_path)) == 1


def test_keys_of_mixed_kinds_are_found_in_one_pass(tmp_path, monkeypatch):
    records = [{f"k{n}": kind(1) for n in range(200)} for kind in (ints, floats)]
    passes, separate = [], key_statistics.separate_kinds
    monkeypatch.setattr(
        key_statistics, "separate_kinds", lambda *a: passes.append(a) or separate(*a)
    )
    with pytest.warns(rl.DataWarning):
        assert len(rl.load(save(tmp_path / "f", records)).features) == 400
    assert len(passes) == 2


def test_a_sample_of_large_records_is_not_held_at_once(tmp_path):
    size = 5 << 20
    first = save(tmp_path / "part-0", [{"x": strings(b"\xff" * size)}])
    for n in range(1, 16):
        (tmp_path / f"part-{n}").hardlink_to(first)
    tracemalloc.start()
    try:
        rl.load(tmp_path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * size


def test_decode_none_leaves_the_bytes(tmp_path):
    data, _ = picture()
    rl.write(tmp_path, {"train": [{"image": data}]}, features={"image": F.Image()})
    assert rl.load(tmp_path, decode=None)[0]["image"] == data


def test_storage_options_for_local_files_get_a_warning(tmp_path):
    rl.write(tmp_path, {"train": [{"x": 1}]}, features={"x": "int64"})
    with pytest.warns(rl.DataWarning, match="storage_options has no effect"):
        rl.load(tmp_path, storage_options={"anon": True})
