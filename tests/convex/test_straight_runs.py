"""A sweep that skips straight runs gives what solving every point gives."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import assumptio as asm
from assumptio_solvers.straight_runs import along_line
from benchmarks.workloads import instrument_table


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(1, 300))
def test_every_kink_and_every_empty_stretch_is_found(seed, pieces, size):
    rng = np.random.default_rng(seed)
    positions = np.cumsum(rng.lognormal(0, 2, size))
    kinks = rng.uniform(0, positions[-1], pieces)
    bends = 10.0 ** rng.uniform(-9, 0, pieces)
    convex = np.maximum(positions[:, None] - kinks, 0) @ bends / positions[-1]
    truth = np.column_stack([convex, 1 - positions / positions[-1]])
    truth[: rng.integers(size) // 3] = np.nan
    found = along_line(positions, lambda index: tuple(truth[index]))
    np.testing.assert_allclose(found, truth, rtol=0, atol=1e-12)


def test_a_straight_line_takes_few_evaluations():
    asked = []
    along_line(np.arange(1024.0), lambda index: asked.append(index) or (1.0 + index,))
    assert len(asked) == len(set(asked)) < 15


def test_a_grid_equals_its_points_solved_in_another_order():
    data = asm.Data(instrument_table(2), counts="count")
    study = asm.Study("Z -> X -> Y; X <-> Y", asm.ATE("X", "Y"), data=data)
    model = study.relax(asm.Violated(asm.NoEdge("Z", "Y")))
    shares = np.linspace(0, 1, 300)
    shuffled = model.grid(share=np.random.default_rng(0).permutation(shares))
    np.testing.assert_allclose(model.grid(share=shares), shuffled.sort_values("share"), atol=2e-12)
