"""Sources that can be read both as a format of their own, and as plain files or a plain table."""

import json

import numpy as np
import pytest
import soundfile

from support.boxes import put, voc
from support.importing import imported

SIZE = (20, 10)
ROWS = "filename,class,xmin,ymin,xmax,ymax\n{0}.jpg,{0},1,1,5,5\n"
ANNOTATIONS = {
    "voc": lambda name: {f"{name}.xml": voc((name, (1, 1, 5, 5)), name=f"{name}.jpg")},
    "yolo": lambda name: {f"{name}.txt": "0 0.5 0.5 0.2 0.2\n"},
    "boxes": lambda name: {"boxes.csv": ROWS.format(name)},
}


def annotated(root, format, folders):
    for folder in folders:
        put(root / folder, {f"{folder}.jpg": SIZE, "z.jpg": SIZE} | ANNOTATIONS[format](folder))
    return root


@pytest.mark.parametrize("format", ANNOTATIONS)
def test_folders_of_classes_keep_their_label_though_they_have_boxes(tmp_path, format):
    source = annotated(tmp_path / "in", format, ["cat", "dog"])
    done = imported(source, tmp_path)
    assert done.column("label") == ["cat", "cat", "dog", "dog"]
    assert done.column("file_name")[0] == "cat/cat.jpg"
    assert f'format="{format}"' in "".join(done.warnings)

    imported(source, tmp_path, format=format)
    assert sum(map(len, imported(source, tmp_path, mode="append").column("objects"))) == 4


@pytest.mark.parametrize("folders", [["cat"], ["images1", "images2"], ["train", "test"]])
def test_other_folders_are_no_classes(tmp_path, folders):
    assert "objects" in imported(annotated(tmp_path / "in", "voc", folders), tmp_path).features


@pytest.mark.parametrize("format", ANNOTATIONS)
def test_pictures_are_appended_to_a_dataset_without_boxes(tmp_path, format):
    source = annotated(tmp_path / "in", format, ["images"])
    imported(source, tmp_path, format="image")
    assert imported(source, tmp_path, mode="append").column("label") == ["images"] * 4


def test_voc_files_make_a_detection_dataset_only_if_one_has_a_box(tmp_path):
    source = put(tmp_path / "in", {"a.jpg": SIZE, "a.xml": voc(name="a.jpg")})
    assert imported(source, tmp_path).column("file_name") == ["a.jpg"]
    put(source, {"z.jpg": SIZE} | ANNOTATIONS["voc"]("z"))
    assert sorted(map(len, imported(source, tmp_path).column("objects"))) == [0, 1]


MANIFEST = {"m.jsonl": json.dumps({"audio_filepath": "1-2-0.wav", "duration": 0.01}) + "\n"}


@pytest.mark.parametrize(
    ("files", "name", "format"),
    [
        ({"wav.scp": "u 1-2-0.wav\n", "text": "u hello\n"}, "", "audio"),
        ({"1-2.trans.txt": "1-2-0 HELLO\n"}, "", "audio"),
        (MANIFEST, "", "audio"),
        (MANIFEST, "m.jsonl", "jsonl"),
    ],
    ids=["kaldi", "librispeech", "nemo folder", "nemo table"],
)
def test_a_speech_corpus_is_appended_as_it_was_first_imported(tmp_path, files, name, format):
    for sound in ("1-2-0.wav", "1-2-1.wav"):
        soundfile.write(put(tmp_path / "in", files) / sound, np.zeros(80), 8000)
    source, schemas = tmp_path / "in" / name, []
    for first in (format, None):
        done = imported(source, tmp_path, format=first)
        schemas.append(done.features)
        count = len(done.rows())
        assert len(imported(source, tmp_path, mode="append").rows()) == 2 * count
    assert schemas[0] != schemas[1]
