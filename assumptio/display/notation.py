"""Write expressions as LaTeX and MathML. A user's name is always set as text."""

import html
from collections.abc import Mapping
from typing import Any

import sympy
from sympy.printing.mathml import MathMLPresentationPrinter

_GREEK = {
    "alpha": "α", "beta": "β", "gamma": "γ", "delta": "δ", "epsilon": "ϵ", "eta": "η",
    "theta": "θ", "kappa": "κ", "lambda": "λ", "mu": "μ", "nu": "ν", "pi": "π", "rho": "ρ",
    "sigma": "σ", "tau": "τ", "phi": "ϕ", "psi": "ψ", "omega": "ω", "Gamma": "Γ", "Delta": "Δ",
    "Lambda": "Λ",
}  # fmt: skip
GREEK_COMMANDS = {letter: f"\\{name}" for name, letter in _GREEK.items()} | {"ε": r"\varepsilon"}
_ESCAPES = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "&%$#_{}"},
        "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
        "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "\r": " ",
    }
)  # fmt: skip


def latex_text(text: str) -> str:
    """Escape text for LaTeX's text mode."""
    return text.translate(_ESCAPES)


def latex_name(name: str) -> str:
    """Return a name for math mode: a letter, a Greek letter, or upright text."""
    if name in _GREEK:
        return f"\\{name}"
    if len(name) == 1 and name.isascii() and name.isalpha():
        return name
    return r" \mid ".join(rf"\text{{{latex_text(part)}}}" for part in name.split(" | "))


def as_latex(expr: sympy.Expr, tex: Mapping[Any, str] | None = None) -> str:
    """Write an expression, taking the symbols in ``tex`` as given there."""
    names = {symbol: latex_name(symbol.name) for symbol in expr.free_symbols} | dict(tex or {})
    return str(sympy.latex(expr, symbol_names=names, mul_symbol=r"\cdot "))


class _MathPrinter(MathMLPresentationPrinter):
    def _print_Symbol(self, symbol: sympy.Symbol, style: str = "plain") -> Any:
        element = self.dom.createElement("mi")
        name = html.escape(_GREEK.get(symbol.name, symbol.name))  # sympy writes text nodes raw
        element.appendChild(self.dom.createTextNode(name))
        return element


def as_mathml(left: sympy.Expr | None, right: sympy.Expr) -> str:
    """Write an equation as MathML, which browsers typeset with no script or font to fetch."""
    printer = _MathPrinter({"mul_symbol": "dot"})
    sides = [printer.doprint(side) for side in (left, right) if side is not None]
    body = "<mo>=</mo>".join(sides).replace("<mo>-</mo>", "<mo>&minus;</mo>")
    return f'<math display="block">{body}</math>'
