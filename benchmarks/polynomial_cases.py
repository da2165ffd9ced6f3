"""The reference cases for programs by district, as studies. The tests hold their tables."""

import json
from functools import cache
from pathlib import Path

import pandas as pd

import assumptio as asm

S, W, Y = map(asm.Var, "swy")
_FILE = Path(__file__).parents[1] / "tests/cases/polynomial/cases.json"
_ATE = asm.ATE("x", "y")
_PNS = asm.PNS("x", "y")
_BOTH = asm.E(Y(a=1, b=1) - Y(a=0, b=0))


def _read_with_errors(name):
    return [
        asm.Levels(name, [0, 1]),
        asm.Restrict(asm.P(W(**{name: 1}) == 0) <= 0.2),
        asm.Restrict(asm.P(W(**{name: 0}) == 1) <= 0.2),
    ]


#: Each case's estimand and assumptions.
CASES = {
    "frontdoor-leak": (_ATE, []),
    "napkin-ate": (_ATE, []),
    "napkin-pns": (_PNS, []),
    "verma": (asm.ATE("c", "d"), []),
    "g-formula": (_BOTH, []),
    "sequential-one-confounded": (_BOTH, []),
    "two-districts": (_BOTH, []),
    "chain-pns": (_PNS, []),
    "chain-pns-four-levels": (_PNS, []),
    "mediation-recanting": (asm.NDE("x", "y", mediator="m"), []),
    "bidirected-chain": (_ATE, []),
    "iv-misclassified": (_ATE, _read_with_errors("y")),
    "iv-selected": (_ATE, [asm.Restrict(asm.P(S(y=level) == 1) >= 0.4) for level in (0, 1)]),
    "proxy": (_ATE, _read_with_errors("u")),
}


@cache
def case_of(name):
    return next(each for each in json.loads(_FILE.read_text("utf-8")) if each["id"] == name)


def table_of(name):
    data = case_of(name)["data"]
    return pd.DataFrame(data["rows"], columns=data["columns"])


def study_of(name, table=None, exact=False, **options):
    """Return a case's study, of its own ``table`` or another, as counts or as an ``exact`` population."""
    table = table_of(name) if table is None else table
    shares = table.assign(count=table["count"] / table["count"].sum())
    data = asm.Population(shares, "count") if exact else asm.Data(table, counts="count")
    estimand, assume = CASES[name]
    return asm.Study(case_of(name)["graph"], estimand, data=data, assume=assume, **options)


def model_of(name, table=None):
    leak = [asm.Violated(asm.NoEdge("x", "y"), name="leak")] if name == "frontdoor-leak" else []
    return study_of(name, table).relax(*leak)
