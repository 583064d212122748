"""How much more memory this process can have, within a container's or a job's limits."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# By the controller named in /proc/self/cgroup, which version 2 leaves empty: the files of the limit
# and of the usage, and the prefix of the statistics that take in a group's children.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def free_host_bytes(root: Path = Path("/")) -> int:
    """The least that the machine, `ulimit -v` and the cgroups under `root` have left."""
    import psutil

    left = [psutil.virtual_memory().available]
    if sys.platform == "linux":
        process = psutil.Process()
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            left.append(limit - process.memory_info().vms)
        with suppress(OSError):  # a kernel without cgroups
            left.extend(_left_in_cgroups(root))
    return max(int(min(left)), 0)


def _left_in_cgroups(root: Path) -> Iterator[int]:
    """For our group and each above it. Cached files count as free, since the kernel drops them."""
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        *files, prefix = _CGROUP_FILES[controller]
        group = Path(path.lstrip("/"))
        for level in group, *group.parents:
            folder = root / "sys/fs/cgroup" / controller / level
            # A container sees only its own levels, and one with no limit says "max".
            with suppress(OSError, ValueError):
                limit, used = (int((folder / name).read_text()) for name in files)
                stat = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                cached = (stat.get(f"{prefix}{age}_file", 0) for age in ("active", "inactive"))
                yield limit - used + sum(map(int, cached))
