"""Does quitting smoking add weight, and does it change the chance of dying within ten years?

Data: the NHANES I Epidemiologic Follow-up Study, as used by Hernán and Robins (2020).
Run with `assumptio run specs/nhefs.py`; it needs the `examples` extra.
"""

from causaldata import nhefs

import assumptio as asm

frame = nhefs.load_pandas().data
frame["age_band"] = (frame["age"] // 15).astype(int)
frame["gained_5kg"] = (frame["wt82_71"] > 5).where(frame["wt82_71"].notna()).astype(float)
labels = {
    "qsmk": "quitting smoking",
    "wt82_71": "weight change (kg)",
    "wt71": "weight in 1971",
    "smokeintensity": "cigarettes a day",
    "smokeyrs": "years of smoking",
    "active": "daily activity",
    "gained_5kg": "gaining over 5 kg",
    "age_band": "age band",
}

measured = "{sex race age education smokeintensity smokeyrs exercise active wt71}"
graph = f"{measured} -> {{qsmk wt82_71}}; qsmk -> wt82_71"
weighed = asm.CompleteCases()  # 63 of the 1,629 were not weighed again
weight = asm.Study(graph, asm.ATE("qsmk", "wt82_71"), data=frame, assume=weighed, labels=labels)
# Those who dropped out are kept here, so that confounding and dropout can be doubted together.
at_random = asm.MissingAtRandom("wt82_71")
everyone = asm.Study(graph, asm.ATE("qsmk", "wt82_71"), data=frame, assume=at_random, labels=labels)
two_doubts = everyone.relax(asm.MSM(), asm.MSM(of=at_random, name="dropout"))
# The book's own regression, which gives 3.463 kg.
regression = asm.Study(
    graph,
    asm.ATE("qsmk", "wt82_71"),
    data=frame,
    labels=labels,
    assume=weighed,
    estimator=asm.OLS(),
    terms="""sex + race + C(education) + C(exercise) + C(active) + age + I(age**2) + wt71 + I(wt71**2)
    + smokeintensity + I(smokeintensity**2) + smokeyrs + I(smokeyrs**2)""",
)
# A ratio method cannot move a difference in kilograms, so the E-value is for a large gain.
gain = asm.Study(
    f"{measured} -> {{qsmk gained_5kg}}; qsmk -> gained_5kg",
    asm.RiskRatio("qsmk", "gained_5kg"),
    data=frame,
    labels=labels,
    assume=weighed,
)

death = asm.Study(
    "{sex age_band} -> {qsmk death}; qsmk -> death; qsmk <-> death",
    asm.ATE("qsmk", "death"),
    data=frame,
    labels=labels,
)
never_harms = asm.MTR(decreasing=True)  # quitting kills no one
sicker_quit = asm.MTS(given=["sex", "age_band"])  # those who quit were at no less risk

report = asm.Report(
    regression.relax(asm.PartialR2()),
    weight.relax(asm.Confounder()),
    weight.relax(asm.VarianceShares(splits=3)),  # each split refits the study for every covariate
    weight.relax(asm.MSM()),
    asm.Section(two_doubts, path=asm.Ray(Lambda=1, dropout=4), title="Confounding and dropout"),
    gain.relax(asm.RiskRatioConfounder()),
    death,
    death.assuming(never_harms),
    death.assuming(sicker_quit),
    asm.Section(death.relax(asm.MSM("dvds")), claim=asm.Below(0.05)),
    title="Quitting smoking, weight and death in NHEFS",
)
