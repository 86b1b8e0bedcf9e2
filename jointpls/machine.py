"""The cores and the memory that this process may use."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def available_cores() -> int:
    """The cores this process may use, within any CPU limit of its control groups."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = _limits("cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"], ["cpu.max"])
    return min([cores or 1, *(math.ceil(quota / period) for quota, period in limits)])


def available_memory() -> int:
    """The machine's, or less under the limit of a container, a systemd unit or a Slurm job."""
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = _limits("memory", ["memory.limit_in_bytes"], ["memory.max"])
    return min([installed, *(size for (size,) in limits)])


def _limits(controller: str, version_1: list[str], version_2: list[str]) -> Iterator[list[int]]:
    """The numbers in these files, for each control group of ours that sets a limit."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        # Version 2 of cgroups names no controller. A limit on any level above binds too.
        if controllers and controller not in controllers.split(","):
            continue
        root, names = (CGROUPS / controller, version_1) if controllers else (CGROUPS, version_2)
        group = PurePosixPath(path.lstrip("/"))
        for level in (group, *group.parents):
            with suppress(OSError, ValueError):  # No limit is "max", or -1.
                words = " ".join((root / level / name).read_text() for name in names).split()
                if min(numbers := [int(word) for word in words]) > 0:
                    yield numbers
