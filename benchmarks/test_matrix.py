"""The benchmark matrix: time, peak memory and error of every contender on every workload."""

import faulthandler
import functools
import gc
import math
import statistics
import sys
import time
from contextlib import contextmanager

import pytest

from benchmarks import kinds
from benchmarks.contenders import FLOOR, OURS, PEER, SOLVER
from benchmarks.meters import METERS
from benchmarks.workloads import WORKLOADS
from gpupca.backends import available_devices

# Peers warn freely, and every answer is checked against the reference anyway.
pytestmark = pytest.mark.filterwarnings("ignore")
MOST_ROUNDS = 200
BUILD_LIMIT = 120
CONTEXT_LOST = 3  # an exit status


def cells():
    """Every cell, each workload's together. The slow ones go from small data to large."""
    pairs = [(workload, one) for workload in WORKLOADS for one in kinds.contenders(workload)]
    slow = [pair for pair in pairs if pair[0].device == "cuda" and pair[1].slow]
    staged = [(*pair, pair[0].stage) for pair in pairs if pair not in slow]
    staged += [(*pair, "slow") for pair in sorted(slow, key=lambda pair: math.prod(pair[0].shape))]
    return [
        pytest.param(workload, one, id=f"{workload.id}-{one.id}", marks=getattr(pytest.mark, stage))
        for workload, one, stage in staged
    ]


@pytest.mark.parametrize(("workload", "contender"), cells())
def test_cell(workload, contender, request, results, tiny):
    workload = workload.tiny() if tiny else workload

    def record(status, **entry):
        names = {"workload": workload.id, "label": workload.label, "contender": contender.name}
        entry = names | {"role": contender.role, "status": status} | entry
        if contender.name == "gpupca" and workload.target:
            entry["targets"] = list(workload.target.parts.values())
        results.record("cells", request.node.callspec.id, entry)

    if absence := reason_not_to_run(workload, contender):
        record(absence[0], reason=absence[1])
        pytest.skip(absence[1])
    # This stands if the process dies, and keeps a resumed run from trying the cell again.
    record("failed", reason="it ran out of time or ended the process")
    try:
        figures = measure(workload, contender, request, tiny)
    except Exception as error:
        record("failed", reason=f"{type(error).__name__}: {error}".splitlines()[0][:160])
        leave_if_context_lost(workload.device)
        if contender.role == PEER:  # such as cuSOLVER's SVD on millions of rows
            pytest.xfail(f"the peer failed: {error}")
        raise
    record("ok", **figures)
    print(f" {request.node.callspec.id:56}{progress_line(figures)}")
    if contender.role == OURS:
        assert figures["right"], f"the error {figures['error']} misses the contract"


def reason_not_to_run(workload, contender):
    if workload.device not in available_devices():
        return "not run", "no GPU"
    if contender.missing:
        return "missing", f"{contender.needs} is not installed"
    return contender.excuse and ("not run", contender.excuse)


def measure(workload, contender, request, tiny):
    meter = meter_for(workload.device)
    with time_limit(BUILD_LIMIT):
        problem = current_problem(workload, meter)
        # Imports, library handles and most compilation are paid for here, on a tiny problem.
        meter.finished(contender.prepare(tiny_problem(workload)))()
    # The first copy of a host array pins memory that later calls reuse, so none is judged by it.
    pins_memory = workload.kind == "host"
    with time_limit(BUILD_LIMIT if pins_memory else meter.limit):
        run = meter.finished(contender.prepare(problem))
        if not tiny:
            meter.release()
            meter.rest()
        (first, answer), peak = meter.with_peak(lambda: timed(run))
        figures = {} if contender.role == FLOOR else accuracy(problem, answer)
        del answer
        times = [first]
        # On a GPU our first call may have been mostly compiling.
        ours = contender.role == OURS or (contender.role == SOLVER and workload.device == "cuda")
        if not tiny and (first < meter.slow or ours or pins_memory):
            times += repeat(run, first, meter, request.getfixturevalue("benchmark"))
    return figures | {
        "seconds": min(times),
        "median_seconds": statistics.median(times),
        "first_seconds": first,
        "rounds": len(times),
        "peak_bytes": peak,
    }


def timed(run):
    start = time.perf_counter()
    answer = run()
    return time.perf_counter() - start, answer


def repeat(run, first, meter, benchmark):
    """The times of further calls. Very short calls are timed in loops of a few milliseconds."""
    # The first call may have been mostly setup, so a second sets the pace if it can be afforded.
    second = [timed(run)[0]] if first < meter.slow else []
    pace = min([first, *second])
    rounds = min(max(int(meter.budget / pace), 1), MOST_ROUNDS)
    benchmark.pedantic(run, rounds=rounds, iterations=math.ceil(0.002 / pace))
    return second + benchmark.stats.stats.data


def accuracy(problem, answer):
    error, allowance_used = problem.score(answer)
    return {"error": error if math.isfinite(error) else None, "right": allowance_used <= 1}


def progress_line(figures):
    line = f"{figures['seconds'] * 1e3:11.3f} ms {(figures['peak_bytes'] or 0) / 1e6:7.0f} MB"
    if figures.get("error") is not None:
        line += f"  {figures['error']:.0e}"
    return line + "  WRONG" * (figures.get("right") is False)


@functools.cache
def meter_for(device):
    return METERS[device]()


@functools.lru_cache(maxsize=1)
def tiny_problem(workload):
    return kinds.build(workload.tiny())


_current = {}


def current_problem(workload, meter):
    """The workload's problem, built once, and only after the last one's memory is free."""
    if workload not in _current:
        _current.clear()
        gc.collect()
        meter.release()
        _current[workload] = kinds.build(workload)
    return _current[workload]


@contextmanager
def time_limit(seconds):
    """A call stuck in a native library cannot be interrupted, so this ends the whole process."""
    faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def leave_if_context_lost(device):
    """After a fault such as an illegal address, every later CUDA call would fail as well."""
    try:
        meter_for(device).release()
    except Exception as error:
        pytest.exit(f"the CUDA context is lost ({error}): go on with --resume", CONTEXT_LOST)
