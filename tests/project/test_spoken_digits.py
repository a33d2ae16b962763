import re
import subprocess
import sys

from support import DATA, ROOT, needs_data


def printed_by_the_example(folder, *arguments):
    command = [sys.executable, ROOT / "examples/spoken_digits.py", *arguments]
    return subprocess.check_output(command, cwd=folder, text=True)


def test_made_up_words_are_learned(tmp_path):
    printed = printed_by_the_example(tmp_path)
    assert float(re.search(r"Test accuracy: ([\d.]+)%", printed)[1]) > 90


@needs_data
def test_real_recordings_are_read(tmp_path):
    # They are too few for the accuracy to mean anything.
    assert "% of 6 recordings" in printed_by_the_example(tmp_path, DATA / "raw/spoken_digits")
