"""Linear structural models: formulas derived from the graph."""

from __future__ import annotations

from typing import TYPE_CHECKING

from assumptio.data.sources import Data
from assumptio.data.summaries import Covariance, Moments, Published
from assumptio.errors import Refused, listing
from assumptio.language.assumptions.base import Linear
from assumptio.language.estimands import ATE, ATT, LATE, Contrast
from assumptio.language.estimators.adjustment import OLS
from assumptio.language.estimators.structural import FrontDoor, ProductOfCoefficients, TwoSLS
from assumptio.language.mediation import Mediated
from assumptio.language.relaxations.confounding import PartialR2
from assumptio.language.relaxations.structural import Correlated, Defiers, Edge, Mismeasured
from assumptio.problem.engine import Engine, Solve
from assumptio.problem.problem import Problem
from assumptio.results.surface import Surface

if TYPE_CHECKING:
    from assumptio.data.columns import Column

_ESTIMATORS = TwoSLS | FrontDoor | ProductOfCoefficients


def _in_covariances(problem: Problem) -> bool:
    data = problem.data
    if isinstance(data, Moments):
        return any(key.node.op == "cov" for key, _ in data.values)
    return isinstance(data, Covariance)


def _columns(problem: Problem, *names: str) -> list[Column]:
    """Return the columns as the data hold them; none without rows, or if one is latent."""
    if not isinstance(problem.data, Data) or problem.graph.latent.intersection(names):
        return []
    return list(problem.data.table(names).columns.values())


def _continuous_treatment(problem: Problem) -> bool:
    """Whether the treatment is beyond bounds on cells: continuous, or a dose for a continuous outcome.

    The assumptions play no part, or adding one could turn a point into bounds.
    """
    if not (columns := _columns(problem, *problem.estimand.treatments, problem.outcome)):
        return False
    *causes, outcome = columns
    steps = 2 if isinstance(problem.estimand, LATE) else 3
    return all(
        not c.discrete or (not outcome.discrete and not c.factor and len(c.seen) >= steps)
        for c in causes
    )


class Compliers(Engine):
    """The Wald ratio for a binary instrument and treatment, with defiers and a direct effect."""

    name = "compliers"
    takes = (Defiers, Edge)
    unrelaxed = True
    defers_to = ("missing outcomes, at their worst",)
    signed = True

    def accepts(self, problem: Problem) -> bool | str:
        estimand = problem.estimand
        asked = bool(problem.relaxed(Defiers))
        if not isinstance(estimand, LATE):
            return asked and "Defiers concerns a LATE; ask for LATE(t, y, instrument=z)"
        leak = estimand.instrument, estimand.outcome
        if others := [
            each
            for each in problem.relaxations
            if not isinstance(each, Defiers)
            and not (isinstance(each, Edge) and each.variables == leak)
        ]:
            return asked and f"no joint derivation combines Defiers with {listing(others)}"
        if _in_covariances(problem):
            return asked and "Defiers needs rows, or the means in each arm of the instrument"
        if problem.estimator is not None and (
            not asked or problem.estimator not in (TwoSLS(leak[0]), TwoSLS(leak[0], ()))
        ):
            return asked and f"Defiers corrects the Wald ratio, not {problem.estimator!r}"
        columns = _columns(problem, *leak, estimand.treatment)
        if many := [c.name for c in columns if len(c.seen) > 2 and c.name != estimand.outcome]:
            return asked and f"Defiers needs two levels of {listing(many)}"
        if asked or problem.assumed(Linear):
            return asked
        if isinstance(problem.data, Moments):
            return bool(problem.relaxations) or any(
                k.node.op == "E" for k, _ in problem.data.values
            )
        return bool(problem.relaxations) or any(not column.discrete for column in columns)

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.linear.compliers import complier_surface

        return complier_surface(problem)


class LinearModel(Engine):
    """An effect derived from covariances and stated parts of a linear model."""

    name = "linear model"
    takes = (Edge, Correlated, Mismeasured)
    unrelaxed = True
    defers_to = ("compliers",)
    signed = True

    def accepts(self, problem: Problem) -> bool | str:
        estimand = problem.estimand
        estimator = problem.estimator
        asked = bool(problem.relaxations) or isinstance(estimator, _ESTIMATORS)
        if not isinstance(estimand, ATE | ATT | LATE | Contrast | Mediated):
            source = "a published result" if isinstance(problem.data, Published) else repr(estimand)
            return asked and f"it needs a graph and a difference in means, not {source}"
        if not isinstance(estimator, _ESTIMATORS | OLS | None) or getattr(estimator, "proxy", None):
            return asked and f"stated edges and correlations do not correct {estimator!r}"
        if asked or _in_covariances(problem):
            return True
        if problem.data is None:
            return bool(problem.assumed(Linear)) and not problem.graph.tagged("selected")
        return estimator is None and isinstance(problem.data, Data) and self._needed(problem)

    @staticmethod
    def _needed(problem: Problem) -> bool | str:
        """Whether an unrelaxed study of rows calls for a linear model."""
        estimand = problem.estimand
        linear = bool(problem.assumed(Linear))
        if isinstance(estimand, Mediated):
            columns = _columns(problem, *estimand.mediators, estimand.outcome)
            if columns and all(len(column.seen) > 2 for column in columns):
                columns += _columns(problem, estimand.treatment, *problem.adjustment.variables)
            return linear or any(not column.discrete for column in columns)
        late = isinstance(estimand, LATE)
        if (
            not late
            and problem.graph.canonical_set(estimand.treatments, problem.outcome) is not None
        ):
            return False
        if not linear and not _continuous_treatment(problem):
            return False
        from assumptio.engines.linear.derivation import derive

        try:
            derive(problem)
        except Refused as reason:
            return str(reason).rstrip(".")
        return True

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.linear.checks import check_brought
        from assumptio.engines.linear.derivation import derive
        from assumptio.engines.linear.instruments import instrument_surface
        from assumptio.engines.linear.moments import observe
        from assumptio.engines.linear.surface import LinearSurface

        derivation = derive(problem)
        observed = observe(derivation)
        check_brought(derivation)
        if derivation.design.instruments and observed is not None and not observed.exact:
            return instrument_surface(derivation, observed)
        return LinearSurface(derivation, observed)


class InstrumentShares(Engine):
    """Limits on the partial R² of what confounds an instrument."""

    name = "partial R² of an instrument"
    takes = (PartialR2,)
    defers_to = ("partial R²",)
    signed = True

    def accepts(self, problem: Problem) -> bool | str:
        if not isinstance(problem.estimand, ATE | ATT | LATE):
            return False
        if problem.estimator is not None:
            return isinstance(problem.estimator, TwoSLS)
        if isinstance(problem.estimand, LATE):
            return True
        instruments = problem.graph.instruments(problem.treatment, problem.outcome)
        return problem.identified_otherwise and bool(instruments)

    def compile(self, problem: Problem) -> Surface:
        from assumptio.engines.linear.omitted import InstrumentSharesSurface

        return InstrumentSharesSurface(problem)


def engines(solve: Solve) -> tuple[Engine, ...]:
    """Return this family's engines."""
    return Compliers(), LinearModel(), InstrumentShares()
