"""How much hidden confounding would undo the weight gain from quitting smoking?

The sharp bounds and the Hajek bounds answer under the same model, and one gives away less.
"""

from causaldata import nhefs_complete

import assumptio as asm

frame = nhefs_complete.load_pandas().data
study = asm.Study(
    "{sex race age smokeintensity smokeyrs wt71} -> {qsmk wt82_71}; qsmk -> wt82_71",
    asm.ATE("qsmk", "wt82_71"),
    data=frame,
)

# Every method below divides by the propensity, so look at it first.
print(study.overlap(), end="\n\n")

# Quantile balancing starts from the Hajek estimate, so its sets lie inside the Hajek ones.
print(asm.sharp_and_conservative(study, [1, 1.5, 2], sharp="balancing"), end="\n\n")

model = study.relax(asm.MSM())
headline = model.robustness(level=0.95)
print(headline, end="\n\n")

# Is that much? Compare it with how far the measured covariates move the odds of quitting.
print(model.benchmark()[["covariate", "Lambda", "Lambda_95", "lower", "survives"]], end="\n\n")

# A matched study would quote Rosenbaum's Gamma, which this only brackets.
print(asm.rosenbaum_bracket(Lambda=model.robustness().value))
