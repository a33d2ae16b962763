"""Tables with a row for each box."""

import pytest

import recordloom as rl
from support.boxes import boxes_in, put
from support.importing import imported

PICTURES = {"a.jpg": (20, 10), "b.jpg": (20, 10)}
HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax\n"
TABLE = HEADER + "a.jpg,20,10,cat,5,2,15,7\nb.jpg,20,10,,,,,\na.jpg,20,10,dog,0,0,2.5,1\n"
BOXES = {"a.jpg": [("cat", [5, 2, 10, 5]), ("dog", [0, 0, 2.5, 1])], "b.jpg": []}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (TABLE, {}),
        (TABLE.replace(",", ";").replace("2.5", "2,5"), {"decimal": ","}),
        (TABLE.replace("class", "species"), {"label": "species"}),
        ("x/a.jpg,5,2,15,7,cat\nx/a.jpg,0,0,2.5,1,dog\nx/b.jpg,,,,,\n", {"header_line": 0}),
        (
            "ImageID,LabelName,XMin,XMax,YMin,YMax\na,cat,.25,.75,.2,.7\na,dog,0,.125,0,.1\nb,,,,,",
            {},
        ),
        (
            "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name\n"
            "cat,5,2,10,5,a.jpg\ndog,0,0,2.5,1,a.jpg\n,,,,,b.jpg",
            {},
        ),
    ],
)
def test_each_tool_s_table_gives_the_same_boxes(tmp_path, text, options):
    folder = put(tmp_path / "in", PICTURES | {"boxes.csv": text})
    for source in (folder, folder / "boxes.csv"):
        assert boxes_in(imported(source, tmp_path, format="boxes", **options)) == BOXES


def test_each_split_has_its_own_table_and_pictures(tmp_path):
    put(tmp_path / "in/train", PICTURES | {"_annotations.csv": TABLE})
    put(tmp_path / "in/test", {"a.jpg": (8, 8), "_annotations.csv": HEADER + "a.jpg,8,8,x,0,0,8,8"})
    done = imported(tmp_path / "in", tmp_path)
    assert (boxes_in(done), boxes_in(done, "test")) == (BOXES, {"a.jpg": [("x", [0, 0, 8, 8])]})
    assert done.warnings == []
    assert len(imported(tmp_path / "in", tmp_path, layout="tf-od").rows()) == 2
    for source, format in (("in/train", None), ("in", "image")):
        by_row = imported(tmp_path / source, tmp_path, format=format)
        assert len(by_row.rows()) == 3
        assert 'format="boxes"' in by_row.warnings[0]


def test_a_picture_with_no_row_is_a_background_only_beside_roboflow_s_table(tmp_path):
    more = {"c.jpg": (9, 9), "d.jpg": (9, 9)}
    put(tmp_path / "robo/train", PICTURES | more | {"_annotations.csv": TABLE})
    done = imported(tmp_path / "robo", tmp_path)
    assert boxes_in(done) == BOXES | {"c.jpg": [], "d.jpg": []}
    assert "there is no row for 2 images" in done.said
    put(tmp_path / "own/images", PICTURES | more)
    put(tmp_path / "own/data", {"train_labels.csv": TABLE, "log.csv": 'a,b\n"'})
    done = imported(tmp_path / "own", tmp_path)
    assert boxes_in(done) == BOXES
    assert "skipped 2 images that the annotations do not cover" in done.said


def test_named_tables_each_find_the_pictures_beside_them(tmp_path):
    tables = {s: put(tmp_path / s, PICTURES | {"t.csv": TABLE}) / "t.csv" for s in ("one", "two")}
    done = imported(tables, tmp_path, format="boxes")
    assert (boxes_in(done, "one"), boxes_in(done, "two"), done.warnings) == (BOXES, BOXES, [])


def test_an_absent_picture_does_not_take_its_namesake_s_place(tmp_path):
    text = "file,class,x1,y1,x2,y2\ncats/a.jpg,cat,1,1,4,4\ndogs/a.jpg,dog,1,1,4,4"
    with pytest.raises(rl.SourceError, match=r"line 3: 'dogs/a\.jpg' and its namesake"):
        imported(
            put(tmp_path / "in", {"cats/a.jpg": (9, 9), "t.csv": text}), tmp_path, format="boxes"
        )


def test_other_columns_are_kept_and_one_may_name_the_split(tmp_path):
    text = "image,label,x1,y1,x2,y2,by,part\na.jpg,cat,1,1,4,4,Ann,test\nb.jpg,cat,1,1,4,4,Bo,train"
    folder = put(tmp_path / "in", PICTURES | {"t.csv": text})
    done = imported(folder, tmp_path, format="boxes", split_column="part")
    assert done.column("objects", "test")[0][0]["by"] == "Ann"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a.jpg,20,10,cat,5,2,x,7", "line 5: expected a number .* xmax"),
        ("a.jpg,20,10,cat,5,2,,7", "line 5: expected a number"),
        ('a.jpg,20,10,cat,5,2,"7,5",7', "line 5: the comma .* decimal="),
        ("a.jpg,20,10,cat,5,2,4,7", "line 5: the box ends before it starts"),
        ("a.jpg,20,10,,5,2,6,7", "line 5: the box has no class"),
        (",20,10,cat,5,2,6,7", "line 5: the row names no image"),
        ("a.jpg,40,10,cat,5,2,6,7", "line 5: 'a.jpg' has .*40.* line 2"),
    ],
)
def test_a_malformed_row_is_named_and_nothing_is_written(tmp_path, row, message):
    with pytest.raises(rl.SourceError, match=message):
        imported(put(tmp_path / "in", PICTURES | {"t.csv": TABLE + row}), tmp_path, format="boxes")
    assert not (tmp_path / "out").exists()


def test_a_table_without_boxes_is_refused(tmp_path):
    put(tmp_path / "in", PICTURES | {"t.csv": "filename,class\na.jpg,cat\n"})
    with pytest.raises(rl.SourceError, match="a table of boxes has the columns"):
        imported(tmp_path / "in", tmp_path, format="boxes")
