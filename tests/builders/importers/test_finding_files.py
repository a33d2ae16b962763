"""The files that COCO and tables name: where they are, and that they are the ones meant."""

import errno
import json

import numpy as np
import PIL.Image
import pytest

import recordloom as rl
from recordloom.features.media import file_input
from support.importing import imported

UPRIGHT = {"types": {"image": "upright"}}


def picture(path, red=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.new("RGB", (20, 10), (red, 0, 0)).save(path, "PNG")


def reds(done, split="train", name="image"):
    return [image[0, 0, 0] for image in done.column(name, split)]


def coco(path, names, size=(20, 10), box=(1, 2, 3, 4), **more):
    sizes = {"width": size[0], "height": size[1]}
    content = {
        "images": [{"id": n, "file_name": name} | sizes for n, name in enumerate(names)],
        "categories": [{"id": 1, "name": "cup"}],
        "annotations": [{"image_id": 0, "category_id": 1, "bbox": box} | more] if box else [],
    }
    path.write_text(json.dumps(content))
    return path


def photo(folder, orientation):
    """Stored 100 wide and 40 high, and white in the quarter at the lower right."""
    pixels, exif = np.zeros((40, 100, 3), np.uint8), PIL.Image.Exif()
    pixels[20:, 50:], exif[0x0112] = 255, orientation
    PIL.Image.fromarray(pixels).save(folder / "a.jpg", exif=exif)


def test_coco_for_the_upright_picture(tmp_path):
    photo(tmp_path, 6)
    source = coco(tmp_path / "a.json", ["a.jpg"], (40, 100), [0, 50, 20, 50])
    with pytest.raises(rl.SourceError, match=r"40x100 pixels.*so pass types=.*upright"):
        imported(source, tmp_path)
    done = imported(source, tmp_path, **UPRIGHT)
    [row] = done.rows()
    assert (row["image"].shape, row["height"], row["width"]) == ((100, 40, 3), 100, 40)
    assert (row["objects"][0]["bbox"], done.warnings) == ([0.5, 0, 1, 0.5], [])
    assert row["image"][50:, :20].mean() > 240


def test_coco_for_the_stored_pixels_is_not_turned(tmp_path):
    photo(tmp_path, 6)
    source = coco(tmp_path / "a.json", ["a.jpg"], (100, 40), [50, 20, 50, 20])
    for wanted in ("upright", rl.features.Image(upright=True)):
        with pytest.raises(rl.SourceError, match=r"as stored, so leave out"):
            imported(source, tmp_path, types={"image": wanted})
    assert imported(source, tmp_path).warnings == []


def test_an_orientation_that_keeps_the_size_is_doubted(tmp_path):
    photo(tmp_path, 3)
    source = coco(tmp_path / "a.json", ["a.jpg"], (100, 40))
    assert "before or after the EXIF" in imported(source, tmp_path).warnings[0]
    for wanted in ("upright", "image"):
        assert imported(source, tmp_path, types={"image": wanted}).warnings == []


def test_the_size_of_a_picture_without_objects_is_corrected(tmp_path):
    photo(tmp_path, 6)
    done = imported(coco(tmp_path / "a.json", ["a.jpg"], (100, 40), None), tmp_path, **UPRIGHT)
    assert (done.column("height"), done.column("width")) == ([100], [40])
    assert "are corrected" in done.warnings[0]


def test_a_mask_of_another_size_is_doubted(tmp_path):
    picture(tmp_path / "a.png")
    source = coco(tmp_path / "a.json", ["a.png"], segmentation={"size": [20, 10], "counts": [200]})
    assert "run-length mask" in imported(source, tmp_path).warnings[0]


@pytest.mark.parametrize("folder", ["../../tool/upload/2/", "/no/such/", "C:\\up\\", "http://x/"])
def test_a_file_is_found_by_its_bare_name(tmp_path, folder):
    root = tmp_path / "media"
    picture(root / "cup.png", 7)
    source = coco(tmp_path / "a.json", [f"{folder}cup.png"])
    done = imported(source, tmp_path, media_root=root)
    assert (reds(done), done.column("file_name")) == ([7], [f"{folder}cup.png"])
    assert ("by the bare name" in done.said, done.warnings) == (True, [])
    (table := tmp_path / "t.csv").write_text(f"n,image\n1,{folder}cup.png\n")
    assert reds(imported(table, tmp_path, media_root=root, delimiter=",", **UPRIGHT)) == [7]


@pytest.mark.parametrize(
    ("files", "names", "message"),
    [
        (["a/cup.png", "b/cup.png"], ["up/cup.png"], "may be any of"),
        (["cup.png"], ["up/1/cup.png", "up/2/cup.png"], "the same bare name"),
        (["cup.png"], ["cup.png", "up/cup.png"], "the same bare name"),
    ],
)
def test_a_bare_name_must_be_unique(tmp_path, files, names, message):
    for file in files:
        picture(tmp_path / "media" / file)
    with pytest.raises(rl.SourceError, match=message):
        imported(coco(tmp_path / "a.json", names), tmp_path, media_root=tmp_path / "media")


def test_an_absent_picture_is_not_replaced_by_a_namesake(tmp_path):
    picture(tmp_path / "train/a.png")
    picture(tmp_path / "val/b.png")
    source = coco(tmp_path / "a.json", ["train/a.png", "train/b.png"])
    with pytest.raises(rl.ExampleError, match=r"train/b\.png"):
        imported(source, tmp_path, media_root=tmp_path)


@pytest.fixture
def splits(tmp_path):
    for red, name in enumerate(["train/a", "train/b", "valid/a", "valid/c"]):
        picture(tmp_path / f"source/set/{name}.png", red)
    return tmp_path / "source/set"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("_annotations.csv", "filename,class\n{0}.png,cat\n{0}.png,dog\n{1}.png,cat\n"),
        ("labels.tsv", "class\tphoto\ncat\t{0}\ndog\t{0}\ncat\t{1}\n"),
    ],
)
def test_each_split_keeps_the_columns_of_its_own_table(splits, tmp_path, name, text):
    (splits / "train" / name).write_text(text.format("a", "b"))
    (splits / "valid" / name).write_text(text.format("a", "c"))
    for source in (splits, splits.parent):
        done = imported(source, tmp_path, label="class")
        assert (reds(done), reds(done, "valid"), done.warnings) == ([0, 0, 1], [2, 2, 3], [])
        assert done.column("class", "valid") == ["cat", "dog", "cat"]


