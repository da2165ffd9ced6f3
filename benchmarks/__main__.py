"""Run the benchmarks: `python -m benchmarks [--coverage] [WORD ...]`, from the project's root.

Each workload's answer is checked, and it runs in a process of its own so that its peak memory is
its own. With --coverage, the simulations run instead. Words pick the workloads or files they occur in.
"""

import argparse
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"  # the peers were timed on one thread


def modules(kind):
    return [
        f"benchmarks.{path.stem}" for path in sorted(Path(__file__).parent.glob(f"{kind}_*.py"))
    ]


def speed(wanted):
    import pandas as pd

    from benchmarks.harness import BASELINES, measure_fully, table, workloads

    every = [(module, name) for module in modules("speed") for name in workloads(module)]
    assert set(BASELINES) <= {name for _, name in every}, "a peer's workload has no counterpart"
    rows = []
    for module, name in every:
        if wanted(f"{module} {name}"):
            print(name, file=sys.stderr)
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                rows.append(pool.submit(measure_fully, module, name).result())
    print(table(pd.DataFrame(rows)))


def coverage(wanted):
    from benchmarks.harness import table

    for module in filter(wanted, modules("coverage")):
        started = time.process_time()
        found = import_module(module).run()
        print(f"\n{module}, {time.process_time() - started:.0f} CPU seconds\n{table(found)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--coverage", action="store_true")
    asked = parser.parse_args()
    run = coverage if asked.coverage else speed
    run(lambda text: not asked.words or any(word in text for word in asked.words))


if __name__ == "__main__":
    main()
