"""Time a workload in CPU seconds, as a multiple of the yardstick run beside it, and check it.

`python -m benchmarks` runs them all, from the project's root.
"""

import json
import resource
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from assumptio.display.tables import as_text
from benchmarks.workloads import yardstick

BASELINES = {
    each["id"]: each
    for each in json.loads(Path(__file__).with_name("baselines.json").read_text(encoding="utf-8"))
}


@dataclass(frozen=True)
class Workload:
    """A timed job.

    ``prepare(scale)`` makes the input, ``scale`` times the stated size, and is not timed.
    ``run(input)`` goes through the public interface and returns named answers. If ``id`` is in
    baselines.json, those with the peer's names are compared with the peer's; ``check(answers)``
    may assert more. The target is a ``speedup`` over the peer or a ``budget`` in yardsticks.
    ``grows`` is false if ten times the size has no meaning, or is out of reach.
    ``peer(input)`` runs a peer live; its time and answers, with their "tolerance", replace the file's.
    """

    id: str
    prepare: Callable[[int], Any]
    run: Callable[[Any], Mapping[str, Any]]
    speedup: float | None = None
    budget: float | None = None
    check: Callable[[Mapping[str, Any]], None] | None = None
    grows: bool = True
    peer: Callable[[Any], Mapping[str, Any]] | None = None


def verify(workload: Workload, answers: Mapping[str, Any], expected: Mapping[str, Any]) -> None:
    shared = expected.keys() & answers.keys()
    assert shared or workload.check, f"{workload.id} checks nothing"
    for key in shared:
        np.testing.assert_allclose(
            answers[key], expected[key], rtol=0, atol=expected["tolerance"], err_msg=key
        )
    if workload.check:
        workload.check(answers)


def cpu_seconds(run: Callable[[Any], Any], given: Any) -> tuple[float, Any]:
    """Return the best time of up to five runs, within about five seconds, and the answer."""
    times = []
    while len(times) < 5 and (len(times) < 2 or sum(times) < 5) and sum(times) < 20:
        if "sympy" in sys.modules:  # it would remember the previous run's expressions
            sys.modules["sympy"].core.cache.clear_cache()
        start = time.process_time()
        answer = run(given)
        times.append(time.process_time() - start)
    return min(times), answer


def measure(workload: Workload) -> dict[str, Any]:
    given, recorded = workload.prepare(1), BASELINES.get(workload.id, {})
    seconds, answers = cpu_seconds(workload.run, given)
    ours = seconds / yardstick()
    peer, expected = recorded.get("peer_yardsticks", np.nan), recorded.get("answer", {})
    if workload.peer is not None:
        theirs, expected = cpu_seconds(workload.peer, given)
        peer = ours * theirs / seconds
    verify(workload, answers, expected)
    if workload.speedup is not None:
        target, met = f"{workload.speedup:g}x the peer", peer / ours >= workload.speedup
    elif workload.budget is not None:
        target, met = f"{workload.budget:g} yardsticks", ours <= workload.budget
    else:
        target, met = "none", None
    row = {"workload": workload.id, "seconds": seconds, "yardsticks": ours}
    return row | {"speedup": peer / ours, "target": target, "met": met}


def workloads(module: str) -> dict[str, Workload]:
    return {each.id: each for each in import_module(module).WORKLOADS}


def measure_fully(module: str, name: str) -> dict[str, Any]:
    """Add the process's peak memory, and how many times as long ten times the size takes."""
    workload = workloads(module)[name]
    row, peak = measure(workload), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    row["peak MB"] = round(peak / (2**20 if sys.platform == "darwin" else 2**10))
    if workload.grows:
        row["growth at 10x"] = cpu_seconds(workload.run, workload.prepare(10))[0] / row["seconds"]
    return row


def table(frame: pd.DataFrame) -> str:
    return as_text(frame, most=len(frame))
