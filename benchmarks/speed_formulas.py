"""The speed of deriving and printing classic formulas, and of declarations past the budget."""

import assumptio as asm
from benchmarks.classic_formulas import ATE, CLASSICS, HIDDEN, OMITTED, PLAIN, ends, is_equal
from benchmarks.harness import Workload

_BUDGET = 20  # yardsticks


def classic(declare):
    formula, published = declare()
    return {"formula": formula, "published": published, "lines": formula.lines()}


def check_classic(answers):
    assert all(is_equal(*pair) for pair in ends(answers["formula"], answers["published"]))


def _misread_together():
    both = asm.Misclassified("Y", by="T", name="y"), asm.Misclassified("T", by="Y", name="t")
    return asm.Study("T -> Y", ATE).relax(*both).formula()


def _three_biases():
    study = asm.Study(f"{OMITTED}; X -> {{T Y}}", asm.OddsRatio("T", "Y"))
    return study.bias(
        PLAIN, asm.Misclassified("Y", name="y"), asm.Misclassified("T"), asm.Selected()
    )


def _dense_graph():
    names = [f"v{j}" for j in range(12)]
    edges = "; ".join(f"{a} -> {b}" for j, a in enumerate(names) for b in names[j + 1 :])
    return asm.Study(edges, asm.ATE("v6", "v11")).bias(asm.OLS(names[:3]))


#: Too long for one expression, or slow to sum or to solve.
HARDER = {
    "misread_together": _misread_together,
    "three_biases": _three_biases,
    "dense_graph": _dense_graph,
    "msm_mtr_mts": lambda: (
        asm.Study(HIDDEN, ATE, assume=[asm.MTR(), asm.MTS()]).relax(asm.MSM()).formula()
    ),
    "msm_tipping": lambda: asm.Study(HIDDEN, ATE).relax(asm.MSM()).formula().solve("Lambda"),
    "two_violated": lambda: (
        asm.Study(HIDDEN, ATE).relax(*map(asm.Violated, (asm.MTR(), asm.MTS()))).formula()
    ),
}


def printed(declare):
    return {"lines": declare().lines()}


def check_printed(answers):
    assert all(len(line) < 1000 for line in answers["lines"])


def _workload(name, declare, run, check):
    return Workload(
        f"formula_{name}", lambda _: declare, run, budget=_BUDGET, check=check, grows=False
    )


WORKLOADS = [
    *(_workload(each.__name__, each, classic, check_classic) for each in CLASSICS),
    *(_workload(name, each, printed, check_printed) for name, each in HARDER.items()),
]
