"""A survey's strata, finite populations and replicate weights, read from the user's columns.

The design is read from every row, before any subgroup is taken or any row dropped. A subgroup is
then a domain: the PSUs that hold none of its rows still count (Lumley 2010, section 2.5).
"""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from assumptio.data.columns import Column, read_column
from assumptio.errors import InputError, listing
from assumptio.language.declaration import (
    Declaration,
    check_choice,
    check_name,
    check_names,
    check_number,
    declaration,
)
from assumptio_solvers.arrays import Floats, Integers
from assumptio_solvers.sampling import ReplicateWeights, Sampling, Strata, renumber

_LONELY = (None, "certainty", "adjust", "average")
_MOST_TOTAL_RATIO = 2.0  # between the typical replicate's total and that of the weights


@declaration
class Replicates(Declaration):
    """A survey's replicate weights, for ``Data(replicates=)``.

    The columns do not show how they were made, so the survey's documentation must give the
    constant and the degrees of freedom.

    Parameters
    ----------
    columns : iterable of str
        The replicates. Each is a whole weight, not a factor on the sampling weight.
    dof : float
        The design's degrees of freedom.
    scale : float or sequence of float, optional
        The constant c, for all replicates or for each: (R - 1) / R for a simple jackknife,
        (n - 1) / n for a stratum of n PSUs, 4 / R for successive differences, 1 / R for a bootstrap.
    fay : float, optional
        Fay's coefficient, in place of ``scale``. It is 0 for balanced repeated replication.

    Notes
    -----
    The variance is sum_r c_r (theta_r - theta)^2, with c = 1 / (R (1 - fay)^2) for Fay's method.
    Nothing is refitted: theta_r - theta is taken to first order, from the influence values.

    References
    ----------
    Rust and Rao (1996). Variance estimation for complex surveys using replication techniques.
    Statistical Methods in Medical Research 5, 283-310.

    Examples
    --------
    >>> asm.Replicates([f"w{r}" for r in range(1, 17)], fay=0.5, dof=15).constants[0]
    0.25
    """

    columns: Any
    _: KW_ONLY
    dof: float
    scale: Any = None
    fay: float | None = None

    def __post_init__(self) -> None:
        self._store(columns=check_names("A column of replicate weights", self.columns))
        self._store(dof=check_number("dof", self.dof, 1, finite=False))
        if len(self.columns) < 2:
            raise InputError(f"Replicates needs two or more columns; got {listing(self.columns)}.")
        if (self.scale is None) == (self.fay is None):
            raise InputError(
                "Give Replicates either scale= or fay=, from the survey's documentation."
            )
        if self.fay is not None:
            if check_number("fay", self.fay, 0, 1) == 1:
                raise InputError("fay must be below 1.")
        elif isinstance(self.scale, Iterable) and not isinstance(self.scale, str):
            scale = tuple(check_number("scale", each, 0) for each in self.scale)
            if len(scale) != len(self.columns):
                raise InputError(
                    f"scale= has {len(scale)} constants for {len(self.columns)} replicates."
                )
            self._store(scale=scale)
        else:
            self._store(scale=check_number("scale", self.scale, 0, strict=True))

    @property
    def constants(self) -> tuple[float, ...]:
        """Each replicate's constant."""
        count = len(self.columns)
        if self.fay is not None:
            return (1 / (count * (1 - self.fay) ** 2),) * count
        return self.scale if isinstance(self.scale, tuple) else (self.scale,) * count


