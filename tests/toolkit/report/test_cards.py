import numpy as np
import pytest
import soundfile

import recordloom as rl
from recordloom import features as F
from support import DATA, needs_data
from support.media import saved
from support.pages import boxes, content, of_class, page_of, parse, pixels, text

IMAGE = np.full((100, 200, 3), 90, np.uint8)
PETS = F.ClassLabel(names=["cat", "dog"])


def figures(page):
    return {text(figure.find("figcaption")[0]): figure for figure in page.iter("figure")}


def foreign_page(folder, features, example):
    rl.write(folder, {"train": [example]}, features=features)
    return parse(rl.show(rl.load(folder).files).html)


@pytest.mark.parametrize(
    ("bbox_format", "box"),
    [
        ("REL_YXYX", [0.2, 0.1, 0.8, 0.5]),
        ("REL_XYXY", [0.1, 0.2, 0.5, 0.8]),
        ("YXYX", [20, 20, 80, 100]),
        ("XYXY", [20, 20, 100, 80]),
        ("XYWH", [20, 20, 80, 60]),
    ],
)
def test_every_box_format(tmp_path, bbox_format, box):
    objects = F.Sequence({"box": F.BBoxFeature(bbox_format=bbox_format), "pet": PETS})
    features = {"image": F.Image(), "scene": F.ClassLabel(names=["room"]), "objects": objects}
    example = {"image": IMAGE, "scene": 0, "objects": [{"box": box, "pet": "dog"}]}
    assert boxes(page_of(tmp_path, features, train=[example])) == [("dog", 10, 20, 40, 60)]


def test_labels_stay_with_their_boxes_where_some_are_missing(tmp_path):
    item = {"box": F.BBoxFeature(optional=True), "pet": PETS.replace(optional=True)}
    objects = [{"pet": "cat"}, {"box": [0, 0, 1, 1], "pet": "dog"}, {"box": [0, 0, 0.5, 0.5]}]
    features = {"image": F.Image(), "objects": F.Sequence(item)}
    page = page_of(tmp_path, features, train=[{"image": IMAGE, "objects": objects}])
    assert boxes(page) == [("dog", 0, 0, 100, 100), ("", 0, 0, 50, 50)]


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("scale", [(1, 1), (200, 100)])
def test_object_detection_api_lists_in_a_foreign_file(tmp_path, count, scale):
    corners = {"xmin": [0.1, 0.5], "xmax": [0.5, 0.6], "ymin": [0.2, 0], "ymax": [0.8, 0.1]}
    lists = {
        f"image/object/bbox/{name}": np.array(values[:count]) * scale["xy".index(name[0])]
        for name, values in corners.items()
    }
    features = dict.fromkeys(lists, F.Sequence("float32")) | {
        "image/encoded": bytes,
        "image/class/text": F.Text(),
        "image/object/class/label": F.Sequence("int64"),
        "image/object/class/text": F.Sequence(F.Text()),
        "image/object/mask": F.Sequence(bytes),
    }
    mask = np.zeros((100, 200), np.uint8)
    mask[:, :50] = 1
    example = lists | {
        "image/encoded": saved(IMAGE),
        "image/class/text": "room",
        "image/object/class/label": [1, 2][:count],
        "image/object/class/text": ["cat", "dog"][:count],
        "image/object/mask": [saved(mask)] * count,
    }
    page = foreign_page(tmp_path, features, example)
    assert list(figures(page)) == ["image/encoded"]
    assert boxes(page) == [("cat", 10, 20, 40, 60), ("dog", 50, 0, 10, 10)][:count]
    assert np.array_equal(pixels(*of_class(page, "mask"))[..., 3] > 0, mask > 0)


@pytest.mark.parametrize("joint", ["/", "_"])
def test_boxes_go_on_their_own_image(tmp_path, joint):
    features = {f"{side}{joint}image": F.Image() for side in ("left", "right")}
    features |= {f"right{joint}box": F.BBoxFeature(), "region": F.BBoxFeature()}
    example = dict(zip(features, [IMAGE, IMAGE, [0, 0, 1, 0.5], [0, 0, 1, 1]], strict=True))
    drawn = figures(page_of(tmp_path, features, train=[example]))
    # Nothing says which image `region` is on.
    assert list(map(boxes, drawn.values())) == [[], [("", 0, 0, 50, 100)]]


def test_each_step_of_an_episode_has_its_own_boxes(tmp_path):
    step = {"image": F.Image(), "boxes": F.Sequence(F.BBoxFeature()), "instruction": F.Text()}
    steps = [
        {"image": IMAGE, "boxes": [[0, 0, 1, (n + 1) / 10]], "instruction": "pick up"}
        for n in range(10)
    ]
    page = page_of(tmp_path, {"steps": F.Dataset(step)}, train=[{"steps": steps}])
    widths = [[box[3] for box in boxes(frame)] for frame in of_class(page, "picture")]
    assert widths == [[10], [40], [70], [100]]
    assert "4 of 10" in text(page) and "pick up \N{MULTIPLICATION SIGN}10" in text(page)


