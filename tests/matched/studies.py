"""Studies of matched sets, from the shapes in which tests hold their data."""

import numpy as np
import pandas as pd

import assumptio as asm


def long(differences, modifiers=None):
    d = np.asarray(differences, dtype=float)
    rows = pd.DataFrame({"set": np.tile(np.arange(len(d)), 2), "z": np.repeat([1, 0], len(d))})
    rows["y"] = np.append(d, np.zeros(len(d)))
    return rows if modifiers is None else rows.join(pd.DataFrame(modifiers), on="set")


def study(rows, graph="z -> y", **options):
    data = asm.Data(rows, sets="set", unit="id" if "id" in rows else None)
    return asm.Study(graph, asm.ATE("z", "y"), data=data, **options)


def model(rows, test=None):
    rows = rows if isinstance(rows, pd.DataFrame) else long(rows)
    return study(rows).relax(asm.Rosenbaum(test or asm.MTest()))


def p_value(fitted, gamma, claim=None):
    return fitted.at(Gamma=gamma).p_value(claim or asm.Above(0))


def unmatched(rows, covariates, treatment="z", outcome="y", **options):
    graph = f"{{{' '.join(covariates)}}} -> {{{treatment} {outcome}}}; {treatment} -> {outcome}"
    return asm.Study(graph, asm.ATT(treatment, outcome), data=rows, **options)
