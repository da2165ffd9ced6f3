"""Write a sympy expression as a statistician would, in LaTeX or as plain text.

The estimate leads a sum, and what is subtracted comes last. A product is one fraction.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from itertools import pairwise
from typing import Any, NamedTuple

import sympy

from assumptio.display.notation import Notation, Role, Spelling, latex_words

_TALL = re.compile(r"\\(frac|sum|int)")
_RELATIONS = {
    "==": ("=", "="), "!=": ("≠", r"\neq"), "<": ("<", "<"), "<=": ("≤", r"\leq"),
    ">": (">", ">"), ">=": ("≥", r"\geq"),
}  # fmt: skip
_CONSTANTS = {
    sympy.oo: ("∞", r"\infty"), -sympy.oo: ("-∞", r"-\infty"), sympy.pi: ("π", r"\pi"),
    sympy.E: ("e", "e"), sympy.I: ("i", "i"),
}  # fmt: skip
_WORDS = {
    sympy.nan: "undefined",
    sympy.zoo: "undefined",
    sympy.true: "always",
    sympy.false: "never",
}


class Binding(IntEnum):
    """How tightly a piece holds together; a looser one needs brackets inside a tighter one."""

    CLAUSE = 0
    SUM = 1
    PRODUCT = 2
    POWER = 3
    ATOM = 4


class Typeset(NamedTuple):
    """Some written mathematics. Its ``width`` is in characters, a fraction counting by its wider half."""

    source: str
    width: int
    binding: Binding = Binding.ATOM
    opens_line: bool = False


#: Writes a part of an expression, for a place that needs this binding, in one piece or several.
Cut = Callable[[Any, Binding], list[Typeset]]


def is_negative(term: sympy.Expr) -> bool:
    """Whether a term is written with a minus sign."""
    return bool(term.as_coeff_Mul()[0].is_extended_negative)


def turned(term: sympy.Expr) -> sympy.Expr:
    """Move a minus sign into a difference: -x (p - 1) is x (1 - p)."""
    if not (term.is_Mul and is_negative(term)):
        return term
    for factor in term.args:
        complement = factor.is_Add and factor.as_coeff_Add()[0] > 0  # 1 - p stays as it is
        if (
            factor.is_Add
            and not complement
            and sum(map(is_negative, factor.args)) * 2 >= len(factor.args)
        ):
            number, rest = term.as_coeff_Mul()
            others = [each for each in sympy.Mul.make_args(rest) if each != factor]
            return sympy.Mul(*[-number] * (number != -1), -factor, *others, evaluate=False)
    return term


def negated(term: sympy.Expr) -> sympy.Expr:
    """Drop a term's minus sign, without multiplying out."""
    number, rest = term.as_coeff_Mul()
    if number == -1 or rest == 1:
        return rest if number == -1 else -number
    return sympy.Mul(-number, *sympy.Mul.make_args(rest), evaluate=False)


