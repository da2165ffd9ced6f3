"""The terms by which covariates enter a study's regressions."""

import ast
import builtins
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from assumptio.errors import InputError

MAX_TERMS_LENGTH = 100_000
_QUOTED = re.compile(r"`([^`]*)`")
_BARE_FACTOR = re.compile(r"C\(\s*(?:`([^`]*)`|(\w+))\s*\)")


@dataclass(frozen=True)
class EncodedTerm:
    """One term of a regression, such as ``I(age ** 2)``.

    ``variables`` are the graph's nodes that it is a function of. ``columns`` are the columns of
    the data that hold its values, if another library has computed them; they are no nodes of the
    graph. ``parsed`` is formulaic's term, if it comes from a formula. With neither, it is its one
    variable taken as a factor, which as a ``fixed_effect`` is absorbed however few its levels.
    """

    label: str
    variables: tuple[str, ...]
    columns: tuple[str, ...]
    parsed: Any = None
    fixed_effect: bool = False

    @property
    def is_bare_variable(self) -> bool:
        factors = [] if self.parsed is None else [factor.expr for factor in self.parsed.factors]
        return len(factors) == 1 and factors == [*self.variables]

    @property
    def is_bare_factor(self) -> bool:
        """Whether it is one variable as a factor, with no choice of contrasts."""
        if self.parsed is None:
            return not self.columns
        return len(self.parsed.factors) == 1 and bool(_BARE_FACTOR.fullmatch(self.label))


def _names(factor: Any, nodes: Collection[str]) -> Iterator[str]:
    """Yield the variables in one factor of a term.

    formulaic's own ``required_variables`` misses those inside a spline, and any that shares its
    name with a transform.
    """
    from formulaic.transforms import TRANSFORMS

    if factor.eval_method.value == "lookup":
        yield factor.expr
    if factor.eval_method.value != "python":
        return
    yield from _QUOTED.findall(factor.expr)
    tree = ast.parse(_QUOTED.sub("None", factor.expr), mode="eval")
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    yield from (ast.literal_eval(c.args[0]) for c in calls if getattr(c.func, "id", "") == "Q")
    called = [call.func for call in calls]
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node not in called:
            provided = node.id in TRANSFORMS or hasattr(builtins, node.id)
            if node.id in nodes or not provided:
                yield node.id


def _parse(text: str, nodes: Collection[str]) -> list[EncodedTerm]:
    import formulaic

    if len(text) > MAX_TERMS_LENGTH:
        raise InputError(f"terms= may have {MAX_TERMS_LENGTH:,} characters; got {len(text):,}.")
    try:
        formula = formulaic.Formula(text)
        if not isinstance(formula, formulaic.SimpleFormula):
            raise InputError(
                f"terms= is only the right side of a formula, with no ~ or |; got {text!r}. "
                "Write a fixed effect as C(name)."
            )
        terms = []
        for term in formula:
            named = {name for factor in term.factors for name in _names(factor, nodes)}
            terms.append(EncodedTerm(str(term), tuple(sorted(named)), (), term))
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        reason = str(error).splitlines()[0].rstrip(".")
        raise InputError(f"terms={text!r} cannot be read: {reason}.") from None
    if "1" not in (term.label for term in terms):
        raise InputError("Every regression here has an intercept; drop 0 or -1 from terms=.")
    return [term for term in terms if term.variables]


@dataclass(frozen=True)
class Terms:
    """The right side of a formula, term by term."""

    terms: tuple[EncodedTerm, ...]

    @classmethod
    def of(cls, given: "str | Sequence[EncodedTerm]", nodes: Collection[str]) -> "Terms":
        if isinstance(given, str):
            return cls(tuple(_parse(given, nodes)))
        if not isinstance(given, Sequence) or not all(isinstance(t, EncodedTerm) for t in given):
            raise InputError(
                f"terms= must be the right side of a formula, as text like 'age + C(site)'; got {given!r}"
            )
        return cls(tuple(term for term in given if isinstance(term, EncodedTerm)))

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for term in self.terms for name in term.variables))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for term in self.terms for name in term.columns)

    def within(self, variables: Sequence[str]) -> list[EncodedTerm]:
        """Return the terms that an equation in these variables may use."""
        return [term for term in self.terms if set(term.variables) <= set(variables)]

    def __str__(self) -> str:
        return " + ".join(term.label for term in self.terms)