def test_a_mask_lies_on_its_image_with_a_legend(tmp_path):
    mask = np.zeros((100, 200), np.uint8)
    mask[:50, :100], mask[50:, 100:], mask[:10, -10:] = 1, 2, 255
    features = {"image": F.Image(), "parts": F.LabeledImage(labels=["background", "sky", "road"])}
    page = page_of(tmp_path, features, train=[{"image": IMAGE, "parts": mask}])
    layer = pixels(*of_class(figures(page)["image"], "mask"))
    assert np.array_equal(layer[..., 3] > 0, np.isin(mask, [1, 2]))
    legend = {text(each): each.get("style")[-6:] for each in of_class(page, "legend")[0]}
    assert legend == {"sky": bytes(layer[9, 9, :3]).hex(), "road": bytes(layer[70, 150, :3]).hex()}


def test_a_mask_of_another_shape_stands_alone(tmp_path):
    features = {"image": F.Image(), "parts": F.LabeledImage(labels=2)}
    example = {"image": IMAGE, "parts": np.ones((50, 50), np.uint8)}
    page = page_of(tmp_path, features, train=[example])
    assert list(figures(page)) == ["image", "parts"] and not of_class(page, "mask")


def test_coco_polygons_are_filled(tmp_path):
    objects = F.Sequence({"polygons": F.Sequence(F.Sequence("float64"))})
    example = {"image": IMAGE, "objects": [{"polygons": [[0, 0, 200, 0, 0, 100], [5, 5]]}]}
    page = page_of(tmp_path, {"image": F.Image(), "objects": objects}, train=[example])
    alpha = pixels(*of_class(page, "mask"))[..., 3]
    assert alpha[20, 100] and not alpha[80, 100]


@pytest.mark.parametrize(
    ("feature", "value", "shown"),
    [
        (F.Image(shape=(1, 2, 1)), np.uint8([[0, 200]]), [[0, 200]]),
        (F.Image(shape=(1, 2, 1)), np.uint8([[0, 16]]), [[0, 255]]),
        (F.Image(shape=(1, 2, 1), dtype="uint16"), [[100, 4000]], [[0, 255]]),
        (F.Image(shape=(1, 3, 1), dtype="float32"), [[-1, np.nan, 3]], [[0, 0, 255]]),
        (F.Image(shape=(1, 1, 4)), np.uint8([[[1, 2, 3, 99]]]), [[[1, 2, 3, 99]]]),
        (F.Video(shape=(None, 1, 2, 1)), np.uint8([[[[0], [200]]]]), [[0, 200]]),
        (F.Tensor(shape=(8, 8, 3), dtype="uint8"), IMAGE[:8, :8], IMAGE[:8, :8].tolist()),
        (bytes, saved(np.uint8([[0, 200]])), [[0, 200]]),
        (F.Tensor(shape=(1,), dtype=bytes), [saved(np.uint8([[0, 200]]))], [[0, 200]]),
    ],
)
def test_every_kind_of_picture(tmp_path, feature, value, shown):
    page = page_of(tmp_path, {"x": feature}, train=[{"x": value}])
    assert pixels(page.find(".//img")).tolist() == shown


TONE = np.sin(np.arange(4000) / 5) / 2


