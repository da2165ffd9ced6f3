"""Relaxations that posit the bias itself."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from assumptio.errors import InputError, listing
from assumptio.language.declaration import check_number, declaration
from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.base import Relaxation


@dataclass(frozen=True, init=False, repr=False)
class Bias(Relaxation):
    """The estimate exceeds the truth by ``expr``, an expression of :class:`Parameter` objects.

    The effect is the estimate minus ``expr``, on the estimate's own scale, and so are its
    confidence limits. ``expr`` may use sympy's functions. If it is written in plain symbols,
    list their declarations in ``parameters``.

    >>> model = asm.published(1.8, ci=(1.1, 2.5)).relax(asm.Bias(2 * asm.Parameter("strength")))
    >>> model.tipping_point(level=0.95).at
    {'strength': 0.55}
    """

    expr: Any
    declared: tuple[Parameter, ...]
    words = "the estimate is off by a stated function of the parameters"

    def __init__(self, expr: Any, parameters: Iterable[Parameter] = ()) -> None:
        import sympy

        from assumptio.language.symbolic import Declared

        expr = expr._sympy_() if isinstance(expr, Parameter) else expr
        if not isinstance(expr, sympy.Expr) or not expr.free_symbols:
            raise InputError(
                f"Bias takes an expression of parameters, such as 2 * asm.Parameter('s'); got {expr!r}"
            )
        embedded = expr.atoms(Declared)
        plain = expr.xreplace({node: node.args[0] for node in embedded})
        declared = {node.parameter for node in embedded} | set(parameters)
        names = [parameter.name for parameter in declared]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise InputError(f"{listing(twice)} is declared twice, in different ways; keep one.")
        if bare := plain.free_symbols - {parameter.symbol for parameter in declared}:
            raise InputError(
                f"The symbol {listing(sorted(map(str, bare)))} has no range or neutral value. Write "
                "the Parameter itself in the expression, or pass it in Bias(expr, parameters=[...])."
            )
        object.__setattr__(self, "expr", plain)
        object.__setattr__(self, "declared", tuple(sorted(declared, key=lambda p: p.name)))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.declared

    def __repr__(self) -> str:
        from assumptio.language.symbolic import as_code, embed

        return f"Bias({as_code(self.expr.xreplace({p.symbol: embed(p) for p in self.declared}))})"


@declaration
class FixedGap(Relaxation):
    """The effect is within ``gap * (odds - 1) / (odds + 1)`` of the estimate.

    This has the form of the marginal sensitivity model's bound (Dorn and Guo 2023), with a gap
    that the analyst states. It is not that model, whose gap grows with the odds: freezing the gap
    overstates robustness. An effect of size d is lost at odds (gap + d) / (gap - d).

    >>> asm.published(1.0).relax(asm.FixedGap(2)).tipping_point().at
    {'odds': 3.0}
    """

    gap: float
    words = "the estimate is off by at most a share of a stated gap"

    def __post_init__(self) -> None:
        self._store(gap=check_number("gap", self.gap, 0))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return (Parameter("odds", 1, 1, kind="limit", unit="odds ratio"),)