def test_a_split_without_a_table_keeps_its_files(splits, tmp_path):
    (splits / "train/_annotations.csv").write_text("filename,n\na.png,1\nb.png,2\n")
    (splits / "valid/log.csv").write_text("step,loss\n1,0.5\n")
    done = imported(splits, tmp_path)
    assert (done.column("n"), done.column("n", "valid")) == ([1, 2], [None, None])
    assert "'valid' has no table" in done.said
    assert "log.csv" in done.said


def test_a_table_does_not_take_a_namesake_from_another_split(splits, tmp_path):
    (splits / "valid/_annotations.csv").write_text("filename,n\na.png,1\nb.png,2\n")
    with pytest.raises(rl.SourceError, match=r"line 3: 'b\.png' is not in this table's split"):
        imported(splits, tmp_path)


def test_a_header_that_names_a_file_is_a_row(splits, tmp_path):
    (splits / "train/metadata.csv").write_text("a|Well, hello|Well, hello\nb|Bye|Bye\n")
    with pytest.raises(rl.SourceError, match=r"line 1.*names a file.*header_line=0"):
        imported(splits / "train", tmp_path, delimiter="|")
    done = imported(splits / "train", tmp_path, delimiter="|", header_line=0)
    assert (reds(done), done.column("column_2")) == ([0, 1], ["Well, hello", "Bye"])


@pytest.mark.parametrize("code", [errno.EACCES, errno.EIO])
def test_a_failure_of_storage_is_not_skipped(splits, tmp_path, monkeypatch, code):
    def fail(path):
        raise OSError(code, "the disk says no")

    monkeypatch.setattr(file_input, "_read_path", fail)
    with pytest.raises(rl.BuildError, match=r"a\.png cannot be read: the disk says no"):
        imported(splits, tmp_path, skip_bad=10)