@pytest.mark.parametrize(
    ("feature", "value"),
    [
        (F.Audio(sample_rate=8000), (TONE * 2**15).astype(np.int16)),
        (F.Audio(sample_rate=8000), (TONE * 2**31).astype(np.int32)),
        (F.Audio(sample_rate=8000, dtype="float32"), TONE),
        (F.Audio(dtype="float32", lazy_decode=True), (TONE, 8000)),
        (F.Audio(sample_rate=8000, dtype="float32", shape=(None, 2)), np.c_[TONE, TONE]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*TFDS would decode")
def test_audio_plays_as_it_was_stored(tmp_path, feature, value):
    page = page_of(tmp_path, {"x": feature}, train=[{"x": value}])
    samples, rate = soundfile.read(content(page.find(".//audio")))
    assert rate == 8000 and samples == pytest.approx(TONE, abs=1e-4)
    assert "0.50 s · 8 kHz" in text(page)
    assert of_class(page, "waveform")[0][0].get("d").count("M") == 100


def test_long_silent_empty_and_missing_audio(tmp_path):
    feature = F.Audio(sample_rate=48_000, optional=True)
    rows = [{"x": np.zeros(48_000 * 12, np.int16)}, {"x": []}, {"x": None}]
    long, empty, missing = of_class(page_of(tmp_path, {"x": feature}, train=rows), "card")
    assert soundfile.info(content(long.find(".//audio"))).duration == 10
    assert "12.00 s · 48 kHz · first 10 s" in text(long)
    assert text(empty).endswith("no samples") and text(missing).endswith("x missing")


def test_plain_rows_make_a_table_of_exact_values(tmp_path):
    features = {"id": "uint64", "code": F.Text(), "size": F.Scalar("float64", optional=True)}
    rows = [{"id": 2**64 - 1, "code": "007", "size": 0.1 + 0.2}, {"id": 0, "code": ""}]
    (table,) = of_class(page_of(tmp_path, features, train=rows), "rows")
    assert list(map(text, table.find("tbody"))) == [
        "train [0] 18446744073709551615 007 0.30000000000000004",
        "train [1] 0 “” missing",
    ]


def test_selected_and_transformed_datasets(tmp_path):
    features = {"image": F.Image(), "clip": F.Video(), "word": F.Text(), "other": "int64"}
    example = {"image": IMAGE, "clip": np.stack([IMAGE] * 2), "word": "no", "other": 1}
    rl.write(tmp_path, {"train": [example]}, features=features)
    dataset = rl.load(tmp_path)
    assert list(figures(parse(rl.show(dataset.select({"photo": "image"})).html))) == ["photo"]
    indexed = rl.transforms.StringToIndex(["yes", "no"], inputs={"strings": "word"})
    (card,) = of_class(parse(rl.show(dataset.transform(indexed)).html), "card")
    assert len(of_class(card, "picture")) == 3 and "indices 1" in text(card)


def test_connectors_of_the_users_own(tmp_path):
    class Point(F.FeatureConnector):
        storage = F.FeaturesDict({"x": "int64", "y": "int64"})

    class Percent(F.FeatureConnector):
        storage = F.Scalar("float32")

    plain = {"at": Point.storage, "share": Percent.storage}
    rl.write(tmp_path, {"train": [{"at": {"x": 3, "y": 4}, "share": 0.5}]}, features=plain)
    page = parse(rl.show(tmp_path, features={"at": Point(), "share": Percent()}).html)
    assert text(*of_class(page, "rows")) == "Example at/x at/y share train [0] 3 4 0.5"
    assert "share Percent float32" in text(*of_class(page, "schema"))


@needs_data
def test_real_detection_records():
    dataset = rl.load(DATA / "records" / "raccoon_detection.record")
    stored = dataset.select({name: f"image/object/bbox/{name}" for name in ("xmin", "ymax")})[0]
    ((label, left, top, _, height),) = boxes(of_class(parse(rl.show(dataset).html), "card")[0])
    assert label == "raccoon"
    assert [left, top + height] == pytest.approx([100 * v[0] for v in stored.values()], abs=0.02)


@needs_data
def test_every_real_file_shows_all_its_records():
    paths = [path for path in (DATA / "records").iterdir() if path.suffix != ".json"]
    for path in [*paths, DATA / "tfds" / "bridge_dataset"]:
        report = rl.show(path)
        assert not {"damage", "unreadable", "bad media"} & {f.kind for f in report.findings}, path
        assert of_class(parse(report.html), "feature") and not report.is_sampled, path


@pytest.mark.parametrize(
    ("feature", "counts"),
    [
        (F.Sequence("int64"), [5020, 30, 70, 29, 14851]),
        (F.Tensor(shape=(None,), dtype="int64"), [5020, 30, 70, 29, 14851]),
        (F.Text(), "ll4n0V2Om]>"),
    ],
)
def test_coco_run_length_masks_are_filled(tmp_path, feature, counts):
    objects = F.Sequence({"rle": F.FeaturesDict({"counts": feature}, optional=True)})
    example = {"image": IMAGE, "objects": [{"rle": None}, {"rle": {"counts": counts}}]}
    page = page_of(tmp_path, {"image": F.Image(), "objects": objects}, train=[example])
    expected = np.zeros((100, 200), bool)
    expected[20:50, 50] = expected[20:49, 51] = True
    assert np.array_equal(pixels(*of_class(page, "mask"))[..., 3] > 0, expected)


@pytest.mark.parametrize("counts", ["ll4", "l", "", "~", "o" * 99 + "0"])
def test_runs_that_do_not_cover_the_picture_are_not_drawn(tmp_path, counts):
    features = {"image": F.Image(), "segmentation": {"counts": F.Text()}}
    page = page_of(tmp_path, features, train=[{"image": IMAGE, "segmentation": {"counts": counts}}])
    assert not of_class(page, "mask")
    assert "a run-length mask does not fit the image" in text(page)


def test_captions_come_before_other_text(tmp_path):
    features = {"image": F.Image(), "url": F.Text(), "captions": F.Sequence(F.Text())}
    example = {"image": IMAGE, "url": "a link", "captions": ["A grey wall."]}
    words = text(page_of(tmp_path, features, train=[example]))
    assert words.index("A grey wall.") < words.index("a link")
