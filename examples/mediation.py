"""How much confounding of a mediator and an outcome would remove an indirect effect?"""

import numpy as np
import pandas as pd

import assumptio as asm

# A simulated trial: therapy improves sleep, and sleep improves mood. Unrecorded stress harms both.
rng = np.random.default_rng(0)
age, stress, first, second = rng.normal(size=(4, 600))
therapy = rng.integers(2, size=600)
sleep = 0.8 * therapy - 0.2 * age - 0.5 * stress + first
mood = 0.2 * therapy + 0.3 * sleep + 0.1 * age - 0.5 * stress + second
frame = pd.DataFrame({"age": age, "therapy": therapy, "sleep": sleep, "mood": mood})

study = asm.Study(
    "age -> {sleep mood}; therapy -> sleep -> mood; therapy -> mood",
    asm.NIE("therapy", "mood", mediator="sleep"),
    data=frame,
)
model = study.relax(asm.Correlated("sleep", "mood"))

print(model.baseline, model.baseline.ci(), sep="\n")
print("\nHere stress makes rho 0.2, and the true indirect effect is 0.24.")
print(model.grid(level=0.95, rho=[0, 0.2, 0.4, 0.6]).round(3).to_string(index=False))
print(f"\nThe estimate reaches zero at rho = {model.robustness().value:.3f}.")
loses, regains = model.tipping_point(claim=asm.Excludes(0), level=0.95).crossings
print(f"The 95% interval holds zero for rho from {loses:.3f} to {regains:.3f}.\n")
print(model.formula())
