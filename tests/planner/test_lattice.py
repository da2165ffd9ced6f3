"""The lattice against solving each subset by itself, and parallel work against serial."""

import io

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import assumptio as asm
from assumptio import work

EFFECT, UNCONFOUNDED = asm.ATE("t", "y"), asm.NoConfounding("t", "y")
SHAPES = [asm.MTR(), asm.MTS(given=()), asm.MTS(given="x"), asm.MTS(given="x", decreasing=True)]


def counts(seed):
    cells = pd.DataFrame(np.indices((2, 2, 2)).reshape(3, -1).T, columns=["x", "t", "y"])
    return asm.Data(cells.assign(n=np.random.default_rng(seed).integers(5, 100, 8)), counts="n")


@settings(max_examples=6)
@given(st.integers(0, 999))
def test_pruning_changes_nothing(seed):
    study = asm.Study("x -> {t y}; t -> y", EFFECT, data=counts(seed), assume=SHAPES)
    pruned, full = study.lattice(), study.lattice(prune=False)
    pd.testing.assert_frame_equal(pruned.to_frame(), full.to_frame(), atol=1e-9)
    assert pruned.solved <= full.solved == 32
    for row in pruned.to_frame().itertuples():
        graph = "x -> {t y}; t -> y" + ("" if UNCONFOUNDED in row.assumptions else "; t <-> y")
        assume = [each for each in row.assumptions if each in SHAPES]
        alone = asm.Study(graph, EFFECT, data=counts(seed), assume=assume).bounds()
        assert (row.lower, row.upper) == pytest.approx((alone.lower, alone.upper), nan_ok=True)


def test_minimal_sets_and_conflicts():
    table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [240, 360, 240, 160]})
    study = asm.Study(
        "t -> y", EFFECT, data=asm.Data(table, counts="n"), assume=[asm.MTR(), asm.MTS()]
    )
    lattice = study.lattice()
    assert set(lattice.minimal(asm.Below(0))) == {frozenset({asm.MTS()}), frozenset({UNCONFOUNDED})}
    assert set(lattice.conflicts()) == {
        frozenset({asm.MTR(), other}) for other in (asm.MTS(), UNCONFOUNDED)
    }
    assert lattice.plot().get_yticklabels()[0].get_text() == "no assumptions"


def test_an_instrument_brings_its_assumptions():
    lattice = asm.Study("x -> t -> y", EFFECT, data=counts(1)).lattice()
    assert set(lattice.assumptions) == {
        UNCONFOUNDED,
        asm.NoEdge("x", "y"),
        asm.NoConfounding("x", "y"),
    }


def test_the_same_numbers_with_one_worker_two_and_dask():
    from dask.distributed import Client, LocalCluster

    study = asm.Study("x -> {t y}; t -> y", EFFECT, data=counts(0), assume=SHAPES[1:3])

    def numbers(n_jobs):
        grid = study.relax(asm.MSM()).grid(0.95, n_jobs=n_jobs, Lambda=np.linspace(1, 3, 9))
        return grid, study.lattice(n_jobs=n_jobs).to_frame()

    serial, two = numbers(1), numbers(2)
    options = {
        "n_workers": 1,
        "threads_per_worker": 2,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster), joblib.parallel_config("dask"):
        clustered = numbers(-1)
    for other in (two, clustered):
        for ours, theirs in zip(serial, other, strict=True):
            pd.testing.assert_frame_equal(ours, theirs, atol=1e-9)


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_progress_shows_on_a_terminal_and_clears_on_interrupt(monkeypatch):
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(work, "_QUIET_SECONDS", -1)

    def task(step):
        if step == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        work.spread(task, range(9), "Resampling")
    assert "Resampling" in terminal.getvalue()
    assert "\x1b[?25h" in terminal.getvalue()  # the cursor is shown again
