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
from assumptio.results.protocols import Likelihood, MatchedDesign, Proofs
from assumptio.results.robustness import Robustness
from assumptio.results.surface import Surface
from assumptio.results.tipping import Curve, Nearest, TippingPoint

if TYPE_CHECKING:
    from assumptio.results.calibration import Calibration
    from assumptio.results.decision import Decision, Safeguard
    from assumptio.results.formula import BoundsFormula, Formula
    from assumptio.results.profile import Profile
    from assumptio.results.proofs import CvxpyProblems
    from assumptio.results.subgroups import Subgroups


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """A family of assumptions indexed by parameters, each member of which yields a set of effects.

    Get one from :meth:`Study.relax`.

    Attributes
    ----------
    parameters : tuple of Parameter
        The coordinates of the sensitivity space.
    baseline : Bounds
        The set at the neutral point.

    Examples
    --------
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

    @property
    def changes(self) -> tuple[str, ...]:
        """What ``fix``, ``limit`` and ``using`` have changed, in words."""
        return self._changes

    def assumptions(self) -> AssumptionGraph:
        """Return what the model rests on, with those that it relaxes marked.

        Returns
        -------
        AssumptionGraph
            The assumptions, and which imply which.
        """
        return assumption_graph(self.problem, self.surface.basis)

    def explain(self) -> Explanation:
        """Return the chain of steps from the rows to the set, and why other solvers declined.

        Returns
        -------
        Explanation
            An answer to print.
        """
        return self._explain(self.problem).labelled(self.problem.labels)

    def formula(self) -> Formula | BoundsFormula:
        """Return the closed form in observed quantities and the parameters.

        Returns
        -------
        Formula or BoundsFormula
            It evaluates to what :meth:`at` returns, or refuses.

        Examples
        --------
        >>> asm.published(2.0).relax(asm.Confounder()).formula().expr
        -effect*imbalance + estimate
        """
        from assumptio.derivations.finishing import model_formula

        return model_formula(self.problem, self.surface)

    def at(self, /, **values: float) -> Bounds:
        """Return the set of effects at one point.

        Parameters
        ----------
        **values : float
            A value for each parameter, by its name. One that is left out is neutral.

        Returns
        -------
        Bounds
            The set, whose ``ci()`` is its confidence interval.

        Examples
        --------
        >>> asm.published(2.0).relax(asm.Confounder()).at(effect=4, imbalance=0.25).lower
        1.0
        """
        return Bounds.on(self.surface, point_of(self.surface, values))

    def over(self, /, **ranges: Any) -> Bounds:
        """Return the union of the sets over a box of the parameters.

        Parameters
        ----------
        **ranges : tuple or float
            For each parameter, (lower, upper) or one value. One that is left out is neutral.

        Returns
        -------
        Bounds
            It is labelled "searched" if its ends are not proved.

        Examples
        --------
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
        """Return the model with some parameters held at values.

        Parameters
        ----------
        **values : float
            The value of each parameter to hold.

        Returns
        -------
        Model
            Its parameters are the others.
        """
        held = {name: parameter_of(self.surface, name).check(v) for name, v in values.items()}
        return self._wrapped(partial(Fixed, values=held), f"with {assignments(held)}")

    def limit(self, /, **names: str) -> Model:
        """Turn parameters that state values into limits on their distance from neutral.

        Parameters
        ----------
        **names : str
            For each parameter, the name of its limit. ``limit(delta="most")`` lets delta be within
            ``most`` of neutral.

        Returns
        -------
        Model
            Its sets are the unions over the values allowed.

        Examples
        --------
        >>> model = asm.published(2.0).relax(asm.Bias(asm.Parameter("b"))).limit(b="most")
        >>> model.at(most=0.5).pieces
        ((1.5, 2.5),)
        """
        within = ", ".join(f"{old} within {new} of neutral" for old, new in names.items())
        return self._wrapped(partial(regions.Limited, names=names), f"with {within}")

    def using(self, intervals: str) -> Model:
        """Return the model with another of its family's ways of making confidence sets.

        Parameters
        ----------
        intervals : str
            The method's name, such as ``"projection"``, ``"bootstrap"`` or ``"wald"``.

        Returns
        -------
        Model
            Its estimated sets are unchanged.
        """
        return self._wrapped(partial(with_intervals, method=intervals), f"{intervals} intervals")

    def grid(
        self, /, level: float | None = None, *, n_jobs: int | None = None, **axes: Any
    ) -> pd.DataFrame:
        """Return the set at each combination of the parameters' values.

        Parameters
        ----------
        level : float, optional
            The level of the confidence intervals, if they are wanted.
        n_jobs : int, optional
            The number of workers, as in joblib.
        **axes : sequence of float
            The values of each parameter.

        Returns
        -------
        pandas.DataFrame
            The columns are the parameters, lower, upper, ci_lower and ci_upper.

        Examples
        --------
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
        """Return the sets along a path.

        Parameters
        ----------
        path : Ray, Through, Along or Like, optional
            The path through the parameters. A model with one parameter needs none.
        level : float, optional
            The level of the confidence band, if one is wanted.
        claim : Claim, optional
            What is claimed of the effect. The default is that it lies on the baseline's side of the
            null.
        end : float, optional
            The greatest distance. The default is a little past the tipping point.
        points : int
            The number of points.

        Returns
        -------
        Curve
            A table that can be plotted.
        """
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

        Parameters
        ----------
        path : Ray, Through, Along or Like, optional
            A model with one parameter needs none, and is searched in both directions.
        claim : Claim, optional
            What is claimed of the effect. The default is that it lies on the baseline's side of the
            null.
        level : float, optional
            A confidence level, such as 0.95. Without one, the question is about the estimated set.
        one_sided : bool
            Whether ``level`` is that of a one-sided confidence bound.

        Returns
        -------
        TippingPoint
            Its ``at`` holds the parameters' values there.

        Examples
        --------
        >>> asm.published(2.0).relax(asm.Confounder()).tipping_point(asm.Ray(effect=8, imbalance=1)).at
        {'effect': 4.0, 'imbalance': 0.5}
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
        """Return the point nearest to neutral at which the claim fails.

        Parameters
        ----------
        norm : {"max", "l1", "l2"}
            How the parameters' distances from neutral are combined.
        scale : mapping, optional
            What each distance is divided by. Parameters in unlike units need it.
        claim : Claim, optional
            What is claimed of the effect. The default is that it lies on the baseline's side of the
            null.
        level : float, optional
            A confidence level, such as 0.95. Without one, the question is about the estimated set.

        Returns
        -------
        Nearest
            The point, and whether it is proved to be the nearest.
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
        """Trace where the claim is just lost in two parameters, while any others stay neutral.

        Parameters
        ----------
        x, y : str
            The two parameters.
        claim : Claim, optional
            What is claimed of the effect. The default is that it lies on the baseline's side of the
            null.
        level : float, optional
            A confidence level, such as 0.95. Without one, the question is about the estimated set.
        over : mapping, optional
            Their ranges. By default they reach somewhat past the tipping points.
        points : int
            The number of points to solve for.

        Returns
        -------
        Frontier
            The breakdown frontier, as a table that can be plotted.

        References
        ----------
        Masten and Poirier (2020). Inference on breakdown frontiers. Quantitative Economics 11(1).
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

    def decide(
        self, loss: Loss | Barrier, /, *, criterion: str = "worst", **values: float
    ) -> Decision | Safeguard:
        """Return the action that does best against the worst effect in the set at one point.

        Parameters
        ----------
        loss : Quadratic, Asymmetric, Move or Barrier
            The cost of an action. For a ``Barrier``, the action guarantees the greatest margin.
        criterion : {"worst", "regret"}
            Whether to minimise the worst loss, or the worst regret.
        **values : float
            A value for each parameter, by its name. One that is left out is neutral.

        Returns
        -------
        Decision or Safeguard
            The second is for a ``Barrier``.

        References
        ----------
        Manski (2007). Identification for Prediction and Decision. Harvard University Press.
        """
        return decisions.decide(self.surface, loss, criterion, point_of(self.surface, values))

    def robustness(
        self, level: float | None = None, *, claim: Claim | None = None, one_sided: bool = False
    ) -> Robustness:
        """Return the family's customary headline: an E-value, a robustness value, a Γ* or a ρ*.

        Parameters
        ----------
        level : float, optional
            A confidence level, such as 0.95. Without one, the question is about the estimated set.
        claim : Claim, optional
            What is claimed of the effect. The default is that it lies on the baseline's side of the
            null.
        one_sided : bool
            Whether ``level`` is that of a one-sided confidence bound.

        Returns
        -------
        Robustness
            Its ``value`` is the number to quote.
        """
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

        Parameters
        ----------
        covariates : str, list or mapping, optional
            Names, and tuples of names to be taken together; or labels mapped to such groups. The
            default is each covariate.
        times : float or list of float
            The multiples.
        claim : Claim, optional
            What is claimed of the effect. The default is that it lies on the baseline's side of the
            null.
        level : float, optional
            A confidence level, such as 0.95. Without one, the question is about the estimated set.

        Returns
        -------
        pandas.DataFrame
            The columns are covariate, times, the parameters, lower, upper and survives. Then come
            feasible and max_times, for multiples that cannot exist, and the family's details.

        References
        ----------
        Cinelli and Hazlett (2020). Making sense of sensitivity: extending omitted variable bias.
        Journal of the Royal Statistical Society B 82(1).
        """
        return benchmarks.benchmark_table(
            Question.of(self.surface, claim, level), covariates, times
        )

    def with_benchmarks(self, benchmarks: Mapping[str, Mapping[str, float]]) -> Model:
        """Return the model with benchmarks typed in from a paper.

        Parameters
        ----------
        benchmarks : mapping
            For each covariate, its values of the model's parameters.

        Returns
        -------
        Model
            Its ``benchmark`` and ``Like`` use them.
        """
        return self._wrapped(partial(Benchmarked, typed=benchmarks))

    def calibrate(
        self, evidence: Any, level: float | None = None, *, path: Path | None = None
    ) -> Calibration:
        """Return the least violation that a NegativeControl or an Experiment shows to be present.

        Parameters
        ----------
        evidence : NegativeControl or Experiment
            What the model must agree with.
        level : float, optional
            A confidence level, such as 0.95. Without one, the question is about the estimated set.
        path : Ray, Through, Along or Like, optional
            The default is the path that ``robustness`` takes.

        Returns
        -------
        Calibration
            A floor on the parameters.
        """
        from assumptio.planner.calibration import calibrate

        floor = calibrate(self.problem, self.surface, self._refit, evidence, path, level)
        return floor.labelled(self.problem.labels)

    def _refit(self, problem: Problem) -> Surface:
        """Compile another problem, and change its surface as this model's was changed."""
        surface = self._solve(problem.check())
        for wrap in self._wrappers:
            surface = wrap(surface)
        return surface

    def program(self, /, **values: float) -> CvxpyProblems:
        """Return the cvxpy Problems behind the two ends at one point, with named variables.

        Parameters
        ----------
        **values : float
            A value for each parameter, by its name. One that is left out is neutral.

        Returns
        -------
        CvxpyProblems
            Its ``lower`` and ``upper`` can be solved as they are, or with constraints of your own.
        """
        return self.surface.part(Proofs).program(point_of(self.surface, values))

    def subgroups(
        self, method: Any, claim: Claim | None = None, one_sided: bool = False
    ) -> Subgroups:
        """Test for an effect within subgroups of a matched study, controlling the familywise error.

        Parameters
        ----------
        method : Submax, SubmaxPlus or HSR
            How the subgroups are chosen, and their tests combined.
        claim : Claim, optional
            What is claimed of the effect. The default is that it lies on the baseline's side of the
            null.
        one_sided : bool
            Whether only the claim's own direction is tested.

        Returns
        -------
        Subgroups
            Adjusted p-values at any Γ, and each subgroup's tipping point.
        """
        tests = self.surface.part(MatchedDesign).subgroups(method, claim, one_sided)
        return tests.labelled(self.problem.labels)

    def profile(self) -> Profile:
        """Return the likelihood of a selection model along its parameter.

        Returns
        -------
        Profile
            The profile likelihood, with its peaks and intervals.
        """
        return self.surface.part(Likelihood).profile().labelled(self.problem.labels)

    def __repr__(self) -> str:
        ranges = [
            f"  {p.name}: a {p.kind} from {p.lower:g} to {p.upper:g}"
            + ("" if p.neutral is None else f", neutral at {p.neutral:g}")
            for p in self.parameters
        ]
        head = f"Model of the {self.surface.basis.label}: {self.name}"
        estimator = self.problem.labels.in_sentence(self.surface.basis.estimator)
        return "\n".join([head, f"Baseline: {estimator}", *ranges])


def _short(relaxation: object) -> str:
    text = repr(relaxation)
    return text if len(text) <= 60 else f"{type(relaxation).__name__}(...)"
