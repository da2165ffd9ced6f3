"""From a study's rows to checked matched sets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from assumptio.data.notes import RowsNote
from assumptio.data.sources import Data
from assumptio.data.table import Table
from assumptio.engines.matched.adjustment import ImbalanceRegression
from assumptio.engines.matched.reuse import taken_as_distinct, without_reuse
from assumptio.engines.matched.statistics import Shapes, Test, fit_test
from assumptio.errors import InputError, Refused, listing
from assumptio.language.assumptions.base import Assumption
from assumptio.language.estimands import ATE, ATT
from assumptio.language.matched import AlignedRanks, MTest, Statistic
from assumptio.problem.problem import Problem
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.sampling import group_means

MAX_STRATUM = 50_000  # units


@dataclass(frozen=True, eq=False)
class MatchedSets:
    """Blocks of sets of one shape, as ``rows`` of a table, the smaller arm first.

    Values for each set follow the order of the blocks, end to end. ``left_out`` counts the treated
    units that are in no set, and ``brings`` holds what the sets are taken to be.
    """

    table: Table
    treated: Mask
    outcome: Floats
    rows: Sequence[Integers]
    left_out: int
    brings: tuple[Assumption, ...]
    adjustment: ImbalanceRegression | None = None

    def __len__(self) -> int:
        return sum(map(len, self.rows))

    @property
    def paired(self) -> bool:
        return [block.shape[1] for block in self.rows] == [2]

    @property
    def singled(self) -> list[int]:
        """The size of the smaller arm, in each block."""
        arms = (self.treated[block[0]] for block in self.rows)
        return [int((arm == arm[0]).sum()) for arm in arms]

    @property
    def stratified(self) -> bool:
        """Whether some set has several units in both arms."""
        return max(self.singled) > 1

    @property
    def outcomes(self) -> list[Floats]:
        """The blocks' outcomes, adjusted, and negated where the controls are the fewer."""
        expected = 0 * self.outcome if self.adjustment is None else self.adjustment.expected
        return [
            np.where(self.treated[b[:, :1]], 1, -1)
            * (self.outcome[b] - (expected[b] - expected[b[:, :1]]))
            for b in self.rows
        ]

    @property
    def differences(self) -> Floats:
        """Each set's treated mean less its control mean."""
        blocks = zip(self.outcomes, self.singled, strict=True)
        return np.concatenate([y[:, :n].mean(axis=1) - y[:, n:].mean(axis=1) for y, n in blocks])

    @property
    def rough_error(self) -> float:
        """A rough standard error of the mean of ``differences``."""
        if not self.stratified:
            return float(self.differences.std() / np.sqrt(len(self)))
        # Strata may be few, so the spread within them is used.
        blocks = zip(self.outcomes, self.singled, strict=True)
        variance = sum(y.var(axis=1).sum() * (1 / n + 1 / (y.shape[1] - n)) for y, n in blocks)
        return float(np.sqrt(variance) / len(self))

    @property
    def words(self) -> str:
        if self.stratified:
            return f"{len(self):,} {'stratum' if len(self) == 1 else 'strata'}"
        kind = "pair" if self.paired else "matched set"
        return f"{len(self):,} {kind}{'s' * (len(self) != 1)}"

    @property
    def numbers(self) -> Integers:
        """Each row's set, numbered from 0, or -1 if it is in none."""
        numbers, start = np.full(len(self.table), -1), 0
        for block in self.rows:
            numbers[block] = start + np.arange(len(block))[:, None]
            start += len(block)
        return numbers

    def covariates(self, problem: Problem) -> Table:
        """Return the study's covariates for the rows of ``table``, with any gaps."""
        assert isinstance(problem.data, Data)
        names = list(problem.covariates)
        table = problem.data.table([*names, problem.treatment]).take(self.table.origin)
        return replace(table, columns={name: table[name] for name in names})

    def weights(self, chosen: Mask | None = None, on_treated: bool = False) -> Floats:
        """Return each row's weight in a sum of the ``chosen`` sets' differences in means."""
        rows = np.flatnonzero(self.numbers >= 0)
        sets, arm = self.numbers[rows], self.treated[rows]
        share = (np.bincount(sets, arm) / np.bincount(sets))[sets]
        weights = np.zeros(len(self.table))
        weights[rows] = (arm - share) / (1 - share if on_treated else 1)
        weights[rows] *= True if chosen is None else chosen[sets]
        return weights

    def _idle(self) -> Floats:
        """Return the outcomes in sets that lack an arm, each less its set's mean."""
        assert self.table.sets is not None
        rows = self.numbers < 0
        codes = self.table.sets.values.astype(np.int64)
        means = group_means(codes, np.ones(len(codes)), self.outcome)
        return (self.outcome - means[codes])[rows]

    def _test(self, statistic: Statistic, direction: int = 1, inflation: float = 1.0) -> Test:
        counts = [self.treated[block].sum(axis=1) for block in self.rows]
        blocks = [direction * block for block in self.outcomes]
        idle = direction * self._idle() if isinstance(statistic, AlignedRanks) else np.empty(0)
        return fit_test(statistic, blocks, Shapes(self.singled, counts, idle), inflation)

    def _efficiency(self, statistic: Statistic) -> float:
        """Return the variance of the mean difference over that of the statistic's estimate, or 1.

        Least squares fitted the adjustment, so with long tails its error weighs more on a rank test.
        """
        differences = self.differences
        step = 2 * self.rough_error
        slopes = []
        for test in map(self._test, (statistic, MTest(trim=np.inf))):
            below, above = (test.scores(float(np.median(differences)) + s) for s in (-step, step))
            slopes.append(below.deviate(1.0) - above.deviate(1.0))
        return max(slopes[0] / slopes[1], 1.0) ** 2 if 0 < slopes[1] < np.inf else 1.0

    def inflations(self, statistic: Statistic, groups: Sequence[Mask | None]) -> Floats:
        """Return the factor by which the adjustment multiplies a test's variance in each group."""
        if self.adjustment is None:
            return np.ones(len(groups))
        on_treated = isinstance(statistic, MTest) and statistic.set_weights == "treated"
        added = [self.adjustment.added_variance(self.weights(g, on_treated)) for g in groups]
        return (1 + self._efficiency(statistic) * np.array(added)) / (1 - self.adjustment.lost)

    def test(self, statistic: Statistic, direction: int = 1) -> Test:
        """Put a statistic to the outcomes or, for the direction -1, to their negatives."""
        return self._test(statistic, direction, float(self.inflations(statistic, [None])[0]))

    def all_in(self, units: Mask) -> Mask:
        """Return the sets that consist of these units alone."""
        return np.concatenate([units[block].all(axis=1) for block in self.rows])

    def of_pairs(self, pairs: Integers) -> "MatchedSets":
        """Return other pairs of the same units, each as (treated, control)."""
        return replace(self, rows=[pairs])


