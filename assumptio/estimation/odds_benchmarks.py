"""Measured covariates as benchmarks for Lambda: how far each moves units' odds.

A logistic model is fitted with and without the covariate. Odds ratios compose by multiplying, so
a confounder k times as strong has the k-th power of the covariate's Lambda. This sets a scale: it
looks at the treatment's side only, and nothing ties a hidden variable to a measured one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from assumptio.data.table import Design
from assumptio.estimation.learners import fit_logistic
from assumptio.estimation.nuisances import Nuisances
from assumptio.estimation.omitted import covariate_groups, typed_form
from assumptio.language.declaration import check_number
from assumptio.results.surface import Benchmark
from assumptio_solvers.arrays import Floats, Mask
from assumptio_solvers.penalised import Training, fit_main_effects
from assumptio_solvers.regression import independent_columns

_CUSTOM = "k as an exponent on the covariate's Lambda"
_CERTAIN = 20.0  # a logit; in a fit with no maximum, those beyond it are really infinite


def _power(name: str, factor: float, times: Floats) -> dict[str, Floats]:
    return {name: factor**times}


def typed_odds_benchmark(
    covariate: str, values: Mapping[str, float], name: str = "Lambda"
) -> Benchmark:
    """Read a covariate's Lambda, as a paper gives it. ``name`` is what the model calls it."""
    typed_form(covariate, values, (name,))
    factor = check_number(f"{name} of {covariate!r}", values[name], 1)
    return Benchmark(covariate, partial(_power, name, factor), _CUSTOM)


@dataclass(frozen=True, eq=False)
class OddsBenchmarks:
    """Benchmarks for the odds of each of ``events`` given ``covariates``; the largest counts.

    A covariate's Lambda is the ``quantile``, over units, of the factor by which it moves them. It
    is left out together with its curves and its products.
    """

    nuisances: Nuisances
    covariates: tuple[str, ...]
    events: Sequence[Mask]
    quantile: float = 1.0
    name: str = "Lambda"

    @cached_property
    def _design(self) -> Design:
        nuisances = self.nuisances
        plain = nuisances.equation(self.covariates, absorb=True).design
        targets = [(event * 1.0, nuisances.everyone, True) for event in self.events]
        design = plain.joined(nuisances.with_curves(self.covariates, targets))
        if design.matrix is plain.matrix:
            return design
        return design.keeping(independent_columns(design.matrix, nuisances.table.sampling.share))

    def _logit(self, design: Design, event: Mask) -> Floats:
        sampling = self.nuisances.table.sampling
        if design.absorbed:  # the levels are penalised, as they are in the default learner
            levels = max(design.absorbed.values(), key=np.max)
            centred = design.matrix - sampling.mean(design.matrix)
            base = np.vstack([np.ones(len(event)), (centred / centred.std(axis=0)).T])
            weights = sampling.share * sampling.units
            rows = Training(event * 1.0, weights, 0 * weights, True, levels, int(levels.max()) + 1)
            return fit_main_effects(rows, base, 1, undersmooth=True).predictor(base, levels)
        fit = fit_logistic(design, event.astype(float), sampling)
        logit = fit.logit(design.matrix)
        certain = fit.separated & (np.abs(logit) > _CERTAIN)
        return np.where(certain, np.copysign(np.inf, logit), logit)

    def _logits(self, dropped: Sequence[str]) -> Floats:
        design = self._design
        kept = sorted(set(range(design.matrix.shape[1])).difference(design.columns(dropped)))
        return np.array([self._logit(design.keeping(kept), event) for event in self.events])

    @cached_property
    def _whole(self) -> Floats:
        return self._logits(())

    def _factors(self, dropped: Sequence[str], quantiles: Floats) -> Floats:
        without = self._logits(dropped)
        with np.errstate(invalid="ignore"):
            moves = np.nan_to_num(np.abs(self._whole - without), posinf=1e6).max(axis=0)
        order, sampling = np.argsort(moves), self.nuisances.table.sampling
        moves, reached = np.where(moves < 1e-9, 0.0, moves)[order], np.cumsum(sampling.mass[order])
        if sampling.weights is not None:
            found = moves[np.searchsorted(reached, quantiles * reached[-1])]
        else:  # linear interpolation between units, as if counts were written out as rows
            rank, share = np.divmod(quantiles * (reached[-1] - 1), 1)
            low, high = (moves[np.searchsorted(reached, rank + k)] for k in (1, 1 + (share > 0)))
            found = low + share * (high - low)
        with np.errstate(over="ignore"):
            return np.exp(found)

    def _benchmark(self, label: str, names: Sequence[str]) -> Benchmark:
        quantiles = np.array([self.quantile, 0.5, 0.95, 1.0])
        own, median, high, most = self._factors(names, quantiles).tolist()
        which = "largest" if self.quantile == 1 else f"{self.quantile:g} quantile of the"
        custom = f"{_CUSTOM}, the {which} factor by which it moves a unit's odds"
        details = {"Lambda_median": median, "Lambda_95": high, "Lambda_max": most}
        at = partial(_power, self.name, own)
        return Benchmark(label, at, custom, details=details, unit_factors=(median, most))

    def __call__(self, covariates: Sequence[Any] | None) -> list[Benchmark]:
        """Take names, tuples of names, and mappings from labels to names; None means each one."""
        groups = covariate_groups(covariates, self.covariates, self._design.absorbed)
        found = [self._benchmark(label, names) for label, names in groups]
        if covariates is None:
            found.sort(key=lambda each: -each.at(np.ones(1))[self.name][0])
        return found
