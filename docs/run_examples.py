"""A Sphinx extension that runs each page's Python blocks, and shows what they print and draw.

A page's blocks share their variables. As in a notebook, the value of an expression is shown too.
"""

import ast
import contextlib
import hashlib
import io
import logging
import re
import sys
import tempfile
import types
from pathlib import Path

import matplotlib
import pandas as pd
from matplotlib import pyplot
from matplotlib.artist import Artist

BLOCK = re.compile(r"^```python\n(.*?)^```\n", re.DOTALL | re.MULTILINE)
FIGURES = "_figures"


def shown(value):
    """Return the Markdown for an expression's value."""
    if value is None or isinstance(value, Artist | Path):
        return ""
    if latex := getattr(value, "_repr_latex_", lambda: None)():
        return f"```{{math}}\n{latex.strip('$')}\n```\n"
    return printed(repr(value))


def printed(text):
    return f"```{{code-block}} text\n:class: output\n\n{text.rstrip()}\n```\n" if text else ""


def drawn(folder):
    """Save and close the open figures, and return the Markdown that shows them."""
    images = []
    for number in pyplot.get_fignums():
        png = io.BytesIO()
        pyplot.figure(number).savefig(png, format="png", dpi=130, bbox_inches="tight")
        name = f"{hashlib.sha256(png.getvalue()).hexdigest()[:16]}.png"
        (folder / name).write_bytes(png.getvalue())
        images.append(f"![The plot that this code draws](/{FIGURES}/{name})\n")
    pyplot.close("all")
    return "\n".join(images)


def output_of(statement, variables, folder):
    value = None
    with contextlib.redirect_stdout(io.StringIO()) as stream:
        if isinstance(statement, ast.Expr):
            value = eval(compile(ast.Expression(statement.value), "<page>", "eval"), variables)
        else:
            exec(compile(ast.Module([statement], []), "<page>", "exec"), variables)
    return "\n".join(filter(None, [printed(stream.getvalue()), shown(value), drawn(folder)]))


def with_outputs(code, variables, folder):
    """Cut a block after each statement that shows something, and put that there."""
    lines = code.splitlines()
    statements = ast.parse(code).body
    parts = []
    start = 0
    for statement in statements:
        output = output_of(statement, variables, folder)
        if output or statement is statements[-1]:
            piece = "\n".join(lines[start : statement.end_lineno]).strip("\n")
            parts += [f"```python\n{piece}\n```\n", output]
            start = statement.end_lineno
    return "\n".join(parts)


def run_page(app, name, source):
    folder = Path(app.srcdir) / FIGURES
    folder.mkdir(exist_ok=True)
    page = sys.modules["page"] = types.ModuleType("page")  # dataclasses look up their module
    narrow = pd.option_context("display.width", 96, "display.precision", 3)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch), narrow:
        source[0] = BLOCK.sub(lambda block: with_outputs(block[1], vars(page), folder), source[0])


def setup(app):
    matplotlib.use("Agg")
    logging.getLogger("fontTools").setLevel(logging.WARNING)  # the theme turns on all logging
    app.connect("source-read", run_page)
    return {"parallel_read_safe": True}
