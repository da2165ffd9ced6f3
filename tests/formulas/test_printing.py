"""What is printed says what the formula is, compiles, and keeps a user's text as text."""

import re
import shutil
import subprocess
from functools import cache

import networkx as nx
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.mathtext import MathTextParser

import assumptio as asm
from benchmarks.classic_formulas import ATE, CLASSICS, M_GRAPH, OMITTED
from benchmarks.speed_formulas import HARDER

ODD = r"a_b\input{x} $5% & #1 ^~<β>@0"
LETTERS = sympy.symbols("a b c", positive=True)


def _grown(parts):
    pairs = st.tuples(parts, parts)
    return st.one_of(
        pairs.map(lambda p: p[0] + p[1]),
        pairs.map(lambda p: p[0] - p[1]),
        pairs.map(lambda p: p[0] * p[1]),
        pairs.map(lambda p: -p[0] / (p[1] + 7)),
        parts.map(lambda p: p**2),
        parts.map(lambda p: sympy.sqrt(p**2 + 1)),
    )


numbers = st.sampled_from([2, -1, sympy.Rational(2, 3), sympy.Rational(-1, 40)]).map(sympy.S)
expressions = st.recursive(st.sampled_from(LETTERS) | numbers, _grown, max_leaves=25)


def read_latex(source):
    source = (
        re.sub(r"\\left|\\right|\\qquad|\\,", " ", source)
        .replace(r"\cdot", "*")
        .replace(r"\times", "*")
    )
    source = source.replace(r"\frac", "frac").replace(r"\sqrt", " sqrt").replace("}{", ")/(")
    source = re.sub(r"\^(\d)", r"^(\1)", source)
    opened = []
    written = ""
    for token in re.findall(r"frac\{|.", source):
        opened += [token] * token.endswith("{")
        closing = "))" if token == "}" and opened.pop() == "frac{" else ")"
        written += {"frac{": "((", "{": "(", "}": closing}.get(token, token)
    return written


@given(expr=expressions)
@settings(max_examples=60)
def test_what_is_printed_reads_back_as_the_expression(expr):
    point = dict(zip(LETTERS, (0.37, 1.91, 0.83), strict=True))
    formula = asm.Formula(expr)
    text = str(formula).translate(
        {ord(a): b for a, b in zip("·²³⁴\n", ("*", "^2", "^3", "^4", " "), strict=True)}
    )
    sources = [text, read_latex(" ".join(formula.lines())), "=" + read_latex(formula.latex())]
    for source in sources:
        right = source.split("=")[1].replace("[", "(").replace("]", ")")
        names = {symbol.name: symbol for symbol in LETTERS}
        read = sympy.parse_expr(right, names, transformations="all")
        assert float(read.subs(point)) == pytest.approx(float(expr.subs(point)), rel=1e-9, abs=1e-9)


@cache
def everything():
    odd = asm.Graph.from_networkx(nx.DiGraph([(ODD, "t_1"), (ODD, "y"), ("t_1", "y")]))
    study = asm.Study(odd, asm.ATE("t_1", "y"), labels={"y": "Change (%, $)"})
    leaky = asm.Study("z -> t -> y; t <-> y; {a b c} -> {t y}", asm.ATE("t", "y"))
    bias = asm.Study(f"{OMITTED}; Z -> T", ATE).bias
    panel = asm.event_study({-3: 0.1, -2: 0.0, 0: 1.0}, [[0.1, 0, 0], [0, 0.1, 0], [0, 0, 0.1]])
    return [
        *(declare()[0] for declare in CLASSICS),
        *(declare() for name, declare in HARDER.items() if name != "misread_together"),
        study.formula(),
        study.bias(asm.OLS([])),
        study.relax(asm.Misclassified(ODD, name=ODD)).formula(),
        study.relax(
            asm.Bias(asm.Parameter(ODD) ** 2 + sympy.exp(asm.Parameter("delta_1")))
        ).formula(),
        study.relax(asm.PartialR2()).formula(),
        leaky.relax(asm.Correlated("z", "y")).formula(),
        asm.Study("W -> R -> T -> Y; W <-> T; W <-> Y", ATE).formula(),
        asm.Study("Z -> T -> Y; T <-> Y", ATE).formula(),
        panel.relax(asm.RelativeMagnitudes()).formula(),
        bias(asm.OLS()).sign(),
        bias(asm.OLS(["Z"])).compare(bias(asm.OLS([]))).larger,
    ]


def test_every_line_and_symbol_is_read_by_mathtext():
    parser = MathTextParser("path")
    for source in {
        line for f in everything() for line in (*f.lines()[:2], *f.legend()["latex"][:3])
    }:
        assert parser.parse(f"${source}$").width > 0


def test_everything_compiles_and_every_line_fits(tmp_path):
    if shutil.which("pdflatex") is None:
        pytest.skip("pdflatex is not installed")
    whole = [source for f in everything() for source in (f.latex(), f._repr_latex_().strip("$"))]
    lines = [line for formula in everything() for line in formula.lines()]
    body = [*(rf"\setbox0\hbox{{${each}$}}" for each in whole), *(rf"\[{each}\]" for each in lines)]
    head = r"\documentclass{article}\usepackage{amsmath}\textwidth=17cm\begin{document}"
    (tmp_path / "all.tex").write_text("\n".join([head, *body, r"\end{document}"]), encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "all.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=60, check=False)
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0, log[-800:]
    assert "Overfull" not in log


def test_the_field_s_notation_and_its_legend():
    bias = asm.Study(M_GRAPH, ATE).bias(asm.OLS(["M"]), standardized=True)
    top = r"\beta_{UM}\beta_{UT}\beta_{VM}\beta_{VY}"
    assert bias.latex() == rf"-\frac{{{top}}}{{1 - \beta_{{UM}}^2\beta_{{UT}}^2}}"
    first = bias.legend().iloc[0].tolist()
    assert first == ["β_UM", r"\beta_{UM}", "coef(U, M)", "the path coefficient of U on M"]
    shares = asm.published(1.0, se=0.5, dof=30).relax(asm.PartialR2()).formula()
    assert r"R^2_{Y \sim U \mid T,X}" in shares.latex()
    assert shares.lines()[0] == r"\text{lower} = \hat\tau - B"


def test_names_and_labels():
    study = asm.Study("U [latent]; U -> {qsmk wt_82}; qsmk -> wt_82", asm.ATE("qsmk", "wt_82"))
    bias = study.bias(asm.OLS(), standardized=True)
    assert bias.latex() == r"\beta_{U,\text{qsmk}}\beta_{U,\text{wt\_82}}"
    assert bias.latex({"qsmk": "T", asm.coef("U", "wt_82"): r"\gamma"}) == r"\beta_{UT}\gamma"
    labelled = study.labelled({"wt_82": "Weight, 100%"}).bias(asm.OLS(), standardized=True)
    assert r"\text{Weight, 100\%}" in labelled.latex()
    assert "on Weight, 100% [coef(U, wt_82)]" in str(labelled)
    assert labelled.keys == bias.keys


def test_two_symbols_never_look_alike():
    doubts = asm.Confounder(), asm.Bias(asm.Parameter("delta"))
    legend = asm.published(1.0).relax(*doubts).formula().legend()
    assert len(legend) == 4
    assert legend["latex"].is_unique
    assert legend["symbol"].is_unique
