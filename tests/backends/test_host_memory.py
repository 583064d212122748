"""The memory guard sees the limits of a container, a batch job and `ulimit -v`."""

import subprocess
import sys

import pytest

from gpupca.backends.cpu.memory import free_host_bytes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")


def version_1(folder, limit, used):
    return {
        f"memory/{folder}/memory.limit_in_bytes": limit,
        f"memory/{folder}/memory.usage_in_bytes": used,
        f"memory/{folder}/memory.stat": "total_active_file 20\ntotal_inactive_file 30",
    }


def version_2(folder, limit, used):
    return {
        f"./{folder}/memory.max": limit,
        f"./{folder}/memory.current": used,
        f"./{folder}/memory.stat": "file 90\nshmem 40\nactive_file 20\ninactive_file 30",
    }


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", version_2("", 1000, 600), 450),
        ("0::/job/step", version_2("job/step", "max", 100) | version_2("job", 1000, 600), 450),
        ("0::/job/step", version_2("job/step", 300, 100) | version_2("job", 1000, 600), 250),
        ("4:memory:/docker/unseen\n1:cpu:/\n0::/", version_1("", 1000, 600), 450),
        ("4:memory:/job", version_1("job", 1000, 1200) | version_1("", 2**63 - 4096, 5000), 0),
    ],
)
def test_cgroup_limits(tmp_path, groups, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert free_host_bytes(tmp_path) == expected


def test_no_cgroups_is_no_limit(tmp_path):
    assert free_host_bytes(tmp_path) > 10**7


def test_a_fit_beyond_ulimit_is_refused_before_it_allocates():
    script = """
import resource, numpy, psutil, gpupca
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 3 * 10**8, -1))
gpupca.Accumulator().update(numpy.ones((1, 2000)))
"""
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "needs 0.5 GB, but cpu has 0.3 GB free" in error
