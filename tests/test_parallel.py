import threading
import time

import numpy  # noqa: F401 (loads the BLAS whose threads are counted)
import pytest
from threadpoolctl import ThreadpoolController

from facespace.parallel import parallel_map, side_by_side, single_threaded_blas
from facespace.progress import listening


@pytest.fixture(autouse=True)
def two_workers(monkeypatch):
    monkeypatch.setenv("FACESPACE_WORKERS", "2")


def test_results_come_in_order_and_few_are_computed_ahead():
    started = []

    def work(number):
        started.append(number)
        time.sleep(0.002 * (number % 3))
        return number

    for place, result in enumerate(parallel_map(work, range(30))):
        assert result == place
        assert len(started) <= place + 5


def test_jobs_side_by_side_run_at_once_and_only_the_first_shows_progress():
    both_are_running, labels = threading.Barrier(2, timeout=10), []

    def job(label):
        both_are_running.wait()
        return label, sum(parallel_map(abs, [-1, -2], label=label))

    with listening(lambda items, label, total: labels.append(label) or items):
        assert side_by_side(job, ["first", "second"]) == [("first", 3), ("second", 3)]
    assert labels == ["first"]


def test_a_nested_map_runs_in_its_tasks_thread():
    def stays(_):
        threads = set(parallel_map(lambda _: threading.get_ident(), range(4)))
        return threads == {threading.get_ident()}

    assert all(parallel_map(stays, range(4)))


def test_progress_is_reported():
    heard = []
    with listening(lambda items, label, total: heard.append((label, total)) or items):
        assert list(parallel_map(abs, [-1, -2], label="Working")) == [1, 2]
    assert heard == [("Working", 2)]


def test_an_interrupt_does_not_wait_for_running_tasks():
    release = threading.Event()

    def work(number):
        if number == 0:
            raise KeyboardInterrupt
        release.wait(20)

    began = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        list(parallel_map(work, range(100)))
    release.set()
    assert time.monotonic() - began < 10


def test_the_last_to_leave_restores_the_blas_threads():
    # OpenCV 4 brings a BLAS of its own that has no threads.
    blas = ThreadpoolController().select(user_api="blas")
    blas = blas.select(threading_layer=["pthreads", "openmp"])
    if not blas.lib_controllers:
        pytest.skip("this BLAS has no thread setting")

    def fewest_threads():
        return min(library.num_threads for library in blas.lib_controllers)

    list(parallel_map(abs, range(4)))
    with blas.limit(limits=2):
        first, second = single_threaded_blas(), single_threaded_blas()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert fewest_threads() == 1
        second.__exit__(None, None, None)
        assert fewest_threads() == 2
