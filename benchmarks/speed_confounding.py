"""Partial R² benchmarks, variance-share confidence limits beside DoubleML's, and a whole report.

The comparison with DoubleML needs the `benchmarks` extra, and the report the `examples` extra.
"""

import numpy as np

import assumptio as asm
from assumptio_solvers.logistic import logistic
from assumptio_solvers.regression import least_squares
from assumptio_solvers.sampling import Sampling
from benchmarks.harness import Workload
from benchmarks.workloads import observational


def study(frame, **options):
    covariates = " ".join(name for name in frame if name.startswith("x"))
    graph = f"{{{covariates}}} -> {{z y}}; z -> y"
    return asm.Study(graph, asm.ATE("z", "y"), data=frame, **options)


def r2_benchmarks(frame):
    model = study(frame, estimator=asm.OLS(), errors="classical").relax(asm.PartialR2())
    table = model.benchmark(times=[1, 2, 3])
    first = table[table["covariate"] == "x1"]
    return {
        "estimate": model.baseline.lower,
        "rv": model.robustness().value,
        "rv_alpha": model.robustness(0.95).value,
        "n_bounds": len(table),
        "x1_r2_treatment": first["r2_treatment"],
        "x1_r2_outcome": first["r2_outcome"],
        "x1_adjusted_estimate": first["lower"],
        "mean_adjusted_estimate": table["lower"].mean(),
    }


def with_predictions(scale):
    frame = observational(10_000 * scale)
    x, y, z = frame.filter(like="x").to_numpy(), frame["y"].to_numpy(), frame["z"].to_numpy()
    for arm in (0, 1):
        rows = z == arm
        frame[f"g{arm}"] = least_squares(x[rows], y[rows], Sampling(rows.sum())).predict(x)
    return frame.assign(m=logistic(x, z, Sampling(len(z))).predict(x))


def confidence_grid(frame):
    model = study(frame, estimator=asm.AIPW(("g0", "g1"), "m"), errors="HC1").relax(
        asm.VarianceShares()
    )
    shares = np.linspace(0, 0.15, 100)
    limits = model.grid(0.9, cf_d=shares, cf_y=shares)["ci_lower"]  # one-sided 95%
    return {
        "estimate": model.baseline.lower,
        "ci_lower_at_origin": limits.iloc[0],
        "ci_lower_at_far_corner": limits.iloc[-1],
        "mean_ci_lower": limits.mean(),
    }


def peer_grid(frame):
    """Do the job of ``confidence_grid`` in DoubleML, which offers the grid only as a figure."""
    import doubleml
    from doubleml.utils import DMLDummyClassifier, DMLDummyRegressor

    data = doubleml.DoubleMLData(frame, "y", "z", list(frame.filter(like="x")))
    model = doubleml.DoubleMLIRM(data, DMLDummyRegressor(), DMLDummyClassifier())
    given = {f"ml_{name}": frame[[name]].to_numpy() for name in ("g0", "g1", "m")}
    model.fit(external_predictions={"z": given})
    model.sensitivity_analysis(cf_y=0.15, cf_d=0.15)
    figure = model.sensitivity_plot(value="ci", grid_bounds=(0.15, 0.15), grid_size=100)
    limits = np.asarray(figure.data[0].z)
    return {
        "estimate": model.coef[0],
        "ci_lower_at_origin": limits[0, 0],
        "ci_lower_at_far_corner": limits[-1, -1],
        "mean_ci_lower": limits.mean(),
    }


WORKLOADS = [
    Workload("r2_benchmarks", lambda k: observational(100_000 * k, 30), r2_benchmarks, speedup=3),
    Workload("confidence_grid", with_predictions, confidence_grid, speedup=100),
    Workload(
        "confidence_grid_live",
        with_predictions,
        confidence_grid,
        speedup=100,
        grows=False,
        # DoubleML 0.11 exchanges the two bounds' standard errors, which moves a limit by 1.3e-4.
        peer=lambda frame: peer_grid(frame) | {"tolerance": 2e-4},
    ),
]
