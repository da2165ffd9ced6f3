"""Coverage of a default match, familywise error within subgroups, and Duan et al.'s simulation.

`python -m benchmarks.coverage_matched` prints the first two. `match [samples]` prints the coverage
alone, with each interval's mean length beside that of OLS with the true terms on all the rows. The
familywise error is that of one-sided tests at 0.05 under hidden bias of the stated Γ. With
`duan [replicates]` it runs the comparison of Duan et al. (2026) instead, and saves its table and four
plots in the working folder.

Their design is rebuilt from its description: independent fair binary covariates, exact pairs, and
differences that are the effect plus standard normal noise. Tests are the default M-test, one-sided.
"""

import itertools
import re
import sys

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import special

import assumptio as asm
from assumptio.display import style

GAMMA, ALPHA = 2.0, 0.05
METHODS = (asm.Submax, asm.SubmaxPlus, asm.HSR)
EFFECTS = {"small": (0.6, 0, 0, 0.3), "large": (1.2, 0, 0, 0.4)}
GAMMAS = np.linspace(1, 6, 26)


#: Rows, covariates, the log odds of treatment, and the outcome's true terms with their slopes.
CONFOUNDING = {
    "linear, poor overlap": (600, 1, lambda x: 1.5 * x[0] - 1, lambda x: [x[0]], [2]),
    "linear, 8 covariates": (1000, 8, lambda x: x.sum(0) / 3 - 1.2, list, [0.5] * 8),
    "linear, about 25 treated": (300, 3, lambda x: x.sum(0) / 2 - 2.7, list, [1] * 3),
    "curved": (
        1000, 1, lambda x: 0.7 * x[0] + 0.25 * x[0] ** 2 - 1, lambda x: [x[0], x[0] ** 2], [1, 0.4],
    ),
    "curved, no polynomial": (
        1000, 4, lambda x: np.abs(x[0]) + x[1] / 2 - 2,
        lambda x: [np.cos(2 * x[0]), np.exp(x[1] / 2)], [-1, 1],
    ),
    "product": (1000, 2, lambda x: x[0] * x[1] - 1, lambda x: [x[0] * x[1]], [1]),
    "product, 8 covariates": (
        1000, 8, lambda x: 0.7 * x[0] * x[1] + x[2] / 2 - 1.2,
        lambda x: [x[0] * x[1], x[2]], [0.5, 1],
    ),
}  # fmt: skip


def match_coverage(design, samples, options=None, test=None):
    """Return how often a match's 95% interval holds a true effect of 1; a refusal is a miss."""
    rows, width, log_odds, true_terms, slopes = CONFOUNDING[design]
    rng, names = np.random.default_rng(rows + width), [f"x{j}" for j in range(width)]
    graph = f"{{{' '.join(names)}}} -> {{z y}}; z -> y"
    found = []
    for _ in range(samples):
        x = rng.normal(size=(width, rows))
        z = (rng.random(rows) < special.expit(log_odds(x))) * 1
        terms = np.column_stack(true_terms(x))
        y = z + terms @ slopes + rng.normal(size=rows)
        frame = pd.DataFrame(x.T, columns=names).assign(z=z, y=y)
        right = np.ptp(sm.OLS(y, sm.add_constant(np.c_[z, terms])).fit().conf_int()[1])
        try:
            matched = asm.match(asm.Study(graph, asm.ATT("z", "y"), data=frame), **options or {})
            limits = matched.study.relax(asm.Rosenbaum(test or asm.MTest())).baseline.ci()
        except asm.Refused:
            found.append((False, True, np.nan, right))
        else:
            found.append((1 in limits, False, limits.upper - limits.lower, right))
    columns = ["covers", "refused", "length", "right_length"]
    return {"design": design, "samples": samples, **pd.DataFrame(found, columns=columns).mean()}


def matches(samples=1000):
    table = pd.DataFrame([match_coverage(design, samples) for design in CONFOUNDING])
    return table.assign(met=table["covers"] >= 0.93 - 2 * np.sqrt(0.93 * 0.07 / samples))


