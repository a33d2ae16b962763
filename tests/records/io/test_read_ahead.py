import contextvars
import itertools
import threading
import time

import pytest

from recordloom.records.io import read_ahead
from recordloom.records.io.read_ahead import ReadAhead, on_arrival
from tests.support.threads import reading_threads, wait_until


def test_results_keep_their_order_when_later_items_finish_first():
    second_is_done = threading.Event()

    def square(number):
        assert number or second_is_done.wait(10)
        second_is_done.set()
        return number**2

    with ReadAhead(square, iter(range(50)), 3, int) as results:
        assert list(results) == [number**2 for number in range(50)]
    assert not reading_threads()


def three_and_a_failure():
    yield from (1, 1, 1)
    raise ZeroDivisionError


@pytest.mark.parametrize("items", [three_and_a_failure, lambda: iter([1, 1, 1, 0, 1, 1])])
def test_an_error_comes_after_every_earlier_result(items):
    found = []
    with pytest.raises(ZeroDivisionError), ReadAhead(lambda n: 1 // n, items(), 4, int) as results:
        found.extend(results)
    assert found == [1, 1, 1]


@pytest.mark.parametrize(("size", "ahead"), [(1, 2), (read_ahead.AHEAD_BYTES, 1)])
def test_idle_threads_end_at_the_bound_and_start_again(monkeypatch, size, ahead):
    monkeypatch.setattr(read_ahead, "_IDLE_SECONDS", 0.01)
    begun = []
    with ReadAhead(lambda n: begun.append(n) or n, itertools.count(), 1, lambda _: size) as results:
        wait_until(lambda: not reading_threads())
        assert len(begun) == ahead
        assert list(itertools.islice(results, 20)) == list(range(20))


def test_threads_see_the_readers_context_and_notices_wait_for_it():
    setting, notices = contextvars.ContextVar("setting"), []
    setting.set("the reader's")

    def work(number):
        on_arrival(lambda: notices.append((number, threading.current_thread())))
        time.sleep(0.001 * (number % 3))
        return setting.get()

    with ReadAhead(work, iter(range(9)), 3, len) as results:
        for count, result in enumerate(results, 1):
            assert result == "the reader's"
            assert notices == [(number, threading.current_thread()) for number in range(count)]
