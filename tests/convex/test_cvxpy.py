"""cvxpy as the solver: single solves, the problems handed to users, and shadow prices."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import assumptio as asm
from tests.convex.tables import (
    ATE,
    CONFOUNDED,
    DEFIERS,
    DIRECT,
    INSTRUMENT,
    MONOTONE,
    X,
    Y,
    cells,
    confounded,
    study,
)

RISING = [500, 300, 500, 700]


def everything(estimand=ATE, **options):
    data = asm.Data(cells(MONOTONE), counts="n")
    declared = asm.Study(
        INSTRUMENT, estimand, data=data, assume=asm.Instrument("Z"), adjust="Z", **options
    )
    return declared.relax(asm.MSM(exempt=True), asm.Violated(asm.MTR(), name="harmed"))


@pytest.mark.parametrize("solver", [None, "clarabel", "SCS", "SCIPY"])
@pytest.mark.parametrize("estimand", [ATE, asm.RiskRatio("X", "Y")])
def test_one_point_goes_through_cvxpy_and_equals_the_warm_sweep(solver, estimand, monkeypatch):
    used, solve = [], cp.Problem.solve
    monkeypatch.setattr(cp.Problem, "solve", lambda p, s, **k: used.append(s) or solve(p, s, **k))
    model = everything(estimand, solver=solver)
    row = model.grid(Lambda=2, exempt=0.05, harmed=0.02).iloc[0]
    assert not used
    bounds = model.fix(Lambda=2).at(exempt=0.05, harmed=0.02)
    assert set(used) == {(solver or "HIGHS").upper()}
    assert bounds.pieces[0] == pytest.approx((row["lower"], row["upper"]), abs=1e-7)


def test_a_solver_that_is_not_installed_is_named():
    with pytest.raises(asm.InputError, match="no solver 'NONESUCH'.*HIGHS"):
        everything(solver="nonesuch").at(Lambda=2)


@pytest.mark.parametrize("assume", [asm.MTR(), asm.Restrict(asm.E(Y(X=1)) ** 2 <= 0.5)])
def test_an_inaccurate_solve_is_never_sharp(assume, monkeypatch):
    exact = confounded(RISING, assume).bounds()
    monkeypatch.setattr(cp.Problem, "status", cp.OPTIMAL_INACCURATE)
    bounds = confounded(RISING, assume).bounds()
    assert (exact.sharpness, bounds.sharpness) == ("sharp", "conservative")
    assert bounds.pieces[0] == pytest.approx(exact.pieces[0], abs=1e-6)


@pytest.mark.parametrize("estimand", [ATE, asm.RiskRatio("X", "Y")])
def test_parameters_can_be_set_and_the_problems_solved_again(estimand):
    model = everything(estimand)
    problems = model.program(Lambda=2)
    assert problems.lower.is_dpp()
    assert {"the data", "the marginal sensitivity model", "MTR()", "the instrument"} <= {
        c.label for c in problems.lower.constraints
    }
    for point in (
        {"Lambda": 3, "exempt": 0.1, "harmed": 0},
        {"Lambda": 1.7, "exempt": 0, "harmed": 0.3},
    ):
        for name, value in point.items():
            problems.parameters[name].value = value
        assert [each.solve("HIGHS") for each in problems] == pytest.approx(
            model.at(**point).pieces[0]
        )


def test_a_constraint_added_by_hand_equals_the_declared_one():
    quantity = asm.E(Y(X=0), X == 1)
    problems = study(MONOTONE).relax().program()
    more = [*problems.upper.constraints, problems.expression(quantity) >= 0.5]
    declared = study(MONOTONE, asm.Restrict(quantity >= 0.5)).bounds().upper
    assert cp.Problem(problems.upper.objective, more).solve("HIGHS") == pytest.approx(declared)
    assert declared < study(MONOTONE).bounds().upper
    with pytest.raises(asm.Refused, match="not linear"):
        confounded(RISING).relax().program().expression(asm.P(Y(X=1) > Y(X=0)))


def test_shadow_prices_are_the_slopes_of_the_relaxed_models():
    declared = study(MONOTONE, asm.MTR(), DEFIERS)
    bounds = declared.bounds()
    prices = bounds.shadow_prices().set_index("assumption")
    for rule in (asm.MTR(), DEFIERS, DIRECT):
        moved = np.subtract(
            declared.relax(asm.Violated(rule)).at(share=1e-3).pieces[0], bounds.pieces[0]
        )
        assert prices.loc[repr(rule), ["lower", "upper"]].tolist() == pytest.approx(
            moved / 1e-3, abs=1e-4
        )
    assert prices.loc["MTR()", "lower"] < 0


def test_the_shadow_price_of_lambda_is_the_dual_of_its_rows():
    model = confounded(RISING).relax(asm.MSM())
    (price,) = model.at(Lambda=1.25).shadow_prices()["upper"]
    # The treated risk 7/12 can rise by 5/12 (1 - 1/L), and the control risk 3/8 can fall to 3/8 / L.
    assert price == pytest.approx((0.4 * 5 / 12 + 0.6 * 3 / 8) / 1.25**2, rel=1e-4)


def scaled(size, rule, low=0):
    frame = pd.DataFrame({"X": [0, 0, 1, 1], "Y": [low, size] * 2, "n": RISING})
    assume = [asm.Support(low, size), asm.Restrict(rule)]
    return asm.Study(CONFOUNDED, ATE, data=asm.Data(frame, counts="n"), assume=assume).bounds()


@pytest.mark.parametrize("size", [1e-5, 1, 1e4, 1e5, 1e9])
def test_a_nonlinear_restriction_in_any_units(size):
    bounds = scaled(size, asm.E(Y(X=1)) ** 2 + asm.E(Y(X=0)) ** 2 <= (0.7 * size) ** 2)
    expected = 0.35 - np.sqrt(0.49 - 0.35**2), np.sqrt(0.49 - 0.15**2) - 0.15
    assert np.divide(bounds.pieces[0], size) == pytest.approx(expected, abs=1e-6)


def test_an_odd_power_adds_no_hidden_sign():
    cubed = asm.E(Y(X=0)) ** 3 <= 0.125
    assert scaled(1, cubed).lower == pytest.approx(0.35 - 0.5, abs=1e-6)
    with pytest.raises(asm.Refused, match="cannot be negative"):
        scaled(1, cubed, low=-1)


def test_an_equation_as_a_restriction():
    risk = asm.P(Y(X=1) == 1)
    bounds = confounded(RISING, asm.Restrict(risk == 0.6)).bounds()
    assert bounds.pieces[0] == pytest.approx((0.6 - 0.75, 0.6 - 0.15))
    assert {risk: 1}[asm.P(Y(X=1) == 1)] == 1
    assert risk != asm.P(Y(X=0) == 1)


def test_the_joint_set_beside_the_separate_ones():
    table = cells([120, 180, 120, 80, 240, 60, 60, 140], "VXY")
    plain = asm.Study("V -> {X Y}; X -> Y", ATE, data=asm.Data(table, counts="n"))
    model = plain.relax(asm.MSM(), asm.Violated(asm.MTR()))
    both = asm.sharp_and_conservative(model, 2, share=[0, 0.01])
    frame = both.to_frame().set_index(["share", "method"])
    limited = plain.relax(asm.MSM()).at(Lambda=2)
    joint, met = frame.loc[0.01, "joint"], frame.loc[0.01, "intersection"]
    assert (joint["lower"], joint["upper"]) == model.at(Lambda=2, share=0.01).pieces[0]
    assert (met["lower"], met["upper"]) == pytest.approx((-0.01, limited.upper))
    assert met["lost_below"] == pytest.approx(joint["lower"] + 0.01)
    assert set(frame.loc[0].index) == {"joint", "MSM()", "Violated(MTR())", "intersection", "hajek"}
    assert len(both.plot().get_yticklabels()) == 10


def test_an_instrument_counts_as_one_of_the_separate_assumptions():
    frame = (
        asm.sharp_and_conservative(study(MONOTONE, asm.MTR()).relax())
        .to_frame()
        .set_index("method")
    )
    assert frame.loc["Instrument('Z')", "lower"] == pytest.approx(study(MONOTONE).bounds().lower)
    assert frame.loc["intersection", "lost_below"] == pytest.approx(0.2)


@pytest.mark.parametrize("doubt", ["exempt", "dropout", "misread"])
def test_intervals_on_cells_under_further_limits(doubt):
    frame = cells([280, 120, 200, 400], "XY")
    limit, more, point = asm.MSM(exempt=True), [], {"exempt": 0.05}
    if doubt == "dropout":
        frame = pd.concat([frame, pd.DataFrame({"X": [0, 1], "Y": np.nan, "n": [50, 90]})])
        limit, more, point = asm.MSM(), [asm.MSM(of=asm.MissingAtRandom("Y"), name="G")], {"G": 2}
    elif doubt == "misread":
        limit, more, point = (
            asm.MSM(),
            [asm.Misclassified("Y", at_least=True)],
            {"sensitivity": 0.9},
        )

    def bounds(counts):
        data = asm.Data(frame.assign(n=counts), counts="n")
        declared = asm.Study(CONFOUNDED, ATE, data=data, assume=asm.MTR())
        return declared.relax(limit, *more).at(Lambda=1.25, **point)

    draws = np.random.default_rng(0).multinomial(
        frame["n"].sum(), frame["n"] / frame["n"].sum(), 40
    )
    own, spread = bounds(frame["n"]), np.std([bounds(each).lower for each in draws])
    assert own.lower - own.ci().lower == pytest.approx(1.96 * spread, rel=0.3)
