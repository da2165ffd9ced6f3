"""Fit the distribution of what was recorded, once, for the steps to correct.

Where the covariates form strata that hold every arm, it is their frequencies. Otherwise it is the
product of the study's own cross-fitted regressions,

    P(misread covariates | x) P(treatment | those, x) P(recorded | treatment, ...) P(outcome | ...).
"""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from assumptio.data.derived import PseudoOutcome
from assumptio.data.table import Table
from assumptio.errors import InputError, Refused
from assumptio.estimation.cells import strata_of, uncovered
from assumptio.estimation.default import default_estimator, nuisances_for
from assumptio.estimation.gaps import require_overlap
from assumptio.estimation.nuisances import Names, Nuisances, learners_of
from assumptio.estimation.propensity import clipping_bounds
from assumptio.inference.design import SamplingDesign
from assumptio.inference.estimate import Estimate
from assumptio.language.estimators.adjustment import Standardized
from assumptio.language.estimators.learned import AIPW, IPW
from assumptio.problem.problem import Problem
from assumptio.reductions.distribution import (
    EVENT,
    NO_EVENT,
    Cell,
    CovariateRows,
    Distribution,
    level_codes,
    level_values,
)
from assumptio.reductions.outcomes import MISSING, OWN, LocationScale, Outcome, PointMass
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.duals import Dual
from assumptio_solvers.sampling import Sampling, group_means, group_sums

_MOST_MERGED = 400  # rows; the covariance of their frequencies is held whole
_FEW_EVENTS = 10  # with fewer, a probability is taken to be constant


def design_effect(design: SamplingDesign, values: Floats) -> float:
    """Return how much clustering multiplies the variance of the mean of some values; at least 1."""
    if not (design.clustered or design.survey) or not np.ptp(values):
        return 1.0
    influence = Estimate.mean(replace(design, errors="HC1"), values).influence[0]
    independent = np.square(influence * design.unit_scale).sum()
    return max(float(np.square(design.scores(influence)).sum() / independent), 1.0)


def _combinations(table: Table, variables: Names) -> list[tuple[tuple[int, ...], Mask]]:
    """Return every combination of the variables' levels, with its rows."""
    combinations: list[tuple[tuple[int, ...], Mask]] = [((), np.ones(len(table), dtype=bool))]
    for name in variables:
        codes = level_codes(table[name])
        levels = range(len(level_values(table[name])))
        combinations = [
            ((*earlier, code), rows & (codes == code))
            for earlier, rows in combinations
            for code in levels
        ]
    return combinations


def _atoms(table: Table, outcome: str) -> list[tuple[Outcome, Mask]]:
    column = table[outcome]
    values = column.numbers()
    levels = (0.0, 1.0) if column.binary else np.unique(values[~column.missing])
    return [(PointMass(float(level)), values == level) for level in levels]


def empirical(rows: CovariateRows, variables: Names, *, atoms: bool) -> Distribution:
    """Return the rows as they are: each has mass 1 in its own cell. Nothing is fitted."""
    table = rows.table
    missing = table[rows.outcome].missing
    states = _atoms(table, rows.outcome) if atoms else [(OWN, ~missing)]
    states += [(MISSING, missing)] * bool(missing.any())
    masses = {
        Cell(levels, outcome): Dual((members & among) * 1.0)
        for levels, members in _combinations(table, variables)
        for outcome, among in states
    }
    return Distribution(rows, variables, masses)


def has_strata(problem: Problem, table: Table, variables: Names) -> bool:
    """Whether frequencies within strata will do, and are the study's choice."""
    covariates = tuple(name for name in problem.covariates if name not in variables)
    if (strata := strata_of(table, covariates)) is None:
        return False
    modelled = problem.terms is not None or isinstance(problem.estimator, AIPW | IPW)
    if covariates and modelled and not table.sampling.exact:
        return False
    recorded = ~table[problem.outcome].missing
    everyone = np.ones(len(table), dtype=bool)
    return not any(
        uncovered(strata, rows & recorded, everyone).any()
        for _, rows in _combinations(table, variables)
    )


