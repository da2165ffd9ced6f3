"""Time a workload in CPU seconds, as a multiple of the yardstick run beside it, and check it.

`python -m benchmarks` runs them all, from the project's root.
"""

import json
import resource
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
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
SCRIPT_MULTIPLE = 2


@dataclass(frozen=True)
class Workload:
    """A timed job.

    ``prepare(scale)`` makes the input, ``scale`` times the stated size, and is not timed.
    ``run(input)`` goes through the public interface and returns named answers. If ``id`` is in
    baselines.json, those with the peer's names are compared with the peer's; ``check(answers)``
    may assert more. The target is a ``speedup`` over the peer or a ``budget`` in yardsticks.
    ``grows`` is false if ten times the size has no meaning, or is out of reach.
    ``peer(input)`` runs a peer live; its time and answers, with their "tolerance", replace the file's.
    A task in baselines.json also has a script of its name in ``scripts``, which is timed live and
    must give the recorded answers; ``check_script(answers)`` may assert more.
    """

    id: str
    prepare: Callable[[int], Any]
    run: Callable[[Any], Mapping[str, Any]]
    speedup: float | None = None
    budget: float | None = None
    check: Callable[[Mapping[str, Any]], None] | None = None
    grows: bool = True
    peer: Callable[[Any], Mapping[str, Any]] | None = None
    check_script: Callable[[Mapping[str, Any]], None] | None = None


def verify(workload: Workload, answers: Mapping[str, Any], expected: Mapping[str, Any]) -> None:
    shared = expected.keys() & answers.keys()
    assert shared or workload.check, f"{workload.id} checks nothing"
    for key in shared:
        np.testing.assert_allclose(
            answers[key], expected[key], rtol=0, atol=expected["tolerance"], err_msg=key
        )
    if workload.check:
        workload.check(answers)


def clock() -> float:
    """Return the CPU seconds used by this process and by those that it has waited for."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def is_enough(rounds: int, seconds: float) -> bool:
    """Whether to stop: five rounds as a rule, more of a short job and fewer of a long one."""
    return seconds > (20 if rounds < 2 else 5 if rounds < 5 else 1 if rounds < 50 else 0)


def best_times(
    runs: Mapping[str, Callable[[Any], Any]], given: Any
) -> tuple[dict[str, float], dict[str, Any]]:
    """Return each run's best time, and its answer. They take turns, so all meet the same load."""
    times = {name: [] for name in runs}
    answers = {}
    while not is_enough(len(times["ours"]), sum(map(sum, times.values()))):
        for name, run in runs.items():
            if "sympy" in sys.modules:  # it would remember the previous run's expressions
                sys.modules["sympy"].core.cache.clear_cache()
            start = clock()
            answers[name] = run(given)
            times[name].append(clock() - start)
    return {name: min(each) for name, each in times.items()}, answers


def rivals(workload: Workload) -> dict[str, Callable[[Any], Any]]:
    """Return what is timed live beside the workload."""
    found = {} if workload.peer is None else {"peer": workload.peer}
    if workload.id in BASELINES:
        found["script"] = import_module(f"benchmarks.scripts.{workload.id}").solve
    return found


def against_target(workload: Workload, row: Mapping[str, Any]) -> dict[str, Any]:
    targets = {}
    if workload.id in BASELINES:
        targets[f"{SCRIPT_MULTIPLE}x the script's time"] = row["x script's time"] <= SCRIPT_MULTIPLE
    if workload.speedup is not None:
        targets[f"{workload.speedup:.3g}x the peer's speed"] = row["speedup"] >= workload.speedup
    if workload.budget is not None:
        targets[f"{workload.budget:g} yardsticks"] = row["yardsticks"] <= workload.budget
    return {"missed": "; ".join(target for target, met in targets.items() if not met)}


def measure(workload: Workload) -> dict[str, Any]:
    recorded = BASELINES.get(workload.id, {})
    seconds, answers = best_times({"ours": workload.run, **rivals(workload)}, workload.prepare(1))
    unit = yardstick()
    expected = answers.get("peer", recorded.get("answer", {}))
    verify(workload, answers["ours"], expected)
    if "script" in answers:
        assert expected.keys() & answers["script"].keys(), "the script answers nothing"
        verify(replace(workload, check=workload.check_script), answers["script"], expected)
    peer = seconds.get("peer", recorded.get("peer_yardsticks", np.nan) * unit)
    row = {
        "workload": workload.id,
        "seconds": seconds["ours"],
        "yardsticks": seconds["ours"] / unit,
        "x script's time": seconds["ours"] / seconds.get("script", np.nan),
        "speedup": peer / seconds["ours"],
    }
    return row | against_target(workload, row)


def workloads(module: str) -> dict[str, Workload]:
    return {each.id: each for each in import_module(module).WORKLOADS}


def measure_fully(module: str, name: str) -> dict[str, Any]:
    """Add the process's peak memory, and how many times as long ten times the size takes."""
    workload = workloads(module)[name]
    row, peak = measure(workload), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    row["peak MB"] = round(peak / (2**20 if sys.platform == "darwin" else 2**10))
    if workload.grows:
        larger, _ = best_times({"ours": workload.run}, workload.prepare(10))
        row["growth at 10x"] = larger["ours"] / row["seconds"]
    return row


def table(frame: pd.DataFrame) -> str:
    return as_text(frame, most=len(frame))