def check_design(problem: Problem, needs: str) -> tuple[float | str, float | str]:
    """Refuse what neither matching nor its tests can do, and return the contrast."""
    estimand, data = problem.estimand, problem.data
    if not isinstance(estimand, ATE | ATT):
        raise Refused(
            f"{needs} compares two arms by a difference: use ATE or ATT, not {estimand!r}."
        )
    if not isinstance(data, Data) or data.exact:
        raise Refused(f"{needs} needs a sample with one row for each unit; pass a frame as data=.")
    if data.survey is not None:
        raise Refused(
            f"{needs} takes each row as one independent unit, so it cannot follow a survey's "
            "design. Use another method, such as MSM()."
        )
    if "imputation" in data.roles or estimand.event is not None:
        raise Refused(
            f"{needs} needs one sample with every outcome known, so it takes neither stacked "
            "imputations nor a censored time. Use another method, such as MSM()."
        )
    if roles := [role for role in data.roles if role in ("counts", "weights", "cluster")]:
        raise Refused(
            f"{needs} takes each row as one independent unit, so it cannot use {roles[0]}=. "
            "Give one row for each unit, or use another method."
        )
    if problem.estimator is not None:
        raise Refused(
            f"{needs} does not use {problem.estimator!r}. Drop estimator=, and choose the "
            "statistic with Rosenbaum(test=...)."
        )
    if selected := problem.graph.tagged("selected"):
        raise Refused(f"{needs} does not correct for selection on {listing(sorted(selected))}.")
    if objection := problem.adjustment.objection:
        raise Refused(f"{needs} needs an adjustment set, and there is none: {objection}.")
    return estimand.contrast


