import gzip
import io
import json
import zipfile

import numpy as np
import pytest
import soundfile

import recordloom as rl
from recordloom import features as F
from support.browsing import Visitor, write_episodes
from support.examples import framed
from support.media import photo, saved
from support.pages import of_class, pixels, text
from support.stores import serving


@pytest.fixture(scope="module")
def visitor(pets_with_media):
    return Visitor(pets_with_media)


def facts(page):
    return {text(row[0]): text(row[1]) for each in of_class(page, "values") for row in each}


def numbered(path, count=100, filler=0, **options):
    columns = {"n": range(count), "z": [b"\xff" * filler] * count}
    rl.write(path, {"train": columns}, features={"n": "int64", "z": bytes}, **options)
    return sorted(path.glob("*.tfrecord*"))


def test_pages_hold_every_example_once(visitor):
    assert visitor.indices() == list(range(60))
    assert visitor.indices(split="test") == [0, 1]
    assert "past the end" in text(visitor.page(start=60))


def test_filtered_and_sorted(visitor):
    found = visitor.indices(where="label != 'cat'", sort="label || '' DESC, weight DESC")
    weight = {n: n if n % 7 else -1 for n in range(60) if n % 3}
    assert found == sorted(weight, key=lambda n: (-(n % 3), -weight[n]))


def test_an_example_leads_to_the_next_match(visitor):
    first = of_class(visitor.page(where="label = 'dog'"), "open")[0].get("href")
    second = visitor.page(visitor.page(first).find(".//a[@data-key='ArrowRight']").get("href"))
    assert text(second.find(".//h1")) == "train #4"


@pytest.mark.parametrize(
    ("url", "status", "message"),
    [
        ("/?where=lable=1", 400, "did you mean 'label'"),
        ("/?sort=label+limit+1", 400, "nothing after it"),
        ("/?sort=unnest(objects)", 400, "UNNEST"),
        ("/?where=label||''=1", 200, "Could not convert"),
        ("/?split=dev", 404, "no split 'dev'"),
        ("/?start=-1", 400, "whole number"),
        ("/example?index=60", 404, "no example 60: train has 60"),
        ("/sound?index=0&feature=image", 404, "holds no sound"),
        ("/step?index=0", 404, "no such timeline"),
    ],
)
def test_what_is_wrong_is_said(visitor, url, status, message):
    assert message in text(visitor.page(url, status).find(".//*[@role='alert']"))


def test_an_example_tells_its_place_and_gives_its_files(visitor, pets_with_media):
    shown = facts(visitor.page("/example", index=9))
    assert (shown["label"], shown["weight"]) == ("cat class 0", "0.9")
    record = visitor.get("/download/record", index=9).data
    with open(shown["File"], "rb") as file:
        assert file.read()[int(shown["Offset"]) :].startswith(framed([record]))
    stored = rl.load(pets_with_media, "train", decode=False)[9]
    for path, name in ("image", "train-9-image.png"), ("sound", "train-9-sound.wav"):
        response = visitor.get("/download/feature", index=9, feature=path)
        assert response.data == stored[path]
        assert response.mimetype == "application/octet-stream"
        assert response.headers["Content-Disposition"] == f"attachment; filename={name}"
    assert json.loads(visitor.get("/download/json", index=9).data)["weight"] == 0.9
    played = visitor.get("/sound", index=9, feature="sound").data
    assert soundfile.info(io.BytesIO(played)).duration == 0.25


def test_an_episode_has_steps_plots_and_frames_to_download(tmp_path):
    visitor = Visitor(write_episodes(tmp_path / "data"))
    page = visitor.page("/example", index=0, step=3)
    assert facts(page)["steps/action"] == "[3, -3]"
    assert pixels(of_class(page, "picture")[0][0])[0, 0, 0] == 160
    assert [text(lane) for lane in of_class(page, "lane")] == ["0 0 to 4", "1 -4 to 0"]
    archive = visitor.get("/download/feature", index=1, feature="steps/camera").data
    assert zipfile.ZipFile(io.BytesIO(archive)).namelist() == [f"0000{n}.png" for n in range(3)]


def test_a_video_shares_its_slider_with_vectors_of_its_length(tmp_path):
    features = {"clip": F.Video(), "pose": F.Tensor(shape=(None, 40), dtype="float32")}
    row = {"clip": [saved(photo(seed=n)) for n in range(4)], "pose": np.arange(160).reshape(4, 40)}
    rl.write(tmp_path, {"train": [row]}, features=features)
    (timeline,) = of_class(Visitor(tmp_path).page("/example", index=0), "timeline")
    assert timeline.find(".//input").get("max") == "3"
    assert pixels(of_class(timeline, "area")[0][0]).shape == (40, 4)


