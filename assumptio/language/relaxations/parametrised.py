"""Assumptions that have parameters in place of numbers, and so make a sensitivity model."""

from collections.abc import Iterable, Mapping
from typing import Any

from assumptio.errors import InputError, listing
from assumptio.language.assumptions.base import Assumption, Support
from assumptio.language.assumptions.shape import Restrict
from assumptio.language.declaration import declaration
from assumptio.language.description import Description
from assumptio.language.estimands import Estimand
from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.base import Relaxation
from assumptio.language.terms import Inequality, Node


def _symbolic(node: Node) -> bool:
    return node.op == "const" and hasattr(node.args[0], "free_symbols")


def parameters_in(assumption: object) -> list[Parameter]:
    """Return the parameters that a Support or a Restrict holds."""
    if isinstance(assumption, Support):
        return [end for end in (assumption.lo, assumption.hi) if isinstance(end, Parameter)]
    if not isinstance(assumption, Restrict):
        return []
    sides = assumption.inequality.smaller, assumption.inequality.larger
    exprs = [node.args[0] for side in sides for node in side.walk() if _symbolic(node)]
    if not exprs:
        return []
    from assumptio.language.embedded import Declared

    declared = sorted({each for expr in exprs for each in expr.atoms(Declared)}, key=str)
    return [Parameter(**each.fields) for each in declared]


def _filled(node: Node, values: Mapping[str, float]) -> Node:
    if not _symbolic(node):
        return Node(
            node.op, tuple(_filled(a, values) if isinstance(a, Node) else a for a in node.args)
        )
    from assumptio.language.embedded import Declared

    expr = node.args[0]
    number = expr.xreplace({each: values[each.args[0].name] for each in expr.atoms(Declared)})
    try:
        return Node("const", (float(number),))
    except TypeError:
        raise InputError(f"{expr} is no real number at these values.") from None


def filled_in(assumption: Any, values: Mapping[str, float]) -> Assumption:
    """Return a Support or a Restrict with numbers for its parameters."""
    if isinstance(assumption, Support):
        ends = assumption.lo, assumption.hi
        return Support(*(values[end.name] if isinstance(end, Parameter) else end for end in ends))
    given = assumption.inequality
    return Restrict(
        Inequality(_filled(given.smaller, values), _filled(given.larger, values), given.equal)
    )


@declaration
class Parametrised(Relaxation):
    """All of a study's assumptions that hold parameters. A study makes it; users need not."""

    assumptions: tuple[Assumption, ...]
    starts_from_estimate = False

    def __post_init__(self) -> None:
        names = [parameter.name for parameter in self.parameters]
        if twice := sorted({name for name in names if names.count(name) > 1}):
            raise InputError(f"{listing(twice)} is declared twice, in different ways; keep one.")

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(dict.fromkeys(p for each in self.assumptions for p in parameters_in(each)))

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for each in self.assumptions for name in each.variables))

    @property
    def words(self) -> str:  # type: ignore[override]
        return " and ".join(each.words for each in self.assumptions)

    @property
    def description(self) -> Description:
        names = ", ".join(parameter.name for parameter in self.parameters)
        return Description("stated limits", f"We assumed that {self.words}, and varied {names}.")

    def weakens(self, estimand: Estimand, declared: tuple[Assumption, ...]) -> Iterable[Assumption]:
        return self.assumptions

    def __repr__(self) -> str:
        return ", ".join(map(repr, self.assumptions))


def set_apart(declared: Iterable[Any]) -> tuple[tuple[Any, ...], tuple[Parametrised, ...]]:
    """Return the declarations that hold no parameter of this kind, and one relaxation for the rest."""
    flat = [
        part
        for each in declared
        for part in (each.assumptions if isinstance(each, Parametrised) else [each])
    ]
    opened = tuple(dict.fromkeys(each for each in flat if parameters_in(each)))
    plain = tuple(each for each in flat if not parameters_in(each))
    return plain, (Parametrised(opened),) if opened else ()
