"""One model, asked from several threads or processes, answers as a fresh one does from one."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest

import assumptio as asm
from tests.test_promises import INSTRUMENT, MODELS, binary, numbers, relax, simulated

Y = asm.Var("y")
ROUND = asm.Restrict(asm.E(Y(t=1)) ** 2 + asm.E(Y(t=0)) ** 2 <= 0.7)
KINDS = {kind: model for kind, model in MODELS.items() if not kind.endswith(" msm")} | {
    "ratio program": (
        relax(
            INSTRUMENT,
            asm.Violated(asm.Monotone("z", "t")),
            estimand=asm.LATE("t", "y", instrument="z"),
            change=binary,
        ),
        {"share": 0.05},
    ),
    "curved program": (
        relax("t -> y; t <-> y", asm.Violated(ROUND, "slack"), change=binary),
        {"slack": 0.2},
    ),
}


@pytest.fixture
def restless():
    """Switch threads so often that any shared state shows."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def fresh(kind):
    return KINDS[kind][0](simulated())


def axis(kind, count):
    name, last = next(iter(KINDS[kind][1].items()))
    return name, np.linspace(0.8 * last, last, count)


@pytest.mark.usefixtures("restless")
@pytest.mark.parametrize("kind", KINDS)
def test_neither_threads_nor_order_change_a_digit(kind):
    name, values = axis(kind, 8)
    points = [KINDS[kind][1] | {name: value} for value in values]
    alone, shared = fresh(kind), fresh(kind)
    expected = [numbers(alone, at) for at in points]

    def ask(at):
        found = numbers(shared, at)
        pickle.dumps(shared)  # as a grid on processes does after its first point
        return found

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, points[::-1])) == expected[::-1]
    assert numbers(pickle.loads(pickle.dumps(shared)), points[3]) == expected[3]


@pytest.mark.usefixtures("restless")
def test_a_formula_and_a_region_can_be_asked_for_at_once():
    cells = fresh("msm on cells")
    bias = asm.published(2.0).relax(asm.Bias(asm.Parameter("b") ** 2)).limit(b="most")

    def ask(_):
        return *cells.formula().evaluate(Lambda=2), bias.at(most=1).sharpness

    with ThreadPoolExecutor(4) as pool:
        (found,) = set(pool.map(ask, range(8)))
    assert found[:2] == pytest.approx(cells.at(Lambda=2).pieces[0])
    assert found[2] == "sharp"
    assert numbers(cells, {"Lambda": 2}) == numbers(fresh("msm on cells"), {"Lambda": 2})


@pytest.mark.parametrize("outer", ["threading", "loky"])
def test_a_parallel_grid_inside_the_users_own_parallel(outer):
    model, shares = fresh("violated edge"), np.linspace(0, 0.2, 200)
    expected = fresh("violated edge").grid(share=shares)
    tasks = [joblib.delayed(model.grid)(share=shares, n_jobs=2)] * 2
    for found in joblib.Parallel(2, backend=outer)(tasks):
        pd.testing.assert_frame_equal(found, expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
@pytest.mark.parametrize("kind", ["violated edge", "rosenbaum", "mediation", "outcome selection"])
def test_grids_on_other_backends(kind, backend):
    name, values = axis(kind, 6)
    with joblib.parallel_config(backend=backend):
        found = fresh(kind).grid(0.95, n_jobs=2, **{name: values})
    expected = fresh(kind).grid(0.95, **{name: values})
    pd.testing.assert_frame_equal(found, expected, rtol=0, atol=1e-11)


def test_a_lattice_on_the_multiprocessing_backend():
    study = asm.Study(INSTRUMENT, asm.ATE("t", "y"), data=binary(simulated()), assume=asm.MTR())
    with joblib.parallel_config(backend="multiprocessing"):
        found = study.lattice(n_jobs=2).to_frame()
    pd.testing.assert_frame_equal(found, study.lattice().to_frame())
