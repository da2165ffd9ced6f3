"""How far does the weight gained by quitting survive hidden confounding, if few quitters lose any?

Data: the NHANES I Epidemiologic Follow-up Study, as used by Hernán and Robins (2020).
Run with `assumptio run specs/nhefs_joint.py`; it needs the `examples` extra.
"""

from causaldata import nhefs_complete

import assumptio as asm

covariates = [
    "sex",
    "race",
    "age",
    "education",
    "smokeintensity",
    "smokeyrs",
    "exercise",
    "active",
    "wt71",
]
study = asm.Study(
    f"{{{' '.join(covariates)}}} -> {{qsmk wt82_71}}; qsmk -> wt82_71",
    asm.ATE("qsmk", "wt82_71"),
    data=nhefs_complete.load_pandas().data,
    labels={
        "qsmk": "quitting smoking",
        "wt82_71": "weight change (kg)",
        "wt71": "weight in 1971",
        "smokeintensity": "cigarettes a day",
        "smokeyrs": "years of smoking",
        "active": "daily activity",
    },
)
never_slims = asm.MTR()  # no one ends up lighter for having quit
gainers_quit = asm.MTS(given=covariates)  # those who quit would have gained no less in any case
shaped = study.assuming(never_slims, gainers_quit).relax(asm.MSM())
doubted = study.relax(asm.MSM(), asm.Violated(never_slims, name="harmed"))

report = asm.Report(
    asm.Section(study.relax(asm.MSM()), title="Hidden confounding alone"),
    asm.Section(shaped, title="With monotone response and selection"),
    doubted.frontier(
        "Lambda", "harmed", over={"Lambda": (1.5, 2.75), "harmed": (0, 0.1)}, points=20
    ),
    title="Quitting smoking and weight in NHEFS, under joint assumptions",
)
