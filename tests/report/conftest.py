"""One report that has every kind of part, on variables whose names look like markup or code."""

import numpy as np
import pandas as pd
import pytest

import assumptio as asm

#: Labels that look like markup, or need letters that the fonts for formulas lack.
LABELS = {"Größe": "<b>size</b> & 50% of $x_1$ #2 -- `a` \\emph{b}", "my var": "提供 {z}"}
NAMES = ["<script>", "a_b%c", "=1+1", "Größe", "E", "lambda", "my var"]


@pytest.fixture(scope="package")
def names():
    return NAMES


@pytest.fixture(scope="package")
def labels():
    return LABELS


@pytest.fixture(scope="package")
def frame():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5, 400))
    t = (x[0] + x[4] + 2 * rng.normal(size=400) > 0).astype(int)
    y = t + x[:4].sum(axis=0) / 3 + rng.normal(size=400)
    return pd.DataFrame(dict(zip(NAMES, [t, y, *x], strict=True)))


@pytest.fixture(scope="package")
def report(frame):
    t, y, *covariates, z = (f'"{name}"' for name in NAMES)
    graph = f"{{{' '.join(covariates)}}} -> {{{t} {y}}}; {z} -> {t} -> {y}"
    effect = asm.ATE(*NAMES[:2])
    study = asm.Study(graph, effect, data=frame, labels=LABELS)
    confounded = asm.Study(f"{graph}; {t} <-> {y}", effect, data=frame, labels=LABELS)
    cells = asm.Study(
        f"{z} -> {t} -> {y}; {t} <-> {y}", effect, data=(frame > 0.5).astype(int), assume=asm.MTR()
    )
    odd = asm.Parameter("$x^2$ & </math><b>", lower=0)
    return asm.Report(
        study.relax(asm.PartialR2()),
        confounded.relax(asm.Edge(NAMES[-1], NAMES[1], name="lambda")),
        cells.relax(asm.Violated(asm.MTR(), name="=1+1")),
        asm.Section(study.relax(asm.Bias(2 * odd)), title=r"\input{/x} [a](b) | *c* Ω ж"),
        confounded.bias(asm.OLS(NAMES[2:6])),
        cells.lattice(),
        title="<script>document.title = 'ran'</script> 100% of $5 #1",
    )
