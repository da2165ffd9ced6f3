"""Exact worlds with several biases at once, built forward from a known truth.

The truth has covariates x and c, a hidden u, a treatment t and an outcome y. Units are selected,
then lose their outcome, then are misread. Each bias comes with the relaxation that describes it and
the true values of that relaxation's parameters.
"""

from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd

import assumptio as asm

GRAPH = "{x c} -> {t y}; t -> y"
AT_RANDOM = asm.MissingAtRandom("y")
CONFOUNDING = ("msm", "binary", "ratio")
MISSING = ("at random", "shift", "dropout", "worst")
MISREAD = ("y", "t", "c", "y at least", "t at least", "c at least")


def odds(chance):
    return chance / (1 - chance)


@dataclass
class World:
    cells: pd.DataFrame
    risks: dict
    relaxations: list = field(default_factory=list)
    values: dict = field(default_factory=dict)
    assume: list = field(default_factory=list)

    def truth(self, estimand):
        low, high = self.risks[estimand is asm.ATT]
        if estimand is asm.OddsRatio:
            return odds(high) / odds(low)
        return high / low if estimand is asm.RiskRatio else high - low

    def at_truth(self, estimand, data=None, **options):
        if data is None:
            data = asm.Population(self.cells.assign(p=self.cells.p / self.cells.p.sum()), "p")
        study = asm.Study(GRAPH, estimand("t", "y"), data=data, assume=self.assume, **options)
        return study.relax(*self.relaxations).at(**self.values)

    def sample(self, rng, size):
        rows = rng.choice(len(self.cells), size, p=self.cells.p / self.cells.p.sum())
        return self.cells.iloc[rows].drop(columns="p").reset_index(drop=True)


def _truth(rng, confounding, levels):
    shares = rng.dirichlet(np.full(4, 8)).reshape(2, 2)
    treated = rng.uniform(0.3, 0.7, (2, 2))
    prevalence = np.broadcast_to(rng.uniform(0.2, 0.8, 2), (2, 2, 2))
    if confounding is None:
        prevalence = np.full((2, 2, 2), 0.5)
    elif confounding != "binary":
        prevalence = rng.uniform(0.3, 0.7, (2, 2, 2))
    ratio = rng.uniform(1.1, 1.8)
    base = rng.uniform(0.2, 0.5, (2, 2, 2))

    rows, means = [], np.zeros((2, 2))
    for x, c, t, u in product((0, 1), repeat=4):
        mass = shares[x, c] * abs(1 - t - treated[x, c]) * abs(1 - u - prevalence[x, c, t])
        laws = []
        for risk in base[x, c] * ratio**u:
            share = np.linspace(0, 1, len(levels))
            weights = risk**share * (1 - risk) ** (1 - share)
            laws.append(weights / weights.sum())
        rows += [(x, c, t, y, mass * p) for y, p in zip(levels, laws[t], strict=True)]
        means += mass * np.outer([1, t], np.array(laws) @ levels)
    cells = pd.DataFrame(rows, columns=[*"xctyp"]).groupby([*"xcty"], as_index=False).sum()
    world = World(cells, {False: means[0], True: means[1] / cells.p[cells.t == 1].sum()})

    lifts = np.array(
        [
            prevalence[..., 1] / prevalence[..., 0],
            (1 - prevalence[..., 1]) / (1 - prevalence[..., 0]),
        ]
    )
    most = float(max(lifts.max(), 1 / lifts.min()))
    if confounding == "msm":
        world.relaxations, world.values = [asm.MSM()], {"Lambda": most}
    elif confounding == "ratio":
        world.relaxations, world.values = (
            [asm.RiskRatioConfounder()],
            {"rr_tu": most, "rr_uy": ratio},
        )
    elif confounding == "binary":
        control, exposed = prevalence[0, 0]
        world.relaxations = [asm.BinaryConfounder()]
        world.values = {
            "risk_ratio": ratio,
            "prevalence_control": control,
            "prevalence_treated": exposed,
        }
    return world