class InlinePrinter:
    """Writes expressions on one line. ``notation_of`` says how each symbol looks.

    A node with an ``enclosure``, a notation for before it and one or None for after it, is a sum or
    an integral of its first argument.
    """

    def __init__(
        self, notation_of: Callable[[Any], Notation], spelling: Spelling, *, latex: bool
    ) -> None:
        self.notation_of = notation_of
        self.spelling = spelling
        self.latex = latex
        self._pieces: dict[Any, Typeset] = {}

    def write(self, expr: Any) -> str:
        """Return an expression on one line."""
        return self._piece(expr).source

    def _either(self, text: str, latex: str) -> str:
        return latex if self.latex else text

    def _words(self, text: str) -> str:
        return self._either(text, latex_words(text))

    @staticmethod
    def _joined(
        pieces: Iterable[Typeset], between: str, binding: Binding = Binding.CLAUSE
    ) -> Typeset:
        listed = list(pieces)
        width = sum(each.width for each in listed) + min(len(between), 3) * (len(listed) - 1)
        return Typeset(between.join(each.source for each in listed), width, binding)

    @staticmethod
    def _around(before: str, piece: Typeset, after: str) -> Typeset:
        width = piece.width + min(len(before), 4) + min(len(after), 1)
        return Typeset(before + piece.source + after, width, opens_line=piece.opens_line)

    def _bracketed(self, piece: Typeset, marks: Sequence[str] = "()") -> Typeset:
        opening, closing = marks
        if self.latex and _TALL.search(piece.source):
            return self._around(rf"\left{opening}", piece, rf"\right{closing}")
        return self._around(opening, piece, closing)

    def _within(self, expr: Any, binding: Binding) -> Typeset:
        piece = self._piece(expr)
        return self._bracketed(piece) if piece.binding < binding else piece

    def _whole(self, expr: Any, binding: Binding) -> list[Typeset]:
        return [self._within(expr, binding)]

    def _symbol(self, notation: Notation) -> Typeset:
        text = self.spelling.in_text(notation)
        if self.latex:
            return Typeset(self.spelling.in_latex(notation), len(re.sub(r"[_{} ]", "", text)))
        return Typeset(text, len(text))

    def _piece(self, expr: Any) -> Typeset:
        if expr not in self._pieces:
            self._pieces[expr] = self._written(expr)
        return self._pieces[expr]

    def _written(self, expr: Any) -> Typeset:
        if expr.is_Symbol:
            return self._symbol(self.notation_of(expr))
        if expr in _CONSTANTS or expr in _WORDS or expr.is_Number:
            return self._number(expr)
        if hasattr(expr, "enclosure"):
            return self._joined(self._enclosed(expr, self._whole), " ", Binding.SUM)
        if expr.is_Add:
            return self._joined(self._terms(expr, self._whole), " ", Binding.SUM)
        if expr.is_Mul or (expr.is_Pow and is_negative(expr.exp)):
            return self._product(turned(expr))
        if expr.is_Pow:
            return self._power(expr.base, expr.exp)
        if isinstance(expr, sympy.Rel | sympy.And | sympy.Or | sympy.Piecewise):
            return self._joined(self._clauses(expr, self._whole), " ")
        return self._function(expr)

    def _number(self, number: Any) -> Typeset:
        if number in _WORDS:
            return Typeset(self._words(_WORDS[number]), len(_WORDS[number]))
        if number in _CONSTANTS:
            source = self._either(*_CONSTANTS[number])
        elif number.is_Integer:
            source = str(number)
        elif number.is_Rational and number.q < 10:
            return self._product(number)
        else:
            source = self._decimal(number)
        loose = source.startswith("-") or "times" in source
        return Typeset(source, min(len(source), 12), Binding.SUM if loose else Binding.ATOM)

    def _decimal(self, number: Any) -> str:
        source = repr(float(number))
        if number.is_Rational and sympy.Rational(source) != number and number.q < 10**6:
            return "-" * (number.p < 0) + self._either(
                f"({abs(number.p)}/{number.q})", rf"\frac{{{abs(number.p)}}}{{{number.q}}}"
            )
        digits, _, power = source.partition("e")
        return rf"{digits} \times 10^{{{int(power)}}}" if power and self.latex else source

    def _roles(self, expr: Any) -> list[Role]:
        return [self.notation_of(symbol).role for symbol in expr.free_symbols]

    def _terms(self, expr: Any, cut: Cut) -> list[Typeset]:
        """Return a sum's terms with their signs, in order, each in the parts that ``cut`` gives."""

        def place(term: Any) -> tuple[Any, ...]:
            roles = self._roles(term)
            negative = is_negative(term)
            text = self.write(negated(term) if negative else term)
            return (
                negative,
                Role.ESTIMATE not in roles,
                not term.is_Number,
                max(roles, default=0),
                text,
            )

        pieces: list[Typeset] = []
        terms = [term if len(expr.args) > 2 else self._upright(term, expr) for term in expr.args]
        for term in sorted(terms, key=place):
            negative = is_negative(term)
            size = negated(term) if negative else term
            binding = Binding.PRODUCT if size.is_Add else Binding.SUM
            first, *rest = cut(size, binding)
            sign = ("- " if negative else "+ ") if pieces else "-" * negative
            pieces += [self._around(sign, first, ""), *rest]
        return pieces

    @staticmethod
    def _upright(term: Any, among: Any) -> Any:
        return turned(term) if all(map(is_negative, among.args)) else term

    def _halves(self, expr: Any) -> tuple[list[Any], list[Any]]:
        """Return the factors over and under the line, in order."""
        over: list[Any] = []
        under: list[Any] = []
        for factor in sympy.Mul.make_args(expr):
            if factor.is_Rational and factor.q < 10:
                over += [sympy.Integer(factor.p)] * (factor.p != 1)
                under += [sympy.Integer(factor.q)] * (factor.q != 1)
            elif factor.is_Pow and is_negative(factor.exp):
                under.append(factor.base**-factor.exp)
            else:
                over.append(factor)

        def place(factor: Any) -> tuple[Any, ...]:
            simple = (factor.base if factor.is_Pow and factor.exp.is_Integer else factor).is_Symbol
            roles = self._roles(factor)
            leads = Role.ESTIMATE in roles
            summed = hasattr(factor, "enclosure")
            late = getattr(factor, "weighs", False)
            return (
                summed,
                late,
                not factor.is_Number,
                not leads,
                not simple,
                -max(roles, default=0),
                self.write(factor),
            )

        return sorted(over, key=place) or [sympy.S.One], sorted(under, key=place)

    def _factors(self, factors: Sequence[Any]) -> Typeset:
        if len(factors) == 1:
            return self._piece(factors[0])
        pieces = [self._within(factor, Binding.PRODUCT) for factor in factors]
        if hasattr(factors[-1], "enclosure"):
            pieces[-1] = self._piece(factors[-1])
        if not self.latex:
            return self._joined(pieces, "·", Binding.PRODUCT)
        source = pieces[0].source
        for before, piece in pairwise(pieces):
            source += _gap(before.source, piece.source) + piece.source
        return Typeset(source, sum(piece.width for piece in pieces), Binding.PRODUCT)

    def _product(self, expr: Any) -> Typeset:
        if is_negative(expr):
            size = self._within(negated(expr), Binding.PRODUCT)
            return Typeset(f"-{size.source}", size.width + 1, Binding.SUM)
        over, under = self._halves(expr)
        top = self._factors(over)
        if not under:
            return top
        bottom = self._factors(under)
        if self.latex:
            source = rf"\frac{{{top.source}}}{{{bottom.source}}}"
            return Typeset(source, max(top.width, bottom.width), Binding.PRODUCT)
        top = self._bracketed(top) if top.binding < Binding.PRODUCT else top
        bottom = self._bracketed(bottom) if bottom.binding < Binding.POWER else bottom
        return self._joined([top, bottom], "/", Binding.PRODUCT)

    def _power(self, base: Any, exponent: Any) -> Typeset:
        piece = self._piece(base)
        variance = self._either("σ²", r"\sigma^2")
        if base.is_Symbol and piece.source.startswith(variance) and exponent in (sympy.S.Half, 2):
            sign = (
                self._either("σ⁴", r"\sigma^4")
                if exponent == 2
                else variance[: -2 if self.latex else -1]
            )
            return Typeset(sign + piece.source[len(variance) :], piece.width, Binding.POWER)
        if exponent == sympy.S.Half:
            return self._around(self._either("sqrt(", r"\sqrt{"), piece, self._either(")", "}"))
        scripted = re.search(r"[\^²*]", piece.source) and not piece.source.endswith((")", "]"))
        if piece.binding < Binding.ATOM or scripted:
            piece = self._bracketed(piece)
        if exponent in (2, 3, 4):
            power = self._either("²³⁴"[exponent - 2], f"^{exponent}")
        else:
            loose = self._within(exponent, Binding.ATOM).source
            power = self._either(f"^{loose}", f"^{{{self.write(exponent)}}}")
        return Typeset(piece.source + power, piece.width + 1, Binding.POWER)

    def _function(self, expr: Any) -> Typeset:
        inside = self._joined(map(self._piece, expr.args), self._either(", ", r",\; "))
        if isinstance(expr, sympy.Abs):
            return self._bracketed(inside, "||")
        if isinstance(expr, sympy.Max | sympy.Min):
            name = type(expr).__name__.lower()
            marks = (r"\{", r"\}") if self.latex else "{}"
            return self._around(self._either(name, f"\\{name}"), self._bracketed(inside, marks), "")
        return self._around(self._words(type(expr).__name__), self._bracketed(inside), "")

    def _clauses(self, expr: Any, cut: Cut) -> list[Typeset]:
        """Return a comparison, a conjunction or a list of cases, in parts that may each start a line."""
        if isinstance(expr, sympy.Rel):
            left = cut(expr.lhs, Binding.SUM)
            right = cut(expr.rhs, Binding.SUM)
            sign = self._either(*_RELATIONS[expr.rel_op])
            return [*left, self._around(f"{sign} ", right[0], ""), *right[1:]]
        if isinstance(expr, sympy.Piecewise):
            cases = [self._case(value, condition) for value, condition in expr.args]
            return [
                *(self._around("", case, self._either(";", r";\;")) for case in cases[:-1]),
                cases[-1],
            ]
        word = self._either("{} ", r"\;\text{{ {} }}\; ").format(
            "and" if isinstance(expr, sympy.And) else "or"
        )
        parts = [
            self._piece(arg) if isinstance(arg, sympy.Rel) else self._bracketed(self._piece(arg))
            for arg in expr.args
        ]
        return [parts[0], *(self._around(word, part, "") for part in parts[1:])]

    def _case(self, value: Any, condition: Any) -> Typeset:
        if condition == sympy.true:
            return self._around("", self._piece(value), self._words(" otherwise"))
        return self._joined([self._piece(value), self._piece(condition)], self._words(" if "))

    def _enclosed(self, expr: Any, cut: Cut) -> list[Typeset]:
        before, after = expr.enclosure
        body = expr.args[0]
        binding = Binding.SUM if hasattr(body, "enclosure") else Binding.PRODUCT
        inside = cut(body, binding)
        opening = self._joined([self._symbol(before), inside[0]], " ")
        return [opening, *inside[1:], *([] if after is None else [self._symbol(after)])]


def _gap(before: str, after: str) -> str:
    """Return what parts two factors in LaTeX: nothing if it can, and a thin space beside a word."""
    if after[0].isdigit():
        return r"\cdot "
    if re.search(r"(?<![_^,{])\\(text|mathrm)\{[^{}]*\}+$", f" {before}") or re.match(
        r"\\(text|mathrm)|[EP][\[(]", after
    ):
        return r"\,"
    if before[-1].isalpha() and after.startswith(("(", r"\left(")):  # it is not a function
        return r"\,"
    return "" if after[0] in "\\({" else " "
