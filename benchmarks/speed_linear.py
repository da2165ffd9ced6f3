"""The speed of mediation curves, and of formulas on large graphs."""

import numpy as np

import assumptio as asm
from benchmarks import workloads
from benchmarks.harness import Workload
from benchmarks.linear_models import random_model


def mediation(frame):
    graph = "{x1 x2 x3} -> {m y}; t -> m -> y; t -> y"
    study = asm.Study(
        graph,
        asm.NIE("t", "y", mediator="m"),
        data=frame,
        estimator=asm.ProductOfCoefficients("m"),
        errors="HC1",
    )
    grid = study.relax(asm.Correlated("m", "y")).grid(level=0.95, rho=np.arange(-9, 10) / 10)
    return {"nie": grid["lower"].tolist()}


def hard_case(size):
    """Return a random model, and the pair with most mediators whose effect needs a chain of solves."""
    model = random_model(np.random.default_rng(size), size, parents=4, confounded=1)
    graph, reach = asm.Graph(model.text), 1.0 * (np.abs(model.effects) > 1e-12)
    for at in np.argsort(-(reach @ reach).ravel(), kind="stable"):
        t, y = (model.names[j] for j in divmod(at, size))
        if graph.canonical_set(t, y) is None:
            return model, t, y
    raise AssertionError("adjustment identifies every effect")


def inverse(case):
    model, t, y = case
    edge = next((a, b) for a, b in model.directed if b == y)
    study = asm.Study(model.text, asm.ATE(t, y))
    formula = study.relax(asm.Edge(*edge)).formula()
    s = model.covariance
    values = {asm.cov(a, b): s.at[a, b] for a in model.names for b in model.names}
    values["delta"] = model.at(model.edges, *edge)
    return {"formula": formula, "values": values, "truth": model.at(model.effects, t, y)}


def forward(case):
    model, t, y = case
    given = [v for v in model.names[::3] if v not in (t, y)]
    s = model.covariance.loc[[t, *given]]
    truth = np.linalg.solve(s[[t, *given]], s[y])[0] - model.at(model.effects, t, y)
    formula = asm.Study(model.text, asm.ATE(t, y)).bias(asm.OLS(given))
    return {"formula": formula, "values": model.values(), "truth": truth}


def evaluates_to_the_truth(answers):
    found = answers["formula"].evaluate(answers["values"])
    np.testing.assert_allclose(found, answers["truth"], atol=1e-7)


WORKLOADS = [
    Workload("mediation", lambda scale: workloads.mediation(9000 * scale), mediation, speedup=30),
    *(
        Workload(
            f"{run.__name__}_formula_{size}",
            lambda _, size=size: hard_case(size),
            run,
            budget=budget,
            check=evaluates_to_the_truth,
            grows=False,
        )
        for size, budget in ((20, 5), (50, 30))
        for run in (inverse, forward)
    ),
]
