"""Studies of every kind, on columns whose names no sentence would hold by chance."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import stats

import assumptio as asm

LABELS = {
    "trt": "the programme",
    "wtg": "weight (kg)",
    "evt": "relapse",
    "cov_x": "baseline age",
    "grp": "region",
    "ins": "the offer",
    "med": "diet",
    "fup": "years of follow-up",
    "wgt": "survey weight",
    "psu": "village",
    "stratum_id": "district",
}
ADJUSTED = "{cov_x grp} -> {trt wtg}; trt -> wtg"
BINARY = "grp -> {trt evt}; trt -> evt"
INSTRUMENTED = "ins -> trt -> wtg; trt <-> wtg"
ATE = asm.ATE("trt", "wtg")


@cache
def people():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({"cov_x": rng.normal(size=600), "grp": rng.choice(list("abc"), 600)})
    frame["ins"] = rng.integers(2, size=600)
    frame["trt"] = (frame["cov_x"] / 2 + 1.5 * frame["ins"] + rng.normal(size=600) > 1) * 1
    frame["med"] = frame["trt"] + rng.normal(size=600)
    frame["wtg"] = frame["trt"] + (frame["med"] + frame["cov_x"]) / 2 + rng.normal(size=600)
    frame["evt"] = (rng.random(600) < 0.25 + 0.25 * frame["trt"]) * 1
    frame["fup"] = rng.exponential(4, 600).round(1) + 0.1
    frame["wgt"] = rng.uniform(1, 3, 600)
    frame["stratum_id"] = np.arange(600) % 5
    frame["psu"] = np.arange(600) // 5 % 6
    return frame


def with_gaps():
    return people().assign(wtg=people()["wtg"].where(people().index % 7 > 0))


def imputed():
    rng = np.random.default_rng(0)
    copies = [with_gaps().assign(copy=number) for number in range(3)]
    stacked = pd.concat(copies, ignore_index=True)
    guess = 1.5 * stacked["trt"] + rng.normal(size=len(stacked))
    return asm.Data(stacked.assign(wtg=stacked["wtg"].fillna(guess)), imputation="copy")


def panel():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"psu": np.arange(200) // 5, "period": np.arange(200) % 5})
    rows["trt"] = (rows["psu"] < 15) & (rows["period"] >= 3)
    rows["wtg"] = 2 * rows["trt"] + rng.normal(size=200)
    return asm.Data(rows, unit="psu", time="period")


def study(graph=ADJUSTED, estimand=ATE, data=None, **options):
    data = people() if data is None else data
    nodes = [*asm.Graph(graph).nodes, *getattr(data, "roles", {}).values()]
    nodes += [estimand.event.status] if estimand.event else []
    labels = {name: label for name, label in LABELS.items() if name in nodes}
    return asm.Study(graph, estimand, data=data, labels=labels, **options)


def survey():
    return study(data=asm.Data(people(), weights="wgt", strata="stratum_id", cluster="psu"))


def survival():
    risk = asm.ATE("trt", asm.Risk("fup", "evt", by=3))
    return study("grp -> {trt fup}; trt -> fup", risk, assume=asm.IndependentCensoring())


def event_study():
    effect = asm.DynamicATT("trt", "wtg")
    return study("trt -> wtg; trt <-> wtg", effect, panel(), assume=asm.ParallelTrends())


def chain():
    ratio = study(BINARY, asm.RiskRatio("trt", "evt"))
    return ratio.relax(asm.Misclassified("evt"), asm.BinaryConfounder())


def shaped(*assumptions):
    return study("trt -> evt; trt <-> evt", asm.ATE("trt", "evt"), assume=assumptions)


AT_RANDOM = asm.MissingAtRandom("wtg")
#: What each kind of report is made of.
KINDS = {
    "partial r2": lambda: [
        study(data=with_gaps(), assume=asm.CompleteCases()).relax(asm.PartialR2())
    ],
    "oster": lambda: [study(estimator=asm.OLS()).relax(asm.ProportionalSelection())],
    "survey": lambda: [survey().relax(asm.MSM())],
    "imputations": lambda: [study(data=imputed(), estimator=asm.OLS()).relax(asm.Confounder())],
    "risk at a horizon": lambda: [survival().relax(asm.MSM(of=asm.IndependentCensoring()))],
    "event study": lambda: [event_study().relax(asm.BoundedVariation())],
    "chain and prior": lambda: [
        chain(),
        chain().posterior({"sensitivity": stats.uniform(0.8, 0.15), "specificity": 0.98}),
    ],
    "missing outcomes": lambda: [
        study(data=with_gaps(), assume=AT_RANDOM).relax(asm.OutcomeShift())
    ],
    "instrument": lambda: [
        study(INSTRUMENTED, estimator=asm.TwoSLS("ins")).relax(asm.Edge("ins", "wtg")),
        study(INSTRUMENTED, asm.LATE("trt", "wtg", instrument="ins")).relax(asm.Defiers()),
    ],
    "mediation": lambda: [
        study(
            "cov_x -> {trt wtg}; trt -> med -> wtg; trt -> wtg",
            asm.NIE("trt", "wtg", mediator="med"),
        ).relax(asm.Correlated("med", "wtg"))
    ],
    "shapes": lambda: [
        shaped(asm.MTR(), asm.MTS()),
        shaped(asm.MTS()).relax(asm.Violated(asm.MTR())),
        shaped(asm.MTR(decreasing=True), asm.MTS(decreasing=True)),
        shaped(asm.MTR(), asm.MTS()).lattice(),
    ],
    "matched": lambda: [
        asm.match(study(estimand=asm.ATT("trt", "wtg")), caliper=0.3).study.relax(asm.Rosenbaum())
    ],
    "published": lambda: [
        asm.published(2.5, ci=(1.8, 3.5), scale="RR").relax(asm.RiskRatioSelection())
    ],
    "a mean": lambda: [
        study("cov_x -> wtg", asm.Mean("wtg"), with_gaps(), assume=AT_RANDOM).relax(asm.MSM())
    ],
    "a subgroup": lambda: [
        study(estimand=asm.ATE("trt", "wtg", given=asm.Var("grp") == "a"))
        .relax(asm.Bias(asm.Parameter("b")))
        .limit(b="most")
    ],
    "trimming": lambda: [study().trimming(), study().overlap()],
}


@cache
def report_of(kind):
    return asm.Report(*KINDS[kind]())
