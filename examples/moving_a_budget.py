"""Should a budget move from television to the web, when past spending was not randomised?"""

import numpy as np
import pandas as pd

import assumptio as asm

# Simulated weeks. Buzz, which nobody recorded, raises both web spending and sales.
rng = np.random.default_rng(0)
season, buzz, first, second, noise = rng.normal(size=(5, 400))
tv, web = 10 + season + first, 10 + season / 2 + 0.4 * buzz + second
sales = 1.0 * tv + 1.6 * web + 2 * season + 0.8 * buzz + noise
frame = pd.DataFrame({"season": season, "tv": tv, "web": web, "sales": sales})

# Moving one unit pays if it adds more than 0.3 to sales. In truth it adds 0.6.
move = asm.Contrast({"tv": -1, "web": 1}, "sales", cost=0.3)
study = asm.Study("season -> {tv web sales}; {tv web} -> sales", move, data=frame)
model = study.relax(asm.VarianceShares())
print(model.baseline, model.baseline.ci(), sep="\n")
print("\nThe move stops paying at:", model.robustness(), sep="\n")

print("\nThe share of the move to make, if hidden causes explain so much of each side:")
for share in (0.1, 0.25, 0.35, 0.5):
    cautious = model.decide(asm.Move(), cf_y=share, cf_d=share)
    hedged = model.decide(asm.Move(), criterion="regret", cf_y=share, cf_d=share)
    print(f"  {share:.0%}: {cautious.action:.0%} by worst case, {hedged.action:.0%} by regret")

equal = asm.Ray(cf_y=1, cf_d=1)
print(f"\n{hedged}\n\n{hedged.full_move(equal)}")
hedged.plot(path=equal).figure.savefig("moving_a_budget.png", dpi=150)
print("Wrote moving_a_budget.png")
