"""How much more memory this process may take."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUPS, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def available_bytes() -> int:
    bounds = [psutil.virtual_memory().available, *_room_in_cgroups()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if limit != psutil.RLIM_INFINITY:
            bounds.append(limit - process.memory_info().vms)
    return max(0, min(bounds))


def _room_in_cgroups() -> Iterator[int]:
    """Under each limit of cgroups v2. Slurm and systemd set theirs on some ancestor of the process's own."""
    own = Path()
    with suppress(OSError):  # not Linux
        own = Path(_MEMBERSHIP.read_text().partition("0::/")[2].partition("\n")[0])
    for group in (own, *own.parents):
        with suppress(OSError, ValueError):  # it has no limit, or one that reads "max"
            limit = int((_CGROUPS / group / "memory.max").read_text())
            usage = dict(line.split() for line in (_CGROUPS / group / "memory.stat").read_text().splitlines())
            yield limit - int(usage.get("anon", 0))
