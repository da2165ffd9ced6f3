"""Derive the bias of a regression from the graph alone, with no data."""

import assumptio as asm

# W precedes the treatment and is associated with it and with the outcome, yet is no confounder.
study = asm.Study("{U V} [latent]; U -> {T W}; V -> {W Y}; T -> Y", asm.ATE("T", "Y"))

print("Leaving W alone:", study.bias(asm.OLS([])))

bias = study.bias(asm.OLS(["W"]))
print("Adjusting for W:", bias)
print(bias.latex())

edges = {("U", "T"): 0.8, ("U", "W"): 0.7, ("V", "W"): 0.5, ("V", "Y"): -0.6}
print("At plausible values:", bias.evaluate({asm.coef(*edge): v for edge, v in edges.items()}))
