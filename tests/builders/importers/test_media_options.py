"""Shrinking pictures, resampling sounds and keeping their files, whatever the source."""

import json

import numpy as np
import PIL.Image
import pyarrow as pa
import pytest

import recordloom as rl
from recordloom import features as F
from support.importing import imported
from support.media import recorded, saved, tone


def photo(height, width):
    rows, columns = np.mgrid[:height, :width]
    ramps = [rows * 255 // height, columns * 255 // width, (rows + columns) * 99 // height % 256]
    return np.dstack(ramps).astype(np.uint8)


def sound_file(rate, format="FLAC"):
    return recorded(tone(rate, rate), rate, format)


def stored(done):
    features = {"image": done.features["image"].undecoded()}
    return [row["image"] for row in rl.load(done.result.path, split="train", features=features)]


def pictures(folder, *files, kind="image", **options):
    return imported(pa.table({"image": files}), folder, types={"image": kind}, **options)


def test_large_pictures_shrink_and_small_ones_keep_their_bytes(tmp_path):
    files = [saved(photo(*size), "JPEG") for size in ((301, 403), (30, 40))]
    files.append(saved(photo(400, 100), "PNG"))
    done = pictures(tmp_path, *files, max_side=40)
    wide, _, tall = done.column("image")
    assert (wide.shape, tall.shape) == ((30, 40, 3), (40, 10, 3))
    assert np.abs(wide[..., :2].astype(int) - photo(30, 40)[..., :2] - 3).mean() < 2
    assert list(map(F.media.sniff_image, stored(done))) == ["jpeg", "jpeg", "png"]
    assert stored(done)[1] == files[1]


def test_quality_alone_recodes_only_what_jpeg_holds_and_makes_smaller(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 4), np.uint8)
    files = [saved(noise[..., :3], "PNG"), saved(noise, "PNG")]
    files.append(saved(noise[..., :3], "JPEG", quality=10))
    recoded, *kept = stored(pictures(tmp_path, *files, jpeg_quality=60))
    assert recoded == saved(noise[..., :3], "JPEG", quality=60)
    assert kept == files[1:]


def test_masks_get_no_new_values(tmp_path):
    random = np.random.default_rng(0)
    few, many = (random.integers(0, n, (90, 60), np.uint8) * np.uint8(2) for n in (3, 120))
    palette = PIL.Image.fromarray(many)
    palette.putpalette(bytes(range(256)) * 3)
    palette.save(tmp_path / "classes.png")
    columns = {"unnamed": few, "seg_map": many, "wide": few.astype(np.uint16) * 999}
    table = {name: [saved(pixels, "PNG")] for name, pixels in columns.items()}
    table["classes"] = [str(tmp_path / "classes.png")]
    types = dict.fromkeys(columns, "mask") | {"classes": F.LabeledImage(labels=256)}
    types["seg_map"] = "image"
    types["photo"], table["photo"] = "image", [saved(photo(40, 80), "JPEG")]
    (row,) = imported(pa.table(table), tmp_path, types=types, max_side=30, jpeg_quality=50).rows()
    for name, pixels in (columns | {"classes": many}).items():
        assert np.array_equal(row[name][..., 0], pixels[1::3, 1::3]), name


def test_a_picture_s_pixels_never_make_it_a_mask(tmp_path):
    stripes = np.tile(np.uint8([0, 255]), (20, 20))
    done = pictures(tmp_path, saved(stripes, "PNG"), max_side=20)
    assert 120 < done.column("image")[0][5, 5, 0] < 135
    assert 'if they are masks, pass types={"image": "mask"}' in done.said
    assert pictures(tmp_path, saved(stripes, "PNG"), max_side=40).warnings == []


def test_deep_pictures_keep_their_depth(tmp_path):
    ramp = np.tile(np.arange(200, dtype=np.uint16) * 300, (20, 1))
    (found,) = pictures(tmp_path, saved(ramp, "PNG"), max_side=100).column("image")
    assert found[3, 5:8, 0].tolist() == [3150, 3750, 4350]


