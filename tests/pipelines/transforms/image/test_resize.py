"""Resizing, with Pillow as the judge."""

import functools

import numpy as np
import PIL.Image
import pytest

import recordloom as rl
from recordloom import features as F
from recordloom import transforms as T
from recordloom.features import elements as E
from recordloom.pipelines.transforms.chain import Chain
from recordloom.records.core import kernels, reference
from support import DATA, needs_data
from support import transforms as readers
from support.media import saved
from support.transforms import transformed_nearly
from support.values import plain_text

transformed = functools.partial(readers.transformed, traced=False)
failure = functools.partial(readers.failure, traced=False)

SIZES = [(37, 53), (64, 20), (5, 4), (1, 300), (12, 16)]


def noise(*shape, dtype=np.uint8):
    top = 65535 if dtype == np.uint16 else 255
    return np.random.default_rng(shape).integers(0, top, shape, endpoint=True).astype(dtype)


def jpeg_of(height, width, mode="RGB", **options):
    """A smooth picture."""
    picture = PIL.Image.fromarray(noise(3, 4, 3)).resize((width, height), PIL.Image.BICUBIC)
    return saved(picture.convert(mode), "JPEG", quality=95, **options)


def by_pillow(pixels, size, method=PIL.Image.BILINEAR):
    planes = (PIL.Image.fromarray(np.float32(plane)) for plane in np.moveaxis(pixels, 2, 0))
    return np.dstack([plane.resize(size[::-1], method) for plane in planes])


def resized(feature, pictures, transform, **options):
    examples = [{"image": picture} for picture in pictures]
    made, rows = transformed_nearly({"image": feature}, examples, transform, atol=1, **options)
    return made["resized"], [row["resized"] for row in rows]


@pytest.mark.parametrize(
    ("channels", "dtype"), [(3, np.uint8), (4, np.uint16), (1, np.float32), (6, np.uint8)]
)
def test_stretching_is_antialiased_as_in_pillow(channels, dtype):
    kind = F.Image if channels < 5 else F.Tensor
    pictures = [noise(*size, channels, dtype=dtype) for size in SIZES]
    feature = kind(shape=(None, None, channels), dtype=dtype)
    made, found = resized(feature, pictures, T.Resize((12, 16)))
    assert made == kind(shape=(12, 16, channels), dtype=dtype)
    for ours, picture in zip(found, pictures, strict=True):
        np.testing.assert_allclose(ours, by_pillow(picture, (12, 16)), 0, 0.51)
    np.testing.assert_array_equal(found[-1], pictures[-1])


@pytest.mark.parametrize("shape", [(20, 60, 3), (None, 60, 3), (20, None, 3)])
def test_cropping_keeps_the_centre(shape):
    picture = noise(20, 60, 3)
    _, [found] = resized(F.Image(shape=shape), [picture], T.Resize((10, 10), fit="crop"))
    np.testing.assert_allclose(found, by_pillow(picture, (10, 30))[:, 10:20], 0, 0.51)


def test_padding_is_marked():
    features = {"image": F.Image(), "mask": F.LabeledImage(labels=["a", "b"])}
    examples = [{"image": np.full((4, 8, 3), 9), "mask": np.tile([0] * 4 + [1] * 4, (4, 1))}]
    found = transformed(features, examples, T.Resize((4, 4), fit="pad", masks="mask"))
    assert np.array(found["resized"])[0, :, :, 0].tolist() == [[0] * 4, [9] * 4, [9] * 4, [0] * 4]
    assert found["pixel_mask"] == [[[False] * 4, [True] * 4, [True] * 4, [False] * 4]]
    labels = np.array(found["resized_masks"])[0, :, :, 0]
    assert labels.tolist() == [[255] * 4, [0, 0, 1, 1], [0, 0, 1, 1], [255] * 4]


@pytest.mark.parametrize(
    "feature",
    [
        F.LabeledImage(labels=None, dtype="uint16"),
        F.Tensor(shape=(None, None, 1), dtype="int32", element=E.LabelsType()),
    ],
)
def test_labels_are_never_blended(feature):
    labels = noise(21, 33, 1, dtype=feature.dtype)
    made, [found] = resized(feature, [labels], T.Resize((7, 47)))
    assert made == feature.replace(shape=(7, 47, 1))
    np.testing.assert_array_equal(found, by_pillow(labels, (7, 47), PIL.Image.NEAREST))


