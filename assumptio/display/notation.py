"""How a symbol is written, in LaTeX and as plain text. A user's name is always set as text.

The LaTeX stays within what pdfLaTeX with amsmath, MathJax and matplotlib's mathtext all accept.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

_GREEK = {
    "alpha": "α", "beta": "β", "gamma": "γ", "delta": "δ", "epsilon": "ϵ", "varepsilon": "ε",
    "zeta": "ζ", "eta": "η", "theta": "θ", "iota": "ι", "kappa": "κ", "lambda": "λ", "mu": "μ",
    "nu": "ν", "xi": "ξ", "pi": "π", "rho": "ρ", "sigma": "σ", "tau": "τ", "upsilon": "υ",
    "phi": "ϕ", "varphi": "φ", "chi": "χ", "psi": "ψ", "omega": "ω", "Gamma": "Γ", "Delta": "Δ",
    "Theta": "Θ", "Lambda": "Λ", "Xi": "Ξ", "Pi": "Π", "Sigma": "Σ", "Phi": "Φ", "Psi": "Ψ",
    "Omega": "Ω",
}  # fmt: skip
GREEK_COMMANDS = {letter: f"\\{name}" for name, letter in _GREEK.items()}
_ESCAPES = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "&%$#_{}"},
        "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}",
        "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "\r": " ",
    }
)  # fmt: skip
# mathtext has no text command for these, so they are set as mathematical signs.
_SIGNS = GREEK_COMMANDS | {
    "\\": r"\backslash", "~": r"\sim", "^": r"\wedge", "<": "<", ">": ">", "|": "|", "≤": r"\leq",
    "≥": r"\geq", "≠": r"\neq", "→": r"\to", "−": "-", "∞": r"\infty", "²": "{}^2",
}  # fmt: skip
_SIGN = re.compile(f"([{re.escape(''.join(_SIGNS))}])")
_COMMANDS = _GREEK | {
    "mid": "|", "sim": "~", "leq": "≤", "geq": "≥", "neq": "≠", "sum": "Σ", "int": "∫",
    "mathrm": "", "text": "", "cdot": "·", "to": "→",
}  # fmt: skip
_ACCENTS = {"hat": "\u0302", "bar": "\u0304", "tilde": "\u0303"}
_LETTER = re.compile(r"([A-Za-z])([0-9]{0,3})")
_PLACE = re.compile(r"@(\d+)")


def latex_text(text: str) -> str:
    """Escape text for LaTeX's text mode."""
    return text.translate(_ESCAPES)


def latex_words(text: str) -> str:
    """Return text for math mode, upright and with every character as it was typed."""
    printable = "".join(each if each.isprintable() else " " for each in text)
    return "".join(
        f"{{{_SIGNS[part]}}}" if part in _SIGNS else rf"\text{{{latex_text(part)}}}"
        for part in _SIGN.split(printable)
        if part
    )


def latex_name(name: str) -> str:
    """Return a name for math mode: a letter, perhaps Greek or numbered, or else upright text."""
    if name in _GREEK:
        return f"{{\\{name}}}"
    if match := _LETTER.fullmatch(name):
        return f"{match[1]}_{{{match[2]}}}" if match[2] else name
    return latex_words(name)


class Verbatim(str):
    """Text in a symbol that names no variable, such as a level."""


class Role(IntEnum):
    """What a symbol stands for. Terms and factors are ordered by it."""

    ESTIMATE = 0
    OBSERVED = 1
    PARAMETER = 2


