"""Find the least violation under which a model agrees with a negative control or an experiment.

Either is a tipping point: that of the claim that the set lies to one side of the known value.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from assumptio.data.sources import Data
from assumptio.display.tables import number
from assumptio.errors import InputError, Refused
from assumptio.language.assumptions.base import Assumption, Support
from assumptio.language.assumptions.shape import MIV, MTR, MTS
from assumptio.language.claims import Claim
from assumptio.language.declaration import check_level
from assumptio.language.estimands import Contrast
from assumptio.language.evidence import Experiment, NegativeControl
from assumptio.planner.benchmarks import convention_of, customary_path
from assumptio.planner.paths import Path
from assumptio.planner.question import Question
from assumptio.planner.tipping import tipping_point
from assumptio.problem.problem import Problem
from assumptio.results.bounds import side_of_null
from assumptio.results.calibration import Calibration, Verdict
from assumptio.results.normal import quantile
from assumptio.results.protocols import Benchmarks, ClosedForms
from assumptio.results.sets import Sets
from assumptio.results.surface import Benchmark, Surface
from assumptio_solvers.arrays import Floats


class _Against(Surface):
    """A model whose null is an experiment's estimate, and whose intervals carry its noise too.

    The two samples are independent, so their margins of error add in squares.
    """

    def __init__(self, inner: Surface, experiment: Experiment, ratio: bool, *, noisy: bool) -> None:
        self.inner = inner
        self.se = experiment.se or 0.0
        self.ratio = ratio
        self.noisy = noisy
        self.parameters = inner.parameters
        self.basis = replace(inner.basis, null=experiment.estimate)
        self.monotone = inner.monotone
        self.reaches_infinity = inner.reaches_infinity
        self.monotone_confidence = inner.monotone and (inner.monotone_confidence or not noisy)

    def sets(self, points: Floats) -> Sets:
        return self.inner.sets(points)

    def benchmarks(self, covariates: Sequence[Any] | None, claim: Claim) -> list[Benchmark]:
        return self.inner.part(Benchmarks).benchmarks(covariates, claim)

    def ends(self, level: float | None, sides: int) -> tuple[Any, Any] | None:
        """Give closed forms where the margin of error is the same at every point."""
        if (ends := self.inner.part(ClosedForms).ends(None, sides)) is None or level is None:
            return ends
        if (
            self.ratio
            or (limits := self.inner.part(ClosedForms).ends(level, sides) if self.noisy else ends)
            is None
        ):
            return None
        margins = [limit - end for limit, end in zip(limits, ends, strict=True)]
        if not all(margin.is_number and margin.is_finite for margin in margins):
            return None
        from assumptio.language.symbolic import exact

        below, above = np.hypot(np.array(margins, dtype=float), quantile(level, sides) * self.se)
        return ends[0] - exact(float(below)), ends[1] + exact(float(above))

    def exact_tipping(
        self, origin: Floats, direction: Floats, claim: Claim, level: float | None, sides: int
    ) -> float | None:
        return (
            None
            if level
            else self.inner.part(ClosedForms).exact_tipping(origin, direction, claim, None, sides)
        )

    def confidence(self, points: Floats, level: float, sides: int) -> Sets:
        sets = self.inner.sets(points)
        limits = self.inner.confidence(points, level, sides) if self.noisy else sets
        ends = np.array([sets.lower, sets.upper])
        wide = np.array([limits.lower, limits.upper])
        with np.errstate(all="ignore"):
            ends = np.where(np.isnan(ends), wide, ends)
            if self.ratio:
                ends, wide = np.log(np.maximum([ends, wide], 0))
            margins = np.hypot(
                np.where(wide == ends, 0, wide - ends), quantile(level, sides) * self.se
            )
            moved = ends + np.array([[-1], [1]]) * margins
            lower, upper = np.exp(moved) if self.ratio else moved
        return Sets(lower, upper)


def _against(
    problem: Problem, surface: Surface, experiment: Experiment, level: float | None
) -> tuple[Surface, list[str]]:
    ratio = surface.basis.null == 1 and not isinstance(problem.estimand, Contrast)
    if ratio and experiment.estimate <= 0:
        raise InputError(
            f"The experiment's estimate must be a ratio, as the {surface.basis.label} is."
        )
    notes = ["The experiment must estimate the same effect, in the same population."]
    if level is None:
        return _Against(surface, experiment, ratio, noisy=True), notes
    if experiment.se is None:
        raise InputError("A level needs the experiment's error, as in Experiment(0.5, se=0.2).")
    with suppress(Refused):
        surface.confidence(surface.neutral[None], level, 2)
        return _Against(surface, experiment, ratio, noisy=True), notes
    notes.append("The study gives no sampling error, so only the experiment's is counted.")
    return _Against(surface, experiment, ratio, noisy=False), notes


def _carries_over(problem: Problem, assumption: Assumption) -> bool:
    """Whether an assumption may be made of a negative control, as it was of the outcome."""
    relaxed = (each.weakens(problem.estimand, problem.assumptions) for each in problem.relaxations)
    if any(assumption in weakened for weakened in relaxed):
        return True
    about_outcome = isinstance(assumption, Support | MTR | MTS | MIV)
    return not about_outcome and problem.outcome not in assumption.variables


def _without_covariate(problem: Problem, name: str) -> Problem:
    """Stop adjusting for a control, which cannot be both an outcome and a covariate."""
    graph = problem.graph
    estimator = problem.estimator
    adjust = tuple(each for each in problem.adjustment.variables if each != name)
    edges = ([pair for pair in pairs if name in pair] for pairs in (graph.edges, graph.bidirected))
    if estimator is not None and estimator.covariates is not None:
        estimator = replace(estimator, adjust=adjust)  # type: ignore[type-var]
    return replace(problem, graph=graph.without_edges(*edges), adjust=adjust, estimator=estimator)


def _control_problem(problem: Problem, name: str) -> tuple[Problem, list[str]]:
    """Return the same study, with the control's values in the outcome's column."""
    data = problem.data
    graph = problem.graph
    estimand = problem.estimand
    if not isinstance(data, Data):
        raise Refused(
            "A negative control needs rows of data. For a published one, relax its own estimate "
            "and ask for the tipping point."
        )
    if estimand.null is None or not estimand.treatments:
        raise Refused(f"The {estimand.label} has no value that a negative control must take.")
    if isinstance(getattr(problem.estimator, "outcome", None), tuple):
        raise Refused(
            f"The supplied predictions are of {problem.outcome!r}, not of {name!r}; give the "
            "estimator a learner for the outcome."
        )
    notes = ["It carries over to the outcome only if the same hidden causes confound both alike."]
    if name != problem.outcome and name in graph.nodes:
        if name in graph.descendants(estimand.treatments) | graph.ancestors(estimand.treatments):
            raise InputError(
                f"In the graph {name!r} is the treatment, or causes or is affected by it, so an "
                "association between them is no sign of hidden confounding. Choose another control."
            )
        if name in problem.adjustment.variables:
            problem = _without_covariate(problem, name)
            notes.append(f"{name!r} was left out of the adjustment set, to serve as the outcome.")
    names = [each for each in graph.observed if each not in graph.tagged("selected")]
    names += problem.estimator.columns if problem.estimator else ()
    swapped = data.substituted(names, problem.outcome, name)
    kept = tuple(each for each in problem.assumptions if _carries_over(problem, each))
    if isinstance(estimand, Contrast):  # the control's effect is zero, whatever a move costs
        estimand = replace(estimand, cost=0.0)
    return replace(problem, estimand=estimand.uncensored, data=swapped, assumptions=kept), notes


def _on_control(
    problem: Problem, refit: Callable[[Problem], Surface], name: str
) -> tuple[Surface, list[str]]:
    swapped, notes = _control_problem(problem, name)
    try:
        surface = refit(swapped)
    except InputError as error:
        raise type(error)(f"With {name!r} in the place of {problem.outcome!r}: {error}") from None
    labels = problem.labels
    label = surface.basis.label.replace(f" on {labels(problem.outcome)}", f" on {labels(name)}", 1)
    surface.basis = replace(surface.basis, label=label)
    return surface, [*notes, *surface.basis.notes]


def _side(surface: Surface) -> Claim | None:
    """Return the side of the known value on which the path starts, after any ``fix``."""
    start = surface.sets(surface.neutral[None])
    lower = float(start.lower[0])
    upper = float(start.upper[0])
    return None if np.isnan(lower + upper) else side_of_null(lower, upper, surface.basis.null)


def calibrate(
    problem: Problem,
    surface: Surface,
    refit: Callable[[Problem], Surface],
    evidence: object,
    path: Path | None,
    level: float | None,
) -> Calibration:
    """Search a path, by default the family's customary one, for the first point of agreement."""
    convention = convention_of(surface)
    if path is None:
        path = customary_path(convention)
    level = None if level is None else check_level(level)
    if isinstance(evidence, NegativeControl):
        surface, notes = _on_control(problem, refit, evidence.outcome)
        words = f"no effect on {evidence.outcome}"
    elif isinstance(evidence, Experiment):
        surface, notes = _against(problem, surface, evidence, level)
        words = f"the experiment's {number(evidence.estimate)}"
    else:
        raise InputError(
            f"Calibrate against NegativeControl(column) or Experiment(estimate, se=); got {evidence!r}"
        )
    tip = tipping_point(Question.of(surface, _side(surface), level), path)
    verdicts: dict[str, Verdict] = {
        "found": "found",
        "already": "found" if tip.distance > 0 else "already",
        "not_found": "not_found",
    }
    status = verdicts.get(tip.status, "refuted")
    distance = np.inf if status == "refuted" else tip.distance
    quoted = next(iter(convention.direction if convention else ()), surface.names[0])
    value = distance if tip.at is None else tip.at[quoted]
    return Calibration(
        status, tip.at, distance, quoted, value, level, words, (*notes, *tip.notes), tip
    )