@pytest.mark.parametrize("fit", ["stretch", "crop", "pad"])
def test_boxes_and_masks_stay_on_their_objects(fit):
    objects = F.Sequence({"box": F.BBoxFeature(), "mask": F.Tensor(shape=(None, None), dtype=bool)})
    examples = []
    for height, width in [(40, 80), (80, 40), (20, 20)]:
        mask = np.zeros((height, width), bool)
        mask[height // 5 : height // 2, width // 2 : width * 9 // 10] = True
        found = [{"box": (0.2, 0.5, 0.5, 0.9), "mask": mask}] * (len(examples) + 1)
        examples.append({"image": np.uint8(mask * 255), "objects": found})
    examples.append({"image": noise(3, 3), "objects": []})
    features = {"image": F.Image(shape=(None, None, 1)), "objects": objects}
    transform = T.Resize((60, 50), fit=fit, boxes="objects/box", masks="objects/mask")
    _, rows = transformed_nearly(features, examples, transform, atol=1, traced=fit == "crop")
    assert [len(row["resized_boxes"]) for row in rows] == [1, 2, 3, 0]
    for row in rows:
        for box, mask in zip(row["resized_boxes"], row["resized_masks"], strict=True):
            for shown in (mask, row["resized"][..., 0] > 127):
                ys, xs = np.nonzero(shown)
                bounds = [ys.min(), xs.min(), ys.max() + 1, xs.max() + 1]
                np.testing.assert_allclose(box * [60, 50, 60, 50], bounds, 0, 0.6)


@pytest.mark.parametrize(
    ("format", "boxes", "wanted"),
    [
        ("REL_YXYX", [(0, 0.125, 0.5, 0.5), (0, 0, 1, 0.25)], [0, 0, 0.5, 0.5]),
        ("REL_XYXY", [(0.125, 0, 0.5, 0.5), (0.75, 0, 1, 1)], [0, 0, 0.5, 0.5]),
        ("YXYX", [(2, 2, 4, 8), (0, 0, 8, 4)], [1, 0, 2, 2]),
        ("XYXY", [(4, 2, 4, 2), (1, 1, 1, 1)], [0, 1, 0, 1]),
        ("XYWH", [(8, 2, 8, 4), (13, 0, 2, 2)], [2, 1, 2, 2]),
    ],
)
def test_a_box_that_is_cropped_away_is_missing(format, boxes, wanted):
    box = F.BBoxFeature(bbox_format=format, optional=True)
    features = {"image": F.Image(), "boxes": F.Sequence(box)}
    examples = [{"image": np.zeros((8, 16, 3)), "boxes": [None, *boxes]}]
    found = transformed(features, examples, T.Resize((4, 4), fit="crop", boxes="boxes"))
    assert found["resized_boxes"] == [[None, wanted, None]]


@pytest.mark.parametrize("decode", [True, False])
def test_clips_have_one_placement(decode):
    box = F.BBoxFeature(bbox_format="YXYX")
    features = {"image": F.Video(decode=decode, optional=True), "boxes": F.Sequence(box)}
    examples = [
        {"image": np.full((2, 4, 8, 3), 7), "boxes": [(0, 0, 4, 8)] * 3},
        {"image": None, "boxes": []},
        {"image": np.full((1, 2, 1, 3), 5), "boxes": [(0, 0, 2, 1)]},
    ]
    found = transformed(features, examples, T.Resize((4, 4), fit="pad", boxes="boxes"))
    assert found["resized_boxes"] == [[[1, 0, 3, 4]] * 3, [], [[0, 1, 4, 3]]]
    assert np.shape(found["resized"][0]) == (2, 4, 4, 3) and found["resized"][1] is None
    assert np.array(found["resized"][2])[0, 0, :, 0].tolist() == [0, 5, 5, 0]


def test_each_frame_of_a_sequence_places_its_own_boxes():
    step = {"image": F.Image(optional=True), "boxes": F.Sequence(F.BBoxFeature())}
    steps = [
        {"image": np.zeros((2, 4, 3)), "boxes": [(0, 0, 1, 1)]},
        {"image": None, "boxes": []},
        {"image": np.zeros((4, 2, 3)), "boxes": [(0, 0, 1, 1)] * 2},
    ]
    transform = T.Resize((4, 4), fit="pad", boxes="steps/boxes", inputs={"image": "steps/image"})
    found = transformed({"steps": F.Sequence(step)}, [{"steps": []}, {"steps": steps}], transform)
    assert found["resized_boxes"] == [[], [[[0.25, 0, 0.75, 1]], [], [[0, 0.25, 1, 0.75]] * 2]]


def test_what_has_no_picture_or_another_size_fails():
    picture, box = np.zeros((2, 4, 3)), (0, 0, 1, 1)
    features = {"image": F.Sequence(F.Image()), "boxes": F.Sequence(F.BBoxFeature())}
    examples = [{"image": [picture], "boxes": [box] * count} for count in (1, 2)]
    error = failure(features, examples, T.Resize((2, 2), boxes="boxes"), says="have no image")
    assert error.index == 1
    features = {"image": F.Image(), "mask": F.LabeledImage(labels=2)}
    examples = [{"image": picture, "mask": np.zeros((4, 2))}]
    failure(features, examples, T.Resize((2, 2), masks="mask"), says="to have one size")
    features = {"image": F.Tensor(shape=(None, None), dtype="uint8")}
    failure(features, [{"image": np.zeros((0, 3))}], T.Resize((2, 2)), says="image with pixels")


@pytest.mark.parametrize(("fit", "channels"), [("stretch", 3), ("crop", 1), ("pad", 3)])
def test_files_are_decoded_at_a_reduced_scale(fit, channels):
    files = [jpeg_of(*size) for size in [(33, 49), (70, 101), (135, 201), (300, 403), (9, 700)]]
    files += [jpeg_of(135, 201, "L"), jpeg_of(99, 99, progressive=True)]
    files += [jpeg_of(135, 201, "CMYK")] * (channels == 3)
    # Stray bytes before a marker are a flaw that sends a file to Pillow.
    files += [files[2].replace(b"\xff\xc4", b"\0\0\xff\xc4", 1), noise(40, 50, channels)]
    feature = F.Image(shape=(None, None, channels), decode=False)
    transform = T.Resize((32, 48), fit=fit)
    _, found = resized(feature, files, transform, traced=fit != "stretch")
    pictures = [feature.to_array(feature.encode_example(file)) for file in files]
    _, from_pixels = resized(feature.replace(decode=True), pictures, transform)
    differences = abs(np.int16(found) - from_pixels).mean(axis=(1, 2, 3))
    assert differences.max() < 2
    assert differences[5] > 0 and differences[0] == differences[-1] == 0


def test_a_graph_that_may_be_saved_refuses_what_only_python_decodes():
    import tensorflow as tf

    file = saved(noise(4, 4, 3), "TIFF")
    with pytest.raises(tf.errors.InvalidArgumentError, match="expected a PNG or JPEG file"):
        resized(F.Image(decode=False), [file], T.Resize((2, 2)), traced=True)


@needs_data
def test_real_files():
    files = [*(DATA / "raw/jpeg").iterdir(), *(DATA / "raw/photos").glob("*/*")]
    _, found = resized(F.Image(decode=False), files, T.Resize((224, 224)))
    for ours, file in zip(found, files, strict=True):
        wanted = by_pillow(F.Image().to_array(file.read_bytes()), (224, 224))
        assert abs(ours - wanted).mean() < 2.5


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    path, file = tmp_path_factory.mktemp("resize") / "photos", jpeg_of(300, 403)
    features = {
        "image": F.Image(),
        "clip": F.Video(encoding_format="jpeg"),
        "file": F.Image(decode=False),
    }
    examples = [{"image": file, "clip": [file] * 2, "file": file}] * 2
    rl.write(path, {"train": examples}, features=features)
    return path


def test_the_result_does_not_depend_on_what_else_is_read(photos):
    ds, resize = rl.load(photos, split="train"), T.Resize((32, 48))
    wanted = ds.select({"image": "file"}).transform(resize)[0]["resized"]
    from_clip = T.Resize((32, 48), inputs={"image": "clip"}, outputs={"resized": "frames"})
    both = ds.transform(resize).transform(from_clip)
    for found in (both[0], both[[1]].drop(["image"])[0], rl.concat([ds, ds]).transform(resize)[3]):
        np.testing.assert_array_equal(found["resized"], wanted)
    np.testing.assert_array_equal(both[0]["frames"], [wanted] * 2)
    for portable, levels in ((False, 0), (True, 1)):
        example = next(iter(both.as_tf(portable=portable)))
        np.testing.assert_array_equal(example["image"], ds[0]["image"])
        found = np.int16([example["resized"], *example["frames"]])
        np.testing.assert_allclose(found, [wanted] * 3, 0, levels)


def test_full_pictures_are_never_held_unless_they_are_selected(photos):
    ds = rl.load(photos, split="train", limits=rl.Limits(batch_bytes=200_000))
    ds = ds.transform(T.Resize((32, 48)))
    for reader in (ds.batches, ds.as_tf, functools.partial(ds.as_tf, portable=True)):
        assert next(iter(reader(2, select=["resized"])))["resized"].shape == (2, 32, 48, 3)
    with pytest.raises(rl.LimitError):
        next(ds.batches(2, select=["resized", "image"]))


def test_pixels_from_a_function_are_not_encoded_on_the_way(tmp_path):
    picture, features = noise(40, 40, 3), {"image": F.Image(encoding_format="jpeg")}
    rl.write(tmp_path / "d", {"train": [{"image": picture}]}, features=features)
    ds = rl.load(tmp_path / "d", split="train").map(lambda _: {"image": picture})
    found = ds.transform(T.Resize((10, 10)))[0]["resized"]
    np.testing.assert_allclose(found, by_pillow(picture, (10, 10)), 0, 0.51)


def test_a_damaged_file_is_located(tmp_path):
    file, path = jpeg_of(200, 200), tmp_path / "d"
    examples = [{"image": file}, {"image": file[:-500]}]
    rl.write(path, {"train": examples}, features={"image": F.Scalar(bytes)})
    ds = rl.load(path, split="train", features={"image": F.Image()}).transform(T.Resize((8, 8)))
    with pytest.raises(rl.Error, match=r"record 1.*'image'.*cut short"):
        next(ds.batches(2, select=["resized"]))


def test_a_batch_past_the_limit_is_refused(tmp_path):
    rl.write(
        tmp_path / "d", {"train": [{"image": noise(2, 2, 3)}] * 2}, features={"image": F.Image()}
    )
    ds = rl.load(tmp_path / "d", split="train", limits=rl.Limits(batch_bytes=40_000))
    ds = ds.transform(T.Resize((100, 100)))
    assert plain_text(ds[0]["resized"][0, 0]) == plain_text(noise(2, 2, 3)[0, 0])
    with pytest.raises(rl.LimitError, match="60,000 bytes"):
        next(ds.batches(2))


@pytest.mark.parametrize(
    ("features", "options", "says"),
    [
        ({"image": F.Text()}, {}, "expected an Image, a Video or a tensor"),
        ({"image": {"a": F.Image()}}, {}, "expected an Image, a Video or a tensor"),
        ({"image": F.Image(shape=(None, None, None))}, {}, "fixed number of channels"),
        ({"image": F.Tensor(shape=(4, 4), dtype="int64")}, {}, "uint8, uint16 or float32"),
        ({"image": F.Image(), "b": F.Tensor(shape=(4,), dtype="float32")}, {"boxes": "b"}, "BBox"),
        ({"image": F.Sequence(F.Image()), "b": F.BBoxFeature()}, {"boxes": "b"}, "a list too"),
        ({"image": F.Image()}, {"masks": "m"}, "no such feature"),
    ],
)
def test_features_that_do_not_fit_are_refused(features, options, says):
    with pytest.raises(T.RequirementError, match=says):
        Chain(F.FeaturesDict(features), [T.Resize((2, 2), **options)])


@pytest.mark.parametrize(
    "options",
    [
        {"size": 224},
        {"size": "24"},
        {"size": (0, 2)},
        {"size": (2.5, 2)},
        {"size": (10**6, 10**6)},
        {"fit": "fill"},
        {"boxes": ["a", "b"]},
        {"masks": "a", "inputs": {"masks": "b"}},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(rl.UsageError, match=next(iter(options))):
        T.Resize(**{"size": (2, 2)} | options)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_the_core_resamples_as_the_reference_does(dtype):
    random = np.random.default_rng(0)
    for *sides, channels in random.integers(1, [30, 30, 30, 30, 7], (30, 5)).tolist():
        pixels = noise(*sides[:2], channels, dtype=dtype)
        starts = random.random(2) * sides[:2] / 2
        steps = (sides[:2] - starts) / sides[2:]
        ours, theirs = np.empty((2, *sides[2:], channels), dtype)
        kernels.resample_pixels(pixels, tuple(starts), tuple(steps), ours)
        reference.resample_pixels(pixels, starts, steps, theirs)
        np.testing.assert_allclose(np.float64(ours), theirs, 0, 1e-3 if dtype == np.float32 else 1)