def check_modifiers(problem: Problem, names: Sequence[str]) -> None:
    """Refuse to match or to split on what the treatment may have changed."""
    affected = {problem.treatment, problem.outcome, *problem.graph.descendants(problem.treatment)}
    if later := [name for name in names if name in affected]:
        raise InputError(
            f"Matches and subgroups must rest on variables that precede {problem.treatment!r}; "
            f"leave out {listing(later)}."
        )
    if hidden := [name for name in names if name in problem.graph.latent]:
        raise InputError(f"{listing(hidden)} is latent; use measured variables.")


def two_arms(problem: Problem, table: Table) -> tuple[Table, Mask]:
    """Return the rows at either level of the contrast, and which of them are treated."""
    control, treated = table.arms(problem.treatment, check_design(problem, "A matched analysis"))
    if (kept := control | treated).all():
        return table, treated
    note = f"Left out {(~kept).sum():,} rows at other levels of {problem.treatment!r}."
    return table.take(kept).noting(RowsNote(note, units=(~kept).sum())), treated[kept]


def read_sets(problem: Problem, covariates: Sequence[str]) -> MatchedSets:
    """Group a problem's rows. Sets that lack an arm compare nothing, and are left out with a note."""
    check_design(problem, "A matched analysis")
    table, _ = two_arms(problem, problem.table(covariates).canonical())
    given = len(table)
    table, treated = two_arms(problem, without_reuse(problem, table))
    assert table.sets is not None
    labels, codes, sizes = np.unique(table.sets.values, return_inverse=True, return_counts=True)
    takers = np.bincount(codes, treated)

    def named(which: Mask) -> str:
        return listing(map(table.sets.label, labels[which]), 5)  # type: ignore[union-attr]

    singled = np.minimum(takers, sizes - takers).astype(np.int64)
    if len(table) < given and (singled > 1).any():
        raise Refused(
            f"In {table.sets.name!r}, reused units join set {named(singled > 1)} with others into "
            "one of several treated units and several controls, which were never matched with each "
            "other. asm.match(study, controls='full') makes sets that reuse no unit."
        )
    if not (useful := (takers > 0) & (takers < sizes)).any():
        raise InputError(
            f"No set in {table.sets.name!r} has both a treated unit and a control. "
            "Give the units that were matched together one label."
        )
    if (large := useful & (sizes > MAX_STRATUM)).any():
        raise InputError(
            f"Set {named(large)} has more than {MAX_STRATUM:,} units, which is the limit. Split it "
            "by another covariate."
        )
    for lacking, arm in ((takers == 0, "treated unit"), (takers == sizes, "control")):
        if lacking.any():
            note = f"Left out {lacking.sum():,} of {len(sizes):,} sets, with no {arm}: {named(lacking)}."
            table = table.noting(RowsNote(note, units=sizes[lacking].sum()))
    order = np.lexsort((treated != (takers == singled)[codes], codes))
    starts = sizes.cumsum() - sizes
    blocks = [
        order[starts[(sizes == size) & (singled == count), None] + np.arange(size)]
        for size, count in sorted(
            set(zip(sizes[useful].tolist(), singled[useful].tolist(), strict=True))
        )
    ]
    outcome = table[problem.outcome].numbers()
    left_out = int(takers[~useful].sum())
    return MatchedSets(table, treated, outcome, blocks, left_out, taken_as_distinct(problem))
