"""Time whole processes, and watch their memory."""

import os
import subprocess
import sys
import time

PATHLUNG = [sys.executable, "-m", "pathlung"]


def run(*command):
    """Seconds, and the peak resident memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        map(str, command), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def side_by_side(commands, repeats):
    """For each name the median seconds and peak MB. Runs take turns, after an untimed one."""
    rounds = [
        {name: run(*command) for name, command in commands.items()} for _ in range(repeats + 1)
    ]
    return {name: sorted(each[name] for each in rounds[1:])[repeats // 2] for name in commands}
