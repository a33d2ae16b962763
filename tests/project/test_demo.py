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
    assert re.search(r"A picture of (\w+) is served as \1\n", printed)
