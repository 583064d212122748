"""The benchmarks' own logic, and the whole matrix at a tiny size. No time is asserted."""

import dataclasses
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse

from benchmarks import kinds, peers, reference, report, results, tables
from benchmarks.contenders import FLOOR, OURS, PEER
from benchmarks.kinds import contenders
from benchmarks.race import MET, MISSED, NO_PEER, OTHER_RUN, SET_LATER, Race
from benchmarks.results import ROOT, Results, load
from benchmarks.workloads import FASTEST, WORKLOADS, Target, Workload
from gpupca.backends import available_devices

CPU = [workload for workload in WORKLOADS if workload.device == "cpu"]
ONE_MATRIX = [w for w in CPU if w.kind in ("fit", "sparse", "stream", "dask")]


@pytest.mark.parametrize("workload", ONE_MATRIX, ids=lambda w: w.id)
def test_the_tiled_reference_agrees_with_one_direct_svd(workload, monkeypatch):
    def short_ranges(xp, m, n):
        return [slice(start, min(start + 70, m)) for start in range(0, m, 70)]

    monkeypatch.setattr(reference, "row_ranges", short_ranges)
    problem = kinds.build(workload.tiny())
    X = problem.X.toarray() if scipy.sparse.issparse(problem.X) else problem.X
    assert (X.shape, X.dtype) == (problem.workload.shape, workload.dtype)
    X = X.astype(np.float64)
    _, allowance_used = problem.score(np.linalg.svd(X - X.mean(axis=0), compute_uv=False))
    assert allowance_used < 0.1


def test_generated_data_has_the_stated_spectrum_in_every_column():
    problem = kinds.build(Workload("cpu", "any", (20_000, 300), kappa=1e3))
    planted = np.geomspace(1, 1e-3, 300) * np.sqrt(20_000)
    np.testing.assert_allclose(problem.singular_values, planted, rtol=0.05)
    assert problem.X.std(axis=0).min() > 0.02  # unrotated, it would be 0.001


def test_an_answer_just_outside_the_contract_is_wrong():
    truth = np.array([1.0, 0.01])
    assert reference.score_fit(truth + np.array([0, 1.9e-7]), truth, "float32")[1] < 1
    error, allowance_used = reference.score_fit(truth + np.array([0, 2.1e-7]), truth, "float32")
    assert error == pytest.approx(2.1e-5)
    assert allowance_used > 1
    assert not reference.score_fit(np.array([1, np.nan]), truth, "float32")[1] <= 1


def test_scores_without_centring_are_wrong():
    X, mean, components = np.float32([[3, 1], [1, 3]]), np.array([2, 2]), np.array([[0.6, 0.8]])
    assert reference.score_transform(X, (X - mean) @ components.T, mean, components)[1] < 1
    assert reference.score_transform(X, X @ components.T, mean, components)[1] > 1


@pytest.mark.parametrize("workload", WORKLOADS, ids=lambda w: w.id)
def test_cells_have_unique_names_and_a_target_names_a_real_peer(workload):
    field = contenders(workload)
    assert len({contender.id for contender in field}) == len(field)
    if workload.target and not workload.target.over.startswith("the fastest"):
        assert workload.target.over in [one.name for one in field if one.role == PEER]


def race(target, ours_right=True, card=None, target_then=None, careful_run=1):
    field = [
        ("gpupca", OURS, 0.010, ours_right),
        ("sloppy", PEER, 0.015, False),
        ("careful", PEER, 0.040, True),
        ("bound", FLOOR, 0.005, None),
    ]
    cells = [
        dict(zip(("contender", "role", "seconds", "right"), entry, strict=True))
        | {"status": "ok", "label": "any", "error": 1e-3, "peak_bytes": 3e9, "run": 1}
        for entry in field
    ]
    cells[0]["targets"] = list((target_then or target or Target()).parts.values())
    cells[2]["run"] = careful_run
    cells.append({"contender": "absent", "role": PEER, "status": "missing"})
    return Race(dataclasses.replace(CPU[0], target=target), cells, card, careful_run != 1)


