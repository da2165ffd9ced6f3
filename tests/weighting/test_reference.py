"""The peers' answers."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import assumptio as asm
from assumptio_solvers.hajek import Extremes
from assumptio_solvers.logistic import logistic, refit_logistic
from assumptio_solvers.sampling import Sampling
from tests import reference

Y = asm.Var("y")
ESTIMANDS = {
    "ate": asm.ATE("z", "y"),
    "att": asm.ATT("z", "y"),
    "mean1": asm.E(Y(z=1)),
    "mean0": asm.E(Y(z=0)),
}
IN_SAMPLE = {"estimator": asm.AIPW(folds=1)}


def load(name):
    case = reference.case("msm", name)
    settings = case["settings"]
    if case["data"].startswith("causaldata"):
        from causaldata import nhefs_complete

        columns = [settings["treatment"], settings["outcome"], *settings["covariates"]]
        frame = nhefs_complete.load_pandas().data[columns].astype(float)
    else:
        frame = reference.frame("msm", case["data"])
    frame = frame.astype(dict.fromkeys(settings.get("categorical", ()), "category"))
    names = {settings["treatment"]: "z", settings.get("outcome", "y"): "y"}
    return case, frame.rename(columns=names), settings["covariates"]


def ends(model, limits, columns=("lower", "upper"), level=None):
    return model.grid(level, Lambda=limits)[list(columns)].to_numpy()


@pytest.mark.parametrize(
    ("name", "relaxation", "options"),
    [
        ("hajek-fish", asm.MSM("hajek"), {}),
        ("hajek-fish-augmented", asm.MSM("hajek", augmented=True), {}),
        ("hajek-fish", asm.MSM("hajek"), {"estimator": asm.IPW()}),
        ("hajek-nhefs", asm.MSM("hajek"), {}),
        ("hajek-nhefs-binary", asm.MSM("hajek"), {}),
        ("hajek-gauss", asm.MSM("hajek"), {}),
        ("qb-fish-covariates", asm.MSM("balancing"), {}),
        ("qb-fish-att", asm.MSM("balancing"), {}),
        ("qb-nhefs-covariates", asm.MSM("balancing"), {}),
        ("qb-gauss-two-stage", asm.MSM("balancing", balance="quantile"), {}),
        ("qb-fish-two-stage", asm.MSM("balancing", balance="quantile"), {}),
        ("dvds-gauss", asm.MSM("dvds"), IN_SAMPLE),
        ("dvds-nhefs-binary", asm.MSM(), IN_SAMPLE),
    ],
)
def test_bounds(study_of, name, relaxation, options):
    case, frame, covariates = load(name)
    expected, limits = case["expected"], case["settings"]["lam"]
    close = {"rtol": 0, "atol": case["tolerance"]["abs"]}
    for key in expected.keys() & ESTIMANDS.keys():
        model = study_of(frame, ESTIMANDS[key], covariates, straight=True, **options).relax(
            relaxation
        )
        np.testing.assert_allclose(found := ends(model, limits), expected[key], **close)
        if f"{key}_se" in expected:
            limit = ends(model, limits, ("ci_lower", "ci_upper"), 0.95)
            errors = np.abs(limit - found) / special.ndtri(0.975)
            np.testing.assert_allclose(errors, expected[f"{key}_se"], **close)
        if "ci95" in expected:
            limit = ends(model, limits, ("ci_lower", "ci_upper"), 0.95)
            np.testing.assert_allclose(limit, expected["ci95"], **close)


@pytest.mark.parametrize("name", ["hajek-fish-missing", "hajek-fish-missing-augmented"])
def test_missing_outcomes(study_of, name):
    case, frame, covariates = load(name)
    limits, relaxation = case["settings"]["lam"], asm.MSM("hajek", augmented="augmented" in name)
    hidden = frame.assign(y=frame["y"].where(frame["z"] == 1))
    graph = f"{{{' '.join(covariates)}}} -> y"
    study = asm.Study(
        graph,
        asm.Mean("y"),
        data=hidden,
        assume=asm.MissingAtRandom("y"),
        terms=" + ".join(covariates),
    )
    found = ends(study.relax(relaxation), limits)
    np.testing.assert_allclose(found, case["expected"]["mean_all"], atol=1e-6)
    # With zeros for the missing, the effect on them of going missing is minus their mean.
    lost = study_of(
        hidden.fillna({"y": 0}), asm.ATT("z", "y", contrast=(1, 0)), covariates, straight=True
    )
    found = -ends(lost.relax(relaxation), limits)[:, ::-1]
    np.testing.assert_allclose(found, case["expected"]["mean_missing"], atol=1e-6)


def test_bootstrap_on_given_resamples():
    case, frame, _ = load("bootstrap-gauss-exact")
    picks = np.random.RandomState(0).randint(0, 1000, (200, 1000))
    masses = np.array([np.bincount(row, minlength=1000) for row in picks], dtype=float)
    x, z, y = frame[["x"]].to_numpy(), frame["z"].to_numpy(), frame["y"].to_numpy()
    fit = logistic(x, z, Sampling(1000))
    coefficients, separated = refit_logistic(fit.standardised(x), z, masses, fit.coefficients)
    logits, arms = coefficients @ fit.standardised(x).T, []
    for rows, odds in ((z == 1, np.exp(-logits)), (z == 0, np.exp(logits))):
        extremes = Extremes.of(y[None, rows], (masses * odds)[:, rows], masses[:, rows])
        arms.append(extremes(np.array([2.0]))[..., 0])
    lower, upper = arms[0] - arms[1][::-1]
    assert not separated.any()
    assert [lower[0], upper[0]] == pytest.approx(case["expected"]["first_draw"], abs=1e-6)
    limits = [np.quantile(lower, 0.025), np.quantile(upper, 0.975)]
    assert limits == pytest.approx(case["expected"]["ate_ci"], abs=1e-6)


def test_bootstrap_fish(study_of):
    case, frame, covariates = load("bootstrap-fish")
    bounds = (
        study_of(frame, None, covariates, straight=True).relax(asm.MSM("hajek")).at(Lambda=np.e)
    )
    assert bounds.ci(0.9).pieces[0] == pytest.approx(case["expected"]["ate_ci"], abs=0.04)


@pytest.mark.parametrize("estimator", [None, asm.AIPW(("mu0", "mu1"), "e")])
def test_eight_binary_rows(study_of, estimator):
    case = reference.case("msm", "binary-eight-rows")
    frame = pd.DataFrame(case["data"]).assign(mu0=0.5, mu1=0.5, e=0.5)
    study = study_of(frame, None, (), estimator=estimator)
    found = ends(study.relax(asm.MSM("dvds")), case["settings"]["lam"])
    np.testing.assert_allclose(found, case["expected"]["ate"], atol=1e-9)


def normal_grid(points):
    """Return the means of equally likely slices of the standard normal law."""
    return -points * np.diff(stats.norm.pdf(special.ndtri(np.linspace(0, 1, points + 1))))


@pytest.mark.parametrize(
    ("method", "key", "slices"),
    [("dvds", "sharp_ate", 60), ("balancing", "sharp_ate", 60), ("hajek", "hajek_limit", 6000)],
)
def test_gaussian_population(study_of, method, key, slices):
    """Quadrature over x, and slices of the noise that are cut at the quantiles asked about."""
    case = reference.case("msm", "gauss-population")
    nodes, weights = np.polynomial.legendre.leggauss(24)
    x, z, noise = (
        v.ravel() for v in np.meshgrid(nodes, [0, 1], normal_grid(slices), indexing="ij")
    )
    chance = np.repeat(weights / 2, 2 * slices) * special.expit((2 * z - 1) * x) / slices
    frame = pd.DataFrame({"x": x, "z": z, "y": 2 * x + z + noise, "probability": chance})
    found = ends(study_of(asm.Population(frame)).relax(asm.MSM(method)), case["settings"]["lam"])
    np.testing.assert_allclose(found, case["expected"][key], atol=1e-6, rtol=0)


def test_gaussian_tipping_point(study_of):
    noise = normal_grid(5_000)
    frame = pd.DataFrame({"z": np.repeat([0, 1], 5_000), "y": np.append(noise, noise + 1)})
    tip = study_of(frame, None, ()).relax(asm.MSM()).tipping_point()
    expected = reference.case("msm", "gauss-tipping")["expected"]["lam_star"]
    assert tip.at["Lambda"] == pytest.approx(expected, abs=1e-5)


def test_rosenbaum_bracket():
    case, noise = reference.case("msm", "rosenbaum-bracket"), normal_grid(20_000)
    expected = case["expected"]
    for index, gamma in enumerate(case["settings"]["gamma"]):
        bracket = asm.rosenbaum_bracket(Gamma=gamma)
        least, most = (asm.cvar_gap(noise, v).upper for v in (bracket.lower, bracket.upper))
        shifts = [
            optimize.brentq(lambda t, g=g: np.where(noise > t, g, 1) @ (noise - t), 0, 5)
            for g in (gamma, asm.rosenbaum_bracket(Lambda=gamma).upper)
        ]
        found = [least, shifts[0], most, shifts[1]]
        assert found == pytest.approx([column[index] for column in expected.values()], abs=1e-6)
        assert found == sorted(found)


def test_one_sample_envelope():
    case = reference.case("msm", "one-sample-envelope")
    gaps = [asm.cvar_gap(case["data"]["y"], limit) for limit in case["settings"]["lam"]]
    for end, expected in case["expected"].items():
        assert [getattr(gap, end) for gap in gaps] == pytest.approx(expected, abs=1e-9)


def floors(study_of, sample):
    """Calibrate against a control that is zero among the treated, and ``sample`` otherwise."""
    z = np.repeat([0, 1], len(sample))
    control = np.append(sample, np.zeros(len(sample)))
    frame = pd.DataFrame({"z": z, "y": z + np.sin(np.arange(len(z))), "control": control})
    model = study_of(frame, asm.ATT("z", "y"), (), errors="HC1").relax(asm.MSM("dvds"))
    levels = {"point": None, "lower_confidence": 0.95}
    return {key: model.calibrate(asm.NegativeControl("control"), v) for key, v in levels.items()}


def test_negative_controls(study_of):
    small, gauss = (reference.case("msm", f"negative-control-{v}") for v in ("small", "gauss"))
    treated = reference.frame("msm", gauss["data"]).query("z == 1")["y"].to_numpy()
    samples = [*(each["y"] for each in small["data"]), treated]
    for sample, expected in zip(samples, [*small["expected"], gauss["expected"]], strict=True):
        found = floors(study_of, sample)
        for key, value in expected.items():
            assert found[key].value == pytest.approx(float(value), abs=1e-6)
            assert (found[key].status == "refuted") == (value == "inf")


@pytest.mark.parametrize("quantile", [0.95, 1.0])
def test_benchmarks(study_of, quantile):
    case, frame, covariates = load("benchmark-fish")
    expected = dict(case["expected"][str(quantile)])
    multiples = expected.pop("multiples_of_strongest")
    model = study_of(frame, None, covariates, straight=True).relax(
        asm.MSM("hajek", benchmark_quantile=quantile)
    )
    table = model.benchmark().set_index("covariate")
    assert table["Lambda"].is_monotonic_decreasing
    assert table["Lambda"].to_dict() == pytest.approx(expected, rel=1e-5)
    assert model.benchmark("education", times=multiples)["Lambda"][0] == pytest.approx(2, rel=1e-5)


def test_overlap_and_trimming():
    expected = reference.case("confounding", "overlap-lalonde")["expected"]
    frame = reference.frame("confounding", "data/lalonde_crossfit.csv")

    def study(estimator):
        graph = "treat -> re78"
        return asm.Study(
            graph, asm.ATE("treat", "re78"), data=frame, estimator=estimator, errors="HC1"
        )

    full, weights = study(asm.AIPW(("g0", "g1"), "m")), study(asm.AIPW(propensity="m"))
    overlap = full.overlap()
    assert overlap.threshold == pytest.approx(expected["crump_alpha"], abs=1e-9)
    assert overlap.kept == expected["crump_kept"]
    assert overlap.weighted_estimate == pytest.approx(expected["overlap_weighted_augmented"])
    plain = weights.overlap(augmented=False)
    found = {"estimate": plain.weighted_estimate, "se": plain.weighted_se}
    assert found == pytest.approx(expected["overlap_weighted"])
    for row in expected["trimmed"]:
        bounds = weights.trimming(augmented=False).at(alpha=row["alpha"])
        assert bounds.lower == pytest.approx(row["hajek"])
        assert (bounds.ci().upper - bounds.upper) / 1.959963985 == pytest.approx(row["hajek_se"])
        assert f"keeps {row['kept']} of 614" in bounds.reason
        assert full.trimming(augmented=True).at(alpha=row["alpha"]).lower == pytest.approx(
            row["augmented_hajek"]
        )


def test_least_gamma():
    case = reference.case("msm", "least-gamma")
    for given, expected in zip(case["data"], case["expected"], strict=True):
        low, high = given["factor_interval"]
        trial = asm.Experiment((low + high) / 2, se=(high - low) / 2 / special.ndtri(0.975))
        floor = asm.published(1.0).relax(asm.FixedGap(given["gap"])).calibrate(trial, 0.95)
        assert floor.value == pytest.approx(float(expected), abs=1e-9)
        assert (floor.status == "refuted") == (expected == "inf")
