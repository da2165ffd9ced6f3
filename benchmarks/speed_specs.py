"""Each spec, run by the command line from a cold start: its imports, its fits and its HTML report.

The targets are 100 yardsticks and 500 MB. The work is done in a child process, so its time and its
peak memory are those that the system reports for that child. Run `python -m benchmarks.speed_specs`
for a table of both, with specs' names after it to pick some.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.harness import Workload, table
from benchmarks.workloads import yardstick

SPECS = sorted(Path(__file__).parents[1].glob("specs/*.py"))
MOST_YARDSTICKS = 100
MOST_MEGABYTES = 500
#: The harness times work in its own process, which would miss a child's.
WORKLOADS: list[Workload] = []


def run(spec):
    """Return the CPU seconds and the peak megabytes of `assumptio run`."""
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "report.html")
        command = [sys.executable, "-m", "assumptio", "run", str(spec), "--out", str(page)]
        one_thread = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=one_thread)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        assert child.returncode == 0, f"{spec.name} failed"
        assert "What would overturn it" in page.read_text(encoding="utf-8")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return usage.ru_utime + usage.ru_stime, megabytes


def measure(spec):
    before = yardstick()
    seconds, megabytes = run(spec)
    yardsticks = seconds / ((before + yardstick()) / 2)
    met = yardsticks <= MOST_YARDSTICKS and megabytes <= MOST_MEGABYTES
    return {
        "spec": spec.stem,
        "seconds": seconds,
        "yardsticks": round(yardsticks),
        "peak MB": round(megabytes),
        "met": met,
    }


def main(words):
    chosen = [spec for spec in SPECS if not words or spec.stem in words]
    print(table(pd.DataFrame(map(measure, chosen))))


if __name__ == "__main__":
    main(sys.argv[1:])
