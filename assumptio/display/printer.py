"""Cut an expression that is too wide for the page between its terms or its factors.

Each line compiles alone, so a bracket that spans lines is a plain one.
"""

from typing import Any

import sympy

from assumptio.display.inline import Binding, InlinePrinter, Typeset, is_negative, negated, turned
from assumptio.display.notation import latex_words

#: The most characters on a line.
LATEX_WIDTH = 66
TEXT_WIDTH = 100


class Printer(InlinePrinter):
    """Writes equations, as LaTeX or as plain text, in lines that fit a page."""

    @property
    def width(self) -> int:
        return LATEX_WIDTH if self.latex else TEXT_WIDTH

    def lines(self, left: Any, right: Any) -> list[str]:
        """Return an equation, or a statement and its condition, in lines that fit the page."""
        chunks = self._chunks(right)
        between = " = "
        if isinstance(left, sympy.Rel):
            words = " " if right in (sympy.true, sympy.false) else " if and only if "
            between = self._either(words, rf"\;{latex_words(words)}\;")
        chunks[0] = self._joined([self._piece(left), chunks[0]], between)
        in_candidates = any(chunk.opens_line for chunk in chunks)
        lines = [chunks[0]]
        for chunk in chunks[1:]:
            if lines[-1].width + chunk.width < self.width and not chunk.opens_line:
                lines[-1] = self._joined([lines[-1], chunk], " ")
            else:
                depth = 2 if in_candidates and not chunk.opens_line else 1
                lines.append(self._around(self._either("    ", r"\qquad ") * depth, chunk, ""))
        return [line.source for line in lines]

    def _cut(self, expr: Any, binding: Binding) -> list[Typeset]:
        """Return the chunks of a part, in brackets if it binds less tightly than its place needs."""
        piece = self._piece(expr)
        if piece.binding >= binding:
            return self._chunks(expr)
        chunks = self._chunks(expr)
        return [self._bracketed(piece)] if len(chunks) == 1 else self._spanning("[", chunks, "]")

    def _spanning(self, opening: str, chunks: list[Typeset], closing: str) -> list[Typeset]:
        chunks = [self._around(opening, chunks[0], ""), *chunks[1:]]
        return [*chunks[:-1], self._around("", chunks[-1], closing)]

    def _chunks(self, expr: Any) -> list[Typeset]:
        """Return an expression in parts, each of which fits a line if it can be made to."""
        piece = self._piece(expr)
        if piece.width <= self.width - 8:
            return [piece]
        if hasattr(expr, "enclosure"):
            return self._enclosed(expr, self._cut)
        if expr.is_Add:
            return self._terms(expr, self._cut)
        if isinstance(expr, sympy.Max | sympy.Min):
            return self._candidates(expr)
        if isinstance(expr, sympy.Rel | sympy.And | sympy.Or | sympy.Piecewise):
            return self._clauses(expr, self._cut)
        if expr.is_Pow and expr.exp == sympy.S.Half:
            return self._spanning("[", self._chunks(expr.base), self._either("]^(1/2)", "]^{1/2}"))
        return self._long_product(turned(expr)) if expr.is_Mul else [piece]

    def _candidates(self, expr: Any) -> list[Typeset]:
        """Start a line with each candidate of a maximum or a minimum."""
        chunks: list[Typeset] = []
        for term in expr.args:
            comma = "" if term is expr.args[-1] else self._either(",", r",\;")
            first, *rest = self._spanning("", self._chunks(term), comma)
            chunks += [first._replace(opens_line=bool(chunks)), *rest]
        name = type(expr).__name__.lower()
        return self._spanning(
            self._either(f"{name}{{", rf"\{name}\{{"), chunks, self._either("}", r"\}")
        )

    def _long_product(self, expr: Any) -> list[Typeset]:
        negative = is_negative(expr)
        over, under = self._halves(negated(expr) if negative else expr)
        chunks: list[Typeset] = []
        while self.latex and over and under:  # a product of fractions, as far as each fits
            fraction = self._piece(sympy.Mul(over[0], 1 / under[0], evaluate=False))
            if fraction.width > self.width:
                break
            chunks.append(self._around(r"\cdot " if chunks else "-" * negative, fraction, ""))
            del over[0], under[0]
        for factor in over:
            last_sum = hasattr(factor, "enclosure") and factor is over[-1] and not under
            first, *rest = self._cut(factor, Binding.SUM if last_sum else Binding.PRODUCT)
            sign = self._either("· ", r"\cdot ") if chunks else "-" * negative
            chunks += [self._around(sign, first, ""), *rest]
        for factor in under:
            first, *rest = self._cut(factor, Binding.POWER)
            chunks += [self._around("/ ", first, ""), *rest]
        return chunks