def test_upright_pictures_are_turned_once(tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    file = saved(photo(40, 80), "JPEG", exif=exif)
    for kind, shape in (("upright", (20, 10, 3)), ("image", (10, 20, 3))):
        assert pictures(tmp_path, file, kind=kind, max_side=20).column("image")[0].shape == shape


def test_a_picture_that_cannot_be_shrunk_is_a_bad_example(tmp_path):
    good = saved(photo(200, 200), "JPEG")
    files = [good] * 20 + [good[:900] + good[-2:]]
    with pytest.raises(rl.ExampleError, match=r"row 21.*damaged"):
        pictures(tmp_path, *files, max_side=20, check="structure")
    assert len(pictures(tmp_path, *files, max_side=20, skip_bad=1).rows()) == 20


def test_check_chooses_whether_pictures_are_decoded(tmp_path):
    good = saved(photo(200, 200), "JPEG")
    table, types = pa.table({"image": [good[:900] + good[-2:]]}), {"image": "image"}
    with pytest.raises(rl.ExampleError, match="damaged"):
        rl.import_dataset(table, tmp_path / "a", types=types)
    rl.import_dataset(table, tmp_path / "b", types=types, check="structure")
    assert len(rl.load(tmp_path / "b")) == 1


def test_objects_are_scaled_with_their_picture(tmp_path):
    codec = pytest.importorskip("pycocotools.mask")
    (tmp_path / "a.jpg").write_bytes(saved(photo(40, 80), "JPEG"))
    mask = np.zeros((40, 80), np.uint8, order="F")
    mask[:, 20:40] = 1
    shapes = [
        [[8, 4, 24, 4, 24, 12]],
        {"size": [40, 80], "counts": [800, 800, 1600]},
        {"size": [40, 80], "counts": codec.encode(mask)["counts"].decode()},
    ]
    common = {"image_id": 1, "category_id": 1, "bbox": [8, 4, 16, 8], "area": 128}
    coco = {
        "images": [{"id": 1, "file_name": "a.jpg", "height": 40, "width": 80}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [
            common | {"id": at, "segmentation": shape, "keypoints": [8, 4, 2, 12, 8, 1]}
            for at, shape in enumerate(shapes)
        ],
    }
    (tmp_path / "coco.json").write_text(json.dumps(coco))
    (before,) = imported(tmp_path / "coco.json", tmp_path).rows()
    (row,) = imported(tmp_path / "coco.json", tmp_path, max_side=20).rows()
    assert (row["height"], row["width"]) == row["image"].shape[:2] == (10, 20)
    outlined, counted, packed = row["objects"]
    assert outlined["bbox"] == before["objects"][0]["bbox"]
    assert (outlined["bbox_xywh"], outlined["area"]) == ([2, 1, 4, 2], 8)
    assert outlined["polygons"] == [[2, 1, 6, 1, 6, 3]]
    assert outlined["keypoints"] == [2, 1, 2, 3, 2, 1]
    assert counted["rle"] == {"size": [10, 20], "counts": [50, 50, 100]}
    assert np.array_equal(codec.decode(packed["packed_rle"]), mask[::4, ::4])


def test_other_columns_in_pixels_need_a_decision(tmp_path):
    table = pa.table({"image": [saved(photo(40, 80), "JPEG")], "width": [80]})
    with pytest.raises(rl.UsageError, match="'width' may count their pixels"):
        imported(table, tmp_path, types={"image": "rgb"}, max_side=20)
    for types, side in (({"width": "int64"}, 20), ({}, 80)):
        done = imported(table, tmp_path, types={"image": "rgb"} | types, max_side=side)
        assert done.column("width") == [80]


def test_sounds_are_resampled(tmp_path):
    table = pa.table({"audio": [sound_file(8000), sound_file(22050)]})
    done = imported(table, tmp_path, types={"audio": "audio"}, sample_rate=16000)
    assert done.features["audio"].sample_rate == 16000
    for samples in done.column("audio"):
        assert (len(samples), np.abs(np.fft.rfft(samples)).argmax()) == (16000, 440)


def test_sound_files_are_kept(tmp_path):
    files = [sound_file(8000), sound_file(8000, "OGG")]
    options = {"types": {"audio": "audio"}, "keep_audio": True}
    done = imported(pa.table({"audio": files}), tmp_path, **options)
    assert done.column("audio") == files
    assert done.features["audio"].to_array(files[0]).shape == (8000,)
    with pytest.raises(rl.UsageError, match="not both"):
        imported(pa.table({"audio": files}), tmp_path, sample_rate=16000, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_side": 10}, "is for images"),
        ({"jpeg_quality": 80}, "is for images"),
        ({"sample_rate": 8000}, "is for sounds"),
        ({"keep_audio": True}, "is for sounds"),
        ({"check": "structure"}, "is for media"),
        ({"check": "all"}, "check must be"),
        ({"max_side": 0}, "max_side"),
        ({"max_side": "10"}, "max_side"),
        ({"jpeg_quality": 101}, "from 1 to 100"),
        ({"keep_audio": "no"}, "keep_audio"),
        ({"types": {"a": F.Audio()}, "sample_rate": 8000}, "resample=True"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(tmp_path, options, message):
    with pytest.raises(rl.UsageError, match=message):
        rl.import_dataset(pa.table({"a": ["x"]}), tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
