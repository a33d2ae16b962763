"""Records of the Object Detection API, with a label map beside them."""

import json

import pytest
from click.testing import CliRunner

import recordloom as rl
from recordloom.cli.commands.info import info
from support.boxes import coco_folder, loose_records
from support.importing import imported

TWO = {f"bbox/{c}": [0.1, 0.2] for c in ("xmin", "ymin")} | {"class/label": [1, 3]}
TWO |= {f"bbox/{c}": [0.5, 0.6] for c in ("xmax", "ymax")}


def found(report, kind):
    return [each.message for each in report.findings if each.kind == kind]


@pytest.mark.parametrize("changes", [[{}], [TWO, TWO], [{}, TWO]])
def test_info_and_the_report_name_the_classes(tmp_path, changes):
    file = str(loose_records(tmp_path, changes))
    assert "Label map: 1 cat, 3 dog" in CliRunner().invoke(info, [file]).output
    facts = json.loads(CliRunner().invoke(info, [file, "--json"]).output)
    assert facts["features"]["image/object/class/label"]["label_map"] == {"1": "cat", "3": "dog"}
    report = rl.show(file)
    assert ">dog<" in report.html
    assert found(report, "impossible box") == found(report, "unknown class") == []


def test_impossible_boxes_are_findings(tmp_path):
    changes = [{}, {"bbox/xmin": [0.75]}, {"bbox/xmax": [15.0]}, {"bbox/ymax": [1.0, 1.0]}]
    report = rl.show(loose_records(tmp_path, [*changes, {"class/label": [0, 2]}]))
    assert found(report, "impossible box") == [
        "Examples whose lists of corners differ in length: 1 in train.",
        "Examples without one label for each box: 1 in train.",
        "Boxes that end before they start: 1 in train.",
        "Boxes with a corner outside 0 to 1, the image's edges: 1 in train.",
    ]
    assert found(report, "unknown class") == ["No class has the index 0 and 2."]


def test_the_background_and_the_gaps_are_not_unused_classes(tmp_path):
    imported(coco_folder(tmp_path / "in"), tmp_path, layout="tf-od", masks=True)
    report = rl.show(tmp_path / "out")
    assert found(report, "unused class") == found(report, "impossible box") == []


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("pets.pbtxt", "item { id: 1 name: 'cat }", r"pets\.pbtxt is not used: .*1:20"),
        ("pets.pbtxt", "item { id: 0 name: 'cat' }", "kept for the background"),
        ("pets.pbtxt", "item { id: 2000000000 name: 'cat' }", "from 1 to 100,000"),
        ("other.pbtxt", "item { id: 3 name: 'eel' }", "differ, so none is used"),
    ],
)
def test_a_doubtful_label_map_is_not_used(tmp_path, name, text, message):
    file = loose_records(tmp_path, [{}])
    (tmp_path / name).write_text(text)
    with pytest.warns(rl.DataWarning, match=message):
        assert ">dog<" not in rl.show(file).html
