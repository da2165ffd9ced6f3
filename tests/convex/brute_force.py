"""One linear program over all strata and full response types, written without the library."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import linprog

import assumptio as asm

Y = asm.Var("y")
ESTIMANDS = {
    "ATE": asm.ATE("t", "y"),
    "ATT": asm.ATT("t", "y"),
    "E[Y(1)]/E[Y(0)]": asm.RiskRatio("t", "y"),
    "LATE": asm.LATE("t", "y", instrument="z"),
    "P(Y(1)<Y(0))": asm.P(Y(t=1) < Y(t=0)),
    "P(Y(1)>Y(0))": asm.P(Y(t=1) > Y(t=0)),
    **{f"P(Y({t})<={y})": asm.P(Y(t=t) <= y) for t in (0, 1) for y in (0, 1)},
}


def brute_force(joint, levels, estimand, assume):
    """Return both ends, or None. `joint` is P(x, z, t, y), and z has one level if there is none.

    The unknowns are P(x, treatment at each z, Y(0), Y(1)), and the exempt mass given each (x, z, t).
    """
    strata, instruments, _, size = joint.shape
    types = np.array(
        list(product(range(strata), *[(0, 1)] * instruments, range(size), range(size)))
    )
    x, takes, (j, k) = types[:, 0], types[:, 1:-2], types[:, -2:].T
    y0, y1 = np.take(levels, j), np.take(levels, k)
    exempt = np.arange(strata * instruments * 2 * size**2).reshape(
        strata, instruments, 2, size, size
    )
    width = len(types) + exempt.size + 1  # the last column is the constant
    equal, at_most = [], []

    def line(on_types=0.0, constant=0.0):
        return np.concatenate([np.zeros(len(types)) + on_types, np.zeros(exempt.size), [constant]])

    def free(*where):
        return np.eye(1, width, len(types) + exempt[where])[0]

    exempt_mass = line()
    for s, z in product(range(strata), range(instruments)):
        scale = joint[s, z].sum() / joint[s].sum()
        arms = [(x == s) * (takes[:, z] == t) * scale / joint[s, z, t].sum() for t in (0, 1)]
        for t, y in product((0, 1), range(size)):
            equal.append(
                line(arms[t] * ((j, k)[t] == y), -joint[s, z, t, y] / joint[s, z, t].sum())
            )
        if assume.get("mts_given_x"):
            at_most += [line((arms[0] - arms[1]) * y) for y in (y0, y1)]
        for a, b in product(range(size), repeat=2) if "msm_lambda" in assume else ():
            held = [line(arms[t] * (j == a) * (k == b)) - free(s, z, t, a, b) for t in (0, 1)]
            for t in (0, 1):
                at_most += [-held[t], held[t] - assume["msm_lambda"] * held[1 - t]]
                exempt_mass += joint[s, z, t].sum() * free(s, z, t, a, b)
    at_most.append(exempt_mass + line(constant=-assume.get("share_outside_msm", 0)))
    at_most.append(line(j > k, -assume.get("mtr_violator_share", 1)))
    at_most.append(line(takes[:, 0] > takes[:, -1], -assume.get("defiers", 1)))

    chances = joint.sum(axis=(2, 3)) / joint.sum(axis=(1, 2, 3))[:, None]
    treated = (chances[x] * takes).sum(axis=1)
    complies = takes[:, 0] < takes[:, -1]
    top, bottom = {
        "ATE": (y1 - y0, 1),
        "ATT": ((y1 - y0) * treated, treated),
        "E[Y(1)]/E[Y(0)]": (y1, y0),
        "LATE": ((y1 - y0) * complies, complies),
        "P(Y(1)<Y(0))": (y1 < y0, 1),
        "P(Y(1)<=0)": (y1 <= 0, 1),
    }[estimand]
    rows, limits = np.array([*equal, line(bottom)]), np.append(np.zeros(len(equal)), 1)
    ends = [
        linprog(sign * line(top), np.array(at_most), np.zeros(len(at_most)), rows, limits)
        for sign in (1, -1)
    ]
    return None if ends[0].status == 2 else (ends[0].fun, -ends[1].fun)


def population(frame, copies=1):
    """The table as an exact population. Copies of each stratum make x a continuous column."""
    parts = [frame.assign(x=frame["x"] + copy / 64) for copy in range(copies)]
    whole = pd.concat(parts)
    return asm.Population(whole.assign(p=whole["count"] / whole["count"].sum()), "p")


def model_of(data, levels, estimand, assume, instrument, **options):
    """Return the model that the reference cases' keys describe, and its point."""
    held = ["x", "z"] if instrument else ["x"]
    declared, relaxed, point = [asm.Levels("y", levels)], [], {}
    if "msm_lambda" in assume:
        relaxed.append(asm.MSM(exempt="share_outside_msm" in assume))
        point["Lambda"] = assume["msm_lambda"]
        options["adjust"] = held
        declared += [asm.Instrument("z")] if instrument else []
    if "share_outside_msm" in assume:
        point["exempt"] = assume["share_outside_msm"]
    for key, rule in (("mtr_violator_share", asm.MTR()), ("defiers", asm.Monotone("z", "t"))):
        if assume.get(key):
            relaxed.append(asm.Violated(rule, name=key))
            point[key] = assume[key]
        elif key in assume:
            declared.append(rule)
    if assume.get("mts_given_x"):
        declared.append(asm.MTS(given=held))
    graph = "x -> {t y}; t -> y; t <-> y" + ("; x -> z -> t" if instrument else "")
    asked = ESTIMANDS.get(estimand, estimand) if isinstance(estimand, str) else estimand
    study = asm.Study(graph, asked, data=data, assume=declared, **options)
    return study.relax(*relaxed), point
