"""Group the columns of a design into terms, and find the variables behind each.

patsy and formulaic name a column by its factors, joined by colons, each with any level in brackets:
``C(race, Sum)[S.black]:I(age ** 2)``. pyfixest's own ``i()`` writes ``race::black``.
"""

import ast
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

_QUOTED = re.compile(r"`([^`]*)`")
_PYFIXEST_LEVEL = re.compile(r"(?:^|(?<=:))(\w+)::([^:]*)")
_PATSY_POLYNOMIAL = re.compile(r"(?<=\))(\.(?:Constant|Linear|Quadratic|Cubic)|\^\d+)(?=:|$)")
# With no frame to hold the names against, "weight(kg)" must not be taken for a function of kg.
_TRANSFORM = re.compile(r"(C|I|Q|np\.\w+|log\w*|exp|sqrt|bs|cr|cc|poly|center|scale|standardize)\(")
_CODINGS = {"Treatment", "Sum", "Helmert", "Diff", "Poly"}


class DesignTerm(NamedTuple):
    """One term. ``levels`` holds what each column has in brackets, if it is a single factor's."""

    label: str
    variables: tuple[str, ...]
    columns: tuple[str, ...]
    levels: tuple[str, ...] = ()


def factors_of(column: str) -> list[tuple[str, str | None]]:
    """Split a column's name into its factors, each with the text in its brackets."""
    factors: list[tuple[str, str | None]] = []
    text = _PYFIXEST_LEVEL.sub(r"\1[\2]", column)
    text = _PATSY_POLYNOMIAL.sub(r"[\1]", text)
    depth = start = 0
    bracket = None
    for at, mark in enumerate(text + ":"):
        if mark == ":" and (depth == 0 or at == len(text)):
            if bracket is not None and text[at - 1] == "]":
                factors.append((text[start:bracket], text[bracket + 1 : at - 1]))
            else:
                factors.append((text[start:at], None))
            start = at + 1
            bracket = None
        elif bracket is not None:  # a level may hold any sign, as does the interval (0, 5]
            depth = 0 if mark == "]" else 1
        elif mark == "[" and depth == 0 and at > start:
            bracket = at
            depth = 1
        else:
            depth += (mark in "([{") - (mark in ")]}")
    return factors


def _variables(factor: str, known: Collection[str] | None) -> list[str]:
    """Return the variables in a factor; the factor itself if none can be told."""
    if (factor in known) if known is not None else not _TRANSFORM.match(factor):
        return [factor]
    try:
        nodes = list(ast.walk(ast.parse(_QUOTED.sub("None", factor), mode="eval")))
    except SyntaxError:
        return [factor]
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    tools = [call.func for call in calls]
    if known is None:
        tools += [node.value for node in nodes if isinstance(node, ast.Attribute)]
    names = _QUOTED.findall(factor)
    names += [node.id for node in nodes if isinstance(node, ast.Name) and node not in tools]
    for call in calls:
        if getattr(call.func, "id", "") == "Q":
            names += [str(each.value) for each in call.args if isinstance(each, ast.Constant)]
    variables = [
        name for name in names if (name not in _CODINGS if known is None else name in known)
    ]
    return variables or [factor]


def terms_of(columns: Iterable[str], known: Collection[str] | None) -> list[DesignTerm]:
    """Return the terms of these columns. ``known`` are the variables that a formula could use."""
    terms: dict[str, DesignTerm] = {}
    for column in columns:
        factors = [(column, None)] if known and column in known else factors_of(column)
        # In "dose [mg]" or "note: age", the signs are part of a plain name.
        if any(not text or text != text.strip() for text, _ in factors):
            factors = [(column, None)]
        label = ":".join(text for text, _ in factors)
        variables = dict.fromkeys(name for text, _ in factors for name in _variables(text, known))
        level = factors[0][1] if len(factors) == 1 else None
        term = terms.get(label, DesignTerm(label, tuple(variables), ()))
        terms[label] = term._replace(
            columns=(*term.columns, column),
            levels=term.levels + (() if level is None else (level,)),
        )
    return list(terms.values())