@dataclass(frozen=True)
class SurveyColumns:
    """What ``Data`` was told of a survey."""

    strata: str | None
    fpc: str | None
    lonely: str | None
    replicates: Replicates | None

    @classmethod
    def checked(
        cls, roles: Mapping[str, str], fpc: str | None, lonely: str | None, replicates: Any
    ) -> "SurveyColumns | None":
        """Refuse options that contradict each other. Return None if the data are no survey."""
        strata = roles.get("strata")
        if check_choice("lonely", lonely, _LONELY) is not None and strata is None:
            raise InputError("lonely= says what to do with a stratum of one PSU; give strata= too.")
        if strata is None and fpc is None and replicates is None:
            return None
        if "second_cluster" in roles:
            raise InputError(
                "In a survey, cluster= names the primary sampling units alone; later stages of "
                "sampling are not given."
            )
        if replicates is None:
            return cls(strata, fpc and check_name("fpc (a column)", fpc), lonely, None)
        if not isinstance(replicates, Replicates):
            raise InputError(
                "Replicate weights do not show their constant or their degrees of freedom. Give "
                "them, as in replicates=asm.Replicates(columns, fay=0.3, dof=16)."
            )
        if fpc is not None or {"strata", "cluster", "counts"} & set(roles):
            raise InputError(
                "Replicate weights hold the whole design, so drop strata=, cluster=, fpc= and "
                "counts=, or else drop replicates=."
            )
        if "weights" not in roles:
            raise InputError("Replicate weights need the full sample's too; give weights=.")
        return cls(None, None, None, replicates)

    @property
    def numeric(self) -> tuple[str, ...]:
        """The columns of numbers that it needs."""
        if self.replicates is not None:
            return tuple(self.replicates.columns)
        return () if self.fpc is None else (self.fpc,)

    def design(
        self, frame: Mapping[str, pd.Series], sampling: Sampling, strata: Column | None
    ) -> Sampling:
        """Return the sampling of all the rows with the survey's design, and PSUs nested in strata."""
        # With weights, no method takes the rows for a simple random sample.
        weights = np.ones(sampling.rows) if sampling.weights is None else sampling.weights
        sampling = replace(sampling, weights=weights, survey_rows=np.arange(sampling.rows))
        if self.replicates is not None:
            return replace(sampling, survey=_replicate_weights(self.replicates, frame, weights))

        stratum = np.zeros(sampling.rows, np.int64) if strata is None else strata.values.astype(int)
        if sampling.cluster is None:
            psus: Floats = np.bincount(stratum, sampling.row_units).astype(float)
        else:
            cluster = renumber(stratum * (sampling.cluster.max() + 1) + sampling.cluster)
            psus = np.bincount(stratum[np.unique(cluster, return_index=True)[1]]).astype(float)
            sampling = replace(sampling, cluster=cluster)
        unsampled = 1 - self._fractions(frame, stratum, psus, strata)
        return replace(sampling, survey=self._strata(stratum, psus, unsampled, strata))

    def _fractions(
        self, frame: Mapping[str, pd.Series], stratum: Integers, psus: Floats, strata: Column | None
    ) -> Floats:
        """Return the share of each stratum's PSUs that was sampled."""
        if self.fpc is None:
            return np.zeros(len(psus))
        values = _numbers(frame, self.fpc)
        sizes = np.ones(len(psus))
        sizes[stratum] = values
        if (varying := stratum[sizes[stratum] != values]).size:
            raise InputError(
                f"{self.fpc!r} varies{_within(strata, varying)}. fpc= is the number of PSUs in "
                "the stratum's population, or the share of them that was sampled."
            )
        if values.max() <= 1:
            return sizes
        if (short := np.flatnonzero(sizes < psus)).size:
            raise InputError(
                f"{self.fpc!r} gives a population of {sizes[short[0]]:g} PSUs"
                f"{_within(strata, short[:1])}, but {psus[short[0]]:,.0f} were sampled. "
                "Correct it, or name the PSUs with cluster=."
            )
        return psus / sizes

    def _strata(
        self, stratum: Integers, psus: Floats, unsampled: Floats, strata: Column | None
    ) -> Strata:
        lonely = (psus == 1) & (unsampled > 0)
        if lonely.any() and self.lonely is None:
            raise InputError(
                f"There is only one PSU{_within(strata, np.flatnonzero(lonely))}, which shows "
                "nothing of how PSUs vary there. Merge such a stratum with a similar one, or give "
                "lonely='adjust' (measure it from the overall mean), 'average' (give it the other "
                "strata's variance) or 'certainty' (it was sure to be sampled)."
            )
        scale = unsampled * psus / np.maximum(psus - 1, 1)
        if self.lonely != "adjust":
            scale[lonely] = 0.0
        if self.lonely == "average":
            scale *= (psus > 0).sum() / max(int((~lonely[psus > 0]).sum()), 1)
        return Strata(stratum, np.where(lonely, np.inf, np.maximum(psus, 1)), scale)


def _within(strata: Column | None, codes: Integers) -> str:
    if strata is None:
        return ""
    labels = [str(strata.label(code)) for code in np.unique(codes)]
    more = f" and {len(labels) - 5:,} more" if len(labels) > 5 else ""
    word = "stratum" if len(labels) == 1 else "each of the strata"
    return f" in {word} {', '.join(labels[:5])}{more} of {strata.name!r}"


def _numbers(frame: Mapping[str, pd.Series], name: str) -> Floats:
    values = read_column(name, frame[name]).numbers()
    if not (values >= 0).all():
        raise InputError(f"The survey's column {name!r} has missing or negative values.")
    return values


def _replicate_weights(
    replicates: Replicates, frame: Mapping[str, pd.Series], weights: Floats
) -> ReplicateWeights:
    factors = np.column_stack([_numbers(frame, name) for name in replicates.columns])
    ratio = np.median(factors.sum(axis=0)) / weights.sum()
    if not 1 / _MOST_TOTAL_RATIO < ratio < _MOST_TOTAL_RATIO:
        raise InputError(
            f"The replicate weights add up to {ratio:.2g} times the sampling weights. If they are "
            "factors, multiply them by the sampling weights first."
        )
    if factors[weights == 0].any():
        raise InputError("Some rows have a replicate weight but no sampling weight; correct them.")
    factors /= np.where(weights > 0, weights, 1.0)[:, None]
    return ReplicateWeights((factors - 1) * np.sqrt(replicates.constants), replicates.dof)