def test_records_that_are_not_examples_show_as_bytes(tmp_path):
    (tmp_path / "raw.tfrecord").write_bytes(framed([b"\xff" * n for n in (1, 2, 3)]))
    visitor = Visitor(tmp_path / "raw.tfrecord")
    assert facts(visitor.page("/example", index=1))["record"] == "ff ff |..| 2 bytes"
    assert visitor.indices(sort="octet_length(record) DESC") == [2, 1, 0]


@pytest.mark.parametrize("layout", ["dataset", "loose", "gzip"])
@pytest.mark.parametrize("byte", [3, 15], ids=["header", "payload"])
@pytest.mark.parametrize("filler", [0, 3000], ids=["small", "large"])
def test_damaged_records_keep_their_place(tmp_path, layout, byte, filler):
    first, second = numbered(tmp_path / "data", filler=filler, num_shards=2)
    data = bytearray(first.read_bytes())
    offset = 30 * len(data) // 50
    data[offset + byte] ^= 1
    first.write_bytes(gzip.compress(data) if layout == "gzip" else data)
    if layout != "dataset":
        first, second = (file.rename(tmp_path / file.name) for file in (first, second))
    visitor = Visitor(tmp_path / "data" if layout == "dataset" else [first, second])
    rows = of_class(visitor.page(start=29), "rows")[0].find("tbody")
    assert [text(row).split()[:2] for row in rows[:3]] == [
        ["#29", "29"],
        ["#30", "damaged"],
        ["#31", "31"],
    ]
    assert facts(visitor.page("/example", index=30))["Offset"] == str(offset)
    assert facts(visitor.page("/example", index=99))["n"] == "99"
    assert visitor.indices(where="n = index") == [n for n in range(100) if n != 30]
    assert "1 damaged record left out" in text(visitor.page(sort="n"))
    assert visitor.indices(of_class(visitor.page("/summary"), "finding")[0].get("href")) == [30]
    assert facts(visitor.page("/example", index=31))["n"] == "31"


@pytest.mark.parametrize("is_loose", [False, True])
def test_many_small_records_are_found_and_sampled(tmp_path, is_loose):
    (file,) = numbered(tmp_path / "data", 30_000)
    visitor = Visitor(file.rename(tmp_path / "loose") if is_loose else tmp_path / "data")
    for index in (29_999, 8_192, 8_191, 0):
        assert facts(visitor.page("/example", index=index))["n"] == str(index)
    assert "in a sample of 20,000" in text(visitor.page("/summary"))


def test_a_cut_shard_and_a_missing_one_leave_the_others_in_place(tmp_path):
    files = numbered(tmp_path, num_shards=4)
    files[1].write_bytes(files[1].read_bytes()[: files[1].stat().st_size * 20 // 25 + 5])
    files[2].unlink()
    visitor = Visitor(tmp_path)
    assert visitor.indices() == list(range(100))
    assert visitor.indices(where="damage IS NOT NULL") == list(range(45, 75))
    assert visitor.indices(where="n = index AND n > 42") == [43, 44, *range(75, 100)]


def test_a_record_that_does_not_fit_the_features_is_shown_as_such(tmp_path):
    (file,) = numbered(tmp_path, 9)
    data = file.read_bytes()
    size = len(data) // 9
    file.write_bytes(data[: 4 * size] + framed([b"\xff" * (size - 16)]) + data[5 * size :])
    visitor = Visitor(tmp_path)
    assert text(of_class(visitor.page(), "faulty")[0]).startswith("#4 unreadable")
    assert visitor.indices(where="n > 2") == [3, 5, 6, 7, 8]
    assert visitor.indices(where="damage IS NOT NULL") == [4]


@pytest.mark.filterwarnings("ignore:TFDS cannot")
@pytest.mark.parametrize("layout", ["dataset", "loose", "gzip"])
def test_a_remote_dataset(tmp_path, layout):
    files = numbered(tmp_path, num_shards=3, compression="gzip" if layout == "gzip" else None)
    with serving("http", light=True) as store:
        url = store.upload(tmp_path, "data")
        path = [f"{url}/{file.name}" for file in files] if layout == "loose" else url
        visitor = Visitor(path, store.options)
        assert facts(visitor.page("/example", index=77))["n"] == "77"
        assert visitor.indices(where="n % 40 = 0", sort="-n") == [80, 40, 0]