def covariates(rng, n, p):
    return pd.DataFrame(rng.integers(0, 2, (n, p)), columns=[f"x{j + 1}" for j in range(p)])


def in_sets(rows):
    data = asm.Data(rows.rename_axis("set").reset_index(), sets="set")
    return asm.Study("z -> y", asm.ATE("z", "y"), data=data).relax(asm.Rosenbaum())


def paired(x, differences):
    return in_sets(pd.concat([x.assign(z=1, y=differences), x.assign(z=0, y=0.0)]))


def worst_pairs(rng, effect):
    """In every pair the higher outcome has Γ times the odds. Unequal spreads make trees split."""
    x = covariates(rng, 500, 4)
    noise = np.abs(rng.normal(size=500)) * (1 + x["x2"]) * (1 + 0.5 * x["x3"])
    signs = np.where(rng.random(500) < GAMMA / (1 + GAMMA), 1, -1)
    return x, paired(x, effect * x["x1"] + signs * noise)


def biased_triples(rng, effect):
    """In sets of three, a unit whose outcome is above the set's mean has Γ times the odds."""
    x = covariates(rng, 400, 4)
    y = rng.normal(size=(400, 3)) * (1 + x[["x2"]].to_numpy())
    odds = np.where(y > y.mean(axis=1, keepdims=True), GAMMA, 1.0)
    z = np.arange(3) == (np.log(odds) + rng.gumbel(size=y.shape)).argmax(axis=1)[:, None]
    y += effect * z * x[["x1"]].to_numpy()
    return x, in_sets(x.loc[x.index.repeat(3)].assign(z=z.ravel(), y=y.ravel()))


def matched_people(rng, effect):
    """A hidden trait drives the outcome. Many pairs are inexact, so HSR pairs them again."""
    x, hidden = covariates(rng, 900, 7), rng.integers(0, 2, 900)
    z = rng.random(900) < special.expit(-1 + 0.3 * x["x2"] + np.log(GAMMA) * hidden)
    y = effect * z * x["x1"] + (1 + x["x2"]) * (hidden + 0.05 * rng.normal(size=900))
    graph = f"{{{' '.join(x)}}} -> {{z y}}; z -> y"
    study = asm.Study(graph, asm.ATT("z", "y"), data=x.assign(z=z, y=y))
    return x, asm.match(study, almost_exact=list(x)).study.relax(
        asm.Rosenbaum(asm.MTest(trim=np.inf))
    )


def familywise_error(design, effect, replicates):
    """Return how often each method rejects in a group without an effect; there is one if x1 = 1."""
    methods = METHODS[:2] if design is biased_triples else METHODS  # HSR needs pairs
    rng, errors = np.random.default_rng(effect), np.zeros(len(methods))
    for _ in range(replicates):
        x, model = design(rng, effect)
        for k, method in enumerate(methods):
            tests = model.subgroups(method(list(x)), asm.Above(0), True).at(Gamma=GAMMA)
            null = tests["group"].str.contains("x1 = 0") | (effect == 0)
            errors[k] += (tests["adjusted_p"][null] <= ALPHA).any()
    rate = errors / replicates
    about = {"design": design.__name__, "effect": effect, "method": [m.__name__ for m in methods]}
    error = np.sqrt(rate * (1 - rate) / replicates)
    found = {"replicates": replicates, "familywise_error": rate, "se": error, "met": rate <= 0.06}
    return pd.DataFrame(about | found)


def familywise_errors():
    designs = {worst_pairs: 2000, biased_triples: 500, matched_people: 500}
    tables = [familywise_error(d, effect, n) for d, n in designs.items() for effect in (0, 3)]
    return pd.concat(tables, ignore_index=True)


def run():
    return pd.concat([matches(), familywise_errors()], ignore_index=True)


def rates(found, true):
    """Return F1 and the true positive rate at each Γ, from verdicts that are Γ by hypotheses."""
    hits = (found & true).sum(axis=1)
    return 2 * hits / (found.sum(axis=1) + true.sum()), hits / true.sum()


