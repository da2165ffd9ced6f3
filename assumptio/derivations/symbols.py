"""The usual symbols of the relaxations' parameters, and the last touches to a model's formula."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import sympy

from assumptio.algebra.domain import SymbolDomain, SymbolRange
from assumptio.display.notation import Notation, Role, Verbatim
from assumptio.language.estimands import OddsRatio
from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.base import Relaxation
from assumptio.language.relaxations.confounding import (
    BinaryConfounder,
    Confounder,
    PartialR2,
    RiskRatioConfounder,
    VarianceShares,
)
from assumptio.language.relaxations.records import Misclassified, Selected
from assumptio.language.relaxations.structural import Correlated, Defiers, Edge, Mismeasured
from assumptio.language.relaxations.violated import Violated
from assumptio.language.relaxations.weighting import MSM
from assumptio.problem.problem import Problem
from assumptio.results.formula import Formula
from assumptio.results.manipulation import range_of

ESTIMATE = sympy.Symbol("estimate")
_OMITTED = "the omitted variable"
#: For each kind of relaxation, the LaTeX and the meaning of its parameters, by their default names.
#: @0 and @1 are the variables that the relaxation names.
_USUAL: Mapping[type, Mapping[str, tuple[str, str]]] = {
    Confounder: {
        "effect": (r"\gamma", f"the effect of {_OMITTED} on the outcome"),
        "imbalance": (r"\delta", f"the difference between the arms in {_OMITTED}"),
    },
    PartialR2: {
        "r2_treatment": (
            r"R^2_{T \sim U \mid X}",
            f"the partial R² of the treatment with {_OMITTED}",
        ),
        "r2_outcome": (
            r"R^2_{Y \sim U \mid T,X}",
            f"the partial R² of the outcome with {_OMITTED}",
        ),
    },
    VarianceShares: {
        "cf_y": ("c_Y", f"the share of the outcome's residual variance that {_OMITTED} explains"),
        "cf_d": ("c_D", f"the share of the variance of the weights that is due to {_OMITTED}"),
    },
    RiskRatioConfounder: {
        "rr_tu": (r"\mathrm{RR}_{TU}", f"the risk ratio between the treatment and {_OMITTED}"),
        "rr_uy": (r"\mathrm{RR}_{UY}", f"the risk ratio between {_OMITTED} and the outcome"),
    },
    BinaryConfounder: {
        "risk_ratio": (r"\gamma", "the factor by which the confounder multiplies the risk"),
        "prevalence_control": (r"\pi_0", "the confounder's prevalence among the controls"),
        "prevalence_treated": (r"\pi_1", "the confounder's prevalence among the treated"),
    },
    Defiers: {
        "share": (r"\pi_D", "the share of defiers"),
        "defier_effect": (r"\tau_D", "the mean effect among defiers"),
    },
    Edge: {"delta": (r"\delta", "the direct effect of @0 on @1")},
    Correlated: {
        "rho": (r"\rho", "the correlation of the disturbances of @0 and @1"),
        "omega": (r"\omega", "the covariance of the disturbances of @0 and @1"),
    },
    Mismeasured: {"error_variance": (r"\sigma^2_e", "the variance of the noise added to @0")},
    MSM: {"Lambda": (r"\Lambda", "the most by which hidden variables multiply a unit's odds")},
    Selected: {"odds_ratio": (r"\mathrm{OR}_S", "the odds ratio of the chances of selection")},
}


def _misreading(each: Misclassified, problem: Problem) -> Iterator[tuple[str, Notation]]:
    several = len(problem.relaxed(Misclassified)) > 1
    for rate, letters in (("sensitivity", "Se"), ("specificity", "Sp")):
        for name, level in zip(each.names(rate), each.levels, strict=False):
            script = ",".join(["@0"] * several + ["@1"] * (each.by is not None))
            latex = rf"\mathrm{{{letters}}}" + f"_{{{script}}}" * bool(script)
            meaning = f"the {'least ' * each.at_least}{rate} with which @0 is recorded"
            meaning += " where @2 = @1" * (each.by is not None)
            yield name, Notation(latex, meaning, (each.variable, Verbatim(level), each.by or ""))


def _selection(each: Selected) -> Iterator[tuple[str, Notation]]:
    for parameter in each.parameters:
        digits = parameter.name.removeprefix("p_")
        where = " and ".join(f"@{place} = {digit}" for place, digit in enumerate(digits))
        yield (
            parameter.name,
            Notation(f"s_{{{digits}}}", f"the chance of selection where {where}", each.on),
        )


def _usual(each: Relaxation, problem: Problem) -> dict[str, Notation]:
    if isinstance(each, Misclassified):
        return dict(_misreading(each, problem))
    if isinstance(each, Selected) and not each.odds_ratio:
        return dict(_selection(each))
    if isinstance(each, Violated):
        (parameter,) = each.parameters
        limit = "the share of units that may break" if each.by_share else "the slack in"
        letter = r"\pi" if each.by_share else r"\delta"
        notation = _named(parameter, f"{limit} the assumption that {each.assumption.words}")
        return {parameter.name: notation if each.name else replace(notation, latex=letter)}
    usual = _USUAL.get(type(each), {})
    return {name: Notation(*parts, each.variables) for name, parts in usual.items()}


def _named(parameter: Parameter, meaning: str) -> Notation:
    """Return the notation of a parameter that goes by its name. The meaning is kept as it is."""
    notation = Notation.of_name(parameter.name)
    names = (*notation.names, Verbatim(meaning))
    return replace(notation, meaning=f"@{len(names) - 1}", names=names)


def parameter_notation(problem: Problem) -> dict[sympy.Symbol, Notation]:
    """Return how each of a problem's parameters is written, and what it means."""
    notations = {}
    for each in problem.relaxations:
        usual = _usual(each, problem)
        for parameter in each.parameters:
            meaning = f"a sensitivity parameter{': ' * bool(each.words)}{each.words}"
            notation = usual.get(parameter.name) or _named(parameter, meaning)
            notations[parameter.symbol] = replace(notation, role=Role.PARAMETER)
    return notations


