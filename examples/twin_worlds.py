"""Two worlds with different slopes leave the same recorded data, so no fit can tell them apart."""

import numpy as np
import pandas as pd

import assumptio as asm

rng = np.random.default_rng(0)
x, other, noise, u = rng.normal(size=(4, 10_000))
z = 0.3 * x + np.sqrt(0.91) * other
recorded = 0.60189 + 1.2 * x + u > 0  # 35% go missing, at random given x

# In the twin world, every outcome that nobody saw is one unit higher.
first = pd.DataFrame({"x": x, "z": z, "y": 0.6 * x + 0.4 * z + noise})
twin = first.assign(y=first["y"].where(recorded, first["y"] + 1))

graph, slope = "z -> {x y}; x -> y", asm.ATE("x", "y")
profiles = []
for name, world in (("first", first), ("twin", twin)):
    truth = asm.Study(graph, slope, data=world).bounds().lower
    seen = world.assign(y=world["y"].where(recorded))
    study = asm.Study(graph, slope, data=seen, assume=asm.MissingAtRandom("y"))
    profiles.append(study.relax(asm.OutcomeSelection()).profile())
    fitted = profiles[-1].best.estimate
    print(f"The {name} world has slope {truth:.3f}; the selection model says {fitted!r}.")

one, two = (profile.best for profile in profiles)
assert one == two
assert one.to_frame().equals(two.to_frame())
print("Every coefficient, standard error and likelihood is the same, bit for bit.\n")
print(profiles[0])

print("\nThe twin line holds both worlds, at shifts 0 and 1, and does not choose between them.")
line = study.relax(asm.OutcomeShift())
print(line.grid(level=0.95, shift=[-1, 0, 1, 2]).round(3).to_string(index=False))
print(line.tipping_point())
