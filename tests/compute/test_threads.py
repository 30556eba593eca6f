import threading
import time
from functools import partial

import pytest

from pathlung.compute.threads import concurrently, in_chunks, use_threads


@pytest.mark.parametrize("count", [1, 2, 5])
def test_nested_tasks_keep_their_order_and_to_the_thread_count(count):
    running, seen = set(), []

    def tree(path):
        if len(path) < 3:
            return concurrently(*(partial(tree, (*path, n)) for n in range(3)))
        running.add(path)
        time.sleep(0.003)
        seen.append(len(running))
        running.remove(path)
        return path

    before = threading.active_count()
    with use_threads(count):
        found = tree(())
    assert found == [[[(a, b, c) for c in range(3)] for b in range(3)] for a in range(3)]
    assert max(seen) <= count and threading.active_count() <= before


def test_a_task_gets_the_thread_that_another_has_left():
    meeting = threading.Barrier(2, timeout=20)

    def late():
        pauses = [partial(time.sleep, 0.02)] * 10
        concurrently(*pauses, meeting.wait, meeting.wait)
        return "met"

    with use_threads(2):
        assert concurrently(lambda: None, late) == [None, "met"]
        assert concurrently(late, lambda: None) == ["met", None]


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("kind", [IndexError, KeyboardInterrupt])
def test_the_first_error_ends_the_rest(count, kind):
    started = []

    def task(number):
        started.append(number)
        if number == 4:
            raise kind(number)
        time.sleep(0.01)

    with use_threads(count), pytest.raises(kind, match="4"):
        concurrently(*(partial(task, number) for number in range(500)))
    assert len(started) < 250


@pytest.mark.parametrize("count", [0, 1, 100])
def test_chunks_cover_every_item_once(count):
    items = []
    with use_threads(3):
        in_chunks(lambda start, stop: items.extend(range(start, stop)), count)
    assert sorted(items) == list(range(count))
