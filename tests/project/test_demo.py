import re
import subprocess
import sys

from support import ROOT


def test_the_demo_learns_the_digits(tmp_path):
    command = [sys.executable, ROOT / "examples/digits.py"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert float(re.search(r"Test accuracy: ([\d.]+)%", printed)[1]) > 95


def test_the_picture_classifier_is_trained_exported_and_served(tmp_path):
    command = [sys.executable, ROOT / "examples/pictures.py"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert float(re.search(r"Test accuracy: ([\d.]+)%", printed)[1]) > 90
    assert re.search(r"An image of (\w+) is served as \1\n", printed)


def test_the_language_model_learns_and_resumes_exactly_on_more_hosts(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # More would only spin on products this small.
    command = [sys.executable, ROOT / "examples/language_model.py"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    first = float(re.search(r"went from ([\d.]+)", printed)[1])
    on_three, on_two = map(float, re.findall(r"ended at ([\d.]+)", printed))
    assert on_three == on_two < first / 4


def test_the_language_model_asks_for_more_text_than_one_line(tmp_path):
    (text := tmp_path / "short.txt").write_text("hello")
    command = [sys.executable, ROOT / "examples/language_model.py", text]
    assert "give more text" in subprocess.run(command, capture_output=True, text=True).stderr