@pytest.mark.parametrize(
    ("contest", "verdicts"),
    [
        (race(Target(3)), [MET]),
        (race(Target(5)), [MISSED]),
        (race(Target(2, FASTEST)), [MISSED]),
        (race(Target(1.4, "sloppy")), [MET]),
        (race(Target(2, "absent")), [NO_PEER]),
        (race(Target(3), ours_right=False), [MISSED]),
        (race(Target(3, h100_ms=5), card="NVIDIA T4"), [MET]),
        (race(Target(3, h100_ms=5, peak_bytes=2e9), card="NVIDIA H100"), [MET, MISSED, MISSED]),
        (race(Target(h100_ms=11), card="NVIDIA H100"), [MET]),
        (race(Target(5), target_then=Target(3)), [SET_LATER]),
        (race(Target(3), target_then=Target(5)), [SET_LATER]),
        (race(Target(3, h100_ms=5), card="H100", target_then=Target(3)), [MET, SET_LATER]),
        (race(Target(3), careful_run=2), [OTHER_RUN]),
        (race(Target(1.4, "sloppy"), careful_run=2), [MET]),
    ],
)
def test_targets_are_judged_against_the_stated_peer(contest, verdicts):
    assert [met for _, _, met in contest.checks()] == verdicts


def test_tables_show_the_wrong_answer_the_ratios_and_the_floor():
    assert tables.headline([race(None)]).endswith(
        "| any | 10 ms, 1e-3 | sloppy: 15 ms (**1.5×**), 1e-3 ✗ | careful: 40 ms (**4.0×**), 1e-3 |"
    )
    assert tables.targets([race(Target(5))]).endswith("4.00×, **missed** | 2.00× `bound` |")


def test_a_partial_run_keeps_the_other_cells(tmp_path, monkeypatch):
    for commit, key, value in [("old", "a", 1), ("old", "b", 2), ("new", "a", 3)]:
        monkeypatch.setenv("GPUPCA_COMMIT", commit)
        Results(tmp_path, tiny=True).record("cells", key, {"value": value})
    (path,) = tmp_path.iterdir()
    kept = {key: (cell["value"], cell["commit"]) for key, cell in load(path)["cells"].items()}
    assert kept == {"a": (3, "new"), "b": (2, "old")}


def test_no_ratio_is_taken_between_runs():
    assert tables.headline([race(None, careful_run=2)]).endswith(
        "| any | 10 ms, 1e-3 (run 1) | sloppy: 15 ms (**1.5×**), 1e-3 ✗ (run 1) "
        "| careful: 40 ms, 1e-3 (run 2) |"
    )


