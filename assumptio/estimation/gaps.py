"""Structural gaps in overlap: a stratum, or a region of the covariates, where one arm never occurs.

In a sample, an arm is missing from some places by chance, and thins out wherever the propensity is
small. Neither is a gap. A gap is a place so large that the arm's absence cannot be chance:

- a stratum is judged by how many of the arm it would hold at the arm's overall share;
- a stretch of one covariate, or of the propensity, is judged by how many it would hold at the
  share found just beside it. So a cliff counts, and a slope does not.

Stretches are sought among all rows, and within the levels and the tails of each other covariate.
In a population, any stratum that lacks an arm is a gap.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from assumptio.errors import Refused
from assumptio.estimation.cells import uncovered
from assumptio.estimation.nuisances import Names, Nuisances
from assumptio.estimation.terms import level_codes
from assumptio_solvers import fixed_effects
from assumptio_solvers.arrays import Floats, Integers, Mask

_NEIGHBOURS = 10  # units of the arm, on each side of a stretch, that give the share beside it
_CLIFF = 40.0  # units of the arm that a stretch must lack; half as many if it is large and abrupt
_BEYOND_CHANCE = 7.0  # units that a stratum must lack: the chance of none is under 0.001
_LARGE = 0.25  # of the population
_SMALL = 0.05
_MANY_UNITS = 300  # with none of an arm among so many, its propensity is under 0.01
_MOST_ROWS = 50_000
_MOST_CROSSED = 12  # covariates, for stretches of one to be sought within parts of another
_MOST_LEVELS = 6


@dataclass(frozen=True, eq=False)
class Gap:
    """The ``rows`` of the population among which an arm never occurs, and where they are."""

    rows: Mask
    place: str


class NoOverlap(Refused):
    """Some arm has a gap. ``gaps`` holds one for each arm, or None where it has none."""

    def __init__(self, message: str, gaps: tuple[Gap | None, ...] = ()) -> None:
        super().__init__(message)
        self.gaps = gaps


class _Search:
    """The search for one arm's gaps."""

    def __init__(self, nuisances: Nuisances, arm: Mask, population: Mask) -> None:
        self.table = nuisances.table
        self.arm = arm
        self.population = population
        sampling = self.table.sampling
        self.share = sampling.share * population / sampling.mean(population)
        self.units = sampling.row_units
        clusters = sampling.cluster_codes
        if clusters is not None and fixed_effects.nested(clusters, arm):  # assigned by cluster
            self.units = self.units / np.bincount(clusters, self.units)[clusters]
        self.most_units = float(self.units.max())
        self.least_units = float(self.units.min())
        self.rate = float(self.units @ arm / self.units.sum())

    def strata(self, names: Names) -> Iterator[Gap]:
        """Yield the strata of some discrete covariates that lack the arm beyond chance."""
        codes, first = self.table.strata(names)
        lacking = uncovered(codes, self.arm, self.population)
        if not lacking.any():
            return
        shares = np.bincount(codes, self.share)
        units = np.bincount(codes, self.units)
        empty = np.bincount(codes, lacking) > 0
        sizeable = (shares >= _SMALL) | (units >= _MANY_UNITS)
        gaps = empty & ((sizeable & (units * self.rate >= _BEYOND_CHANCE)) | (shares >= _LARGE))
        by_chance = shares @ (1 - self.rate) ** units
        # Many small levels of one factor, such as people never treated, can make up a gap too.
        if self.table.sampling.exact or (len(names) == 1 and shares @ empty - by_chance >= _LARGE):
            gaps = empty
        if gaps.any():
            largest = first[np.argmax(shares * gaps)]
            others = f", and in {gaps.sum() - 1:,} more such strata" * bool(gaps.sum() > 1)
            yield Gap(gaps[codes] & lacking, f"where {self.table.describe(names, largest)}{others}")

    def stretch(self, values: Floats, order: Integers) -> tuple[float, float] | None:
        """Return the values between which the arm is absent beyond doubt, among some sorted rows."""
        members = np.flatnonzero(self.arm[order])
        if not 0 < len(members) < len(order):
            return None
        longest = max(members[0], len(order) - members[-1], np.diff(members).max(initial=0))
        # At best the longest run is a stretch, and the arm's units are the heaviest elsewhere.
        most = len(members) * self.most_units
        others = max(len(order) - len(members) - longest, 0) * self.least_units
        if longest * self.most_units * most < _CLIFF / 2 * (most + others) * (1 - 1e-9):
            return None
        ordered = values[order]
        units = np.append(0.0, np.cumsum(self.units[order]))
        shares = np.append(0.0, np.cumsum(self.share[order]))
        in_arm = np.append(0.0, np.cumsum(self.units[order[members]]))
        # Stretch j lies between members j - 1 and j. Rows tied with either are outside it.
        tie_ends = np.searchsorted(ordered, ordered[members], side="right")
        tie_starts = np.searchsorted(ordered, ordered[members], side="left")
        starts = np.append(0, tie_ends)
        stops = np.append(tie_starts, len(order))
        inside = units[stops] - units[starts]
        j = np.flatnonzero(inside >= _CLIFF / 2)
        if not len(j):
            return None

        before = tie_starts[
            np.clip(np.searchsorted(in_arm, in_arm[j] - _NEIGHBOURS, "right") - 1, 0, None)
        ]
        after = tie_ends[
            np.clip(np.searchsorted(in_arm, in_arm[j] + _NEIGHBOURS), 1, len(members)) - 1
        ]
        before = np.minimum(before, starts[j])
        after = np.maximum(after, stops[j])
        found = in_arm[np.searchsorted(members, after)] - in_arm[np.searchsorted(members, before)]
        beside = found / (units[after] - units[before] - inside[j])
        large = shares[stops[j]] - shares[starts[j]] >= _LARGE
        excess = inside[j] * beside / np.where(large & (beside > 0.5), _CLIFF / 2, _CLIFF)
        # A rare arm's few units can bunch by chance, so the share elsewhere must agree.
        elsewhere = in_arm[-1] / (units[-1] - inside[j])
        excess *= (inside[j] * elsewhere >= _CLIFF / 2) & (found >= _NEIGHBOURS - 1e-9)
        excess *= shares[stops[j]] > shares[starts[j]]
        if excess.max() < 1:
            return None
        worst = j[np.argmax(excess)]
        low = ordered[starts[worst] - 1] if starts[worst] else -np.inf
        return float(low), float(ordered[stops[worst]]) if stops[worst] < len(order) else np.inf

    def stretches(self, label: str, values: Floats, parts: dict[str, Mask]) -> Iterator[Gap]:
        """Yield the stretches of one quantity that lack the arm, within each part of the rows."""
        rows = np.flatnonzero(~np.isnan(values))[:: 1 + len(values) // _MOST_ROWS]
        order = rows[np.argsort(values[rows])]
        for within, part in parts.items():
            if (ends := self.stretch(values, order.compress(part[order]))) is None:
                continue
            low, high = ends
            inside = part & (values > low) & (values < high)
            if (inside & self.arm).sum() > 2 * (len(values) // _MOST_ROWS):
                continue  # the rows passed over show that the arm does occur there
            words = f"between {low:.4g} and {high:.4g}"
            if np.isinf(ends).any():
                words = f"below {high:.4g}" if np.isinf(low) else f"above {low:.4g}"
            yield Gap(inside & self.population & ~self.arm, f"where {label} is {words}{within}")
            if not within:
                return

    def parts(self, name: str) -> dict[str, Mask]:
        """Return the levels of a covariate, or its halves and outer quarters."""
        column = self.table[name]
        if column.discrete and len(column.seen) <= _MOST_LEVELS:
            codes = level_codes(column)
            return {
                f" and {name} = {column.label(v)}": codes == at for at, v in enumerate(column.seen)
            }
        if column.factor:
            return {}
        low, middle, high = np.nanquantile(
            column.values[:: 1 + len(self.arm) // _MOST_ROWS], (0.25, 0.5, 0.75)
        )
        below = {f" and {name} is under {cut:.4g}": column.values < cut for cut in (middle, low)}
        return below | {
            f" and {name} is over {cut:.4g}": column.values > cut for cut in (middle, high)
        }

    def all_gaps(self, covariates: Names, *, stretches: bool) -> list[Gap]:
        table = self.table
        discrete = tuple(name for name in covariates if table[name].discrete)
        groups = dict.fromkeys([*((name,) for name in discrete), discrete])
        gaps = [gap for names in groups if names for gap in self.strata(names)]
        if not stretches:
            return gaps
        parts = {name: self.parts(name) for name in covariates if len(covariates) <= _MOST_CROSSED}
        for name in (name for name in covariates if name not in discrete):
            within = {"": np.ones(len(table), dtype=bool)}
            for other in (other for other in parts if other != name):
                within |= parts[other]
            gaps += self.stretches(name, table[name].values, within)
        return gaps


def _find_gap(nuisances: Nuisances, arm: Mask, population: Mask, covariates: Names) -> Gap | None:
    """Return all of an arm's gaps as one."""
    search = _Search(nuisances, arm, population)
    # A learner of the user's own says for itself where an arm is absent.
    own = nuisances.learners.propensity is not None
    gaps = search.all_gaps(covariates, stretches=not own)
    if not gaps and (own or len(covariates) > 1):
        whole = {"": nuisances.everyone}
        gaps += search.stretches("its propensity", nuisances.propensity(arm, covariates), whole)
    if not gaps:
        return None
    largest = max(gaps, key=lambda gap: search.share @ gap.rows)
    return Gap(np.any([gap.rows for gap in gaps], axis=0), largest.place)


def describe_gaps(nuisances: Nuisances, gaps: tuple[Gap | None, ...]) -> str:
    """Say where each arm is absent, and how much of the population that is."""
    sampling = nuisances.table.sampling
    clauses = [
        f"there is no row{arm.where.replace(' where', ' with', 1)} {gap.place} "
        f"({sampling.mean(gap.rows) / sampling.mean(nuisances.population):.1%} of the population)"
        for arm, gap in zip(nuisances.design.arms, gaps, strict=True)
        if gap is not None
    ]
    return f"The covariates separate the arms, so there is no overlap: {'; and '.join(clauses)}."


def gaps_of(nuisances: Nuisances, covariates: Names) -> tuple[Gap | None, ...]:
    """Return each arm's gap in the target population, or None where it has none."""

    def search() -> tuple[Gap | None, ...]:
        population = nuisances.population
        return tuple(
            None
            if arm.rows is population
            else _find_gap(nuisances, arm.rows, population, covariates)
            for arm in nuisances.design.arms
        )

    return nuisances.once(("gaps", covariates), search)


def require_overlap(nuisances: Nuisances, covariates: Names) -> None:
    """Refuse to weight across a gap."""
    if any(gaps := gaps_of(nuisances, covariates)):
        raise NoOverlap(
            f"{describe_gaps(nuisances, gaps)} The data say nothing of the effect there. With "
            "Support(lo, hi), study.bounds() bounds it. Otherwise ask about a subgroup with given=, "
            "see study.trimming(), or extrapolate by a declared estimator=asm.OLS().",
            gaps,
        )
