"""A declared study: the way in. The mathematics lives elsewhere."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from assumptio.data.sources import Data
from assumptio.data.summaries import Summary
from assumptio.engines import panel
from assumptio.errors import InputError, Refused
from assumptio.graph import Graph
from assumptio.inference.design import LEVERAGE_POWERS
from assumptio.language.assumptions.base import Assumption
from assumptio.language.declaration import (
    check_choice,
    check_count,
    check_name,
    check_names,
    check_number,
)
from assumptio.language.estimands import Estimand, Query
from assumptio.language.estimators.base import Estimator
from assumptio.language.regressors import EncodedTerm, Terms
from assumptio.language.relaxations.base import Relaxation
from assumptio.language.relaxations.parametrised import Parametrised, set_apart
from assumptio.language.terms import Quantity
from assumptio.model import Model
from assumptio.planner import lattice
from assumptio.problem import subsets
from assumptio.problem.assumptions import assumption_graph
from assumptio.problem.compliers import with_direction
from assumptio.problem.labelling import labelled_basis, with_labels
from assumptio.problem.problem import Problem
from assumptio.reductions import chain
from assumptio.reductions.walk import resolved
from assumptio.results.assumption_graph import AssumptionGraph
from assumptio.results.bounds import Bounds
from assumptio.results.event_study import EventStudy
from assumptio.results.explanation import Explanation
from assumptio.results.lattice import Lattice
from assumptio.results.surface import Basis, Surface

if TYPE_CHECKING:
    from assumptio.results.formula import BoundsFormula, Formula
    from assumptio.results.overlap import Overlap

_Kind = TypeVar("_Kind")


def _checked(value: Any, kind: type[_Kind], example: str) -> _Kind:
    if not isinstance(value, kind):
        forgot = isinstance(value, type) and issubclass(value, kind)
        hint = f"; write {value.__name__}(...), with brackets" if forgot else f"; got {value!r}"
        raise InputError(f"Expected {example}{hint}")
    return value


def _assumptions(given: Any) -> tuple[Assumption, ...]:
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    checked = (_checked(each, Assumption, "an assumption, such as asm.MTR()") for each in listed)
    return tuple(dict.fromkeys(checked))


def _solve(problem: Problem) -> Surface:
    surface = chain.solve(problem)
    surface.basis = labelled_basis(surface.basis, problem)
    return surface


class Study:
    """A causal graph, an estimand, the assumptions beyond the graph, and perhaps data.

    Parameters
    ----------
    graph : Graph, str or Path
        The causal graph. Every edge that it lacks is an assumption.
    estimand : Estimand or Quantity
        What is asked, such as ``ATE("t", "y")``.
    data : frame, path, Data or summary, optional
        Without data a study gives formulas alone.
    assume : Assumption or iterable of them
        What is assumed beyond the graph.
    adjust : str or iterable of str, optional
        The adjustment set. The default is the nodes tagged ``adjusted``, or else every permitted
        ancestor of the treatment and the outcome, less pure instruments.
    estimator : Estimator, optional
        It is used or refused, never swapped. By default, arms are compared by cell means where
        those suffice and otherwise by ``AIPW()``, and a dose gets ``PartiallyLinear()``.
    terms : str, optional
        The right side of a formula, such as ``"age + I(age**2) + C(education)"``. The covariates
        then enter every regression by exactly these terms, with no penalty. It is run as code.
    errors : {"robust", "HC2", "HC1", "classical"}
        The kind of standard error. ``"robust"`` is the jackknife. It and ``"HC2"`` take
        Satterthwaite degrees of freedom. ``"classical"`` belongs to OLS, and brings it.
    random_state : int
        The seed of folds and of resampling.
    solver : str, optional
        The cvxpy solver for one set of a program on cells. The default is HiGHS, or Clarabel for a
        ``Restrict`` that is not linear.
    budget : float, default 1
        How many times the usual number of steps to spend on a set that needs a polynomial program.
        The set is valid at any budget, and 0 leaves only linear programs.
    time_limit : float, optional
        The most seconds to spend on searching for one such set.
    labels : mapping, optional
        What results, plots and reports show in place of variables' names, as in
        ``{"wt82_71": "weight change (kg)"}``. A closing bracket gives the unit. Arguments and
        the frames that methods return keep the names.

    Examples
    --------
    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [420, 180, 160, 240]})
    >>> study = asm.Study("t -> y; t <-> y", asm.ATE("t", "y"), data=asm.Data(table, counts="n"))
    >>> study.assuming(asm.MTR(), asm.MTS()).bounds().pieces
    ((0.0, 0.3),)
    """

    def __init__(
        self,
        graph: Graph | str | Path,
        estimand: Estimand | Quantity,
        *,
        data: Any = None,
        assume: Assumption | Iterable[Assumption] = (),
        adjust: str | Iterable[str] | None = None,
        estimator: Estimator | None = None,
        terms: str | Sequence[EncodedTerm] | None = None,
        errors: str = "robust",
        random_state: int = 0,
        solver: str | None = None,
        budget: float = 1.0,
        time_limit: float | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        asked = Query(estimand) if isinstance(estimand, Quantity) else estimand
        if estimator is not None:
            _checked(estimator, Estimator, "an estimator, such as asm.OLS()")
        graph = graph if isinstance(graph, Graph) else Graph(graph)
        self._problem = Problem(
            graph,
            _checked(asked, Estimand, "an estimand, such as asm.ATE('t', 'y')"),
            data if isinstance(data, Data | Summary | None) else Data(data),
            *set_apart(_assumptions(assume)),
            adjust=None if adjust is None else check_names("adjust", adjust),
            estimator=estimator,
            errors=check_choice("errors", errors, tuple(LEVERAGE_POWERS)),
            random_state=check_count("random_state", random_state),
            terms=None if terms is None else Terms.of(terms, graph.nodes),
            solver=None if solver is None else check_name("solver", solver).upper(),
            budget=check_number("budget", budget, 0, 1e6),
            time_limit=None if time_limit is None else check_number("time_limit", time_limit, 0),
        ).check()
        if labels is not None:
            self._problem = with_labels(self._problem, labels)

    @classmethod
    def of(cls, problem: Problem) -> Study:
        """Return the study of a problem that is already put together.

        Parameters
        ----------
        problem : Problem
            All that is declared.

        Returns
        -------
        Study
            The study of that problem.
        """
        study = cls.__new__(cls)
        study._problem = problem.check()
        return study

    @property
    def problem(self) -> Problem:
        """All that was declared, as engines see it."""
        return self._problem

    @property
    def graph(self) -> Graph:
        return self._problem.graph

    @property
    def estimand(self) -> Estimand:
        return self._problem.estimand

    @property
    def adjustment(self) -> tuple[str, ...]:
        """The covariates adjusted for, which stay fixed along every path."""
        return self._problem.adjustment.variables

    def assuming(self, *more: Assumption) -> Study:
        """Return the study with further assumptions.

        Parameters
        ----------
        *more : Assumption
            The assumptions to add.

        Returns
        -------
        Study
            A new study; this one is unchanged.
        """
        declared = (*self._opened, *_assumptions((*self._problem.assumptions, *more)))
        assumptions, opened = set_apart(declared)
        return Study.of(replace(self._problem, assumptions=assumptions, relaxations=opened))

    def labelled(self, labels: Mapping[str, str]) -> Study:
        """Return the study with further labels, as for one that ``fitted`` or ``published`` made.

        Parameters
        ----------
        labels : mapping
            What output shows in place of variables' names.

        Returns
        -------
        Study
            The same study in all else.

        Examples
        --------
        >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [1, 2, 2, 3]})
        >>> study = asm.Study("t -> y", asm.ATE("t", "y"), data=table)
        >>> print(study.labelled({"y": "weight (kg)"}).bounds())
        ATE of t on weight (kg): 1 (identified)
        ...
        """
        return Study.of(with_labels(self._problem, labels))

    def relax(self, *relaxations: Relaxation) -> Model:
        """Return the sensitivity model that weakens the study's assumptions in these ways at once.

        Parameters
        ----------
        *relaxations : Relaxation
            Their order does not change the answers. A ``Restrict`` or a ``Support`` that holds a
            ``Parameter`` counts as one.

        Returns
        -------
        Model
            It has the parameters of all of them.

        Examples
        --------
        >>> [p.name for p in asm.published(2.0).relax(asm.Confounder(), asm.FixedGap(1)).parameters]
        ['effect', 'imbalance', 'odds']
        """
        plain, opened = set_apart((*self._opened, *relaxations))
        problem = resolved(self._relaxed(*plain, *opened))
        return Model(problem, _solve(problem), _solve, chain.explain)

    @property
    def _opened(self) -> tuple[Parametrised, ...]:
        """The assumptions that hold parameters, as a relaxation that every model of the study has."""
        return self._problem.relaxed(Parametrised)

    def _relaxed(self, *relaxations: Relaxation) -> Problem:
        for each in relaxations:
            _checked(each, Relaxation, "a relaxation, such as asm.MSM()")
        return replace(self._problem, relaxations=relaxations)

    @cached_property
    def _unrelaxed(self) -> Model:
        return self.relax()

    def bounds(self) -> Bounds:
        """Return the identified set: a point if the assumptions identify the effect.

        Returns
        -------
        Bounds
            The set, whose ``ci()`` is its confidence interval.
        """
        return self._unrelaxed.at()

    def formula(self) -> Formula | BoundsFormula:
        """Return the effect, or its bounds, in observed quantities. It needs no data.

        Returns
        -------
        Formula or BoundsFormula
            The formula that identifies the effect or, where none does, one for each end of its set.

        Examples
        --------
        >>> print(asm.Study("X -> {T Y}; T -> Y", asm.ATE("T", "Y")).formula())
        effect = Σ_X (E[Y | T = 1, X] - E[Y | T = 0, X])·P(X)
        ...
        """
        return self._unrelaxed.formula()

    def bias(
        self,
        estimator: Estimator,
        *relaxations: Relaxation,
        standardized: bool = False,
        relative: bool | None = None,
    ) -> Formula:
        """Return an estimator's bias in large samples, derived from the graph alone.

        The adjustment set need not be valid here: that is the point.

        Parameters
        ----------
        estimator : Estimator
            The bias of ``OLS``, ``TwoSLS``, ``FrontDoor`` and ``ProductOfCoefficients`` is that in a
            linear model of the graph. That of ``Standardized`` needs no model.
        *relaxations : Relaxation
            What else befalls the data: ``Mismeasured`` in a linear model; ``Misclassified``,
            ``Selected`` and ``BinaryConfounder`` for ``Standardized``.
        standardized : bool
            Whether every variable of a linear model has variance 1.
        relative : bool, optional
            Whether to give the estimator's limit over the effect, and not less it. That is the
            default for a ratio.

        Returns
        -------
        Formula
            The bias, in quantities of the true model.

        References
        ----------
        Pearl (2013), Journal of Causal Inference 1, 155-170. VanderWeele and Arah (2011),
        Epidemiology 22, 42-52.

        Examples
        --------
        >>> study = asm.Study("U [latent]; U -> {T Y}; T -> Y", asm.ATE("T", "Y"))
        >>> study.bias(asm.OLS()).evaluate({asm.coef("U", "T"): 1, asm.coef("U", "Y"): 3})
        1.5
        """
        from assumptio.reductions.biases import bias_of

        _checked(estimator, Estimator, "an estimator, such as asm.OLS()")
        self.graph.resolve(estimator.variables)
        return bias_of(
            self._relaxed(*relaxations),
            estimator,
            standardized=check_choice("standardized", standardized, (False, True)),
            relative=check_choice("relative", relative, (None, False, True)),
        )

    def assumptions(self) -> AssumptionGraph:
        """Return what the study rests on, and what can relax each assumption.

        Returns
        -------
        AssumptionGraph
            The assumptions, and which imply which.
        """
        try:
            return self._unrelaxed.assumptions()
        except Refused:  # with no method, there are no working assumptions to add
            return assumption_graph(self._problem, Basis())

    def lattice(
        self,
        assumptions: Iterable[Assumption] | None = None,
        *,
        prune: bool = True,
        n_jobs: int | None = None,
    ) -> Lattice:
        """Return the bounds under every subset of the assumptions.

        Parameters
        ----------
        assumptions : list of Assumption, optional
            The default is the declared ones, and the absent edges that identification leans on.
        prune : bool
            Whether to skip a subset whose answer follows from those of others.
        n_jobs : int, optional
            The number of workers, as in joblib.

        Returns
        -------
        Lattice
            The sets, which show what each assumption buys.

        References
        ----------
        Manski (2003). Partial Identification of Probability Distributions. Springer.
        """
        if self._opened:
            raise Refused(
                f"A lattice needs numbers in place of the parameters of {self._opened[0]!r}."
            )
        problem = with_direction(self._problem)
        estimand = problem.estimand
        varied = subsets.droppable(problem, assumptions)
        subsets_solved = lattice.lattice(
            varied,
            [(each, weaker) for each in varied for weaker in each.implies(estimand)],
            partial(subsets.entry, problem, varied, chain.solve),
            label=problem.labels.relabelled(estimand).label,
            null=estimand.null,
            prune=prune,
            n_jobs=n_jobs,
        )
        return subsets_solved.labelled(problem.labels)

    def explain(self) -> Explanation:
        """Return the chain that answers ``bounds()``, and why other solvers declined.

        Returns
        -------
        Explanation
            An answer to print.
        """
        return chain.explain(self._problem).labelled(self._problem.labels)

    def overlap(self, *, augmented: bool | None = None) -> Overlap:
        """Return the propensity's diagnostics, and the trimming threshold of Crump et al. (2009).

        Parameters
        ----------
        augmented : bool, optional
            Whether to use weighted means with outcome regressions, or without. The default follows
            the study's estimator.

        Returns
        -------
        Overlap
            Each arm's propensity scores, and the threshold.

        References
        ----------
        Crump, Hotz, Imbens and Mitnik (2009). Dealing with limited overlap in estimation of average
        treatment effects. Biometrika 96(1).
        """
        from assumptio.engines.weighting.overlap import overlap

        return overlap(self._problem, augmented).labelled(self._problem.labels)

    def event_study(self, level: float = 0.95) -> EventStudy:
        """Return the coefficient at each event time of a study of a DynamicATT, to print or plot.

        Parameters
        ----------
        level : float
            The level of the confidence intervals.

        Returns
        -------
        EventStudy
            The coefficients and their covariance.
        """
        return panel.event_study(self._problem, level).labelled(self._problem.labels)

    def trimming(self, *, augmented: bool | None = None) -> Model:
        """Return the effect among units whose propensity is within ``alpha`` of neither 0 nor 1.

        Each ``alpha`` is another population, not a weaker assumption about the same one.

        Parameters
        ----------
        augmented : bool, optional
            Whether to use weighted means with outcome regressions, or without. The default follows
            the study's estimator.

        Returns
        -------
        Model
            Its parameter is ``alpha``.

        References
        ----------
        Crump, Hotz, Imbens and Mitnik (2009). Dealing with limited overlap in estimation of average
        treatment effects. Biometrika 96(1).
        """
        from assumptio.language.relaxations.weighting import Trimming

        return self.relax(Trimming(augmented=augmented))

    def __repr__(self) -> str:
        problem = self._problem
        effect = problem.labels.relabelled(problem.estimand).label
        lines = [f"Study of the {effect}", f"Data: {problem.data!r}"]
        if problem.assumptions:
            lines.append(f"Assuming: {', '.join(map(repr, problem.assumptions))}")
        if problem.terms is not None:
            lines.append(f"Terms: {problem.terms}")
        if problem.estimator is not None:
            lines.append(f"Estimator: {problem.estimator!r}")
        try:
            lines.append(problem.labels.in_sentence(f"Adjustment: {problem.adjustment}"))
        except InputError as error:
            lines.append(f"Adjustment: {error}")
        return "\n".join(lines)
