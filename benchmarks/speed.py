"""The speed tables of docs/figures.md. Each compares runs that take turns on the same machine.

    python benchmarks/speed.py DATA --work DIR [--only peers sizes ...]

DIR keeps the inputs that are made from DATA, about 2 GB. See peers.py for what must be installed.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import in_process
from cases import parse_options
from made_inputs import Inputs
from processes import PATHLUNG, print_table, run, side_by_side

PEER = [sys.executable, Path(__file__).with_name("peers.py")]
TIMED = "covid_008"


def segment(ct, out, *options):
    return [*PATHLUNG, "segment", ct, out / "mask.nii.gz", *options]


def peer(name, ct, out):
    return [*PEER, name, ct, out / "mask.nii.gz"]


def against(found, base):
    rows = [(name, s, s / found[base][0], round(mb)) for name, (s, mb) in found.items()]
    print_table(("process", "seconds", f"times {base}", "peak MB"), rows)


def methods(inputs, out):
    ct = inputs.ct(TIMED)
    commands = {"floor": peer("floor", ct, out)}
    commands |= {m: segment(ct, out, "--method", m) for m in ("forest", "paper", "unet")}
    extras = ("--stats", out / "s.json", "--findings", out / "f.nii.gz")
    commands["with findings and numbers"] = segment(ct, out, *extras)
    commands["with lobes too"] = segment(ct, out, *extras, "--lobes", out / "l.nii.gz")
    against(side_by_side(commands, 5), "floor")


def peers(inputs, out):
    """They take long, so each runs once."""
    ct = inputs.ct(TIMED)
    found = side_by_side({"pathlung": segment(ct, out)})
    against(
        found | {name: run(*peer(name, ct, out)) for name in ("platipy", "lungmask")}, "pathlung"
    )


def sizes(inputs, out):
    scans = {"128x128x64": inputs.ct("imlab_001"), "512x512x301": inputs.ct(TIMED)}
    for shape in ((512, 512, 1000), (1024, 1024, 300), (512, 512, 3000)):
        scans["x".join(map(str, shape))] = inputs.resized(shape)
    for case, slices in (("lung1_001", 134), (TIMED, 301)):
        scans[f"DICOM, {slices} slices, plain"] = inputs.plain(case)
        scans[f"DICOM, {slices} slices, JPEG Lossless"] = inputs.lossless(case)
    rows = []
    for name, ct in scans.items():
        commands = {"floor": peer("floor", ct, out), "forest": segment(ct, out)}
        found = side_by_side(commands, 1 if ct.stat().st_size > 2**28 else 3)
        (floor, _), (seconds, mb) = found.values()
        rows.append((name, floor, seconds, seconds / floor, round(mb)))
    print_table(("scan", "floor, s", "forest, s", "times the floor", "peak MB"), rows)


def api(inputs, out):
    floor = side_by_side({"floor": peer("floor", inputs.ct(TIMED), out)})["floor"][0]
    in_process.stages(inputs.ct(TIMED), floor)
    in_process.descriptors()


def start(inputs, out):
    commands = {"python with click": [sys.executable, "-c", "import click"]}
    commands |= {option: [*PATHLUNG, option] for option in ("--help", "--version")}
    against(side_by_side(commands, 9), "python with click")
    command = segment(inputs.ct(TIMED), out)
    empty_cache = os.environ | {"NUMBA_CACHE_DIR": str(out / "kernels")}
    first, second = (run(*command, env=empty_cache) for _ in range(2))
    against({"second run": second, "first run": first}, "second run")


def scoring(inputs, out):
    ct, reference = inputs.ct("lung1_002"), inputs.data / "lung1_002/lung.nii.gz"
    result = out / "result.nii.gz"
    run(*PATHLUNG, "segment", ct, result)
    commands = {"segment": segment(ct, out)}
    for count in (1, 10):
        row = {"image": ct, "prediction": result, "observer1": reference}
        table = inputs.table(f"score_{count}.csv", [{"case": n} | row for n in range(count)])
        commands[f"evaluate, {count} cases"] = [*PATHLUNG, "evaluate", table, out / "scores"]
    found = side_by_side(commands, before=lambda: shutil.rmtree(out / "scores", True))
    against(found, "segment")


def training(inputs, out):
    table, scans = inputs.rois()
    each = [run(*segment(ct, out)) for ct in scans]
    found = {
        "segment each": (sum(s for s, _ in each), max(mb for _, mb in each)),
        "train from 1,000 ROIs": run(*PATHLUNG, "train", table, out / "model.npz"),
    }
    against(found, "segment each")


def others(inputs, out):
    commands = {"floor": peer("floor", inputs.ct(TIMED), out)}
    commands["measure, 512x512x134"] = [
        *PATHLUNG,
        "measure",
        inputs.ct("lung1_001"),
        inputs.data / "lung1_001/lung.nii.gz",
    ]
    commands["info, 128x128x64"] = [*PATHLUNG, "info", inputs.ct("imlab_002")]
    commands["info, 512x512x1000"] = [*PATHLUNG, "info", inputs.resized((512, 512, 1000))]
    for case, slices in (("lung1_001", 134), (TIMED, 301)):
        series = inputs.plain(case)
        commands[f"info, DICOM of {slices}"] = [*PATHLUNG, "info", series]
        for kind, name in (("NIfTI", "m.nii.gz"), ("SEG", "seg.dcm"), ("RTSTRUCT", "rtstruct.dcm")):
            commands[f"{kind}, DICOM of {slices}"] = [*PATHLUNG, "segment", series, out / name]
    for case in ("imlab_002", TIMED):
        row = {"image": inputs.ct(case), "observer1": inputs.data / case / "lung.nii.gz"}
        table = inputs.table(f"{case}.csv", [row])
        commands[f"sample, {case}"] = [*PATHLUNG, "sample", table, out / "rois.csv"]
    for count in (10, 2000):
        root = inputs.tree(count)
        listing = ("tb", root / "scans", out / "listed.csv", "--observer", root / "masks")
        commands[f"manifest, {count} cases"] = [*PATHLUNG, "manifest", *listing]
    against(side_by_side(commands, 1), "floor")
    in_process.reports(inputs.ct("imlab_002"))


def main():
    parts = {p.__name__: p for p in (methods, peers, sizes, api, start, scoring, training, others)}
    options = parse_options(__doc__, parts)
    for name in options.only:
        with tempfile.TemporaryDirectory() as out:
            parts[name](Inputs(options.data.absolute(), options.work.absolute()), Path(out))


if __name__ == "__main__":
    main()
