"""Runs every GPU test and benchmark, and writes their output as one Markdown page.

    python tools/gpu_report.py DATA SCORER --out gpu-report.md

DATA and SCORER are as for accuracy.py. The page is rewritten after each part. A part that fails does not stop the
others, and the whole stops at its deadline.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
DEADLINE_SECONDS = 470


def parts(data: Path, scorer: Path) -> dict[str, list[str]]:
    """Python's arguments for each, the most telling first."""
    pytest = ["-m", "pytest", "-q", "--tb=short", "--maxprocesses=8", "tests/ops", "tests/test_reconstruction.py"]
    accuracy = ["tools/accuracy.py", str(data), str(scorer), "--cases", "scan65", "--methods", "unisurf"]
    return {
        "Machine": ["-m", "fastsurf", "doctor"],
        "Accuracy": [*accuracy, "--presets", "fast", "quality", "--set", "backend=triton"],
        "Whole steps": ["-m", "fastsurf", "bench", "--scene", "dtu/scan65", "--device", "cuda"],
        "Tests": [*pytest, "-k", "(triton or tcnn or on_a_gpu) and not compiles"],
    }


def run(arguments: list[str], data: Path, seconds: float) -> tuple[bool, str]:
    command, environment = [sys.executable, *arguments], os.environ | {"FASTSURF_DATA": str(data)}
    try:
        done = subprocess.run(
            command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=seconds
        )
    except subprocess.TimeoutExpired as late:
        return False, (late.stdout or b"").decode(errors="replace") + "\nOut of time."
    return done.returncode == 0, done.stdout.decode(errors="replace")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("scorer", type=Path)
    parser.add_argument("--out", type=Path, default=Path("gpu-report.md"))
    options = parser.parse_args()
    deadline, data = time.monotonic() + DEADLINE_SECONDS, options.data.resolve()
    if not run(["-c", "import torch; assert torch.cuda.is_available()"], data, DEADLINE_SECONDS)[0]:
        raise SystemExit("There is no GPU here. `fastsurf doctor` says why.")

    page, failed = "# GPU report\n", []
    for title, arguments in parts(data, options.scorer.resolve()).items():
        start = time.monotonic()
        passed, output = run(arguments, data, max(deadline - start, 0))
        section = (
            f"\n## {title}: {'ok' if passed else 'failed'} in {time.monotonic() - start:.0f} s\n\n```\n{output}\n```\n"
        )
        print(section, flush=True)
        page += section
        failed += [] if passed else [title]
        options.out.write_text(page, "utf-8")
    if failed:
        raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
