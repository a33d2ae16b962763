"""Runs each notebook in a kernel, and then a last cell that checks what it computed."""

import textwrap

import nbformat
import pytest
from nbclient import NotebookClient

from support import ROOT

NOTEBOOKS = ROOT / "notebooks"

# For each notebook: the checks, and what its outputs must show.
EXPECTED = {
    "1_features_to_model": (
        """
        assert accuracy > 0.85, accuracy
        assert labels.tolist() == digits.target[1500:1510].tolist()
        assert np.array_equal(images[..., 0], digits.images[1500:1510])
        """,
        ["feature 'image'", "Ink, from 0 to 16", "data:image/png", "Test accuracy"],
    ),
    "2_detection_builder": (
        """
        assert (len(dataset["train"]), len(dataset["test"])) == (160, 40)
        drawn = sorted([o["label"] for o in draw_scene(seed)["objects"]] for seed in range(160))
        read = ([list(CORNERS)[k] for k in e["objects"]["label"]] for e in dataset["train"])
        assert sorted(read) == drawn
        corners = [[list(CORNERS.values())[k] for k in row] for row in ragged["labels"].tolist()]
        assert any(corners)
        assert [list(map(len, row)) for row in ragged["outlines"].tolist()] == corners
        assert padded["labels.length"].tolist() == list(map(len, corners))
        """,
        ['class="outline', 'class="mask"', "hexagon"],
    ),
    "3_unknown_tfrecords": (
        """
        import sys
        assert "tensorflow" not in sys.modules
        assert dataset.features["tip"].optional and not dataset.features["fare"].optional
        assert not verdict.ok and len(verdict.problems) == 1
        assert len(lost) == 1 and min(lost) < 500 and len(repaired) == 999
        assert repaired[-1]["zones"].tolist() == trips[-1]["zones"].tolist()
        assert (received / "trips-a.tfrecord").read_bytes() == damaged
        """,
        ["trips-a.tfrecord, record", "Kept 999 records", "78 classes"],
    ),
    "4_speech_and_captions": (
        """
        assert [path for path, _ in problems] == ["audio/mfccs", "audio/samples"]
        frames = utterance(0)["audio/mfccs"]
        assert batch["frames.length"][0] == len(frames)
        assert np.allclose(batch["frames"][0, 5], [*frames[5], *frames[6] - frames[4]], atol=1e-5)
        assert [vocabulary.word(label) for label in batch["label"][:3]] == list(SLOPES)
        """,
        ["MFCCSpectrogramType", "data:audio/wav", "width 26 context (1, 1)"],
    ),
}


def test_every_notebook_is_run_and_is_stored_without_outputs():
    paths = sorted(NOTEBOOKS.glob("*.ipynb"))
    assert [path.stem for path in paths] == list(EXPECTED)
    for path in paths:
        cells = nbformat.read(path, as_version=4).cells
        assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)


@pytest.mark.parametrize("name", EXPECTED)
def test_notebook(name, tmp_path, monkeypatch):
    checks, shown = EXPECTED[name]
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(textwrap.dedent(checks)))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    resources = {"metadata": {"path": str(tmp_path)}}
    NotebookClient(notebook, timeout=900, startup_timeout=300, resources=resources).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    # An error while displaying a value does not fail its cell.
    assert [output for output in outputs if output.output_type == "error"] == []
    text = "".join(o.get("text", "") + "".join(o.get("data", {}).values()) for o in outputs)
    assert [expected for expected in shown if expected not in text] == []
    assert "Warning:" not in text
