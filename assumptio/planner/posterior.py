"""Average the sets, and their sampling noise, over a prior on the parameters.

The data say nothing about a sensitivity parameter, so its posterior is its prior. With a flat
prior on the identified part, each end's posterior is its confidence distribution.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from assumptio.errors import InputError, Refused
from assumptio.language.declaration import Declaration, check_choice, check_number, declaration
from assumptio.planner.grid import sets_at
from assumptio.planner.paths import benchmark_points
from assumptio.planner.priors import Correlation, draws, prior_percentiles
from assumptio.planner.question import Question
from assumptio.results.mixture import EndDistribution
from assumptio.results.posterior import Posterior
from assumptio.results.protocols import Benchmarks
from assumptio.results.sets import Sets, magnitude
from assumptio.results.surface import Surface
from assumptio_solvers.arrays import Floats

_ANCHORS = 29


@declaration
class BenchmarkedPrior(Declaration):
    """Independent normal priors, centred on neutral and scaled by the measured covariates.

    Each prior is cut to its parameter's range, which makes it half-normal for a limit.

    Parameters
    ----------
    summary : {"max", "median", "mean", "worst"}
        How a parameter's scale comes from the sizes of its benchmarks. "worst" takes all scales
        from the strongest single covariate, while "max" may pair two different ones.
    times : float
        A multiple of that scale.

    References
    ----------
    McCandless, Gustafson and Levy (2007). Bayesian sensitivity analysis for unmeasured confounding
    in observational studies. Statistics in Medicine 26(11).

    Examples
    --------
    >>> model = asm.published(2.0, se=1.0).relax(asm.Bias(asm.Parameter("b")))
    >>> model = model.with_benchmarks({"age": {"b": 0.5}, "sex": {"b": 0.75}})
    >>> round(model.posterior(asm.BenchmarkedPrior()).probability(asm.Above(0)), 4)
    0.9452
    """

    summary: str = "max"
    times: float = 1.0

    def __post_init__(self) -> None:
        check_choice("summary", self.summary, ("max", "median", "mean", "worst"))
        self._store(times=check_number("times", self.times, 0, strict=True))

    def on(self, surface: Surface) -> dict[str, Any]:
        """Return a scipy distribution for each parameter."""
        from scipy.stats import truncnorm

        question = Question.of(surface, None, None)
        benchmarks = [
            each
            for each in surface.part(Benchmarks).benchmarks(None, question.claim)
            if each.most > 1
        ]
        if not benchmarks:
            raise InputError("There is no covariate to scale the prior by; use with_benchmarks.")
        points = np.vstack([benchmark_points(surface, each, np.ones(1)) for each in benchmarks])
        sizes = np.abs(points - surface.neutral)
        if self.summary == "worst":
            scales = sizes[np.nanargmin(question.margins(points))]
        else:
            scales = getattr(np, self.summary)(sizes, axis=0)
        return {
            p.name: truncnorm(*(np.array(p.reach) - p.start) / scale, p.start, scale)
            if scale
            else p.start
            for p, scale in zip(surface.parameters, self.times * scales, strict=True)
        }


def _noise(
    surface: Surface, points: Floats, costly: bool, n_jobs: int | None
) -> tuple[Floats, Floats, Floats]:
    """Return normal scores, and each end's quantiles at them: one row for each point."""
    limits: dict[float, Sets] = {}

    def table(scores: Floats) -> tuple[Floats, Floats, Floats]:
        for z in {*scores, *-scores} - set(limits):
            limits[z] = sets_at(surface, points, float(special.ndtr(z)), 1, n_jobs)
        lower = np.column_stack([limits[-z].lower for z in scores])
        return scores, lower, np.column_stack([limits[z].upper for z in scores])

    few = table(np.array([-4.0, -2.0, 2.0, 4.0]))
    with np.errstate(invalid="ignore"):
        slopes = np.diff(np.vstack(few[1:]), axis=1) / np.diff(few[0])
        normal = not (np.ptp(slopes, axis=1) > 1e-4 * np.abs(slopes).max(axis=1)).any()
    return few if normal else table(np.linspace(-4, 4, 17 if costly else 33))


