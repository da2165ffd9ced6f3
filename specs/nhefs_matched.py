"""Who gains weight on quitting smoking, and how much hidden bias would explain it away?

From the raw table, through an optimal match, to findings within subgroups.
Data: the NHANES I Epidemiologic Follow-up Study, as used by Hernán and Robins (2020).
Run with `assumptio run specs/nhefs_matched.py`; it needs the `examples` extra.
"""

import pandas as pd
from causaldata import nhefs

import assumptio as asm

frame = nhefs.load_pandas().data
frame["sex"] = frame["sex"].astype(int).map({0: "male", 1: "female"})
frame["age_band"] = pd.cut(frame["age"], [0, 39, 54, 99], labels=["25-39", "40-54", "55-74"])
frame["heavy_smoker"] = frame["smokeintensity"] >= 20
labels = {
    "qsmk": "quitting smoking",
    "wt82_71": "weight change (kg)",
    "wt71": "weight in 1971",
    "smokeintensity": "cigarettes a day",
    "smokeyrs": "years of smoking",
    "active": "daily activity",
    "age_band": "age band",
    "heavy_smoker": "heavy smoker",
}

study = asm.Study(
    """{sex race age age_band education income smokeintensity heavy_smoker smokeyrs exercise active
    wt71 cholesterol} -> {qsmk wt82_71}
    qsmk -> wt82_71""",
    asm.ATT("qsmk", "wt82_71"),
    data=frame,
    labels=labels,
    # Gaps in income and cholesterol are matched on; those without a second weighing are dropped.
    assume=[asm.MissingIndicators(), asm.CompleteCases()],
)

modifiers = ["sex", "age_band", "heavy_smoker"]
design = {"caliper": 0.2, "almost_exact": modifiers, "near_fine": "education"}
pairs = asm.match(study, **design)
sets = asm.match(study, controls=(1, 4), **design)
in_pairs = pairs.study.relax(asm.Rosenbaum())
in_sets = sets.study.relax(asm.Rosenbaum())

report = asm.Report(
    asm.Section(in_pairs, title="Weight gained, in pairs"),
    asm.amplify(in_pairs.robustness().value),
    in_pairs.subgroups(asm.HSR(modifiers)),
    asm.Section(in_sets, title="Weight gained, in sets of one to four controls"),
    in_sets.subgroups(asm.Submax(modifiers)),
    in_sets.subgroups(asm.SubmaxPlus(modifiers)),
    title="Quitting smoking and weight in NHEFS: a matched study",
)
