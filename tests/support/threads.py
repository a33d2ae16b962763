"""Watching the threads that read ahead."""

import threading
import time


def reading_threads():
    return [thread for thread in threading.enumerate() if thread.name == "recordloom-ahead"]


def wait_until(condition, seconds=20):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.005)
