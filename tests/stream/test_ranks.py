"""`all_reduce` between two gloo processes on loopback. Run as a script, this file forks them."""

import multiprocessing
import os
import pickle
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from reference import assert_meets_contract, with_condition

import gpupca

torch = pytest.importorskip("torch")
distributed = pytest.importorskip("torch.distributed")

X = with_condition(np.random.default_rng(0), 300, 8, 1e6) + 5
NARROW = X.astype(np.float32)
# All the rows, and those of each rank.
CASES = {
    "float64": (X, [X[:100], X[100:]]),
    "float32": (NARROW, [NARROW[:297], NARROW[297:]]),
    "first empty": (X, [None, X]),
    "second empty": (X, [X, None]),
}


def run_rank(rank, folder):
    store, found = (folder / "store").as_uri(), {}
    distributed.init_process_group("gloo", store, timedelta(minutes=2), 2, rank)
    mismatched = gpupca.Accumulator().update(X[:, rank:])
    try:
        mismatched.all_reduce()
    except ValueError as error:
        found["refused"] = str(error), mismatched.n_samples
    for name, (_, parts) in CASES.items():
        accumulator = gpupca.Accumulator()
        if parts[rank] is not None:
            accumulator.update(parts[rank])
        found[name] = accumulator.all_reduce().fit()
    own = gpupca.Accumulator().update(torch.tensor(X) if rank else X)
    found["library"] = type(own.all_reduce().fit().components).__name__
    found["none"] = gpupca.Accumulator().all_reduce().n_samples
    groups = [distributed.new_group([each]) for each in range(2)]
    found["alone"] = gpupca.Accumulator().update(X[rank:]).all_reduce(groups[rank]).n_samples
    distributed.destroy_process_group()
    (folder / f"{rank}.pkl").write_bytes(pickle.dumps(found))


def test_every_rank_gets_the_same_bits(tmp_path):
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    path = os.pathsep.join(map(str, Path(__file__).parents[1:3]))
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "PYTHONPATH": path}
    subprocess.run([sys.executable, __file__, tmp_path], env=environment, check=True)
    first, second = (pickle.loads((tmp_path / f"{r}.pkl").read_bytes()) for r in "01")
    for name, (rows, _) in CASES.items():
        assert_meets_contract(first[name], rows)
        for attribute in "components", "singular_values", "mean", "n_samples":
            assert_array_equal(getattr(first[name], attribute), getattr(second[name], attribute))
    assert (first["library"], second["library"]) == ("ndarray", "Tensor")
    assert first["refused"] == second["refused"]
    assert "has 7 features" in first["refused"][0]
    assert first["refused"][1] == 300
    assert (first["none"], second["none"], first["alone"], second["alone"]) == (0, 0, 300, 299)


def test_it_needs_a_process_group():
    with pytest.raises(RuntimeError, match="init_process_group"):
        gpupca.Accumulator().all_reduce()


if __name__ == "__main__":
    start = multiprocessing.get_context("fork").Process  # so that torch is imported once
    ranks = [start(target=run_rank, args=(rank, Path(sys.argv[1]))) for rank in range(2)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    sys.exit(any(process.exitcode for process in ranks))