def _select(world, rng, second):
    chances = rng.uniform(0.4, 1, (2, 2))
    cells = world.cells
    world.cells = cells.assign(p=cells.p * chances[cells.t, cells[second].astype(int)])
    world.relaxations.append(asm.Selected(["t", second]))
    world.values |= {f"p_{a}{b}": chances[a, b] for a, b in product((0, 1), repeat=2)}


def _lose(world, rng, kind, binary):
    seen, lost, worst = [], [], 1.0
    shift = rng.uniform(-0.08, 0.08)
    for _, cell in world.cells.groupby([*"xct"]):
        share = rng.uniform(0.6, 0.9)
        law = cell.p / cell.p.sum()
        if kind == "shift" and binary:
            risk = law.iloc[1] - (1 - share) * shift
            kept = share * cell.p.sum() * np.array([1 - risk, risk])
        elif kind in ("dropout", "worst"):
            chances = rng.uniform(0.6, 0.9, len(cell))
            kept = cell.p * chances
            lifts = odds(chances) / odds(kept.sum() / cell.p.sum())
            worst = max(worst, lifts.max(), 1 / lifts.min())
        else:
            kept = cell.p * share
        seen.append(cell.assign(p=kept))
        lost.append(cell.iloc[:1].assign(y=np.nan, p=cell.p.sum() - kept.sum()))
    world.cells = pd.concat(seen + lost, ignore_index=True)
    ends = (0, 1) if binary else (world.cells.y.min(), world.cells.y.max())
    world.assume.append(asm.Support(*ends) if kind == "worst" else AT_RANDOM)
    if kind == "shift":
        world.relaxations.append(asm.OutcomeShift())
        world.values["shift"] = shift * binary
    elif kind == "dropout":
        world.relaxations.append(asm.MSM(of=AT_RANDOM, name="dropout"))
        world.values["dropout"] = worst


def _misread(world, rng, kind, binary):
    name, at_least = kind[0], len(kind) > 1
    cells = world.cells
    least = rng.uniform(0.85, 0.95, 2)
    rates = np.tile(least, (len(cells), 1))
    if at_least:  # they differ with whatever the limits allow
        others = [v for v in "xcty" if v != name and (binary or v != "y")]
        groups = cells.groupby(others, dropna=False).ngroup()
        rates = rng.uniform(least, 1, (groups.max() + 1, 2))[groups]
    right = np.where(cells[name] == 1, rates[:, 0], rates[:, 1])
    flipped = cells.assign(**{name: 1 - cells[name]}, p=cells.p * (1 - right))
    both = pd.concat([cells.assign(p=cells.p * right), flipped])
    world.cells = both.groupby([*"xcty"], as_index=False, dropna=False).sum()
    world.relaxations.append(asm.Misclassified(name, name=name, at_least=at_least))
    world.values |= {f"{name}_sensitivity": least[0], f"{name}_specificity": least[1]}


def world(seed, biases, levels=(0, 1)):
    """Return a random world with the named biases, and an outcome that takes these ``levels``."""
    rng = np.random.default_rng(seed)
    binary = levels == (0, 1)
    made = _truth(rng, next((each for each in biases if each in CONFOUNDING), None), levels)
    if "selected" in biases:
        _select(made, rng, "y" if binary else "c")
    for kind in (each for each in biases if each in MISSING):
        _lose(made, rng, kind, binary)
    # Limits are applied first, so that the stated values are of the last misreading.
    for kind in sorted((each for each in biases if each in MISREAD), key=len, reverse=True):
        _misread(made, rng, kind, binary)
    return made


def compatible(biases):
    """Whether no two of the biases are models of one thing."""
    kinds = ["u" if b in CONFOUNDING else "r" if b in MISSING else b[0] for b in biases]
    return len(set(kinds)) == len(kinds)
