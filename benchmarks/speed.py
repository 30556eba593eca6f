"""Whole processes against the floor: SimpleITK reads the scan, thresholds it and writes the mask.

python benchmarks/speed.py CT [CT ...]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from processes import PATHLUNG, side_by_side

FLOOR = """
import os, sys, SimpleITK as sitk
ct, mask = sys.argv[1:]
files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(ct) if os.path.isdir(ct) else ct
sitk.WriteImage(sitk.ReadImage(files) < -400, mask)
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scans", type=Path, nargs="+")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| scan | process | seconds | times the floor | peak MB |\n" + "| --- " * 5 + "|")
    for ct in options.scans:
        with tempfile.TemporaryDirectory() as folder:
            mask = Path(folder, "mask.nii.gz")
            segment = [*PATHLUNG, "segment", ct, mask]
            commands = {
                "floor": [sys.executable, "-c", FLOOR, ct, mask],
                "forest": segment,
                "paper": [*segment, "--method", "paper"],
                "forest, numbers and picture": [
                    *segment, "--stats", f"{folder}/s.json", "--picture", f"{folder}/p.png",
                ],
            }  # fmt: skip
            found = side_by_side(commands, options.repeats)
        for name, (seconds, peak) in found.items():
            ratio = seconds / found["floor"][0]
            print(f"| {Path(*ct.parts[-2:])} | {name} | {seconds:.2f} | {ratio:.2f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
