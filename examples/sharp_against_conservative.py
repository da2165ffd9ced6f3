"""Two assumptions solved jointly can say more than their separate answers laid over each other."""

import pandas as pd

import assumptio as asm

table = pd.DataFrame(
    {
        "x": [0, 0, 0, 0, 1, 1, 1, 1],
        "t": [0, 0, 1, 1, 0, 0, 1, 1],
        "y": [0, 1, 0, 1, 0, 1, 0, 1],
        "n": [120, 180, 120, 80, 240, 60, 60, 140],
    }
)
study = asm.Study(
    "x -> {t y}; t -> y; t <-> y", asm.ATE("t", "y"), data=asm.Data(table, counts="n")
)

limited = study.relax(asm.MSM()).at(Lambda=2)  # hidden confounding at most doubles the odds
harmless = study.assuming(asm.MTR()).bounds()  # the treatment harms no one
print(limited, harmless, sep="\n\n")

# The overlap of the two is valid, but conservative: it leaves no effect at all possible.
overlap = max(limited.lower, harmless.lower), min(limited.upper, harmless.upper)
print(f"\nTheir overlap: [{overlap[0]:.3f}, {overlap[1]:.3f}]\n")

# One program that holds both assumptions is sharp, and rules zero out.
print(study.assuming(asm.MTR()).relax(asm.MSM()).at(Lambda=2))
