"""Runs `fastsurf train` on scenes with known geometry, and prints time, memory and error as a Markdown table.

    python tools/accuracy.py DATA SCORER --presets fast --cases scan65+masks armadillo

DATA holds the scenes. SCORER is a script that takes MESH SCENE_DIR and ends its output with a line of JSON. The demo
scenes are scored by `fastsurf eval`. Runs go one at a time, so that their timings mean something.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SCENES = {
    "scan65": ["dtu/scan65"],
    "armadillo": ["armadillo"],
    "scan9": ["dtu-raw/Rectified/scan9", "--bounds", "28", "1", "644", "250"],
    **{name: [name] for name in ("demo", "demo/hollows", "demo/rods", "demo/glossy")},
}
CASES = [name + masks for name in SCENES for masks in ("", "+masks") if name + masks != "scan9+masks"]
FIGURES = ("chamfer", "accuracy", "median", "within_1mm", "stray")
FASTSURF = [sys.executable, "-m", "fastsurf"]
RSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024


def measure(case: str, options: list[str], data: Path, scorer: Path, out: Path) -> dict[str, float]:
    name, masks, _ = case.partition("+masks")
    scene, *bounds = SCENES[name]
    command = [*FASTSURF, "train", "--scene", scene, *bounds, "--masks", "on" if masks else "off", *options]
    start, environment = time.monotonic(), os.environ | {"FASTSURF_DATA": str(data)}
    process = subprocess.Popen([*command, "--out", str(out), "--overwrite"], env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(command)}")
    cost = {"seconds": time.monotonic() - start, "gigabytes": usage.ru_maxrss * RSS_UNIT_BYTES / 1e9}
    cost["training"] = json.loads((out / "metrics.json").read_bytes())["training_seconds"]
    mesh = str(out / "mesh.ply")
    drawn = [*FASTSURF, "eval", mesh, "--reference", scene, "--json"]
    score = drawn if scene.startswith("demo") else [sys.executable, str(scorer), mesh, str(data / scene)]
    return cost | json.loads(subprocess.check_output(score).splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("scorer", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["scan65+masks", "armadillo+masks", "armadillo"])
    parser.add_argument("--methods", nargs="+", default=["unisurf", "neus"])
    parser.add_argument("--presets", nargs="+", default=["fast"])
    parser.add_argument("--seeds", nargs="+", default=["0"])
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="passed on to every run")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the runs here")
    arguments = parser.parse_args()

    columns = ["case", "preset", "method", "seed", "seconds", "training", "GB", *FIGURES]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)
    for cell in itertools.product(arguments.cases, arguments.presets, arguments.methods, arguments.seeds):
        case, preset, method, seed = cell
        options = ["--preset", preset, "--method", method, "--seed", seed, *(f"--set={text}" for text in arguments.set)]
        with tempfile.TemporaryDirectory() as scratch:
            out = (arguments.keep or Path(scratch)) / "-".join(cell).replace("/", "-")
            result = measure(case, options, arguments.data.resolve(), arguments.scorer, out)
        figures = [f"{result[name]:.3f}" if name in result else "" for name in FIGURES]
        row = [*cell, f"{result['seconds']:.0f}", f"{result['training']:.0f}", f"{result['gigabytes']:.1f}", *figures]
        print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
