"""Anchor a model's parameters to measured covariates, and name its customary headline."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from assumptio.errors import InputError
from assumptio.language.claims import Claim
from assumptio.language.declaration import check_number
from assumptio.planner.grid import tabulate
from assumptio.planner.paths import EitherWay, Ray, benchmark_points
from assumptio.planner.question import Question
from assumptio.planner.tipping import tipping_point
from assumptio.results.protocols import Benchmarks, Headline
from assumptio.results.robustness import Robustness
from assumptio.results.surface import Benchmark, Convention, Surface
from assumptio.results.tipping import TippingPoint
from assumptio_solvers.arrays import Floats


def benchmark_table(question: Question, covariates: Any, times: Any) -> pd.DataFrame:
    """Return the set at multiples of each benchmark. An impossible multiple keeps a flagged row."""
    surface = question.surface
    multiples = np.array(
        [check_number("times", k, 0) for k in np.ravel(np.array(times, dtype=object))]
    )
    if isinstance(covariates, Mapping):
        covariates = [{label: names} for label, names in covariates.items()]
    elif covariates is not None:
        covariates = [covariates] if isinstance(covariates, str) else list(covariates)
    benchmarks = surface.part(Benchmarks).benchmarks(covariates, question.claim)
    if not benchmarks or not multiples.size:
        raise InputError(
            "There is no covariate to benchmark against; type some in with with_benchmarks."
        )
    return tabulate_benchmarks(question, benchmarks, multiples)


def tabulate_benchmarks(
    question: Question, benchmarks: Sequence[Benchmark], multiples: Floats
) -> pd.DataFrame:
    """Return the table for benchmarks that have been measured already."""
    surface = question.surface
    rows = [
        {"covariate": each.covariate, "times": k, "feasible": k < each.most, "max_times": each.most}
        | {"custom": each.custom, **each.details}
        for each in benchmarks
        for k in multiples
    ]
    about = pd.DataFrame(rows)
    possible = about["feasible"].to_numpy()
    points = np.vstack(
        [benchmark_points(surface, b, multiples[multiples < b.most]) for b in benchmarks]
    )
    if len(points):
        sets = tabulate(surface, points, question.level, question.sides)
        survives = question.claim.holds(question.margins(points))
    else:
        sets = tabulate(surface, surface.neutral[None], None).iloc[:0]
        survives = np.empty(0, bool)
    sets = sets.drop(columns=["ci_lower", "ci_upper"] if question.level is None else [])
    sets = sets.set_axis(np.flatnonzero(possible)).reindex(about.index)
    sets["survives"] = np.isin(about.index, np.flatnonzero(possible)[survives])
    return pd.concat([about.iloc[:, :2], sets, about.iloc[:, 2:]], axis=1)


def convention_of(surface: Surface) -> Convention | None:
    """Return the family's headline or, with one parameter, that parameter's tipping point."""
    convention = surface.part(Headline).convention()
    if convention is None and len(surface.parameters) == 1:
        return Convention(f"{surface.names[0]}*", {})
    return convention


def customary_path(convention: Convention | None) -> Ray | None:
    """Return the path of a family's headline; a lone parameter needs none."""
    if convention is None or not convention.direction:
        return None
    return (EitherWay if convention.either_way else Ray)(**convention.direction)


def headline_value(surface: Surface, convention: Convention, tip: TippingPoint) -> float:
    """Return the headline that a tipping point on the customary path gives."""
    name = next(iter(convention.direction), surface.names[0])
    return float(tip.distance if tip.at is None else tip.at[name])


def robustness(
    surface: Surface, claim: Claim | None, level: float | None, one_sided: bool
) -> Robustness:
    """Return the tipping point along the family's customary path."""
    if (convention := convention_of(surface)) is None:
        raise InputError(
            "This model has several parameters and no customary headline; "
            "choose a path for tipping_point(), or a norm for nearest()."
        )
    question = Question.of(surface, claim, convention.level if level is None else level, one_sided)
    tip = tipping_point(question, customary_path(convention))
    value = headline_value(surface, convention, tip)
    return Robustness(convention.name, value, convention.definition, tip).labelled(
        surface.basis.labels
    )
