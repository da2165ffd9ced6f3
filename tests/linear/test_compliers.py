"""The compliers' effect, in populations whose response types are known."""

import numpy as np
import pandas as pd
import pytest

import assumptio as asm

GRAPH = "z -> t -> y; t <-> y"
LATE = asm.LATE("t", "y", instrument="z")
# Each type's treatment in the two arms, its outcome when untreated, and its effect.
TYPES = {
    "complier": ((0, 1), 1, 2),
    "defier": ((1, 0), 0, -1),
    "always": ((1, 1), 3, 5),
    "never": ((0, 0), -1, 0),
}


def cells(shares=(0.5, 0.1, 0.15, 0.25), direct=0.0, encouraged=0.4, more=0.0):
    rows = [
        (
            z,
            takes[z],
            base + (effect + more * (name == "complier")) * takes[z] + direct * z,
            share * chance,
        )
        for (name, (takes, base, effect)), share in zip(TYPES.items(), shares, strict=True)
        for z, chance in enumerate((1 - encouraged, encouraged))
    ]
    return pd.DataFrame(rows, columns=["z", "t", "y", "probability"])


def sample(n=2000, seed=0, **options):
    rng, table = np.random.default_rng(seed), cells(**options)
    frame = table.iloc[rng.choice(len(table), n, p=table["probability"])]
    return frame.assign(y=frame["y"] + rng.normal(size=n))


def test_defiers_and_a_direct_effect_recover_the_truth():
    study = asm.Study(GRAPH, LATE, data=asm.Population(cells(direct=0.3)))
    model = study.relax(asm.Defiers(), asm.Edge("z", "y"))
    values = {"share": 0.1, "defier_effect": -1, "delta": 0.3}
    assert model.at(**values).lower == pytest.approx(2)
    assert model.formula().evaluate(values) == pytest.approx(2)
    assert asm.Linear() not in model.assumptions()
    assert not model.at(share=0.25).empty
    assert model.at(share=0.26).empty


def test_the_sign_tips_where_the_defiers_cancel_the_reduced_form():
    model = asm.Study(GRAPH, LATE, data=asm.Population(cells())).relax(asm.Defiers())
    tip = model.fix(share=0.2).tipping_point()
    assert (tip.at["defier_effect"], tip.guarantee) == (pytest.approx(-1.1 / 0.2), "exact")
    assert model.fix(defier_effect=-10).tipping_point().at["share"] == pytest.approx(0.11)
    assert model.fix(defier_effect=-1).tipping_point().at is None


def test_an_instrument_that_discourages():
    table = cells(direct=0.3).assign(z=lambda f: 1 - f["z"])
    study = asm.Study(GRAPH, LATE, data=asm.Population(table))
    model = study.relax(asm.Defiers(), asm.Edge("z", "y"))
    assert model.at(share=0.1, defier_effect=-1, delta=-0.3).lower == pytest.approx(2)
    assert study.assuming(asm.Monotone("z", "t")).relax(asm.Edge("z", "y")).at().empty


def test_covariates_are_standardised_over():
    parts = [
        cells((0.6, 0, 0.2, 0.2), encouraged=0.5),
        cells((0.2, 0, 0.4, 0.4), encouraged=0.1, more=4),
    ]
    table = pd.concat(p.assign(x=x, probability=p["probability"] / 2) for x, p in enumerate(parts))
    study = asm.Study(GRAPH + "; x -> {z t y}", LATE, data=asm.Population(table))
    assert study.relax(asm.Defiers()).at().lower == pytest.approx((0.6 * 2 + 0.2 * 6) / 0.8)


@pytest.mark.parametrize("errors", ["robust", "classical"])
@pytest.mark.parametrize("method", ["wald", "anderson-rubin"])
def test_without_defiers_it_is_two_stage_least_squares(errors, method):
    study = asm.Study(GRAPH, LATE, data=sample(), errors=errors)
    linear = study.assuming(asm.Linear()).bounds()
    assert study.bounds().ci(method=method).pieces[0] == pytest.approx(
        linear.ci(method=method).pieces[0]
    )
    assert "no defiers" in study.bounds().reason