def test_other_software_at_the_same_commit_is_another_run(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUPCA_COMMIT", "same")
    for key, blas in [("a", "old"), ("b", "new"), ("c", "old")]:
        monkeypatch.setattr(results, "describe_software", lambda blas=blas: {"blas": blas})
        saved = Results(tmp_path, tiny=True)
        saved.record("cells", key, {})
    content = load(saved.path)
    assert [cell["run"] for cell in content["cells"].values()] == [1, 2, 1]
    assert [run["blas"] for run in content["runs"]] == ["old", "new"]


@pytest.fixture
def published():
    """A machine's published results, to alter."""
    return report.Machine("any", load(results.PUBLISHED / "amd-epyc-2-cores.json"))


def test_a_new_or_reshaped_workload_is_not_measured(published, monkeypatch):
    tall = next(workload for workload in CPU if workload.name == "tall")
    reshaped = dataclasses.replace(tall, shape=(7, 3), k=None, target=Target(9))
    new = Workload("cpu", "new", (5, 7, 3), target=Target(8))
    monkeypatch.setattr("benchmarks.race.WORKLOADS", [reshaped, new])
    headlines = "\n".join(report.headlines([published]))
    assert "| tall: 7 × 3 | not measured (target: 9× the fastest right peer) |" in headlines
    page = "\n".join(report.machine_page(published))
    assert "| new: 5 × 7 × 3 | 8× the fastest right peer: not measured |" in page


def test_the_report_says_when_the_library_has_changed(published, tmp_path, monkeypatch):
    monkeypatch.setattr(results, "ROOT", tmp_path)
    monkeypatch.delenv("GPUPCA_COMMIT", raising=False)
    (tmp_path / "gpupca").mkdir()
    code, notes = tmp_path / "gpupca" / "code.py", tmp_path / "notes.md"
    code.write_text("before")
    notes.write_text("before")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Start"]):
        results.git(*command).check_returncode()
    commit = results.current_commit()

    def said(measured_at):
        published.content["runs"][0]["commit"] = measured_at
        return report.commits(published, [{"run": 1}])

    notes.write_text("after")
    assert results.current_commit() == commit
    assert said(commit).endswith(f"at commit `{commit}`.")
    code.write_text("after")
    assert results.current_commit() == f"{commit}-dirty"
    assert "describe that commit, not today's code" in said(commit)
    assert "may not describe today's" in said(f"{commit}-dirty")


def test_the_tf32_peer_leaves_torch_as_it_was(monkeypatch):
    matmul = pytest.importorskip("torch").backends.cuda.matmul
    before = matmul.fp32_precision
    monkeypatch.setattr(peers, "covariance_route", lambda *_: lambda: matmul.fp32_precision)
    assert peers.tf32_covariance_route(None)() == "tf32"
    assert matmul.fp32_precision == before != "tf32"


def test_the_tiny_matrix_is_right_and_becomes_the_docs(tmp_path):
    env = os.environ | {"REHEARSE": "1", "PYTHON": sys.executable, "OMP_NUM_THREADS": "1"}
    env["OPENBLAS_CORETYPE"] = "Nehalem"
    command = [ROOT / "benchmarks" / "gpu_run.sh", tmp_path / "out", "breakdown", "host", "cpu"]
    command += ["-k", "not command_line"]
    run = subprocess.run(command, env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    (path,) = (tmp_path / "out").glob("*.json")
    cells = load(path)["cells"]
    assert "Nehalem" not in str(load(path)["runs"])
    assert len(cells) == sum(len(contenders(w)) for w in WORKLOADS if w.stage in ("host", "cpu"))
    on_gpu = "ok" if "cuda" in available_devices() else "not run"
    assert cells["cuda-from_host-gpupca"]["status"] == on_gpu
    assert all(cell["right"] for cell in cells.values() if cell["role"] == OURS and "right" in cell)
    assert cells["cpu-ill_conditioned-gpupca"]["right"]
    assert not cells["cpu-ill_conditioned-scikit_learn"]["right"]
    assert cells["cpu-wide-scikit_learn_covariance_eigh"]["status"] == "not run"

    shutil.copytree(ROOT / "docs", tmp_path / "docs", ignore=shutil.ignore_patterns("figures"))
    (tmp_path / "README.md").write_text(f"above\n{report.START}\nstale\n{report.END}\nbelow\n")
    report.main(tmp_path / "out", tmp_path)
    readme = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert readme.startswith("above\n")
    assert readme.endswith(f"{report.END}\nbelow\n")
    assert "stale" not in readme
    assert tables.duration(cells["cpu-tall-gpupca"]["seconds"]) in readme
    assert (tmp_path / "docs" / "figures" / f"{path.stem}-breakdown.png").exists()
    assert f"commit `{cells['cpu-tall-gpupca']['commit']}`" in readme
    page = (tmp_path / "docs" / "results" / f"{path.stem}.md").read_text(encoding="utf-8")
    assert "measured breakdown" in page
    assert "set after this run" not in page


def test_a_page_without_markers_is_left_alone(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("prose")
    with pytest.raises(SystemExit, match="needs the lines"):
        report.fill(page, ["a table"])
    assert page.read_text() == "prose"


def test_every_contender_on_activations_gives_their_singular_values():
    pytest.importorskip("torch")
    workload = next(w for w in WORKLOADS if w.kind == "activations")
    problem = kinds.build(dataclasses.replace(workload.tiny(), device="cpu"))
    for contender in (one for one in contenders(workload) if not one.missing):
        error, allowance_used = problem.score(contender.prepare(problem)())
        assert error < 1e-4
        assert allowance_used <= 1 or contender.role == PEER
