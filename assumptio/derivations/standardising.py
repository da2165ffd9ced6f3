"""From a stratum's table to the risk under each level of the treatment, and on to the estimand."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import sympy

from assumptio.algebra.shortest import operations
from assumptio.derivations.confounding import Unseen
from assumptio.derivations.stratum import Places, SymbolicStratum
from assumptio.derivations.tables import SymbolicTable, cells_of
from assumptio.display.notation import Notation
from assumptio.language.estimands import ATT, Estimand, OddsRatio, RiskRatio
from assumptio.language.notation import NotationTemplate
from assumptio.language.sums import takes


class StratumRisks(NamedTuple):
    """A stratum's mean outcomes under control and under treatment, or just its mean.

    They are averaged over the strata of the units ``among``, each counted ``weight`` times.
    """

    risks: Sequence[sympy.Expr]
    among: Places
    weight: sympy.Expr = sympy.S.One


def arms_of(stratum: SymbolicStratum) -> list[dict[str, int]]:
    """Return the control level and the treated, by position; for a mean, everyone."""
    estimand: Any = stratum.problem.estimand
    if not estimand.treatments:
        return [{}]
    name = estimand.treatment
    return [{name: stratum.cells.place(name, level)} for level in estimand.contrast]


def target_of(stratum: SymbolicStratum) -> Places:
    """Return the units whom the effect is about."""
    return arms_of(stratum)[1] if isinstance(stratum.problem.estimand, ATT) else {}


def _share(
    table: SymbolicTable, of: Places, given: Places, letter: str, words: str, kind: str
) -> sympy.Expr:
    """Return one mass over another, as a step if the derivation is in steps."""
    stratum = table.stratum
    template = NotationTemplate()
    events = [takes(name, stratum.cells.levels(name)[at]) for name, at in given.items()]
    where = f" where {' and '.join(map(template.of, events))}" * bool(events)
    digits = "".join(map(str, given.values()))
    latex = letter + f"_{{{digits}}}" * bool(digits)
    notation = Notation(latex, f"the {kind} {words}{where}", tuple(template.names))
    share = table.mass({**given, **of}) / table.mass(given)
    return stratum.part(share, f"{kind} {words} {digits}".strip(), notation)


def _risks_in(
    table: SymbolicTable, cell: Places, unseen: Unseen | None, kind: str
) -> list[sympy.Expr]:
    """Return the mean outcome under each level, at one level of the table's covariates."""
    stratum = table.stratum
    arms = arms_of(stratum)
    event = {table.variables[-1]: 1}
    letter = "m" if kind == "recorded" else r"\mu"
    seen = [_share(table, event, {**arm, **cell}, letter, "mean outcome", kind) for arm in arms]
    if unseen is None:
        return seen
    order = 1 if any(arms[1].values()) else -1
    others = unseen(seen[::order])[::order]
    if target_of(stratum):
        return [others[0], seen[1]]
    treated = _share(table, arms[1], cell, "e", "share treated", kind)
    shares = 1 - treated, treated
    return [
        s * seen_risk + t * other
        for s, t, seen_risk, other in zip(shares, shares[::-1], seen, others, strict=True)
    ]


def standardised(
    table: SymbolicTable,
    covariates: Sequence[str],
    unseen: Unseen | None = None,
    *,
    reweighted: bool,
    kind: str = "true",
) -> StratumRisks:
    """Average each arm's risk over the table's own ``covariates``.

    The strata's shares in the target are no longer the recorded ones if they are ``reweighted``.
    """
    stratum = table.stratum
    target = target_of(stratum)
    cells = cells_of(stratum, covariates)
    within = [_risks_in(table, cell, unseen, kind) for cell in cells]
    total = stratum.simplest(table.mass(target)) if covariates or reweighted else sympy.S.One
    if reweighted and stratum.index is not None:
        total = stratum.part(
            total, f"{kind} weight", Notation("w", "the stratum's relative weight")
        )
    weights = [stratum.simplest(table.mass({**target, **cell}) / total) for cell in cells if cell]
    risks = [
        sympy.Add(*(weight * risk for weight, risk in zip(weights or [1], each, strict=True)))
        for each in zip(*within, strict=True)
    ]
    return StratumRisks(risks, {}, total) if reweighted else StratumRisks(risks, target)


def contrast(estimand: Estimand, risks: Sequence[sympy.Expr]) -> sympy.Expr:
    """Return the estimand, from the mean outcomes under control and under treatment."""
    if len(risks) == 1:
        return risks[0]
    control, treated = risks
    if isinstance(estimand, OddsRatio):
        return treated * (1 - control) / (control * (1 - treated))
    return treated / control if isinstance(estimand, RiskRatio) else treated - control


def effect_of(stratum: SymbolicStratum, in_stratum: StratumRisks, mark: str = "") -> sympy.Expr:
    """Return the estimand over all strata. ``mark`` tells its steps from another's."""
    estimand = stratum.problem.estimand
    is_ratio = estimand.null == 1
    if stratum.index is None or not is_ratio:
        apart = contrast(estimand, [stratum.simplest(risk) for risk in in_stratum.risks])
        within = min(stratum.simplest(apart), apart, key=operations)
        return _averaged(stratum, within, in_stratum)
    totals = []
    for arm, risk in enumerate(in_stratum.risks):
        meaning = f"the {f'{mark} '.lstrip()}risk under {('control', 'treatment')[arm]}"
        notation = Notation(f"R_{arm}" + rf"^{{\mathrm{{{mark}}}}}" * bool(mark), meaning)
        total = _averaged(stratum, stratum.simplest(risk), in_stratum)
        totals.append(stratum.named(total, f"{mark} risk {arm}".strip(), notation, varies=False))
    return contrast(estimand, totals)


def _averaged(stratum: SymbolicStratum, expr: sympy.Expr, in_stratum: StratumRisks) -> sympy.Expr:
    if in_stratum.weight == 1 or stratum.index is None:
        return stratum.average(expr, in_stratum.among)
    return stratum.average(in_stratum.weight * expr, {}) / stratum.average(in_stratum.weight, {})
