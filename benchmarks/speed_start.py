"""From a cold start, a CSV file to a robustness value, against a process that only imports pandas."""

import compileall
import subprocess
import sys
import tempfile
from pathlib import Path

import assumptio
import assumptio_solvers
from benchmarks.harness import Workload
from benchmarks.scripts import r2_benchmarks
from benchmarks.workloads import observational

PROGRAM = """
import sys
import assumptio as asm

graph = "{x1 x2 x3 x4 x5} -> {z y}; z -> y"
study = asm.Study(graph, asm.ATE("z", "y"), data=sys.argv[1])
print(study.relax(asm.PartialR2()).robustness().value)
"""


def saved(scale):
    for package in (assumptio, assumptio_solvers):  # as pip does on installing, and did for pandas
        compileall.compile_dir(package.__path__[0], quiet=1)
    folder = tempfile.TemporaryDirectory()  # removed when the input is dropped
    frame = observational(2_000 * scale)
    path = Path(folder.name, "data.csv")
    frame.to_csv(path, index=False)
    return path, r2_benchmarks.solve(frame)["rv"], folder


def printed(*arguments):
    return subprocess.check_output([sys.executable, "-c", *arguments], text=True)


def robustness_value(given):
    return {"rv": float(printed(PROGRAM, str(given[0])))}


def import_pandas(given):
    printed("import pandas")
    return {"rv": given[1], "tolerance": 1e-8}


WORKLOADS = [
    Workload("cold_start", saved, robustness_value, speedup=1 / 3, grows=False, peer=import_pandas)
]
