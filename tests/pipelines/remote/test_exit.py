"""Programs that end, or whose main thread does, while they read from a store."""

import math
import threading

from support.buckets import SHARDS
from support.building import run_python


def test_a_thread_reads_after_the_main_one_has_ended(web, local, tmp_path):
    # A host's name is looked up on a thread too.
    url = web.upload(local).url.replace("127.0.0.1", "localhost")
    done = run_python(f"""
        import socket, threading
        import recordloom as rl

        look_up = socket.getaddrinfo
        socket.getaddrinfo = lambda host, *rest: look_up("127.0.0.1", *rest)

        def train():
            threading.main_thread().join()
            dataset = rl.load({url!r}, cache_dir={str(tmp_path)!r})
            for shuffle in (False, True, "blocks"):
                print(len(list(dataset.batches(100, shuffle=shuffle))))

        threading.Thread(target=train).start()
    """)
    assert done.stdout.split() == ["4"] * 3, done.stderr


def test_ctrl_c_ends_a_program_whose_store_does_not_answer(web, local, tmp_path):
    asked, has_ended, waits = tmp_path / "asked", threading.Event(), []

    def stall(request):
        asked.touch()
        waits.append(has_ended.wait(50))

    web.upload(local).proxy.fail(stall, SHARDS, times=math.inf)
    done = run_python(f"""
        import os, signal, threading, time
        import recordloom as rl

        def interrupt():
            while not os.path.exists({str(asked)!r}):
                time.sleep(0.01)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=interrupt, daemon=True).start()
        next(rl.load({web.url!r}).batches(4, shuffle=True))
    """)
    has_ended.set()
    assert "KeyboardInterrupt" in done.stderr
    assert all(waits)