@dataclass(frozen=True)
class Notation:
    r"""A symbol's LaTeX, and what it means.

    In both, ``@0``, ``@1``, ... stand for the ``names``, which are the user's text. In the LaTeX,
    ``@,`` is a comma that is left out between single letters. The plain text follows from the LaTeX.
    """

    latex: str
    meaning: str = ""
    names: tuple[str, ...] = ()
    role: Role = Role.OBSERVED

    def standing_for(self, whole: "Notation") -> "Notation":
        """Return this notation as short for another, which becomes its meaning."""
        shifted = _PLACE.sub(lambda m: f"@{int(m[1]) + len(self.names)}", _plain(whole.latex))
        meaning = shifted.replace("{", "").replace("}", "")
        return Notation(self.latex, meaning, (*self.names, *whole.names), self.role)

    @classmethod
    def of_name(cls, name: str, meaning: str = "", role: Role = Role.PARAMETER) -> "Notation":
        """Return the notation of a bare name: ``delta`` is Greek, and ``p_10`` has a subscript."""
        stem, _, index = name.partition("_")
        if not (stem in _GREEK or (len(stem) == 1 and _LETTER.fullmatch(stem))):
            return cls("@0", meaning, (name,), role)
        letter = f"\\{stem}" if stem in _GREEK else stem
        if name == stem:
            return cls(letter, meaning, (), role)
        if not index:
            return cls("@0", meaning, (Verbatim(name),), role)
        return cls(f"{letter}_{{@0}}", meaning, (Verbatim(index),), role)


@dataclass(frozen=True)
class Spelling:
    """Writes a notation with the variables' ``labels``, which are text, or their own ``latex``."""

    labels: Mapping[str, str] = field(default_factory=dict)
    latex: Mapping[str, str] = field(default_factory=dict)

    def _label(self, name: str) -> str:
        return name if isinstance(name, Verbatim) else self.labels.get(name, name)

    def _in_latex(self, name: str) -> str:
        if isinstance(name, Verbatim):
            plain = re.fullmatch(r"-?[0-9]+(\.[0-9]+)?|[A-Za-z]", name)
            return name if plain else latex_words(name)
        return self.latex[name] if name in self.latex else latex_name(self._label(name))

    def in_latex(self, notation: Notation) -> str:
        names = [self._in_latex(name) for name in notation.names]
        short = not any(r"\text" in names[at] for at in _places(notation.latex, names))
        template = notation.latex.replace("@,", "" if short else ",")
        # A script that follows a name must not meet one of the name's own.
        template = re.sub(
            r"@(\d+)(?=[_^])",
            lambda m: m[0] if len(names[int(m[1])]) == 1 else f"{{{m[0]}}}",
            template,
        )
        template = re.sub(
            r"_\{@(\d+)\}", lambda m: f"_@{m[1]}" if len(names[int(m[1])]) == 1 else m[0], template
        )
        return _filled(template, names)

    def in_text(self, notation: Notation) -> str:
        names = [self._label(name) for name in notation.names]
        short = all(len(names[at]) == 1 for at in _places(notation.latex, names))
        template = _plain(notation.latex.replace("@,", "" if short else ","))

        def script(match: re.Match[str]) -> str:
            bare = _filled(match[2], names).isalnum()
            return match[1] + (match[2] if bare else f"\0{match[2]}\1")

        template = re.sub(
            r"([_^])\{([^{}]*)\}", script, re.sub(r"(?<![_^])\{([^{}]*)\}", r"\1", template)
        )
        return _filled(template.translate({0: "{", 1: "}", ord("{"): None, ord("}"): None}), names)

    def meaning(self, notation: Notation) -> str:
        return _filled(notation.meaning, [self._label(name) for name in notation.names])


def _places(template: str, names: list[str]) -> list[int]:
    return [int(place) for place in _PLACE.findall(template) if int(place) < len(names)]


def _filled(template: str, names: list[str]) -> str:
    """Put names in their places, in one pass, so that no name is read as a template."""

    def name_at(match: re.Match[str]) -> str:
        return names[int(match[1])] if int(match[1]) < len(names) else match[0]

    return _PLACE.sub(name_at, template)


def _plain(latex: str) -> str:
    """Replace the commands of one of our own templates by their characters."""
    text = re.sub(r"\\([A-Za-z]+)", lambda m: _COMMANDS.get(m[1], m[0]), latex)
    text = re.sub(r"\\(hat|bar|tilde) ?(\w)", lambda m: m[2] + _ACCENTS[m[1]], text)
    return text.replace("^2", "²").replace("^*", "*").replace(r"\,", " ")