def has_effect(levels, betas):
    """Whether the group with these levels of the covariates holds a cell with an effect."""
    first, second = (levels.get(name, "01") for name in ("x1", "x2"))
    return any(betas[int(a + b, 2)] for a in first for b in second)


def one_comparison(rng, pairs, p, betas):
    x = covariates(rng, pairs, p)
    effects, names = np.take(betas, 2 * x["x1"] + x["x2"]), list(x)
    model = paired(x, effects + rng.normal(size=pairs))
    methods = {
        "HSR": asm.HSR(names),
        "submax+": asm.SubmaxPlus(names),
        "submax": asm.Submax(names),
        "submax (best)": asm.Submax(names[:2]),
        "submax (worst)": asm.Submax(names[2:]),
    }
    for label, method in methods.items():
        tips = model.subgroups(method, asm.Above(0), True).tipping_points(1 - ALPHA)
        rejected = tips["Gamma"].to_numpy() > GAMMAS[:, None]
        levels = [dict(re.findall(r"(x\d+) = (\d)", group)) for group in tips["group"]]
        false_null = np.array([has_effect(each, betas) for each in levels])
        named = np.array([[name in each for name in names] for each in levels])
        for aim, (f1, tpr) in {
            "tests": rates(rejected, false_null),
            "modifiers": rates(rejected @ named, np.arange(p) < 2),
        }.items():
            yield pd.DataFrame({"method": label, "aim": aim, "Gamma": GAMMAS, "F1": f1, "TPR": tpr})


def duan(replicates=1000):
    tables = []
    for seed, (effect, pairs, p) in enumerate(
        itertools.product(EFFECTS, (200, 400, 600), (4, 8, 12, 20))
    ):
        rng = np.random.default_rng(seed)
        draws = [
            t for _ in range(replicates) for t in one_comparison(rng, pairs, p, EFFECTS[effect])
        ]
        means = pd.concat(draws).groupby(["method", "aim", "Gamma"], sort=False).mean()
        tables.append(means.reset_index().assign(effect=effect, pairs=pairs, p=p))
    return pd.concat(tables, ignore_index=True)


def draw(table, aim, measure):
    from matplotlib import pyplot

    figure, grid = pyplot.subplots(
        4, 6, figsize=(13, 8), sharex=True, sharey=True, layout="constrained"
    )
    looks = [
        (style.VERMILION, "-"),
        (style.BLUE, "--"),
        (style.GREEN, "-."),
        (style.INK, ":"),
        (style.GREY, "-"),
    ]
    panels = table[table["aim"] == aim].groupby(["effect", "pairs", "p"], sort=False)
    for ax, ((effect, pairs, p), panel) in zip(grid.T.ravel(), panels, strict=True):
        for (method, line), (colour, dashes) in zip(
            panel.groupby("method", sort=False), looks, strict=True
        ):
            style.axes(ax).plot(line["Gamma"], line[measure], dashes, color=colour, label=method)
        ax.set_title(f"{effect}, {pairs} pairs, p = {p}", size=9)
    figure.legend(
        *ax.get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    figure.supxlabel("Γ")
    figure.supylabel(
        f"{measure} for {'rejecting false nulls' if aim == 'tests' else 'finding modifiers'}"
    )
    return figure


if __name__ == "__main__":
    if sys.argv[1:2] == ["duan"]:
        table = duan(*map(int, sys.argv[2:3]))
        table.to_csv("duan.csv", index=False)
        for aim, measure in itertools.product(("tests", "modifiers"), ("F1", "TPR")):
            draw(table, aim, measure).savefig(f"duan_{aim}_{measure}.png", dpi=110)
        print(table.groupby(["aim", "effect", "method"])[["F1", "TPR"]].mean().round(3))
    elif sys.argv[1:2] == ["match"]:
        print(matches(*map(int, sys.argv[2:3])).to_string(index=False, float_format="%.3f"))
    else:
        print(run().to_string(index=False, float_format="%.4f"))
