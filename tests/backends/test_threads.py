"""BLAS's thread limits, whether they are process-wide, per thread or out of sight."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import threadpoolctl

from gpupca.backends.cpu import threads

pytestmark = pytest.mark.sets_blas_limits


class SharedBlas:
    filepath, num_threads = "stand-in", 3

    def set_num_threads(self, limit):
        self.num_threads = limit


class PerThreadBlas(SharedBlas, threading.local):
    """As MKL is."""


def install(monkeypatch, *pools):
    found = SimpleNamespace(select=lambda user_api: SimpleNamespace(lib_controllers=pools))
    monkeypatch.setattr(threadpoolctl, "ThreadpoolController", lambda: found)
    fresh = type(threads.blas_threads())()
    monkeypatch.setattr(threads, "blas_threads", lambda: fresh)


@pytest.fixture(params=["installed", SharedBlas, PerThreadBlas])
def limit(request, monkeypatch):
    """A function that gives the limit of the thread that calls it. It starts above 1."""
    if request.param != "installed":
        install(monkeypatch, pool := request.param())
        yield lambda: pool.num_threads
        return
    pools = threadpoolctl.ThreadpoolController().select(user_api="blas")
    if not pools.lib_controllers:
        pytest.skip("threadpoolctl cannot see this BLAS")
    with pools.limit(limits=2):
        yield lambda: max(pool.num_threads for pool in pools.lib_controllers)


def test_each_worker_has_one_blas_thread(limit):
    before = limit()
    assert threads.in_parallel(lambda *_: limit(), range(3)) == [1, 1, 1]
    assert limit() == before > 1


def test_overlapping_holds_leave_each_thread_as_it_was(limit):
    mine, theirs = threads.blas_threads().single(), threads.blas_threads().single()
    with ThreadPoolExecutor(1) as other:
        before = limit(), other.submit(limit).result()
        with mine:
            other.submit(theirs.__enter__).result()
            assert (limit(), threads.core_count()) == (1, before[0])
        assert other.submit(limit).result() == 1
        other.submit(theirs.__exit__, None, None, None).result()
        assert (limit(), other.submit(limit).result()) == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("hold", ["hold.__enter__()", "other.submit(hold.__enter__).result()"])
def test_a_child_forked_during_a_fit_has_its_threads_back(hold):
    script = f"""
import os, concurrent.futures, threadpoolctl, gpupca.backends.cpu.threads as threads
pools = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
hold, other = threads.blas_threads().single(), concurrent.futures.ThreadPoolExecutor(1)
limits = lambda: [pool.num_threads for pool in pools]
before = limits()
{hold}
if not os.fork():
    inherited = limits()
    threads.in_parallel(lambda *_: None, range(2))
    os._exit(0 if inherited == limits() == before else 1)
assert os.wait()[1] == 0
"""
    two = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "2")
    subprocess.run([sys.executable, "-c", script], env=os.environ | two, check=True, timeout=60)


def test_a_blas_out_of_sight_does_not_mean_one_core(monkeypatch):
    install(monkeypatch)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    for name in "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS":
        monkeypatch.delenv(name, raising=False)
    assert threads.core_count() == 8
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert threads.core_count() == 3
