"""Runs each notebook in a kernel, and then a last cell that checks what it computed."""

import re
import shutil
import textwrap

import nbformat
import pytest
from nbclient import NotebookClient

from support import ROOT

NOTEBOOKS = ROOT / "notebooks"

# For each notebook: the checks, and what its outputs must show.
EXPECTED = {
    "1_detection": (
        """
        assert padded["labels.length"].tolist() == [3, 2, 2, 1]
        # The cup is in a picture of 600 by 400, which is padded above and below.
        cup = np.array([100 + 17, 172, 100 + 17 + 291, 172 + 237]) / 600
        assert np.allclose(padded["boxes"][2, 0], cup, atol=1 / 256)
        assert record["object"]["class"]["label"].tolist() == [4, 3, 5]
        assert np.allclose(record["object"]["bbox"]["xmin"] * 512, [22, 278, 354])
        """,
        ["image/jpeg", "label_map.pbtxt", "helmet"],
    ),
    "2_unknown_tfrecords": (
        """
        assert np.array_equal(typed[1500]["ink"], digits.images[1500])
        assert duckdb.sql(QUERY).fetchall()[0] == (8, sum(digits.target == 8))
        assert len(verdict.problems) == 1
        assert len(rl.load("output/repaired")) == len(rl.load("output/received/part-0")) - 1
        assert rl.load("output/digits").features == typed.features
        """,
        ["image/png", "1,797 records", "damaged.tfrecord, record", "Kept 897 records"],
    ),
    "3_language_model": (
        """
        assert sorted(batch["source"]) == ["code"] * 3 + ["prose"] * 9
        kept = np.concatenate([r["tokens"][r["tokens_segment_ids"] > 0] for r in packed["code"]])
        assert sorted(kept) == sorted(t for f in set(functions) for t in [*f.encode(), 256])
        assert np.array_equal(stored[5]["tokens"], mixture[5]["tokens"])
        """,
        ["image/png", "as an unbroken run: True"],
    ),
    "4_speech": (
        """
        assert [vocabulary.word(i) for i in prepared[1]["targets"]] == example["text"].split()
        assert np.array_equal(prepared[1]["frames"][1], frames[1]["normalized"][2:5].ravel())
        assert np.array_equal(rl.load("output/captions")[4]["audio/mfccs"], cepstra[4]["mfccs"])
        """,
        ["image/jpeg", "found AudioSignal(freq=16000)", "(297, 13) becomes (99, 39)"],
    ),
}


def read(name):
    return nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)


def check_outputs(notebook, shown):
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    # An error while displaying a value does not fail its cell.
    assert [output for output in outputs if output.output_type == "error"] == []
    forms = [output.get("data") or {"text/plain": output.text} for output in outputs]
    text = "\n".join(f"{' '.join(form)}\n{form['text/plain']}" for form in forms)
    assert [expected for expected in shown if expected not in text] == []
    warning_path_or_timing = r"Warning:|(?<![\w.*])/\w+/\S*|\d m?s\b"
    assert re.findall(warning_path_or_timing, text) == []


def test_every_notebook_is_tested_and_listed():
    assert sorted(path.stem for path in NOTEBOOKS.glob("*.ipynb")) == list(EXPECTED)
    readme = (NOTEBOOKS / "README.md").read_text()
    assert re.findall(r"\((\w+)\.ipynb\)", readme) == list(EXPECTED)


@pytest.mark.parametrize("name", EXPECTED)
def test_a_notebook_is_saved_with_the_outputs_of_one_clean_run(name):
    notebook = read(name)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    check_outputs(notebook, EXPECTED[name][1])
    assert (NOTEBOOKS / f"{name}.ipynb").stat().st_size < 300_000


@pytest.mark.parametrize("name", EXPECTED)
def test_a_notebook_runs_without_tensorflow(name, tmp_path):
    checks, shown = EXPECTED[name]
    notebook = read(name)
    last_cell = "import sys\nimport numpy as np\nassert 'tensorflow' not in sys.modules"
    notebook.cells.append(nbformat.v4.new_code_cell(last_cell + textwrap.dedent(checks)))
    shutil.copytree(NOTEBOOKS / "data", tmp_path / "data")
    resources = {"metadata": {"path": str(tmp_path)}}
    NotebookClient(notebook, timeout=900, startup_timeout=300, resources=resources).execute()
    check_outputs(notebook, shown)
