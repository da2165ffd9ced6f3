"""A spec is a Python file that defines `report`. Run it with `assumptio run`, or as a script."""

import assumptio as asm

# A paper reports an effect of 1.8, with 95% limits of 1.1 and 2.5.
study = asm.published(1.8, ci=(1.1, 2.5))

# We doubt that its adjustment was complete. Suppose a hidden binary variable is 30 points more
# common among the treated: how much would it have to raise the outcome?
model = study.relax(asm.Confounder(binary=True)).fix(imbalance=0.3)

report = asm.Report(model, title="How much confounding would it take?")

if __name__ == "__main__":
    print(report.paragraph())
