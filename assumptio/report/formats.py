"""Write blocks as HTML, Markdown or LaTeX. Each format escapes all text in its own way."""

import base64
import hashlib
import io
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from assumptio.display import notation, style
from assumptio.report.blocks import Block

_UNDATED: dict[str, dict[str, Any]] = {
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
    "png": {},
}
_MATH_SIGNS = {
    "≤": r"\le",
    "≥": r"\ge",
    "≠": r"\ne",
    "∞": r"\infty",
    "−": "-",
    "→": r"\to",
    "⇒": r"\Rightarrow",
    "√": r"\surd",
    "∈": r"\in",
    "≈": r"\approx",
}


def _image(block: Block, kind: str) -> bytes:
    """Draw a figure off screen, the same to the byte on every run."""
    figure, buffer = Figure((style.SIZE[0], block.height), layout="constrained"), io.BytesIO()
    block.content(figure.add_subplot())
    with matplotlib.rc_context({"svg.hashsalt": "assumptio", "pdf.fonttype": 42}):
        figure.savefig(buffer, format=kind, dpi=200, metadata=_UNDATED[kind])
    return buffer.getvalue()


def _markdown(text: object) -> str:
    marks = re.sub(r"([\\`*_\[\]#|$~!])", r"\\\1", " ".join(str(text).split()))
    safe = marks.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"^(\d*)([-+.)=])(?= )", r"\1\\\2", safe)


def _equation(block: Block) -> str:
    """Write with the symbols' own names, which the tables and notes around it use too."""
    return " = ".join(notation.as_latex(side) for side in block.content if side is not None)


def _columns(rows: Sequence[Sequence[str]]) -> str:
    """Share the line's width among a LaTeX table's columns, by how much text each holds."""
    needs = [min(max(*map(len, column), 6), 40) for column in zip(*rows, strict=True)]
    width = r">{{\raggedright\arraybackslash}}p{{\dimexpr {:.3f}\linewidth-2\tabcolsep}}"
    return "".join(width.format((need + 3) / (sum(needs) + 3 * len(needs))) for need in needs)


def _declarations(source: str) -> list[str]:
    """Teach pdfLaTeX the characters that it lacks: Greek and signs as mathematics, others by code."""
    lines = []
    for character in sorted(set(source)):
        name = unicodedata.name(character, "").split()
        if character.isascii() or character in "†–—‘’“”…€" or 0xA0 <= ord(character) < 0x100:
            continue
        if character in _MATH_SIGNS or character in notation.GREEK_COMMANDS:
            shown = rf"\ensuremath{{{_MATH_SIGNS.get(character) or notation.GREEK_COMMANDS[character]}}}"
        elif (
            name[:1] == ["LATIN"]
            and ord(character) < 0x180
            and unicodedata.decomposition(character)[:2] == "00"
        ):
            continue
        else:
            shown = rf"{{\tiny[U+{ord(character):04X}]}}"
        lines.append(rf"\DeclareUnicodeCharacter{{{ord(character):04X}}}{{{shown}}}")
    return lines


def write(
    suffix: str, title: str, blocks: Sequence[Block], folder: str
) -> tuple[str, dict[str, bytes]]:
    """Return the document, and the figures that must lie in ``folder`` beside it."""
    figures: dict[str, bytes] = {}

    def beside(block: Block, kind: str) -> str:
        image = _image(block, kind)
        figures[name := f"figure-{hashlib.sha256(image).hexdigest()[:12]}.{kind}"] = image
        return f"{folder}/{name}"

    def embedded(block: Block) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(_image(block, 'svg')).decode()}"

    # LaTeX is full of braces, so the templates use brackets that it lacks.
    environment = jinja2.Environment(
        "<%", "%>", "<<", ">>", "<#", "#>",
        loader=jinja2.PackageLoader("assumptio.report"),
        autoescape=suffix == "html",
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )  # fmt: skip
    environment.filters.update(
        markdown=_markdown,
        latex=notation.latex_text,
        equation=_equation,
        mathml=lambda block: notation.as_mathml(*block.content),
        columns=_columns,
        beside=beside,
        embedded=embedded,
    )
    text = environment.get_template(f"report.{suffix}").render(title=title, blocks=blocks)
    if suffix == "tex":
        text = text.replace("%%characters\n", "".join(f"{line}\n" for line in _declarations(text)))
    return text, figures
