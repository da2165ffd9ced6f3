"""Speed of matching, Rosenbaum's bounds and closed testing."""

import numpy as np
import pandas as pd

import assumptio as asm
from benchmarks.harness import Workload
from benchmarks.workloads import matched_sets, matching_pool

COVARIATES = [f"x{j}" for j in range(1, 11)]
MODIFIERS = [f"m{j}" for j in range(20)]


def rosenbaum_model(rows):
    study = asm.Study("z -> y", asm.ATE("z", "y"), data=asm.Data(rows, sets="set"))
    return study.relax(asm.Rosenbaum())


def rosenbaum(rows):
    model = rosenbaum_model(rows)
    bounds = model.at(Gamma=1.5)
    return {
        "gamma_star": model.robustness(one_sided=True).value,
        "estimate": bounds.pieces[0],
        "ci": bounds.ci().pieces[0],
    }


def match(rows, **options):
    graph = f"{{{' '.join(COVARIATES)}}} -> {{z y}}; z -> y"
    found = asm.match(asm.Study(graph, asm.ATT("z", "y"), data=rows.assign(y=0.0)), **options)
    matched = found.to_frame()
    return found, {"pairs": matched["matched_set"].max(), "total_distance": found.total_distance}


def near_fine(rows):
    found, answers = match(rows, near_fine="site")
    before, after = (pd.crosstab(each["site"], each["z"]) for each in (rows, found.to_frame()))
    return answers | {"short": (before.min(axis=1) - after[0]).max()}


def balanced(answers):
    assert answers["short"] <= 0


def with_modifiers(scale):
    rows = matched_sets(3000 * scale)
    levels = np.random.RandomState(0).randint(0, 2, (3000 * scale, len(MODIFIERS)))
    return rows.join(pd.DataFrame(levels, columns=MODIFIERS), on="set")


def closed_testing(rows, every_gamma=False):
    found = rosenbaum_model(rows).subgroups(asm.Submax(MODIFIERS))
    return {"tests": found.at(Gamma=2.2), "tips": found.tipping_points() if every_gamma else None}


def coherent(answers):
    tests, tips = answers["tests"], answers["tips"]
    assert len(tests) == 41
    assert tests["adjusted_p"].between(tests["p_value"] - 1e-12, 1).all()
    assert tips is None or ((tips["Gamma"] > 2.2) == (tests["adjusted_p"] <= 0.05)).all()


WORKLOADS = [
    Workload("rosenbaum", lambda scale: matched_sets(3000 * scale), rosenbaum, speedup=50),
    Workload(
        "pair_matching",
        lambda scale: matching_pool(1000, 3300 * scale),
        lambda rows: match(rows)[1],
        speedup=50,
    ),
    Workload(
        "near_fine_matching",
        lambda scale: matching_pool(3000, 10_000),
        near_fine,
        budget=150,
        check=balanced,
        grows=False,
    ),
    Workload("closed_testing", with_modifiers, closed_testing, budget=20, check=coherent),
    Workload(
        "closed_testing_every_gamma_star",
        with_modifiers,
        lambda rows: closed_testing(rows, every_gamma=True),
        budget=20,
        check=coherent,
    ),
]
