"""Draw a line of LaTeX as the outlines of its letters, so that a page needs no font to show it."""

import re
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib import font_manager
from matplotlib.path import Path
from matplotlib.textpath import TextToPath

from assumptio.report.blocks import Mathematics
from assumptio_solvers.arrays import Floats

_EM = TextToPath.FONT_SCALE  # the units in which outlines come
_FONT = font_manager.FontProperties(family="STIXGeneral", math_fontfamily="stix")
_COMMANDS = {Path.MOVETO: "M", Path.LINETO: "L", Path.CURVE3: "Q", Path.CURVE4: "C"}
_WORDS = re.compile(r"\\text\{((?:\\.|[^{}\\])*)\}")


class Outline(NamedTuple):
    """An SVG image, with its width and how far it hangs below the baseline, in ems."""

    svg: bytes
    width: float
    depth: float


def _path_data(vertices: Floats, codes: Any) -> str:
    segments = Path(vertices, codes).iter_segments(simplify=False) if len(vertices) else ()
    return "".join(
        "Z" if code == Path.CLOSEPOLY else _COMMANDS[code] + " ".join(f"{v:.1f}" for v in points)
        for points, code in segments
    )


def outline(latex: str) -> Outline:
    """Typeset one line with the STIX fonts that come with matplotlib."""
    source = "$" + latex.replace(r"\frac", r"\dfrac") + "$"
    glyphs, shapes, rules = TextToPath().get_glyphs_mathtext(_FONT, source)
    numbers = {name: number for number, name in enumerate(shapes)}
    parts = [f'<path id="g{numbers[name]}" d="{_path_data(*shapes[name])}"/>' for name in shapes]
    parts = ["<defs>", *parts, '</defs><g transform="scale(1 -1)" fill="#222">']
    corners = [np.zeros((1, 2))]
    for name, x, y, scale in glyphs:
        placement = f"translate({x:.1f} {y:.1f}) scale({scale:.3f})"
        parts.append(f'<use href="#g{numbers[name]}" transform="{placement}"/>')
        corners.append(np.reshape(shapes[name][0], (-1, 2)) * scale + (x, y))
    for vertices, codes in rules:
        parts.append(f'<path d="{_path_data(np.array(vertices), codes)}"/>')
        corners.append(np.array(vertices)[:-1])
    points = np.vstack(corners)
    left, bottom = points.min(axis=0) - 0.05 * _EM
    right, top = points.max(axis=0) + 0.05 * _EM
    box = f"{left:.0f} {-top:.0f} {right - left:.0f} {top - bottom:.0f}"
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="{box}">{"".join(parts)}</g></svg>'
    return Outline(svg.encode(), float(right - left) / _EM, float(-bottom) / _EM)


@cache
def _can_draw(character: str) -> bool:
    font = font_manager.get_font(font_manager.findfont(_FONT))
    return bool(font.get_char_index(ord(character)))


def drawable(formula: Mathematics) -> Mathematics:
    """Give a symbol to each name that the fonts cannot draw, and put the name in the legend."""
    symbols: dict[str, str] = {}

    def replacement(match: re.Match[str]) -> str:
        if all(map(_can_draw, match[1])):
            return match[0]
        return symbols.setdefault(match[1], rf"\text{{name {len(symbols) + 1}}}")

    lines = [_WORDS.sub(replacement, line) for line in formula.lines]
    legend = [(_WORDS.sub(replacement, latex), meaning) for latex, meaning in formula.legend]
    legend += [(symbol, re.sub(r"\\(.)", r"\1", name)) for name, symbol in symbols.items()]
    return Mathematics(lines, legend)
