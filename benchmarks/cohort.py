"""`pathlung batch` against a shell loop over `pathlung segment`, and its memory as the cases go by.

python benchmarks/cohort.py CT [CT ...] --cases 200

The scans are used in turn. The loop runs over them once: for masks alone, and with the numbers
and the picture that a batch makes too.
"""

import argparse
import itertools
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from processes import PATHLUNG, run

from pathlung.io.tables import table_bytes


def watch_batch(manifest, folder):
    """Seconds, and (cases done, MB in all its processes) ten times a second."""
    samples, start = [], time.perf_counter()
    with psutil.Popen([*PATHLUNG, "batch", manifest, folder], stderr=subprocess.DEVNULL) as batch:
        while batch.poll() is None:
            with suppress(psutil.NoSuchProcess):
                memory = sum(each.memory_info().rss for each in (batch, *batch.children(True)))
                samples.append((len(list(folder.glob("*.nii.gz"))), memory / 2**20))
            time.sleep(0.1)
    if batch.returncode:
        raise SystemExit("the batch failed")
    return time.perf_counter() - start, samples


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scans", type=Path, nargs="+")
    parser.add_argument("--cases", type=int, default=200)
    options = parser.parse_args()
    scans, count = [ct.absolute() for ct in options.scans], options.cases
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        looped = {}
        for name, extras in (
            ("masks alone", ()),
            ("with numbers", ("--stats", folder / "s.json", "--picture", folder / "p.png")),
        ):
            times = [
                run(*PATHLUNG, "segment", ct, folder / "m.nii.gz", *extras)[0]
                for ct in scans[:1] + scans
            ]
            looped[name] = 3600 * len(scans) / sum(times[1:])
        rows = [{"case": n, "image": ct} for n, ct in zip(range(count), itertools.cycle(scans))]
        (folder / "cases.csv").write_bytes(table_bytes(("case", "image"), rows))
        seconds, samples = watch_batch(folder / "cases.csv", folder / "out")
    batched = 3600 * count / seconds
    for name, rate in looped.items():
        print(
            f"scans an hour: batch {batched:.0f}, loop {name} {rate:.0f}, ratio "
            f"{batched / rate:.2f}"
        )
    peaks = [
        max(mb for done, mb in samples if 4 * done // (count + 1) == part) for part in range(4)
    ]
    print("peak MB in each quarter of the cases:", ", ".join(f"{peak:.0f}" for peak in peaks))


if __name__ == "__main__":
    main()
