"""How much more memory this process may take."""

from contextlib import suppress
from pathlib import Path

import psutil

_CGROUP = Path("/sys/fs/cgroup")


def available_bytes() -> int:
    bounds = [psutil.virtual_memory().available]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if limit != psutil.RLIM_INFINITY:
            bounds.append(limit - process.memory_info().vms)
    with suppress(OSError, ValueError):  # no container, or one whose limit reads "max"
        usage = dict(line.split() for line in (_CGROUP / "memory.stat").read_text().splitlines())
        bounds.append(int((_CGROUP / "memory.max").read_text()) - int(usage.get("anon", 0)))
    return max(0, min(bounds))
