"""How many scans this process can afford to work on at once."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from pathlung.compute.threads import available_cores

# A scan of 512x512x1000 with its findings, lobes and pictures fits in this.
WORKER_BYTES = 2.5e9


def cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """In bytes, of this process's own control group and those above it, as under SLURM."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            top, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
            own = Path(group.lstrip("/"))
            for level in (own, *own.parents):
                with suppress(OSError, ValueError):
                    yield int((root / "sys/fs/cgroup" / top / level / name).read_text())


def default_workers() -> int:
    memory = min([psutil.virtual_memory().available, *cgroup_limits()])
    return max(1, min(available_cores(), int(memory / WORKER_BYTES)))