class Recorded:
    """The ``distribution`` of the recorded rows, and the sampling error of means over them.

    ``variables`` are the treatment, if there is one, and then the covariates that are misread.
    """

    def __init__(self, problem: Problem, table: Table, variables: Names, *, overlap: bool) -> None:
        self.problem = problem
        self.variables = variables
        self.covariates = tuple(name for name in problem.covariates if name not in variables)
        self.on_strata = has_strata(problem, table, variables)
        estimator = Standardized() if self.on_strata else self._learners(table)
        self.nuisances: Nuisances = nuisances_for(problem, table, estimator)
        self.design = self.nuisances.design
        self._frequencies: Floats | None = None
        table = self.nuisances.table
        if not self.on_strata:
            self._require_learnable(overlap)
        effect = design_effect(self.design, self.nuisances.outcome)
        rows = CovariateRows(table, problem.outcome, self.covariates, not self.on_strata, effect)
        self.distribution = self._by_strata(rows) if self.on_strata else self._by_learners(rows)
        #: Whether each cell's quantiles are its own, and not a model's.
        self.exact_quantiles = self.on_strata and all(
            cell.outcome.atoms or cell.outcome is MISSING for cell in self.distribution.masses
        )

    @cached_property
    def _inflation(self) -> Floats:
        """Each row's correction for its leverage in the mean of its own cell, in each grouping."""
        held = (*self.variables, *self.covariates * self.on_strata)
        cells = self.nuisances.table.strata(held)[0]
        factors = self.design.inflation(np.ones(len(cells)), cells)
        return np.broadcast_to(np.maximum(factors, 1), (len(factors), len(cells)))

    def _learners(self, table: Table) -> AIPW:
        chosen = default_estimator(self.problem, table)
        return learners_of(chosen) if isinstance(chosen, AIPW) else AIPW()

    def _require_learnable(self, overlap: bool) -> None:
        nuisances = self.nuisances
        treatments = self.problem.estimand.treatments
        more = len(self.variables) > len(treatments) or not nuisances.recorded.all()
        if nuisances.learners.columns and more:
            raise Refused(
                "Correcting a covariate or missing outcomes needs further regressions, which "
                "columns of predictions cannot give; pass learners to AIPW instead."
            )
        for levels, rows in _combinations(nuisances.table, self.variables):
            if not (rows & nuisances.recorded).any():
                where = ", ".join(map("{} = {}".format, self.variables, levels))
                raise InputError(f"No row with {where} has an outcome, so nothing shows its mean.")
        covariates = self.problem.covariates
        if overlap and covariates and treatments and not nuisances.learners.columns:
            require_overlap(nuisances, covariates)

    def _by_strata(self, rows: CovariateRows) -> Distribution:
        outcome = rows.table[rows.outcome]
        atoms = outcome.discrete or rows.table.sampling.exact
        atoms = atoms and not isinstance(outcome, PseudoOutcome)
        if atoms:
            rows = replace(rows, table=self._merged(rows.table))
        table = rows.table
        strata = table.strata(self.covariates)[0]

        def by_stratum(values: Any, among: Any = 1.0) -> Floats:
            return group_means(strata, table.sampling.share * among, values)[strata]

        masses = {}
        for cell, indicator in empirical(rows, self.variables, atoms=atoms).masses.items():
            mass = Dual.toward(by_stratum(indicator.value), indicator.value)
            if cell.outcome is OWN:
                centre = by_stratum(self.nuisances.outcome, indicator.value)
                spread = by_stratum(np.abs(self.nuisances.outcome - centre), indicator.value)
                cell = Cell(cell.levels, self._continuous(mass, centre, spread.copy))
            masses[cell] = mass
        return Distribution(rows, self.variables, masses)

    def _merged(self, table: Table) -> Table:
        """Make one row of all that are alike, and keep the covariance of their frequencies."""
        codes, first = table.strata([*self.covariates, *self.variables, self.problem.outcome])
        if len(first) > _MOST_MERGED:
            return table
        self._frequencies = self._covariance_of_frequencies(codes, len(first))
        units = group_sums(codes, table.sampling.row_units)
        weights = np.bincount(codes, table.sampling.mass) / units
        sampling = Sampling(len(first), units, weights, exact=table.sampling.exact)
        return replace(table.take(first), sampling=sampling)

    def _covariance_of_frequencies(self, codes: Integers, count: int) -> Floats:
        design = self.design
        if design.sampling.exact:
            return np.zeros((count, count))
        if not (design.clustered or design.survey):
            return np.diag(np.bincount(codes, (design.unit_scale * self._inflation[0]) ** 2))
        share = np.bincount(codes, design.sampling.share)[:, None]

        def influence(rows: slice) -> Floats:
            lines = (codes[rows] == np.arange(count)[:, None]) - share
            return lines[:, None] * self._inflation[:, rows]

        return design.covariance(influence, count)

    def _probability(self, event: Mask, among: Mask) -> Floats:
        nuisances = self.nuisances
        share = float(nuisances.table.sampling.take(among).mean(event[among]))
        if min((event & among).sum(), (~event & among).sum()) < _FEW_EVENTS or not self.covariates:
            return np.full(len(event), share)
        learner = nuisances.learners.propensity
        if among.all():
            fitted = nuisances.propensity(event, self.covariates)
        else:
            fitted = nuisances.predict(
                learner, event * 1.0, among, self.covariates, probability=True
            )
        return np.clip(fitted, *clipping_bounds(nuisances.learners.clip, share, both=True))

    def _shares(self, name: str, among: Mask) -> list[Floats]:
        """Return the probability of each level of a variable, among some rows."""
        column = self.nuisances.table[name]
        codes = level_codes(column)
        if len(level_values(column)) == 2:
            second = self._probability(codes == 1, among)
            return [1 - second, second]
        shares = [self._probability(codes == code, among) for code in range(codes.max() + 1)]
        return [share / sum(shares) for share in shares]

    def _centre(self, seen: Mask) -> Floats:
        nuisances = self.nuisances
        for position, arm in enumerate(nuisances.design.arms if nuisances.comparison else ()):
            if (arm.rows & seen).any():
                known = nuisances.recorded.copy()
                for name in self.variables[1:]:
                    known &= nuisances.table[name].values == nuisances.table[name].values[seen][0]
                return nuisances.arm_mean(nuisances.outcome, position, self.covariates, known)
        if nuisances.learners.columns:
            return nuisances.supplied_means()[0]
        learner = nuisances.learners.outcome
        fit = partial(nuisances.predict, learner, probability=nuisances.binary)
        return fit(nuisances.outcome, seen, self.covariates)

    def _continuous(self, mass: Dual, centre: Floats, spread: Any) -> LocationScale:
        sampling = self.nuisances.table.sampling
        in_cell = np.round(mass.score)
        weights = in_cell / np.maximum(mass.value, 1e-300)
        reach = max(min(sampling.effective_units(in_cell), 1e9), 20.0)
        outcome = self.nuisances.outcome
        return LocationScale(outcome, centre, weights, sampling.mass * in_cell, spread, reach)

    def _by_learners(self, rows: CovariateRows) -> Distribution:
        nuisances = self.nuisances
        table = nuisances.table
        groups: list[Any] = [((), nuisances.everyone, np.ones(len(table)))]
        for name in reversed(self.variables):  # so that the treatment is fitted last
            codes = level_codes(table[name])
            groups = [
                ((code, *levels), members & (codes == code), probability * share)
                for levels, members, probability in groups
                for code, share in enumerate(self._shares(name, members))
            ]

        masses = {}
        for levels, members, probability in groups:
            seen = members & nuisances.recorded
            if not nuisances.recorded.all():
                chance = self._probability(nuisances.recorded, members)
                lost = Dual.toward(probability * (1 - chance), members & ~seen)
                masses[Cell(levels, MISSING)] = lost
                probability = probability * chance
            centre = self._centre(seen)
            if nuisances.binary:
                risk = np.clip(centre, 0, 1)
                events = seen * nuisances.outcome
                masses[Cell(levels, EVENT)] = Dual.toward(probability * risk, events)
                masses[Cell(levels, NO_EVENT)] = Dual.toward(
                    probability * (1 - risk), seen - events
                )
                continue
            distance = np.abs(nuisances.outcome - centre)
            spread = partial(
                nuisances.predict, None, distance, seen, self.covariates, probability=False
            )
            mass = Dual.toward(probability, seen)
            masses[Cell(levels, self._continuous(mass, centre, spread))] = mass
        return Distribution(rows, self.variables, masses)

    def covariance(self, influence: Floats) -> Floats:
        """Return, at each point, the covariance of means with these (points, means, rows) values."""
        design = self.design
        if self._frequencies is not None:
            weighted = (influence.reshape(-1, influence.shape[2]) @ self._frequencies).reshape(
                influence.shape
            )
            return np.einsum("pir,pjr->pij", weighted, influence) * design.correction()
        # With two ways of clustering the sum of the two is an upper bound.
        ways = enumerate(self._inflation[:2])
        scores = np.concatenate([design.scores(influence * f, way) for way, f in ways], axis=-1)
        return scores @ scores.swapaxes(1, 2) * design.correction()

    @property
    def dof(self) -> float:
        """The degrees of freedom of a contrast of the arms' recorded means."""
        sampling = self.design.sampling
        seen = [arm.rows & self.nuisances.recorded for arm in self.design.arms]
        return self.design.dof(sum(rows / sampling.mean(rows) for rows in seen))  # type: ignore[arg-type]
