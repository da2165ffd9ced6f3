"""Curves under the marginal sensitivity model, against the peers and at a million rows."""

from functools import partial

import numpy as np
from scipy import special, stats

import assumptio as asm
from benchmarks.harness import BASELINES, Workload
from benchmarks.workloads import observational

LIMITS = np.linspace(1, 3, 20)
GRAPH = "{x1 x2 x3 x4 x5} -> {z y}; z -> y"


def model(frame, method, **options):
    """Declare the peers' model: a straight line in each covariate, and plain errors."""
    terms = "x1 + x2 + x3 + x4 + x5"
    study = asm.Study(GRAPH, asm.ATE("z", "y"), data=frame, terms=terms, errors="HC1")
    return study.relax(asm.MSM(method, **options))


def hajek(frame, draws=1_000):
    table = model(frame, "hajek", draws=draws).grid(0.95, Lambda=LIMITS)
    limits = table[["ci_lower", "ci_upper"]].iloc[-1]
    return {"lower": table["lower"], "upper": table["upper"], "limits": limits}


def check_bootstrap(answers):
    expected = BASELINES["msm_hajek"]["answer"]["ci_at_lambda_3"]
    np.testing.assert_allclose(answers["limits"], expected, atol=0.03)


def sharp(frame):
    table = model(frame, "dvds").grid(0.95, Lambda=LIMITS)
    errors = {
        f"se_{end}": (table[f"ci_{end}"] - table[end]).abs() / special.ndtri(0.975)
        for end in ("lower", "upper")
    }
    return {"lower": table["lower"], "upper": table["upper"], **errors}


def true_radius():
    return (LIMITS - 1 / LIMITS) * stats.norm.pdf(special.ndtri(LIMITS / (LIMITS + 1)))


def check_sharp(answers):
    np.testing.assert_allclose(answers["lower"], 1 - true_radius(), atol=0.01)
    np.testing.assert_allclose(answers["upper"], 1 + true_radius(), atol=0.01)


def check_conservative(answers):
    assert abs(answers["lower"][0] - 1) < 0.01
    assert (answers["lower"][1:] < 1 - true_radius()[1:]).all()


def first_look(frame):
    fitted = model(frame, None)
    curve = fitted.curve(level=0.95, points=41).to_frame()
    return {"tip": fitted.tipping_point(level=0.95).at["Lambda"], "rows": len(curve)}


def check_first_look(answers):
    assert answers["rows"] == 41
    assert 2.5 < answers["tip"] < 3.72


def million(scale):
    return observational(1_000_000 * scale)


WORKLOADS = [
    Workload(
        "msm_hajek",
        lambda k: observational(2_000 * k),
        hajek,
        300,
        check=check_bootstrap,
        check_script=check_bootstrap,
    ),
    Workload("msm_sharp", lambda k: observational(20_000 * k), sharp, 10),
    Workload(
        "msm_tipping_and_curve",
        lambda k: observational(1_500 * k),
        first_look,
        budget=20,
        check=check_first_look,
    ),
    Workload(
        "msm_hajek_million",
        million,
        partial(hajek, draws=None),
        budget=30,
        check=check_conservative,
        grows=False,
    ),
    Workload("msm_sharp_million", million, sharp, budget=600, check=check_sharp, grows=False),
]
