"""The program at each value of the covariates, on exact populations."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import assumptio as asm
from tests import reference
from tests.convex.brute_force import ESTIMANDS, brute_force, model_of, population

#: One copy of each stratum is solved on cells. Eleven make x continuous.
ENGINES = pytest.mark.parametrize("copies", [1, 11], ids=["cells", "conditional"])


def table_of(case):
    table = case["inputs"]["table"]
    return pd.DataFrame(table["rows"], columns=table["columns"])


def check(bounds, expected, tolerance):
    if expected in ("infeasible", None):
        assert bounds.empty
        assert bounds.refutation.rejected
    else:
        assert bounds.pieces[0] == pytest.approx(expected, abs=tolerance, rel=tolerance)


@ENGINES
@pytest.mark.parametrize(
    "name",
    [
        "msm-mtr-binary",
        "msm-mtr-mts-three-levels",
        "violators-shared",
        "two-budgets",
        "instrument-covariates",
        "instrument-msm",
        "share-harmed",
        "distribution-and-quantiles",
        "refuted-in-one-stratum",
    ],
)
def test_reference_tables(name, copies):
    case = reference.case("conditional", name)
    frame = table_of(case)
    data = population(frame, copies)
    for run, expected in zip(case["inputs"]["runs"], case["expected"]["bounds"], strict=True):
        model, point = model_of(
            data, case["inputs"]["levels"], run["estimand"], run["assume"], "z" in frame
        )
        bounds = model.at(**point)
        check(bounds, expected, case["tolerance"])
        assert bounds.unused == ()


@ENGINES
def test_reference_quantile_effects(copies):
    case = reference.case("conditional", "distribution-and-quantiles")
    data = population(table_of(case), copies)
    for each in case["expected"]["quantile_effects"]:
        effect = asm.QTE("t", "y", q=each["level"])
        model, point = model_of(data, [0, 1, 4], effect, case["inputs"]["runs"][0]["assume"], False)
        assert model.at(**point).pieces == (tuple(each["bounds"]),)


@ENGINES
def test_reference_least_relaxations(copies):
    case = reference.case("conditional", "refuted-in-one-stratum")
    assume = {"msm_lambda": 1, "mtr_violator_share": 1}
    model, _ = model_of(population(table_of(case), copies), [0, 1], "ATE", assume, False)
    least = case["expected"]["least_lambda"]
    share = case["expected"]["least_violator_share_at_lambda_1_1"]
    for step, empty in ((-1e-6, True), (1e-6, False)):
        assert model.at(Lambda=least + step).empty == empty
        assert model.at(Lambda=1.1, mtr_violator_share=share + step).empty == empty


@ENGINES
def test_reference_missing_and_confounded(copies):
    case = reference.case("conditional", "missing-and-confounded")
    data = population(table_of(case), copies)
    dropout = asm.MSM(of=asm.MissingAtRandom("y"), name="dropout")
    for run, expected in zip(case["inputs"]["runs"], case["expected"]["bounds"], strict=True):
        assume = run["assume"]
        # A share of 1 restricts nothing, but has the program itself take the missing outcomes.
        study = asm.Study("x -> {t y}; t -> y; t <-> y", ESTIMANDS[run["estimand"]], data=data)
        model = study.relax(asm.MSM(), dropout, asm.Violated(asm.MTR()))
        share = assume.get("mtr_violator_share", 1)
        bounds = model.at(
            Lambda=assume["msm_lambda"], dropout=assume["missing_lambda"], share=share
        )
        check(bounds, expected, case["tolerance"])
        assert (bounds.sharpness, bounds.unused) == ("sharp", ())


@ENGINES
def test_reference_misclassified(copies):
    case = reference.case("conditional", "misclassified")
    for run, expected in zip(case["inputs"]["runs"], case["expected"]["bounds"], strict=True):
        frame, assume = table_of(case), run["assume"]
        relaxed = [asm.MSM(), asm.Violated(asm.MTR())]
        point = {"Lambda": assume["msm_lambda"], "share": assume.get("mtr_violator_share", 1)}
        for key, name in (("treatment_error", "t"), ("outcome_error", "y")):
            if rates := assume.get(key):
                at_least = isinstance(rates["sensitivity"], list)
                frame, rates = from_ranges(frame, **rates) if at_least else (frame, rates)
                relaxed.append(asm.Misclassified(name, name=name, at_least=at_least))
                point |= {f"{name}_{rate}": value for rate, value in rates.items()}
        study = asm.Study(
            "x -> {t y}; t -> y; t <-> y",
            ESTIMANDS[run["estimand"]],
            data=population(frame, copies),
        )
        check(study.relax(*relaxed).at(**point), expected, case["tolerance"])


@pytest.mark.parametrize("rules", ["MTS", "MTR", "MTR MTS"])
@pytest.mark.parametrize("estimand", ["ATE", "ATT"])
@pytest.mark.parametrize("name", ["missing-and-confounded", "misclassified"])
def test_shapes_beside_imperfect_records_equal_the_program_on_cells(name, estimand, rules):
    frame = table_of(reference.case("conditional", name))
    assume = [{"MTS": asm.MTS(given="x"), "MTR": asm.MTR()}[rule] for rule in rules.split()]
    if name == "misclassified":
        step, point = asm.Misclassified("y", at_least=True), {"sensitivity": 0.9}
    else:
        step, point = asm.MSM(of=asm.MissingAtRandom("y"), name="dropout"), {"dropout": 1.5}
    cells, conditional = (
        asm.Study("x -> {t y}; t -> y", ESTIMANDS[estimand], data=data, assume=assume)
        .relax(asm.MSM(), step)
        .at(Lambda=2, **point)
        for data in (population(frame), population(frame, 11))
    )
    assert "within cells" in cells.estimator
    assert "within cells" not in conditional.estimator
    check(conditional, None if cells.empty else cells.pieces[0], 1e-8)


def from_ranges(frame, sensitivity, specificity):
    """Undo the best rates of two ranges. What is left is an error whose rates have lower limits."""
    total = frame.groupby(["x", "t"])["count"].transform("sum")
    youden = sensitivity[1] + specificity[1] - 1
    false = np.where(frame["y"] == 1, 1 - specificity[1], 1 - sensitivity[1])
    least = {
        "sensitivity": (sensitivity[0] + specificity[1] - 1) / youden,
        "specificity": (sensitivity[1] + specificity[0] - 1) / youden,
    }
    return frame.assign(count=(frame["count"] - false * total) / youden), least


def test_reference_mixture_from_each_stratums_two_bounds():
    """The share is spent on the strata in which leaving the MSM gains most."""
    case = reference.case("conditional", "confounded-mixture")
    frame = table_of(case)
    sizes = frame.groupby("x")["count"].sum().to_numpy() / frame["count"].sum()
    for run, expected in zip(case["inputs"]["runs"], case["expected"]["bounds"], strict=True):
        assume = run["assume"]
        models = [
            model_of(population(part), [0, 1], "ATE", assume, False)[0]
            for _, part in frame.groupby("x")
        ]
        grids = [model.grid(Lambda=[assume["msm_lambda"], np.inf]) for model in models]
        for end, sign, value in zip(("lower", "upper"), (1, -1), expected, strict=True):
            limited, free = np.array([sign * grid[end] for grid in grids]).T
            order = np.argsort(free - limited)
            spent = np.diff(
                np.minimum(sizes[order].cumsum(), assume["share_confounded_mixture"]), prepend=0
            )
            assert sign * (sizes @ limited + spent @ (free - limited)[order]) == pytest.approx(
                value, abs=1e-7
            )


def test_reference_normal_outcomes():
    case = reference.case("conditional", "normal-closed-forms")
    grid = np.linspace(-8, 13, 3001)
    parts = []
    for x, (share, e, *means, sd) in enumerate(case["inputs"]["table"]["rows"]):
        for t, arm in enumerate((1 - e, e)):
            density = stats.norm.pdf(grid, means[t], sd)
            parts.append(
                pd.DataFrame(
                    {"x": x, "t": t, "y": grid, "p": share * arm * density / density.sum()}
                )
            )
    study = asm.Study(
        "x -> {t y}; t -> y; t <-> y", asm.ATE("t", "y"), data=asm.Population(pd.concat(parts), "p")
    )
    rules = {"mtr": asm.MTR(), "mts": asm.MTS(given="x")}
    for name, expected in case["expected"].items():
        bounds = (
            study.assuming(*(rules[key] for key in name.split("_")[1:]))
            .relax(asm.MSM())
            .at(Lambda=2)
        )
        assert bounds.pieces[0] == pytest.approx(expected, abs=case["tolerance"])
        assert bounds.sharpness == "sharp"


def random_mix(seed):
    """A random table near the models, with a random estimand and mix of assumptions."""
    rng = np.random.default_rng(seed)
    instruments, size = rng.choice([1, 1, 2, 3]), rng.integers(2, 4)
    uptake = np.sort(rng.uniform(0.2, 0.8, (3, instruments)), axis=1)
    outcome = rng.dirichlet(np.full(size, 6), (3, 1, 1)) * np.exp(
        0.3 * np.outer([0, 1], range(size))
    )
    outcome = outcome * rng.uniform(0.8, 1.2, (3, instruments, 2, size))
    joint = (
        np.stack([1 - uptake, uptake], axis=2)[..., None]
        * outcome
        / outcome.sum(axis=3, keepdims=True)
    )
    joint *= rng.dirichlet(np.full(3 * instruments, 4)).reshape(3, instruments, 1, 1)
    assume = {}
    if rng.random() < 0.7:
        assume["msm_lambda"] = rng.choice([1, 1.2, 2, 4])
        if rng.random() < 0.4:
            assume["share_outside_msm"] = rng.choice([0, 0.02, 0.2])
    if rng.random() < 0.7:
        assume["mtr_violator_share"] = rng.choice([0, 0, 0.01, 0.1])
    if instruments == 2 and rng.random() < 0.5:
        assume["defiers"] = rng.choice([0, 0.03])
    assume["mts_given_x"] = rng.random() < 0.4
    estimands = ["ATE", "ATT", "E[Y(1)]/E[Y(0)]", "P(Y(1)<Y(0))", "P(Y(1)<=0)"]
    estimand = rng.choice(estimands + ["LATE"] * 3 * int(instruments == 2))
    return joint, [0, 1, 4][:size], str(estimand), assume


def mix_against_brute_force(seed, copies):
    joint, levels, estimand, assume = random_mix(seed)
    cells = product(range(3), range(joint.shape[1]), (0, 1), levels)
    frame = pd.DataFrame(cells, columns=list("xzty")).assign(count=joint.ravel())
    model, point = model_of(population(frame, copies), levels, estimand, assume, joint.shape[1] > 1)
    check(model.at(**point), brute_force(joint, levels, estimand, assume), 1e-8)


@ENGINES
@pytest.mark.parametrize("seed", range(24))
def test_random_mixes_equal_one_brute_force_program(seed, copies):
    mix_against_brute_force(seed, copies)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    st.integers(0, 10**6),
    st.sampled_from([0, 0.03]),
    st.sampled_from(["ATE", "ATT"]),
    st.booleans(),
)
def test_many_levels_are_exact_in_closed_form_and_otherwise_valid(seed, share, estimand, exempt):
    rng = np.random.default_rng(seed)
    levels = np.sort(rng.choice(30, 7, replace=False)).tolist()
    mass = rng.uniform(0.6, 1.4, (2, 2, 7)) * np.exp(0.15 * np.outer([0, 1], range(7)))
    frame = pd.DataFrame(product((0, 1), (0, 1), levels), columns=list("xty")).assign(
        count=mass.ravel()
    )
    assume = {"msm_lambda": 2, "mtr_violator_share": share} | (
        {"share_outside_msm": 0.02} if exempt else {}
    )
    model, point = model_of(population(frame, 11), levels, estimand, assume, False)
    bounds = model.at(**point)
    lower, upper = brute_force(mass[:, None] / mass.sum(), levels, estimand, assume)
    if share or exempt:
        assert bounds.sharpness == "conservative"
        assert lower - 0.5 < bounds.lower <= lower + 1e-8
        assert upper + 0.5 > bounds.upper >= upper - 1e-8
    else:
        check(bounds, (lower, upper), 1e-8)
