"""Does quitting smoking add weight, and does it change the chance of dying within ten years?

Data: the NHANES I Epidemiologic Follow-up Study, as used by Hernán and Robins (2020).
Run with `assumptio run specs/nhefs.py`; it needs the `examples` extra.
"""

from causaldata import nhefs_complete

import assumptio as asm

frame = nhefs_complete.load_pandas().data
frame["age_band"] = (frame["age"] // 15).astype(int)

weight = asm.Study(
    """{sex race age education smokeintensity smokeyrs exercise active wt71} -> {qsmk wt82_71}
    qsmk -> wt82_71""",
    asm.ATE("qsmk", "wt82_71"),
    data=frame,
)

death = asm.Study(
    "{sex age_band} -> {qsmk death}; qsmk -> death; qsmk <-> death",
    asm.ATE("qsmk", "death"),
    data=frame,
)
never_harms = asm.MTR(decreasing=True)  # quitting kills no one
sicker_quit = asm.MTS(given=["sex", "age_band"])  # those who quit were at no less risk

report = asm.Report(
    asm.Section(weight.relax(asm.Confounder()), path=asm.Ray(effect=5, imbalance=0.5)),
    death,
    death.assuming(never_harms),
    death.assuming(sicker_quit),
    asm.Section(death.relax(asm.MSM()), claim=asm.Below(0.05)),
    title="Quitting smoking, weight and death in NHEFS",
)
