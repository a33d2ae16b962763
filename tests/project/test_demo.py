import re
import subprocess
import sys

from support import ROOT


def test_the_demo_learns_the_digits(tmp_path):
    command = [sys.executable, ROOT / "examples/digits.py"]
    printed = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert float(re.search(r"Test accuracy: ([\d.]+)%", printed)[1]) > 95
