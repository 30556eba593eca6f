"""Time whole processes, and watch their memory."""

import subprocess
import sys

PATHLUNG = [sys.executable, "-m", "pathlung"]
# A child's peak memory starts at its parent's, so a small process stands between.
STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def run(*command, env=None):
    """Seconds, and the peak resident memory in MB of its largest process."""
    timed = [sys.executable, "-c", STOPWATCH, *map(str, command)]
    done = subprocess.run(timed, env=env, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return tuple(map(float, done.stdout.split()))


def side_by_side(commands, repeats=3, before=lambda: None):
    """For each name the median seconds and peak MB. Runs take turns, after an untimed one."""
    runs = {name: [] for name in commands}
    for _ in range(repeats + 1):
        for name, command in commands.items():
            before()
            runs[name].append(run(*command))
    return {name: sorted(found[1:])[repeats // 2] for name, found in runs.items()}


def print_table(header, rows, digits=2):
    for row in (header, ["---"] * len(header), *rows):
        cells = (f"{cell:.{digits}f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |")
    print(flush=True)