def parameter_domain(problem: Problem) -> SymbolDomain:
    """Return the parameters' ranges, and that a record is better than chance."""
    better = [
        sympy.Symbol(first) + sympy.Symbol(second) - 1
        for each in problem.relaxed(Misclassified)
        for first, second in zip(each.names("sensitivity"), each.names("specificity"), strict=True)
    ]
    return SymbolDomain({each.symbol: range_of(each) for each in problem.parameters}, tuple(better))


def bias_factor_step() -> tuple[sympy.Symbol, sympy.Expr, Notation]:
    """Return the symbol, the definition and the notation of the factor of two risk ratios.

    It is the bound of Ding and VanderWeele (2016).
    """
    first, second = (each.symbol for each in RiskRatioConfounder().parameters)
    notation = Notation("B", "the greatest bias factor", role=Role.PARAMETER)
    return sympy.Symbol("B"), first * second / (first + second - 1), notation


def described(formula: Formula, problem: Problem) -> Formula:
    """Return a formula with the notation and the ranges that its problem gives its symbols."""
    declared = parameter_domain(problem)
    ranges: dict[Any, SymbolRange] = {**declared.ranges, **formula.domain.ranges}
    notation = {**parameter_notation(problem), **formula.notation}
    if problem.estimand.null == 1 and ESTIMATE in notation:
        usual = "OR" if isinstance(problem.estimand, OddsRatio) else "RR"
        scale = getattr(problem.estimand, "scale", usual)
        notation[ESTIMATE] = replace(
            notation[ESTIMATE], latex=rf"\mathrm{{{scale}}}_{{\mathrm{{obs}}}}"
        )
        ranges[ESTIMATE] = SymbolRange(0.0)
    positive = tuple(dict.fromkeys([*declared.positive, *formula.domain.positive]))
    return replace(
        formula,
        notation=notation,
        domain=SymbolDomain(ranges, positive),
        labels=problem.labels,
    )


def estimate_notation(estimator: str) -> Notation:
    """Return the notation of the estimate that a model starts from."""
    meaning = re.sub("^The ", "the ", estimator)
    meaning = meaning if "estimate" in meaning else f"the estimate ({meaning})"
    return Notation(r"\hat\tau", "@0", (Verbatim(meaning),), Role.ESTIMATE)


def estimate_formula(value: float | None, estimator: str) -> Formula:
    """Return the formula that is just the symbol ``estimate``, for others to build on."""
    values = {} if value is None else {ESTIMATE: value}
    return Formula(ESTIMATE, values=values, notation={ESTIMATE: estimate_notation(estimator)})
