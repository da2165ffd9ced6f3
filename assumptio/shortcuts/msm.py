"""Short ways into the marginal sensitivity model."""

import math
from typing import Any

import numpy as np
import pandas as pd

from assumptio.data.columns import read_column
from assumptio.errors import InputError
from assumptio.language.declaration import check_choice, check_number
from assumptio.language.relaxations.weighting import MSM
from assumptio.results.envelopes import Bracket, CVaRGap, SideBySide
from assumptio.study import Study
from assumptio_solvers.arrays import Floats
from assumptio_solvers.envelopes import cvar_gaps


def _numbers(role: str, values: Any) -> Floats:
    if np.ndim(values) != 1 or not len(values):
        raise InputError(f"{role} must be a list or a column of numbers, and not empty.")
    column = read_column(role, pd.Series(np.asarray(values)))
    if column.missing.any():
        raise InputError(f"{column.missing.sum():,} of the {role} are missing; drop or fill them.")
    return column.numbers()


def cvar_gap(values: Any, Lambda: float, *, weights: Any = None) -> CVaRGap:
    """Return how far a sample's mean moves under a density ratio within [1 / Lambda, Lambda].

    The gap above is the mean of the top 1 / (Λ + 1) share less the mean of the rest, and the mean
    can rise by (Λ - 1) / (Λ + 1) times that (Dorn and Guo 2023); likewise below. This bounds the
    mean among those who did not get a treatment, within one stratum. The gap changes with Λ, so
    holding it fixed does not give the model's tipping point.

    >>> gap = asm.cvar_gap([0, 1, 5], Lambda=2)
    >>> round(gap.gap_above, 9), round(gap.lower, 9), round(gap.upper, 9)
    (4.5, 1.0, 3.5)
    """
    limit, sample = MSM().parameters[0].check(Lambda), _numbers("values", values)
    mass = None if weights is None else _numbers("weights", weights)
    if mass is not None:
        if len(mass) != len(sample) or mass.min() < 0 or mass.max() == 0:
            raise InputError("Give one weight for each value, none negative and not all zero.")
        sample, mass = sample[mass > 0], mass[mass > 0]
    mean, *rest = cvar_gaps(sample, np.array([limit]), mass)
    return CVaRGap(limit, mean, *(float(each[0]) for each in rest))


def rosenbaum_bracket(*, Lambda: float | None = None, Gamma: float | None = None) -> Bracket:
    """Return where a tipping point in one model puts that of the other; neither converts.

    The MSM compares a unit's odds with the average, and Rosenbaum's model two units' odds, so
    MSM(√Γ) ⊆ Rosenbaum(Γ) ⊆ MSM(Γ) (Zhao, Small and Bhattacharya 2019). A conclusion that
    survives the one given survives the other up to the bracket's ``lower`` end.

    >>> bracket = asm.rosenbaum_bracket(Gamma=4)
    >>> bracket.parameter, bracket.lower, bracket.upper
    ('Lambda', 2.0, 4.0)
    """
    if (Lambda is None) == (Gamma is None):
        raise InputError("Give either Lambda= or Gamma=.")
    if Lambda is not None:
        value = check_number("Lambda", Lambda, 1, finite=False)
        return Bracket(f"Lambda = {value:.4g}", "Gamma", value, value * value)
    value = check_number("Gamma", Gamma, 1, finite=False)
    return Bracket(f"Gamma = {value:.4g}", "Lambda", math.sqrt(value), value)


def sharp_and_conservative(
    study: Study, Lambda: Any = (1, 1.5, 2, 3), *, level: float | None = 0.95, sharp: str = "dvds"
) -> SideBySide:
    """Return the sharp bounds beside the Hajek bounds, which ignore that weights average to one.

    ``sharp`` may be ``"balancing"``, which shares the Hajek baseline and lies within its bounds.
    The frame has a row for each Lambda and method.

    >>> rng = np.random.default_rng(0)
    >>> x, t = rng.normal(size=500), rng.integers(2, size=500)
    >>> frame = pd.DataFrame({"x": x, "t": t, "y": 2 * x + t + rng.normal(size=500)})
    >>> study = asm.Study("x -> {t y}; t -> y", asm.ATE("t", "y"), data=frame)
    >>> table = asm.sharp_and_conservative(study, 2, level=None).to_frame()
    >>> table["sharpness"].tolist(), (table["lower"] > 0).tolist()
    (['sharp', 'conservative'], [True, False])
    """
    if not isinstance(study, Study):
        raise InputError(f"Expected a Study, before any relax(); got {type(study).__name__}")
    check_choice("sharp", sharp, ("dvds", "balancing"))
    models = {method: study.relax(MSM(method)) for method in (sharp, "hajek")}
    frames = []
    for method, model in models.items():
        frame = model.grid(level, Lambda=Lambda)
        frame.insert(1, "method", method)
        frame.insert(2, "sharpness", [model.at(Lambda=v).sharpness for v in frame["Lambda"]])
        frames.append(frame.assign(level=np.nan if level is None else level))
    baselines = {method: model.baseline for method, model in models.items()}
    notes = [note for each in baselines.values() for note in each.notes]
    if not math.isclose(*(each.lower for each in baselines.values()), rel_tol=1e-6):
        notes.insert(
            0, "The two start from different estimates, so one set may overhang the other."
        )
    basis = models[sharp].surface.basis
    return SideBySide(
        basis.label,
        basis.null,
        {method: each.estimator for method, each in baselines.items()},
        tuple(dict.fromkeys(notes)),
        pd.concat(frames).sort_index(kind="stable").reset_index(drop=True),
    )
