import threading
import time
from contextlib import contextmanager

import pytest
import scipy.linalg  # noqa: F401 (it loads the BLAS libraries)
from threadpoolctl import ThreadpoolController

import bayestrust as bt
from bayestrust.core import parallel
from bayestrust.core.parallel import blocks, map_tasks
from bayestrust.core.tasks import checkpoint

PATIENCE = 30


@pytest.mark.parametrize("n_jobs", [1, 2, 5, -1, -2])
def test_results_come_in_order(n_jobs):
    assert list(map_tasks(pow, range(70), shared=(2,), n_jobs=n_jobs)) == [n**2 for n in range(70)]
    assert list(map_tasks(pow, [], n_jobs=n_jobs)) == []


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2", None, True])
def test_a_bad_number_of_workers_is_refused(n_jobs):
    with pytest.raises(bt.InputError, match="n_jobs"):
        list(map_tasks(abs, [1], n_jobs=n_jobs))


def test_work_does_not_run_far_ahead_of_the_reader():
    started = []
    for read, _ in enumerate(map_tasks(started.append, range(200), n_jobs=2)):
        if read == 0:
            time.sleep(0.1)
        assert len(started) <= read + 32


@pytest.mark.parametrize(("n_jobs", "outer_tasks"), [(1, 3), (2, 3), (4, 2), (2, 1)])
def test_nested_calls_use_exactly_the_outer_calls_cores(n_jobs, outer_tasks, monkeypatch):
    monkeypatch.setattr(parallel, "_local_cores", lambda: 8)
    running, counts = set(), []
    all_busy = threading.Event()

    def inner(task):
        running.add(threading.get_ident())
        counts.append(len(running))
        if len(running) == n_jobs:
            all_busy.set()
        assert all_busy.wait(PATIENCE)
        time.sleep(0.002)
        running.remove(threading.get_ident())
        return task

    sums = map_tasks(lambda _: sum(map_tasks(inner, range(6))), range(outer_tasks), n_jobs=n_jobs)
    assert list(sums) == [15] * outer_tasks and max(counts) == n_jobs


@pytest.mark.parametrize("failure", [KeyboardInterrupt, bt.InputError])
def test_a_failure_or_ctrl_c_stops_the_other_tasks(failure):
    began, stopped = threading.Event(), threading.Event()

    def endless(_):
        began.set()
        try:
            for _ in range(PATIENCE * 1000):
                time.sleep(0.001)
                checkpoint()
        except parallel.Cancelled:
            stopped.set()
            raise

    def task(number):
        if number == 0:
            return list(map_tasks(endless, [0, 1]))
        began.wait(PATIENCE)
        raise failure

    with pytest.raises(failure):
        list(map_tasks(task, range(2), n_jobs=2))
    assert stopped.wait(PATIENCE)


@pytest.mark.filterwarnings("error")
def test_the_reader_may_stop_early():
    results = map_tasks(time.sleep, [0.001] * 100, n_jobs=2)
    next(results)
    results.close()
    assert list(results) == []


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_steps_fill_the_bar_exactly(n_jobs, monkeypatch):
    moves = []

    @contextmanager
    def bar(label, total):
        moves.append(-total)
        yield moves.append

    def task(reported):
        for _ in range(reported):
            checkpoint(2)

    monkeypatch.setattr(parallel, "progress_bar", bar)
    list(map_tasks(task, [0, 3, 9], n_jobs=n_jobs, progress="Sampling", steps=10))
    assert moves[0] == -30 and sum(moves) == 0 and moves.count(2) == 8


def test_blocks_cover_every_row_once():
    assert blocks(5, 2) == [slice(0, 2), slice(2, 4), slice(4, 5)] and blocks(0, 2) == []


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_tasks_get_one_blas_thread_and_the_reader_keeps_its_own(n_jobs):
    blas = ThreadpoolController().select(user_api="blas")

    def threads(_=None):
        return {library["num_threads"] for library in blas.info()}

    with blas.limit(limits=2):
        for inside in map_tasks(threads, range(40), n_jobs=n_jobs):
            assert inside == {1} and threads() == {2}
