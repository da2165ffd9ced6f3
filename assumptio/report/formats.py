"""Write blocks as HTML, Markdown or LaTeX. Each format escapes all text in its own way."""

import base64
import hashlib
import io
import re
import unicodedata
import warnings
from collections.abc import Sequence
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine

from assumptio.display import notation
from assumptio.report.blocks import Block, Heading, Illustration, Tabular
from assumptio.report.typesetting import drawable, outline

_FIGURE_WIDTH = 5.8  # inches: narrow enough that a phone can still read the labels
_DRAWING: dict[Any, Any] = {"svg.hashsalt": "assumptio", "svg.fonttype": "none", "pdf.fonttype": 42}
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


def _image(block: Illustration, kind: str) -> bytes:
    """Draw a figure off screen, the same to the byte on every run."""
    buffer = io.BytesIO()
    with matplotlib.rc_context(_DRAWING), warnings.catch_warnings():
        if kind == "svg":  # its text is set by the browser, which has more letters than we do
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure = Figure((_FIGURE_WIDTH, block.height))
        block.draw(figure.add_subplot())
        TightLayoutEngine(pad=0.4).execute(figure)  # a figure that kept the engine is drawn twice
        figure.savefig(buffer, format=kind, dpi=200, metadata=_UNDATED[kind])
    return buffer.getvalue()


def _data_address(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def _drawn(latex: str) -> dict[str, str]:
    """Return the attributes of an image of some mathematics, which sits on the text's baseline."""
    svg, width, depth = outline(latex)
    look = f"width: {width:.2f}em; vertical-align: -{depth:.2f}em"
    return {"alt": latex, "style": look, "src": _data_address(svg)}


def _printable(value: Any) -> Any:
    """Blank the control characters in text, which no format can show and LaTeX cannot read."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", value) if type(value) is str else value


def _anchor(text: str) -> str:
    """Return the link to a heading, as GitHub and most other readers of Markdown make it."""
    return re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")


def _latex(text: str) -> str:
    """Escape text, and keep LaTeX from joining pairs of its characters into other ones."""
    escaped = notation.latex_text(text).replace("`", r"\textasciigrave{}")
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped.replace('"', r"\textquotedbl{}"))


def _markdown(text: object) -> str:
    marks = re.sub(r"([\\`*_\[\]#|$~!])", r"\\\1", " ".join(str(text).split()))
    safe = marks.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"^(\d*)([-+.)=])(?= )", r"\1\\\2", safe)


def _mathematics(latex: str) -> str:
    """Write LaTeX for Markdown, harmless too to a reader that takes it for ordinary text."""
    safe = latex.replace("`", "'").replace("<", r"\lt ").replace(">", r"\gt ")
    return safe.replace("](", "] (")


def _columns(table: Tabular) -> str:
    """Share the line's width among a LaTeX table's columns, by how much text each holds."""
    needs = []
    for at, heading in enumerate(table.header):
        cells = [row[at] for row in table.rows if len(row) == len(table.header)]
        words = " ".join([heading, *cells]).split()
        needs.append(3 + min(max(6, *map(len, [*words, *cells])), 26))
    column = r">{{\{}\arraybackslash}}p{{\dimexpr {:.3f}\linewidth-2\tabcolsep}}"
    return "".join(
        column.format("raggedleft" if at in table.right else "raggedright", need / sum(needs))
        for at, need in enumerate(needs)
    )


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

    def beside(block: Illustration, kind: str) -> str:
        image = _image(block, kind)
        figures[name := f"figure-{hashlib.sha256(image).hexdigest()[:12]}.{kind}"] = image
        return f"{folder}/{name}"

    # LaTeX is full of braces, so the templates use brackets that it lacks.
    environment = jinja2.Environment(
        "<%", "%>", "<<", ">>", "<#", "#>",
        loader=jinja2.PackageLoader("assumptio.report"),
        autoescape=suffix == "html",
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
    )  # fmt: skip
    environment.filters.update(
        markdown=_markdown,
        latex=_latex,
        anchor=_anchor,
        mathematics=_mathematics,
        columns=_columns,
        drawable=drawable,
        drawn=_drawn,
        beside=beside,
        embedded=lambda block: _data_address(_image(block, "svg")),
    )
    headings = [block for block in blocks if isinstance(block, Heading) and not block.minor]
    template = environment.get_template(f"report.{suffix}")
    text = template.render(title=title, blocks=blocks, headings=headings)
    if suffix == "tex":
        text = text.replace("%%characters\n", "".join(f"{line}\n" for line in _declarations(text)))
    return text, figures
