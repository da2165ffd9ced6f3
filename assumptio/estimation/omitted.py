"""What every model of an omitted variable needs: its yardsticks, and what it leaves unused."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from assumptio.data.sources import Data
from assumptio.errors import InputError, listing, suggestion
from assumptio.language.assumptions.base import Assumption, NoEdge
from assumptio.language.assumptions.missing import MissingAtRandom
from assumptio.language.assumptions.shape import Instrument
from assumptio.language.claims import Claim
from assumptio.language.declaration import check_names
from assumptio.language.panel import DynamicATT
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats

Group = tuple[str, tuple[str, ...]]


def covariate_groups(
    entries: Sequence[Any] | None,
    covariates: Sequence[str],
    absorbed: Collection[str] = (),
) -> list[Group]:
    """Read names, tuples of names and {label: names} as (label, names).

    None is each covariate that is not ``absorbed``: a factor of many levels, or a covariate that is
    constant within them.
    """
    groups: list[Group] = []
    for entry in [v for v in covariates if v not in absorbed] if entries is None else entries:
        for label, given in entry.items() if isinstance(entry, Mapping) else [(None, entry)]:
            if not (names := check_names("A benchmark covariate", given)):
                raise InputError("A group of benchmark covariates must name at least one.")
            for name in names:
                if name not in covariates:
                    raise InputError(
                        f"{name!r} is not adjusted for, so it cannot be a benchmark. "
                        f"{suggestion(name, covariates)}"
                    )
                if name in absorbed:
                    raise InputError(
                        f"{name!r} is absorbed as a fixed effect, or by one, so it cannot be a "
                        "benchmark: a factor of many levels explains much by chance alone. Choose "
                        "a covariate that varies within the levels."
                    )
            groups.append((" + ".join(names) if label is None else str(label), names))
    return groups


def like_covariate(
    treatment: float, outcome: float, ratio: float, times: Floats
) -> dict[str, Floats]:
    """Return the shares of a confounder that is unrelated to the covariates, and k times as strong.

    Given the treatment, the confounder and the covariate become related, which raises the second.
    """
    room = np.maximum(1 - treatment - times * treatment, 1e-300)
    spare = np.maximum(1 - times * treatment, 0) * (1 - treatment)
    with np.errstate(over="ignore"):
        gain = times * outcome / (1 - outcome) * (np.sqrt(ratio * spare) + treatment) ** 2 / room
    return {"r2_treatment": times * treatment / (1 - treatment), "r2_outcome": np.minimum(gain, 1)}


def typed_form(covariate: str, values: Mapping[str, float], *forms: tuple[str, ...]) -> int:
    """Return which of several sets of keys a typed benchmark has."""
    for position, keys in enumerate(forms):
        if set(keys) == set(values):
            return position
    wanted = "; or ".join(" and ".join(keys) for keys in forms)
    raise InputError(f"The benchmark {covariate!r} has {listing(values)}; give {wanted}.")


def facing(claim: Claim, estimate: float) -> tuple[int, float]:
    """Return 1 if a fall of the estimate would overturn the claim, else -1; and the threshold."""
    zone = claim.zone
    if estimate - zone.upper >= zone.lower - estimate:
        return 1, zone.upper
    return -1, zone.lower


def first_root(square: float, linear: float, shortfall: float) -> float:
    """Return the least s >= 0 with ``square * s**2 + linear * s >= shortfall``, or infinity."""
    if shortfall <= 0:
        return 0.0
    if (discriminant := linear**2 + 4 * square * shortfall) < 0:
        return math.inf
    if linear > 0:
        return 2 * shortfall / (linear + math.sqrt(discriminant))
    return (math.sqrt(discriminant) - linear) / (2 * square) if square > 0 else math.inf


def unused_identification(problem: Problem) -> tuple[Assumption, ...]:
    """Return the graph's instruments and front door, which adjustment makes no use of."""
    graph, outcome = problem.graph, problem.outcome
    if problem.estimator is not None and not problem.estimator.adjusts:
        return ()
    unused: list[Assumption] = []
    for treatment in problem.estimand.treatments:
        unused += map(Instrument, graph.instruments(treatment, outcome))
        if graph.front_door_set(treatment, outcome):
            unused.append(NoEdge(treatment, outcome))
    return tuple(dict.fromkeys(unused))


def why_not_adjustable(problem: Problem) -> str | None:
    """Say why an analysis that adjusts for covariates, row by row, would be wrong here."""
    estimator = problem.estimator
    if estimator is not None and not estimator.adjusts:
        return f"it applies to covariate adjustment; for {estimator!r} use Edge, Correlated or Bias"
    if isinstance(problem.estimand, DynamicATT):
        return "an event study rests on parallel trends; relax that, or state a Bias"
    if problem.identified_otherwise:
        return (
            "it doubts an adjustment for covariates, but the study's estimate comes from an "
            "instrument or a front door. Doubt that with Edge, Correlated or Bias; or erase the "
            "treatment's confounding from the graph, to start from the adjusted estimate"
        )
    if getattr(estimator, "proxy", None):
        return "OLS on a proxy is biased; study.bias(estimator) shows by how much"
    if objection := problem.adjustment.objection:
        return f"no adjustment set exists: {objection}"
    if isinstance(problem.data, Data) and "sets" in problem.data.roles:
        return "it ignores matched sets; use Rosenbaum(), or give the sets as cluster= instead"
    if problem.assumed(MissingAtRandom) and problem.outcome_is_missing:
        return "it needs every outcome; assume CompleteCases(), or use Confounder() or Bias"
    return None


def strength_of(treatment: Any, outcome: Any) -> Any:
    """Return the bias per unit of scale, for an omitted variable's two shares of variance."""
    return np.sqrt(outcome * treatment / (1 - treatment))
