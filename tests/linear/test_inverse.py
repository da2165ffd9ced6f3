"""Effects from covariances and posited values, against models whose coefficients are known."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import assumptio as asm
from benchmarks.linear_models import edge_counts, model_of, posit, random_model
from tests import reference

CONFOUNDED = model_of({"x t": 0.5, "x y": -0.4, "t y": 0.7}, {"t y": 0.4})


def rows(model, n=400, seed=0):
    return model.sample(np.random.default_rng(seed), n)


def half_width(bounds):
    return (bounds.ci().upper - bounds.ci().lower) / 2


@pytest.mark.parametrize(
    "name", ["confounder", "leaky_instrument", "confounded_instrument", "mediator_outcome"]
)
def test_reference(name):
    case = reference.case("designs", f"graph_{name}")
    data, expected, task = case["data"], case["expected"], case["settings"]["inverse_problem"]
    graph = asm.Graph("; ".join(f"{a} -> {b}" for a, b, _ in data["edges"]), latent=data["latent"])
    matrix = pd.DataFrame(expected["observed_covariance"], columns=expected["observed"])
    estimand = asm.NIE("T", "Y", mediator="M") if "mediator" in name else asm.ATE("T", "Y")
    edges, pairs = task["posited_edges"], task["posited_disturbance_covariances"]
    model = asm.Study(graph, estimand, data=asm.Covariance(matrix)).relax(
        *(asm.Edge(*key.split("->"), name=key) for key in edges),
        *(asm.Correlated(*key.split(","), name=key, scale="covariance") for key in pairs),
    )
    assert model.at(**edges, **pairs).lower == pytest.approx(expected["target_value"], abs=1e-9)
    assert model.formula().evaluate(edges | pairs) == pytest.approx(
        expected["target_value"], abs=1e-9
    )


def test_every_derived_effect_is_the_true_one():
    derived = 0
    for seed in range(250):
        rng = np.random.default_rng(seed)
        model = random_model(rng, rng.integers(3, 13))
        relaxations, values, recorded = posit(rng, model)
        if not (linked := np.argwhere(np.triu(np.abs(model.effects) > 1e-9, 1))).size:
            continue
        t, y = (model.names[at] for at in rng.choice(linked))
        study = asm.Study(model.text, asm.ATE(t, y), data=asm.Covariance(recorded))
        try:
            relaxed = study.relax(*relaxations)
        except asm.Refused as refusal:
            assert "not identified" in str(refusal) or "not derived" in str(refusal)  # noqa: PT017
            continue
        derived += 1
        points = [lower for lower, _ in relaxed.at(**values).pieces]
        assert pytest.approx(model.at(model.effects, t, y), abs=1e-7) in points, seed
        if seed % 3 == 0:
            assert pytest.approx(relaxed.formula().evaluate(values), abs=1e-7) in points, seed
    assert derived > 180


def test_nearly_every_locally_identified_edge_is_derived():
    counts = edge_counts(400).iloc[0]
    assert counts["derived_but_not_identified"] == 0
    assert counts["derived"] >= 0.99 * counts["identified"] > 2000


def test_a_total_effect_whose_edges_are_not_identified():
    model = model_of({"t m": 0.8, "m y": 0.5, "t y": 0.3, "z y": 0.4}, {"m y": 0.5})
    study = asm.Study(model.text, asm.ATE("t", "y"), data=asm.Covariance(model.covariance))
    assert study.relax(asm.Edge("z", "y")).at(delta=0.4).lower == pytest.approx(0.7)


def test_too_few_parameters_names_one_that_would_do():
    study = asm.Study("z -> t -> y; t <-> y; z <-> y; z -> y", asm.ATE("t", "y"))
    with pytest.raises(asm.Refused, match=r"not identified.*Correlated\('y', 'z'\)"):
        study.relax(asm.Edge("z", "y"))
    assert study.relax(asm.Edge("z", "y"), asm.Correlated("y", "z")).formula().steps


def test_not_derived_is_not_called_not_identified():
    # Three equations that each need another's solution leave two roots and no chain.
    graph = "a -> {b c d}; a <-> b; a <-> c; a <-> d"
    with pytest.raises(asm.Refused, match="not derived"):
        asm.Study(graph, asm.ATE("a", "b"), assume=[asm.Linear()]).formula()


def test_impossible_values_give_an_empty_set():
    data = asm.Covariance({"t": [1, 0.6], "y": [0.6, 1]})
    model = asm.Study("t -> y", asm.ATE("t", "y"), data=data).relax(asm.Mismeasured("t"))
    assert model.at(error_variance=0.63).lower == pytest.approx(0.6 / 0.37)
    assert model.at(error_variance=0.65).empty
    assert model.at(error_variance=2).ci().empty
    both = model_of({"t m": 0.5, "m y": 0.5, "t y": 0.2})
    study = asm.Study(both.text, asm.NIE("t", "y", mediator="m"), data=rows(both))
    model = study.relax(asm.Correlated("t", "y", "a"), asm.Correlated("m", "y", "b"))
    assert not model.at(a=0.7, b=0.7).empty
    assert model.at(a=0.8, b=0.7).empty


def test_loadings_of_a_latent():
    truth = model_of({"u t": 0.8, "u y": -0.6, "t y": 0.3})
    data = asm.Covariance(truth.covariance.loc[["t", "y"], ["t", "y"]])
    study = asm.Study("u [latent]; " + truth.text, asm.ATE("t", "y"), data=data)
    model = study.relax(asm.Edge("u", "t", "a"), asm.Edge("u", "y", "b"))
    assert model.at(a=0.8, b=-0.6).lower == pytest.approx(0.3)
    assert model.at(a=1.3, b=0.1).empty
    with pytest.raises(asm.Refused, match="all its edges"):
        study.relax(asm.Edge("u", "t"))


@pytest.mark.parametrize(("errors", "kind"), [("classical", "nonrobust"), ("HC1", "HC1")])
def test_the_neutral_point_is_least_squares(errors, kind):
    frame = rows(CONFOUNDED).assign(g=list("abcd") * 100)
    study = asm.Study("{x g} -> {t y}; t -> y", asm.ATE("t", "y"), data=frame, errors=errors)
    fit = smf.ols("y ~ t + x + g", frame).fit(cov_type=kind, use_t=True)
    for relaxation in (asm.Correlated("t", "y"), asm.Mismeasured("t"), asm.Mismeasured("x")):
        ci = study.relax(relaxation).at().ci()
        assert [ci.lower, ci.upper] == pytest.approx(fit.conf_int().loc["t"].tolist())


def test_rows_and_their_covariance_matrix_agree():
    frame = rows(CONFOUNDED)
    relaxations = asm.Correlated("t", "y", scale="covariance"), asm.Mismeasured("x")
    found = []
    for data in (frame, asm.Covariance(frame.cov(), n=400)):
        study = asm.Study(CONFOUNDED.text, asm.ATE("t", "y"), data=data, errors="classical")
        model = study.relax(*relaxations)
        bounds = model.at(omega=0.3, error_variance=0.2)
        assert model.formula().evaluate(omega=0.3, error_variance=0.2) == pytest.approx(
            bounds.lower
        )
        found.append(bounds.ci().pieces[0])
    assert found[0] == pytest.approx(found[1])


def test_errors_are_those_of_the_jackknife():
    truth = model_of({"x t": 0.5, "x y": 0.3, "t m": 0.8, "m y": 0.6}, {"t y": 0.4, "m y": 0.2})
    frame = rows(truth, 3000).assign(g=np.arange(3000) % 60, w=1 + np.arange(3000) % 7)
    frame["y"] *= 1 + 0.3 * (frame["t"] > 0)

    def at(frame):
        data = asm.Data(frame, weights="w", cluster="g")
        study = asm.Study(truth.text, asm.ATE("t", "y"), data=data)
        model = study.relax(asm.Correlated("m", "y"), asm.Mismeasured("m"), asm.Edge("t", "y"))
        return model.at(rho=0.5, error_variance=0.2, delta=0.1)

    left_out = [at(frame[frame["g"] != g]).lower for g in range(60)]
    assert half_width(at(frame)) / 2.001 == pytest.approx(np.std(left_out) * 59**0.5, rel=0.02)


def test_counts_are_repeated_rows():
    frame = rows(CONFOUNDED, 50).assign(n=1 + np.arange(50) % 3)
    found = [
        asm.Study(CONFOUNDED.text, asm.ATE("t", "y"), data=data)
        .relax(asm.Correlated("t", "y"))
        .at(rho=0.5)
        .ci()
        .pieces[0]
        for data in (asm.Data(frame, counts="n"), frame.loc[frame.index.repeat(frame["n"])])
    ]
    assert found[0] == pytest.approx(found[1])


@settings(max_examples=15)
@given(st.floats(-1e4, 1e4), st.floats(1e-4, 1e4), st.floats(-0.95, 0.95))
def test_shift_scale_and_row_order(shift, scale, rho):
    frame = rows(CONFOUNDED, 80)
    moved = frame.assign(y=frame["y"] * scale + shift, t=frame["t"] + shift).iloc[::-1]
    first, second = (
        asm.Study(CONFOUNDED.text, asm.ATE("t", "y"), data=data).relax(asm.Correlated("t", "y"))
        for data in (frame, moved)
    )
    expected = scale * np.array(first.at(rho=rho).ci().pieces[0])
    assert second.at(rho=rho).ci().pieces[0] == pytest.approx(expected, rel=1e-5, abs=1e-6 * scale)
    assert second.robustness().value == pytest.approx(first.robustness().value, rel=1e-6)


def test_a_front_door_is_found_and_named():
    truth = model_of({"t m": 0.8, "m y": 0.6}, {"t y": 0.5})
    frame = rows(truth)
    bounds = asm.Study(truth.text, asm.ATE("t", "y"), data=frame).bounds()
    first, second = smf.ols("m ~ t", frame).fit(), smf.ols("y ~ m + t", frame).fit()
    assert bounds.lower == pytest.approx(first.params["t"] * second.params["m"])
    assert "Front door through m" in bounds.estimator


def test_instruments_are_unused_when_the_confounding_is_posited():
    truth = model_of({"z t": 0.8, "t y": 0.6}, {"t y": 0.5})
    study = asm.Study(truth.text, asm.ATE("t", "y"), data=asm.Covariance(truth.covariance))
    bounds = study.relax(asm.Correlated("t", "y")).at(rho=0.5)
    assert bounds.lower == pytest.approx(0.6)
    assert bounds.unused == (asm.NoEdge("z", "y"),)
    assert bounds.sharpness == "conservative"


def test_formula_without_data_is_in_covariances():
    study = asm.Study("x -> {t y}; t -> y", asm.ATE("t", "y"), assume=[asm.Linear()])
    s = model_of({"x t": 0.5, "x y": -0.4, "t y": 0.7}).covariance
    assert study.formula().evaluate(
        {asm.cov(a, b): s.loc[a, b] for a in s for b in s}
    ) == pytest.approx(0.7)
    assert not study.formula().expr.has(sympy.Float)
    with pytest.raises(asm.Refused, match="no data"):
        study.bounds()


def test_a_subgroup_and_labelled_arms():
    frame = rows(CONFOUNDED).assign(g=[0, 1] * 200)
    frame["t"] = np.where(frame["t"] > 0, "drug", "placebo")
    estimand = asm.ATE("t", "y", contrast=("placebo", "drug"), given=asm.Var("g") == 1)
    model = asm.Study("{x g} -> {t y}; t -> y", estimand, data=frame).relax(
        asm.Correlated("t", "y")
    )
    fit = smf.ols("y ~ t + x", frame.query("g == 1")).fit()
    assert model.at().lower == pytest.approx(-fit.params["t[T.placebo]"])
    assert model.formula().evaluate(rho=0.3) == pytest.approx(model.at(rho=0.3).lower)


def test_it_pickles():
    model = asm.Study(CONFOUNDED.text, asm.ATE("t", "y"), data=rows(CONFOUNDED)).relax(
        asm.Correlated("t", "y")
    )
    assert pickle.loads(pickle.dumps(model)).at(rho=0.2).ci() == model.at(rho=0.2).ci()


@pytest.mark.parametrize(
    ("options", "relaxations", "message"),
    [
        ({}, [asm.Edge("y", "x")], "cycle"),
        ({}, [asm.Edge("x", "y", "a"), asm.Edge("x", "y", "b")], "rival models"),
        ({}, [asm.Correlated("t", "y"), asm.MSM()], "rival models"),
        ({"estimator": asm.Standardized()}, [asm.Correlated("t", "y")], "do not correct"),
        ({"estimator": asm.TwoSLS("x")}, [], "does not make 'x' an instrument"),
        ({"adjust": []}, [asm.Correlated("t", "y")], "not valid"),
        (
            {"data": rows(CONFOUNDED).assign(t=lambda f: 2 * f["x"])},
            [asm.Correlated("t", "y")],
            "constant",
        ),
        ({"data": asm.Moments({asm.cov("t", "y"): 1})}, [asm.Correlated("t", "y")], "add it"),
    ],
)
def test_refusals(options, relaxations, message):
    with pytest.raises(asm.InputError, match=message):
        asm.Study(
            CONFOUNDED.text, asm.ATE("t", "y"), **{"data": rows(CONFOUNDED), **options}
        ).relax(*relaxations)


def test_size_limits():
    def formula(text):
        return asm.Study(text, asm.ATE("v0", "v1"), assume=[asm.Linear()]).formula()

    with pytest.raises(asm.Refused, match="chain of over 100"):
        formula(" -> ".join(f"v{i}" for i in range(101)))
    with pytest.raises(asm.Refused, match="501 nodes"):
        formula("; ".join(f"v0 -> v{i}" for i in range(1, 501)))


def test_a_range_that_could_rule_out_posited_values_is_named_as_unused():
    frame = rows(CONFOUNDED).assign(y=lambda f: f["y"].clip(-1, 1))
    study = asm.Study(
        CONFOUNDED.text, asm.ATE("t", "y"), data=frame, assume=[asm.Support(-1, 1), asm.Linear()]
    )
    bounds = study.relax(asm.Correlated("t", "y")).at(rho=0.999)
    assert bounds.lower < -2
    assert (bounds.sharpness, bounds.unused) == ("conservative", (asm.Support(-1, 1),))


def test_an_error_variance_that_an_unread_variable_could_refute_is_not_sharp():
    # w is so like t that t cannot hold noise of variance 0.3, but the formula never reads w.
    matrix = asm.Covariance({"t": [1, 0.3, 0.95], "y": [0.3, 1, 0.3], "w": [0.95, 0.3, 1]})
    study = asm.Study("t -> {y w}; y -> w; t <-> w", asm.ATE("t", "y"), data=matrix)
    model = study.relax(asm.Mismeasured("t"))
    assert model.at().sharpness == "sharp"
    assert model.at(error_variance=0.3).sharpness == "conservative"
    alone = asm.Study("t -> y", asm.ATE("t", "y"), data=matrix).relax(asm.Mismeasured("t"))
    assert alone.at(error_variance=0.3).sharpness == "sharp"


@pytest.mark.parametrize("scale", ["covariance", "correlation"])
def test_confounding_of_one_treatment_reaches_the_treatment_that_it_causes(scale):
    truth = model_of({"a b": 0.8, "a y": 0.3, "b y": 0.6}, {"a y": 0.4})
    contrast, data = asm.Contrast({"a": -1, "b": 2}, "y"), asm.Covariance(truth.covariance)
    doubt = asm.Correlated("a", "y", "c", scale=scale)
    model = asm.Study(truth.text, contrast, data=data).relax(doubt)
    assert model.at(c=0.4).lower == pytest.approx(2 * 0.6 - 0.3)
    with pytest.raises(asm.Refused, match="would also reach 'b'"):
        asm.Study(truth.text, contrast, data=data, estimator=asm.OLS()).relax(doubt)


def test_an_instrument_that_only_rounding_makes_relevant_is_refused():
    matrix = asm.Covariance({"z": [1, 1e-17, 2e-17], "t": [1e-17, 1, 0.5], "y": [2e-17, 0.5, 1]})
    with pytest.raises(asm.Refused, match="divides by zero"):
        asm.Study("z -> t -> y; t <-> y", asm.ATE("t", "y"), data=matrix).bounds()


def test_values_that_leave_an_instrument_irrelevant_give_the_whole_line():
    # Less its posited share of t, w is an instrument; but its disturbance is unrelated to t's.
    truth = model_of({"t w": 0.7, "t y": 0.3}, {"t y": 0.4})
    study = asm.Study(
        truth.text + "; t <-> w", asm.ATE("t", "y"), data=asm.Covariance(truth.covariance)
    )
    model = study.relax(asm.Edge("t", "w"))
    bounds = model.at(delta=0.7)
    assert (bounds.pieces, bounds.sharpness) == (((-np.inf, np.inf),), "conservative")
    assert model.at(delta=0.5).lower == pytest.approx(0.7)


def test_a_mismeasured_covariate_is_named_among_those_adjusted_for():
    study = asm.Study(CONFOUNDED.text, asm.ATE("t", "y"), data=rows(CONFOUNDED))
    model = study.relax(asm.Correlated("t", "y"), asm.Mismeasured("x"), asm.Mismeasured("t", "e"))
    assert model.baseline.estimator == "OLS, adjusting for x"
