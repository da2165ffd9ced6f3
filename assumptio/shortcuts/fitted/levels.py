"""Recover a factor's levels from the columns that encode it."""

import numpy as np
import pandas as pd

from assumptio.shortcuts.fitted.design import DesignTerm
from assumptio.shortcuts.fitted.fit import OutsideFit
from assumptio_solvers.arrays import Integers

_COMPLEMENTS = {"1": "0", "1.0": "0.0", "True": "False", "yes": "no", "treated": "control"}


def patterns(fit: OutsideFit, term: DesignTerm) -> tuple[Integers, Integers]:
    """Number the distinct rows of a term's columns; also return one row of each."""
    rows = pd.util.hash_pandas_object(fit.design[list(term.columns)].round(12) + 0.0, index=False)
    _, first, codes = np.unique(rows.to_numpy(), return_index=True, return_inverse=True)
    return codes, first


def raw_levels(fit: OutsideFit, term: DesignTerm) -> pd.Series | None:
    """Return the term's one variable, if each of its values has a row of the columns to itself."""
    (name,) = term.variables
    if fit.raw is None or name not in fit.raw or fit.raw[name].isna().any():
        return None
    codes, first = patterns(fit, term)
    raw_codes = pd.factorize(fit.raw[name])[0]
    alike = raw_codes.max() + 1 == len(first) and (raw_codes == raw_codes[first][codes]).all()
    return fit.raw[name] if alike else None


def named_levels(fit: OutsideFit, term: DesignTerm) -> pd.Series | None:
    """Return each row's level as the names of dummies give it; None if the columns are no dummies."""
    dummies = fit.design[list(term.columns)].to_numpy()
    if not term.levels or not np.isin(dummies, (0, 1)).all() or dummies.sum(axis=1).max() > 1:
        return None
    names = [level.removeprefix("T.") for level in term.levels]
    reference = _COMPLEMENTS.get(names[0]) if len(names) == 1 else None
    labels = np.array([reference or "(reference)", *names], dtype=object)
    return pd.Series(labels[(dummies @ np.arange(1, len(names) + 1)).astype(int)])


def factor_levels(fit: OutsideFit, term: DesignTerm) -> pd.Series | None:
    """Return each row's level, if the term is one factor with a free mean for every level."""
    if not term.levels or len(term.variables) > 1:
        return None
    codes, first = patterns(fit, term)
    if len(first) > len(term.columns) + 1:
        return None
    distinct = fit.design[list(term.columns)].to_numpy()[first]
    if np.linalg.matrix_rank(np.column_stack([np.ones(len(first)), distinct])) < len(first):
        return None
    for levels in (raw_levels(fit, term), named_levels(fit, term)):
        if levels is not None:
            return levels
    return pd.Series(codes)
