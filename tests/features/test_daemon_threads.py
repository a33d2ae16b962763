"""Python ends daemon threads at exit wherever they are, and so inside the core too."""

import subprocess
import sys

PROGRAM = """
import sys, threading, time
import recordloom as rl
from recordloom.features.row_builder import RowBuilder

class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)

def weigh(value):
    inside.set()
    time.sleep(0.1)
    return 1

class Rows:
    def __next__(self):
        return {"x": 1.0}

inside = threading.Event()
builder = RowBuilder(rl.features.FeaturesDict({"x": "float16"}), weigh)
fill = lambda: builder.fill(Rows(), 99, 1 << 20, copies=True)
threading.Thread(target=fill, daemon=True).start()
inside.wait()
sys.slow = Slow()  # Keeps the exit going until the thread wakes.
"""


def test_a_daemon_thread_may_be_in_a_row_at_exit():
    assert subprocess.run([sys.executable, "-c", PROGRAM], check=False).returncode == 0