def _borrowed_noise(
    surface: Surface,
    points: Floats,
    unit: Floats,
    weights: Floats,
    ends: Floats,
    n_jobs: int | None,
) -> tuple[Floats, Floats, Floats]:
    """Measure the noise at a few points spread by the prior, and lend it to their neighbours."""
    stops = (np.arange(_ANCHORS) + 0.5) / _ANCHORS
    anchors = np.unique(np.searchsorted(np.cumsum(weights), stops))
    scores, *tables = _noise(surface, points[anchors], True, n_jobs)
    nearest = np.square(unit[:, None] - unit[anchors]).sum(axis=2).argmin(axis=1)
    with np.errstate(invalid="ignore"):  # an infinite end stays where it is
        shifts = np.nan_to_num(ends - ends[:, anchors[nearest]], nan=0.0, posinf=0.0, neginf=0.0)
    lowers, uppers = np.array(tables)[:, nearest] + shifts[..., None]
    return scores, lowers, uppers


def posterior(
    surface: Surface, prior: Any, correlation: Correlation | None, n_jobs: int | None
) -> Posterior:
    """Integrate over the prior, less the part of it that the data refute."""
    if prior is BenchmarkedPrior:
        raise InputError("Call the prior to make one: BenchmarkedPrior().")
    if isinstance(prior, BenchmarkedPrior):
        prior = prior.on(surface)
    if not isinstance(prior, Mapping) or not prior:
        raise InputError("A prior is {name: scipy distribution}, or BenchmarkedPrior().")
    costly = any(parameter.kind == "limit" for parameter in surface.parameters)
    points, weights, unit = draws(surface, prior, correlation)
    sets = sets_at(surface, points, None, n_jobs=n_jobs)
    fits = ~np.isnan(sets.lower)
    if not fits.any():
        raise Refused("The data refute every value that the prior allows; widen the prior.")
    refuted = float(weights[~fits].sum() / weights.sum())
    notes = [f"The data refute {refuted:.1%} of the prior; the rest was rescaled."] * (
        refuted > 5e-4
    )
    pairs = (correlation or {}).items()
    notes += [f"The priors on {a} and {b} have a correlation of {rho:g}." for (a, b), rho in pairs]
    lower = sets.lower[fits]
    upper = sets.upper[fits]
    weights = weights[fits] / weights[fits].sum()
    point = not costly and np.allclose(lower, upper, 0, 1e-12 * magnitude(lower, upper))
    exact = EndDistribution.of_points(weights, lower), EndDistribution.of_points(weights, upper)
    try:
        if surface.root.slow_confidence and len(weights) > _ANCHORS:
            scores, lowers, uppers = _borrowed_noise(
                surface, points[fits], unit[fits], weights, np.array([lower, upper]), n_jobs
            )
            notes.append(f"Sampling noise was measured at {_ANCHORS} points of the prior.")
        else:
            scores, lowers, uppers = _noise(surface, points[fits], costly, n_jobs)
        # A limit at a level under one half may come back empty; its mirror image stands in.
        tables = np.array([lowers, uppers])
        centres = np.array([lower, upper])[..., None]
        with np.errstate(invalid="ignore"):
            mirrors = tables[::-1] if point else 2 * centres - tables[..., ::-1]
        tables = np.where(np.isnan(tables), mirrors, tables)
        lowers, uppers = np.where(np.isnan(tables), centres, tables)
        total = EndDistribution(weights, scores, lowers), EndDistribution(weights, scores, uppers)
    except Refused as reason:
        total = exact
        notes.append(f"Sampling noise is left out. {reason}")
    basis = surface.basis
    percentiles = prior_percentiles(surface, prior)
    answer = Posterior(
        *total, point, refuted, basis.label, basis.null, tuple(notes), exact, percentiles
    )
    return answer.labelled(basis.labels)
