"""Spread points over a prior on the parameters.

Dependence is by a Gaussian copula: correlated normal scores go through the normal distribution
function and then each parameter's quantile function (Fox, MacLehose and Lash 2021, chapter 8).
"""

import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from assumptio.errors import InputError, listing
from assumptio.language.declaration import check_number
from assumptio.language.parameters import Parameter
from assumptio.planner.question import parameter_of, position, require_start
from assumptio.results.surface import Surface
from assumptio_solvers.arrays import Floats
from assumptio_solvers.boxes import sobol

_REACH = 7.0  # normal scores; the prior's mass beyond them is 3e-12
Correlation = Mapping[tuple[str, str], float]


class Draws(NamedTuple):
    """``points`` of a surface with their ``weights``, and where each lies in the ``unit`` cube."""

    points: Floats
    weights: Floats
    unit: Floats


def _nodes(dimension: int, surface: Surface) -> tuple[Floats, Floats]:
    """Return independent normal scores, and weights, that integrate over them.

    In one or two dimensions they are evenly spread, and the error then falls geometrically when
    sampling noise smooths the integrand. Otherwise they are Sobol's points.
    """
    if dimension == 0:
        return np.empty((1, 0)), np.ones(1)
    costly = any(parameter.kind == "limit" for parameter in surface.parameters)
    slow = surface.root.slow_sets
    if dimension > 2 or slow:
        unit = sobol(dimension, 8 + min(dimension, 3) if slow else 13 if costly else 14)
        return special.ndtri(unit), np.ones(len(unit))
    sizes = ((384, 1), (4181, 2584)) if costly else ((32_768, 1), (75_025, 46_368))  # Fibonacci
    count, stride = sizes[dimension - 1]
    spread = (np.outer(np.arange(count), [1, stride][:dimension]) % count + 0.5) / count
    scores = _REACH * (2 * spread - 1)
    scores = scores[np.square(scores).sum(axis=1) <= _REACH**2]
    return scores, np.exp(-np.square(scores).sum(axis=1) / 2)


def _root(names: list[str], correlation: Correlation) -> Floats:
    """Return the symmetric square root of the scores' correlation matrix."""
    if not isinstance(correlation, Mapping):
        raise InputError("Give correlation= as {('a', 'b'): 0.8}, for pairs of parameters.")
    matrix = np.eye(len(names))
    given: dict[frozenset[str], float] = {}
    for pair, value in correlation.items():
        if not isinstance(pair, tuple) or len(pair) != 2 or pair[0] == pair[1]:
            raise InputError(
                f"A key of correlation= is a pair of two parameters' names; got {pair!r}"
            )
        if stray := [name for name in pair if name not in names]:
            raise InputError(
                f"correlation= names {listing(stray)}, which has no distribution in the prior. Those "
                f"that have one are {listing(names)}."
            )
        checked = check_number(f"The correlation of {pair}", value, -1, 1)
        if given.setdefault(frozenset(pair), checked) != checked:
            raise InputError(f"correlation= gives {pair} two values; keep one.")
        first, second = map(names.index, pair)
        matrix[first, second] = matrix[second, first] = checked
    values, vectors = np.linalg.eigh(matrix)
    if (values < -1e-10).any():
        raise InputError(
            "No distribution has these correlations together. Pairs left out count as 0, so give "
            "those too: two parameters that both follow a third must follow each other."
        )
    return (vectors * np.sqrt(np.where(values > 1e-10, values, 0))) @ vectors.T


def _quantiles(parameter: Parameter, law: Any, unit: Floats) -> Floats:
    inverse = getattr(law, "ppf", None) or getattr(law, "icdf", None)
    if inverse is not None and callable(law):
        family = getattr(law, "name", None) or getattr(law, "__name__", "given")
        raise InputError(
            f"The prior on {parameter.name} is the family {family}, not one distribution. Call it "
            f"with its parameters, as in scipy.stats.{family}(...)."
        )
    if inverse is None:
        raise InputError(
            f"The prior on {parameter.name} must be a number or a scipy distribution, such as "
            f"scipy.stats.norm(0, 1); got {law!r}"
        )
    values = np.asarray(inverse(unit), dtype=float)
    least, most = np.asarray(inverse([1e-6, 1 - 1e-6]), dtype=float)
    if not parameter.lower <= least <= most <= parameter.upper:
        raise InputError(
            f"The prior on {parameter.name} reaches from {least:g} to {most:g}, but the parameter lies "
            f"between {parameter.lower:g} and {parameter.upper:g}. Use a prior within that range."
        )
    return np.clip(values, *parameter.reach)


def draws(surface: Surface, prior: Mapping[str, Any], correlation: Correlation | None) -> Draws:
    """Return weighted points that stand for the prior; a parameter without one stays neutral."""
    parameters = {name: parameter_of(surface, name) for name in prior}
    require_start(surface, prior)
    random = sorted(name for name, law in prior.items() if not isinstance(law, numbers.Real))
    scores, weights = _nodes(len(random), surface)
    unit = special.ndtr(scores @ _root(random, correlation) if correlation is not None else scores)
    points = np.tile(surface.neutral, (len(unit), 1))
    for name, law in prior.items():
        if name in random:
            values: Any = _quantiles(parameters[name], law, unit[:, random.index(name)])
        else:
            values = parameters[name].check(law)
        points[:, position(surface, name)] = values
    return Draws(points, weights, unit)


def prior_percentiles(surface: Surface, prior: Mapping[str, Any]) -> pd.DataFrame:
    """Return each parameter's median under its prior, and the ends of its central 95%."""
    shares = np.array([0.025, 0.5, 0.975])
    rows = [
        (name, *[float(law)] * 3)
        if isinstance(law, numbers.Real)
        else (name, *_quantiles(parameter_of(surface, name), law, shares))
        for name, law in prior.items()
    ]
    return pd.DataFrame(rows, columns=["parameter", "2.5%", "median", "97.5%"])