def test_errors_with_a_continuous_covariate_are_the_jackknifes():
    frame = sample(3000).assign(g=np.arange(3000) % 50)
    frame["x"] = np.random.default_rng(1).normal(size=3000) + frame["z"]
    frame["y"] += frame["x"] * frame["t"]

    def at(frame):
        data = asm.Data(frame, cluster="g")
        study = asm.Study(GRAPH + "; x -> {z t y}", LATE, data=data, terms="x")
        return study.relax(asm.Defiers()).at(share=0.1, defier_effect=-1)

    left_out = [at(frame[frame["g"] != g]).lower for g in range(50)]
    reach = at(frame).ci(method="wald").upper - at(frame).lower
    assert reach / 2.0096 == pytest.approx(np.std(left_out) * 7, rel=0.02)


def test_moments():
    z, t = asm.Var("z"), asm.Var("t")
    values = {
        asm.E("y", z == 1): 3,
        asm.E("y", z == 0): 2,
        asm.P(t == 1, z == 1): 0.7,
        asm.P(t == 1, z == 0): 0.2,
    }
    model = asm.Study(GRAPH, LATE, data=asm.Moments(values)).relax(asm.Defiers())
    assert model.at(share=0.1, defier_effect=5).lower == pytest.approx(1.5 / 0.6)


@pytest.mark.parametrize(
    ("graph", "estimand", "more", "message"),
    [
        (GRAPH, asm.ATE("t", "y"), [], "concerns a LATE"),
        (GRAPH, LATE, [asm.Mismeasured("y")], "restores only the covariances"),
        (GRAPH + "; z -> y", LATE, [], "does not make 'z' an instrument"),
        ("z <-> t; t -> y; t <-> y", LATE, [], "Compliers are defined"),
    ],
)
def test_refusals(graph, estimand, more, message):
    with pytest.raises(asm.Refused, match=message):
        asm.Study(graph, estimand, data=sample()).relax(asm.Defiers(), *more)


def test_a_share_at_its_limit_is_still_covered():
    # With no always-takers, the true share is the limit, and half of all samples put it beyond.
    models = [
        asm.Study(GRAPH, LATE, data=sample(600, seed, shares=(0.6, 0.15, 0, 0.25))).relax(
            asm.Defiers()
        )
        for seed in range(60)
    ]
    found = [model.at(share=0.15, defier_effect=-1) for model in models]
    assert sum(bounds.empty for bounds in found) > 15
    assert sum(2 in bounds.ci() for bounds in found) >= 53
    assert models[0].at(share=0.4).ci().empty


@pytest.mark.parametrize("contrast", [(0, 1), (1, 0)])
def test_a_program_finds_the_compliers_of_an_instrument_that_discourages(contrast):
    table = cells(shares=(0.6, 0.0, 0.15, 0.25))
    lowering = asm.Population(table.assign(z=1 - table["z"]))
    no_defiers = asm.Monotone("z", "t", decreasing=True)
    estimand = asm.LATE("t", "y", instrument="z", contrast=contrast)
    levels = asm.Levels("y", sorted(set(table["y"])))
    study = asm.Study(GRAPH, estimand, data=lowering, assume=[levels, no_defiers])
    truth = 2 * (contrast[1] - contrast[0])
    assert study.bounds().pieces[0] == pytest.approx((truth, truth))
    assert study.relax(asm.Defiers()).at().lower == pytest.approx(truth)
    doubted = study.relax(asm.Violated(no_defiers)).at(share=0.02)
    assert doubted.lower <= truth + 1e-9 <= doubted.upper + 2e-9 < truth + 1


def test_the_compliers_stay_the_same_people_without_monotonicity():
    table = cells()
    levels = asm.Levels("y", sorted(set(table["y"])))
    raising = asm.Study(GRAPH, LATE, data=asm.Population(table), assume=levels)
    lowering = asm.Population(table.assign(z=1 - table["z"]))
    estimand = asm.LATE("t", "y", instrument="z", discouraging=True)
    study = asm.Study(GRAPH, estimand, data=lowering, assume=levels)
    assert study.bounds().pieces[0] == pytest.approx(raising.bounds().pieces[0])
    with pytest.raises(asm.InputError, match="encourages the treated level"):
        study.assuming(asm.Monotone("z", "t")).bounds()
