"""A sensitivity model: the questions that can be put to it. The mathematics lives elsewhere."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from assumptio.display.tables import assignments
from assumptio.language.barrier import Barrier
from assumptio.language.claims import Claim
from assumptio.language.losses import Loss
from assumptio.language.parameters import Parameter
from assumptio.planner import (
    benchmarks,
    decisions,
    frontier,
    grid,
    nearest,
    posterior,
    regions,
    tipping,
)
from assumptio.planner.paths import Path
from assumptio.planner.question import Question, parameter_of, point_of
from assumptio.planner.wrappers import Benchmarked, Fixed, with_intervals
from assumptio.problem.assumptions import assumption_graph
from assumptio.problem.engine import Solve
from assumptio.problem.problem import Problem
from assumptio.results.assumption_graph import AssumptionGraph
from assumptio.results.bounds import Bounds
from assumptio.results.explanation import Explanation
from assumptio.results.frontier import Frontier
from assumptio.results.posterior import Posterior
from assumptio.results.protocols import ClosedForms, Likelihood, MatchedDesign, Proofs
from assumptio.results.robustness import Robustness
from assumptio.results.surface import Surface
from assumptio.results.tipping import Curve, Nearest, TippingPoint

if TYPE_CHECKING:
    from assumptio.results.calibration import Calibration
    from assumptio.results.formula import BoundsFormula, Formula


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """A family of assumptions indexed by parameters, each member of which yields a set of effects.

    Get one from :meth:`Study.relax`. Wherever a ``claim`` is left out it is the baseline's side
    of the null; with a ``level`` it is about the two-sided confidence set.

    >>> model = asm.published(2.0, se=0.5).relax(asm.Confounder())
    >>> model.fix(effect=4).tipping_point().at
    {'imbalance': 0.5}
    """

    problem: Problem
    surface: Surface
    _solve: Solve
    _explain: Callable[[Problem], Explanation]
    _changes: tuple[str, ...] = ()
    _wrappers: tuple[Callable[[Surface], Surface], ...] = ()

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.surface.parameters

    @property
    def baseline(self) -> Bounds:
        """The set at the neutral point, before any ``fix``. Its ``estimator`` names the method."""
        return Bounds.on(self.surface.root, self.surface.root.neutral)

    @property
    def name(self) -> str:
        """What is assumed and relaxed, for a heading."""
        relaxed = " and ".join(map(_short, self.problem.relaxations))
        held = ", ".join(repr(a) for a in self.problem.assumptions if not a.about_estimation)
        parts = filter(None, (relaxed, held and f"assuming {held}"))
        return "; ".join([", ".join(parts) or "nothing relaxed", *self._changes])

    def assumptions(self) -> AssumptionGraph:
        """Return what the model rests on, with those that it relaxes marked."""
        return assumption_graph(self.problem, self.surface.basis)

    def explain(self) -> Explanation:
        """Return the chain of steps from the rows to the set, and why other solvers declined."""
        return self._explain(self.problem)

    def formula(self) -> Formula | BoundsFormula:
        """Return the closed form in observed quantities and the parameters."""
        neutral = {p.name: p.neutral for p in self.parameters if p.neutral is not None}
        return self.surface.part(ClosedForms).formula().given(neutral)

    def at(self, /, **values: float) -> Bounds:
        """Return the set at one point. A parameter left out is neutral."""
        return Bounds.on(self.surface, point_of(self.surface, values))

    def over(self, /, **ranges: Any) -> Bounds:
        """Return the union of the sets over a box; each parameter gets (lower, upper) or a value.

        >>> model = asm.published(2.0).relax(asm.Confounder())
        >>> model.over(effect=(0, 4), imbalance=(-0.125, 0.25)).pieces
        ((1.0, 2.5),)
        """
        region = regions.Over(self.surface, ranges)
        return Bounds.on(region, region.neutral)

    def _wrapped(self, wrap: Callable[[Surface], Surface], *changes: str) -> Model:
        return replace(
            self,
            surface=wrap(self.surface),
            _changes=(*self._changes, *changes),
            _wrappers=(*self._wrappers, wrap),
        )

    def fix(self, /, **values: float) -> Model:
        """Return the model with these parameters held, and so with fewer."""
        held = {name: parameter_of(self.surface, name).check(v) for name, v in values.items()}
        return self._wrapped(partial(Fixed, values=held), f"with {assignments(held)}")

    def limit(self, /, **names: str) -> Model:
        """Turn values into limits: ``limit(delta="most")`` lets delta be within ``most`` of neutral.

        >>> model = asm.published(2.0).relax(asm.Bias(asm.Parameter("b"))).limit(b="most")
        >>> model.at(most=0.5).pieces
        ((1.5, 2.5),)
        """
        within = ", ".join(f"{old} within {new} of neutral" for old, new in names.items())
        return self._wrapped(partial(regions.Limited, names=names), f"with {within}")

    def using(self, intervals: str) -> Model:
        """Return the model with another of its family's ways of making confidence sets."""
        return self._wrapped(partial(with_intervals, method=intervals), f"{intervals} intervals")

    def grid(
        self, /, level: float | None = None, *, n_jobs: int | None = None, **axes: Any
    ) -> pd.DataFrame:
        """Return the parameters, lower, upper, ci_lower and ci_upper at each combination of values.

        >>> model = asm.published(2.0).relax(asm.Confounder())
        >>> model.grid(effect=[2, 4], imbalance=[0.25, 0.5])["lower"].tolist()
        [1.5, 1.0, 1.0, 0.0]
        """
        return grid.grid(self.surface, axes, level, n_jobs)

    def curve(
        self,
        path: Path | None = None,
        level: float | None = None,
        *,
        claim: Claim | None = None,
        end: float | None = None,
        points: int = 101,
    ) -> Curve:
        """Return the sets along a path, as far as ``end`` or a little past the tipping point."""
        return tipping.curve(self.surface, path, level, claim, end=end, points=points)

    def tipping_point(
        self,
        path: Path | None = None,
        *,
        claim: Claim | None = None,
        level: float | None = None,
        one_sided: bool = False,
    ) -> TippingPoint:
        """Return the first point along a path at which the claim fails.

        With one parameter no path is needed, and both directions are searched.
        """
        return tipping.tipping_point(Question.of(self.surface, claim, level, one_sided), path)

    def nearest(
        self,
        norm: str = "max",
        *,
        scale: Mapping[str, float] | None = None,
        claim: Claim | None = None,
        level: float | None = None,
    ) -> Nearest:
        """Return the point nearest to neutral, in the "max", "l1" or "l2" norm, where the claim fails.

        Each parameter's distance from neutral is divided by its ``scale``, which unlike units need.
        """
        return nearest.nearest(Question.of(self.surface, claim, level), norm, scale)

    def frontier(
        self,
        x: str,
        y: str,
        *,
        claim: Claim | None = None,
        level: float | None = None,
        over: Mapping[str, tuple[float, float]] | None = None,
        points: int = 200,
    ) -> Frontier:
        """Trace where the claim is just lost in two parameters; any others stay neutral.

        ``over`` gives their ranges; by default they reach somewhat past the tipping points.
        """
        return frontier.frontier(Question.of(self.surface, claim, level), x, y, over, points)

    def posterior(
        self,
        prior: Any,
        *,
        correlation: Mapping[tuple[str, str], float] | None = None,
        n_jobs: int | None = None,
    ) -> Posterior:
        """Return the effect's distribution under a prior: a probabilistic bias analysis.

        Parameters
        ----------
        prior : mapping or BenchmarkedPrior
            For each parameter a number, a scipy distribution or a ``Trapezoid``. The others stay
            neutral.
        correlation : mapping, optional
            For pairs of parameters, the correlation of their normal scores, as in
            ``{("a", "b"): 0.8}``. A correlation of 1 gives the two one shared draw.
        n_jobs : int, optional
            The number of workers.

        Returns
        -------
        Posterior

        References
        ----------
        Fox, MacLehose and Lash (2021), Applying Quantitative Bias Analysis to Epidemiologic Data.

        Examples
        --------
        >>> model = asm.published(2.0).relax(asm.Bias(asm.Parameter("a") + asm.Parameter("b")))
        >>> prior = dict.fromkeys("ab", asm.Trapezoid(0, 0, 1, 1))
        >>> [round(v, 2) for v in model.posterior(prior, correlation={("a", "b"): 1}).interval(0.5)]
        [0.5, 1.5]
        """
        return posterior.posterior(self.surface, prior, correlation, n_jobs)

    def decide(self, loss: Loss | Barrier, /, *, criterion: str = "worst", **values: float) -> Any:
        """Return the action with the least "worst" loss, or "regret", over the set at one point.

        For a :class:`Barrier` it is the action that guarantees the greatest margin.
        """
        return decisions.decide(self.surface, loss, criterion, point_of(self.surface, values))

    def robustness(
        self, level: float | None = None, *, claim: Claim | None = None, one_sided: bool = False
    ) -> Robustness:
        """Return the family's customary headline: an E-value, a robustness value, a Γ* or a ρ*."""
        return benchmarks.robustness(self.surface, claim, level, one_sided)

    def benchmark(
        self,
        covariates: Any = None,
        *,
        times: Any = 1,
        claim: Claim | None = None,
        level: float | None = None,
    ) -> pd.DataFrame:
        """Return the set under a confounder ``times`` as strong as each measured covariate.

        ``covariates`` lists names, and tuples of names to be taken together, or maps labels to
        groups. The columns are covariate, times, the parameters, lower, upper and survives, then
        feasible and max_times for multiples that cannot exist, and the family's details.
        """
        return benchmarks.benchmark_table(
            Question.of(self.surface, claim, level), covariates, times
        )

    def with_benchmarks(self, benchmarks: Mapping[str, Mapping[str, float]]) -> Model:
        """Return the model with benchmarks typed in from a paper."""
        return self._wrapped(partial(Benchmarked, typed=benchmarks))

    def calibrate(
        self, evidence: Any, level: float | None = None, *, path: Path | None = None
    ) -> Calibration:
        """Return the least violation that a NegativeControl or an Experiment shows to be present."""
        from assumptio.planner.calibration import calibrate

        return calibrate(self.problem, self.surface, self._refit, evidence, path, level)

    def _refit(self, problem: Problem) -> Surface:
        """Compile another problem, and change its surface as this model's was changed."""
        surface = self._solve(problem.check())
        for wrap in self._wrappers:
            surface = wrap(surface)
        return surface

    def program(self, /, **values: float) -> Any:
        """Return the cvxpy Problems behind the two ends at one point, with named variables."""
        return self.surface.part(Proofs).program(point_of(self.surface, values))

    def subgroups(self, method: Any, claim: Claim | None = None, one_sided: bool = False) -> Any:
        """Test for an effect within subgroups of a matched study, controlling the familywise error."""
        return self.surface.part(MatchedDesign).subgroups(method, claim, one_sided)

    def profile(self) -> Any:
        """Return the likelihood of a selection model along its parameter."""
        return self.surface.part(Likelihood).profile()

    def __repr__(self) -> str:
        ranges = [
            f"  {p.name}: a {p.kind} from {p.lower:g} to {p.upper:g}"
            + ("" if p.neutral is None else f", neutral at {p.neutral:g}")
            for p in self.parameters
        ]
        head = f"Model of the {self.surface.basis.label}: {self.name}"
        return "\n".join([head, f"Baseline: {self.surface.basis.estimator}", *ranges])


def _short(relaxation: object) -> str:
    text = repr(relaxation)
    return text if len(text) <= 60 else f"{type(relaxation).__name__}(...)"
