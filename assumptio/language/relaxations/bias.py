"""Relaxations that posit the bias itself."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from assumptio.errors import InputError, listing
from assumptio.language.assumptions.base import Assumption
from assumptio.language.assumptions.sampling import NoOtherBias
from assumptio.language.declaration import check_name, check_number, declaration
from assumptio.language.description import Description, greek
from assumptio.language.estimands import Estimand
from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.base import Relaxation


class StatedAmount(Relaxation):
    """A bias of a stated size, which comes on top of whatever else the model doubts."""

    stacks = True

    def weakens(self, estimand: Estimand, declared: tuple[Assumption, ...]) -> Iterable[Assumption]:
        return [NoOtherBias()]


@dataclass(frozen=True, init=False, repr=False)
class _Expression(StatedAmount):
    expr: Any
    declared: tuple[Parameter, ...]

    def __init__(self, expr: Any, parameters: Iterable[Parameter] = ()) -> None:
        import sympy

        from assumptio.language.embedded import Declared

        kind = type(self).__name__
        expr = expr._sympy_() if isinstance(expr, Parameter) else expr
        if not isinstance(expr, sympy.Expr) or not expr.free_symbols:
            raise InputError(
                f"{kind} takes an expression of parameters, such as 2 * asm.Parameter('s'); "
                f"got {expr!r}"
            )
        embedded = expr.atoms(Declared)
        plain = expr.xreplace({node: node.args[0] for node in embedded})
        declared = {Parameter(**node.fields) for node in embedded} | set(parameters)
        names = [parameter.name for parameter in declared]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise InputError(f"{listing(twice)} is declared twice, in different ways; keep one.")
        if bare := plain.free_symbols - {parameter.symbol for parameter in declared}:
            raise InputError(
                f"The symbol {listing(sorted(map(str, bare)))} has no range or neutral value. Write "
                f"the Parameter itself in the expression, or pass it in {kind}(expr, parameters=[...])."
            )
        object.__setattr__(self, "expr", plain)
        object.__setattr__(self, "declared", tuple(sorted(declared, key=lambda p: p.name)))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.declared

    def __repr__(self) -> str:
        from assumptio.language.symbolic import as_code

        written = self.expr.xreplace({p.symbol: p._sympy_() for p in self.declared})
        return f"{type(self).__name__}({as_code(written)})"


class Bias(_Expression):
    """The estimate of a difference exceeds the truth by ``expr``.

    The effect is the estimate minus ``expr``, and so are its confidence limits. It may follow any
    other relaxations, and any number may be given.

    Parameters
    ----------
    expr : expression of Parameter objects
        It may use sympy's functions.
    parameters : iterable of Parameter, optional
        The declarations of any plain symbols in ``expr``.

    References
    ----------
    Robins, Rotnitzky and Scharfstein (2000), in Statistical Models in Epidemiology, 1-94.

    Examples
    --------
    >>> model = asm.published(1.8, ci=(1.1, 2.5)).relax(asm.Bias(2 * asm.Parameter("strength")))
    >>> model.tipping_point(level=0.95).at
    {'strength': 0.55}
    """

    words = "the estimate is off by a stated function of the parameters"

    @property
    def description(self) -> Description:
        return Description(
            "stated bias",
            "We subtracted a bias of a stated form from the estimate and from both ends of its "
            "confidence interval (Greenland 2005).",
            {each.name: greek(each.name) for each in self.declared},
        )


class BiasFactor(_Expression):
    """The estimate of a ratio is ``expr`` times the truth.

    The effect is the estimate divided by ``expr``, and so are its confidence limits. Where ``expr``
    is not above 0 the set is empty.

    Parameters
    ----------
    expr : expression of Parameter objects
        It should be 1 at their neutral values.
    parameters : iterable of Parameter, optional
        The declarations of any plain symbols in ``expr``.

    References
    ----------
    Greenland (2005), Journal of the Royal Statistical Society A 168, 267-306.

    Examples
    --------
    >>> k = asm.Parameter("k", neutral=1, lower=0, open=True)
    >>> result = asm.published(1.76, ci=(1.20, 2.58), scale="OR")
    >>> result.relax(asm.BiasFactor(k)).at(k=4).ci()
    95% confidence interval: [0.3, 0.645]
    """

    words = "the estimate is off by a stated factor"

    @property
    def description(self) -> Description:
        return Description(
            "stated bias factor",
            "We divided the estimate, and both ends of its confidence interval, by a bias factor of "
            "a stated form (Greenland 2005).",
            {each.name: greek(each.name) for each in self.declared},
        )


@declaration
class FixedGap(StatedAmount):
    """The effect is within ``gap * (odds - 1) / (odds + 1)`` of the estimate.

    This has the form of the marginal sensitivity model's bound, with a gap that the analyst states.
    It is not that model, whose gap grows with the odds: freezing the gap overstates robustness. An
    effect of size d is lost at odds (gap + d) / (gap - d).

    Parameters
    ----------
    gap : float
        The greatest bias, in the effect's units.
    name : str
        The name of the model's parameter.

    References
    ----------
    Dorn and Guo (2023). Sharp sensitivity analysis for inverse propensity weighting via quantile
    balancing. Journal of the American Statistical Association 118(544).

    Examples
    --------
    >>> asm.published(1.0).relax(asm.FixedGap(2)).tipping_point().at
    {'odds': 3.0}
    """

    gap: float
    name: str = "odds"
    words = "the estimate is off by at most a share of a stated gap"

    def __post_init__(self) -> None:
        self._store(gap=check_number("gap", self.gap, 0))
        check_name("A parameter's name", self.name)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter(self.name, 1, 1, kind="limit", unit="odds ratio"),)

    @property
    def description(self) -> Description:
        return Description(
            "bias within a stated gap",
            f"We allowed a bias of at most {self.gap:g} times (k - 1) / (k + 1), where k is an odds "
            "ratio. That has the form of the bound of Dorn and Guo (2023), with the gap held fixed.",
        )
