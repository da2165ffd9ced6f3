"""A confounded study whose truth is known: the effect is 1.5, and adjusting for X gives about 3.2.

It follows the lab of "Sensitivity Analysis and Partial Identification", chapter 9. The chapter
does not print its treatment model; this one reproduces its population figures.
Run with `assumptio run specs/lab.py`.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

import assumptio as asm

generator, n = np.random.default_rng(9), 2000
x, u, noise = generator.normal(size=(3, n))
t = generator.random(n) < expit(-0.2 + 0.6 * x + u)
frame = pd.DataFrame({"X": x, "T": t, "Y": 1.5 * t + 0.8 * x + 2 * u + noise})

study = asm.Study("U [latent]; {X U} -> {T Y}; T -> Y", asm.ATE("T", "Y"), data=frame)
confounder = study.relax(asm.Confounder())

report = asm.Report(
    asm.Section(confounder, path=asm.Like("X"), title="A confounder as imbalanced as X"),
    # The analyst cannot know this imbalance. With it, the true effect of 2 recovers 1.5.
    asm.Section(confounder.fix(imbalance=0.832), at={"effect": 2}, title="The true confounder"),
    study.relax(asm.PartialR2()),
    title="A tipping-point lab with a known truth",
)
