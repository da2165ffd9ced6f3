"""Choose the subgroups, by name or by a tree, and set up their closed tests."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from assumptio.data.columns import MAX_DISCRETE
from assumptio.data.table import Table
from assumptio.engines.matched.covariates import blind_order, covariate_matrix
from assumptio.engines.matched.data import MatchedData
from assumptio.engines.matched.design import optimal_match
from assumptio.engines.matched.distance import Distance
from assumptio.engines.matched.families import Alternative, LargestDeviate, Product
from assumptio.engines.matched.imbalance import for_imbalance, read_with_covariates
from assumptio.engines.matched.sets import MatchedSets, check_modifiers
from assumptio.engines.matched.statistics import Huber
from assumptio.engines.matched.tree import Tree
from assumptio.errors import InputError, Refused, listing
from assumptio.language.claims import Above, Below, Claim, Excludes
from assumptio.language.matched import HSR, Statistic, Submax, SubmaxPlus
from assumptio.problem.problem import Problem
from assumptio.results.subgroups import Subgroups
from assumptio_solvers.arrays import Integers, Mask
from assumptio_solvers.matching import pair_match

MAX_COMPARISONS = 401


def _levels(table: Table, names: Any) -> dict[str, Mask]:
    """Return the units at each level of each modifier. A binary one always has both."""
    levels = {}
    for column in (table[name] for name in names):
        if not column.factor and not column.discrete:
            raise InputError(
                f"Submax needs categories, and {column.name!r} takes {len(column.seen):,} values. "
                f"Cut it into at most {MAX_DISCRETE} bands, or let SubmaxPlus or HSR cut it."
            )
        for value in (0.0, 1.0) if column.binary and not column.factor else column.seen:
            levels[f"{column.name} = {column.label(value)}"] = column.values == value
    return levels


def _halves(tree: Tree, table: Table) -> dict[str, Mask]:
    """Return the units on either side of each split, wherever in the tree it stands."""
    x = tree.values(table)
    return {
        tree.label(((split, side),)): units
        for split in tree.splits
        for side, units in enumerate(split.sides(x))
    }


def _submax(
    sets: MatchedSets, levels: Mapping[str, Mask], statistic: Statistic, against: Alternative
) -> tuple[LargestDeviate, list[str]]:
    if len(levels) >= MAX_COMPARISONS:
        raise InputError(
            f"The modifiers give {len(levels) + 1:,} comparisons and the limit is "
            f"{MAX_COMPARISONS}. Merge levels, or name fewer."
        )
    members = {"all": np.ones(len(sets), bool)}
    members |= {label: sets.all_in(units) for label, units in levels.items()}
    family = LargestDeviate(sets, statistic, members, against)
    idle = [label for at, label in enumerate(members) if at not in family.live]
    note = f"Not tested, for want of a set that lies within it and is not tied: {listing(idle)}."
    return family, [note] * bool(idle)


def _matched_again(
    problem: Problem, method: SubmaxPlus, tree: Tree, statistic: Statistic
) -> MatchedSets:
    """Match the whole sample anew, almost exactly on the tree's splits."""
    if not isinstance(data := problem.data, MatchedData):
        raise Refused("rematch= needs the unmatched rows too; start from asm.match(study).study.")
    names = list(method.modifiers)
    whole = data.unmatched.table(names, missing_outcome=True)
    everyone = data.unmatched.data.table(names)  # type: ignore[union-attr]
    codes = [np.full(len(everyone), -1) for _ in tree.splits]
    for code, split in zip(codes, tree.splits, strict=True):
        left, right = split.sides(tree.values(whole))
        code[whole.origin] = left + 2 * right
    plan = replace(data.plan, ratio=method.rematch, total=None, almost_exact=())
    again = replace(problem, data=optimal_match(data.unmatched, plan, codes).data)
    return for_imbalance(again, read_with_covariates(again, names), statistic)


def _pair_again(problem: Problem, sets: MatchedSets, tree: Tree) -> dict[str, Integers]:
    """Return each leaf's pairs: the exact ones, and the best that its other units can form."""
    (pairs,) = sets.rows
    table = sets.table
    exact = pairs[tree.exact]
    leaves = dict(tree.leaves(table))
    by_leaf = {label: exact[units[exact[:, 0]]] for label, units in leaves.items()}
    if tree.exact.all():
        return by_leaf
    names = sorted({*problem.adjustment.variables, *(column.name for column in tree.columns)})
    order = blind_order(problem, table)
    origin = table.origin[order]
    covariates = problem.data.table(names).take(origin)  # type: ignore[union-attr]
    caliper = problem.data.caliper if isinstance(problem.data, MatchedData) else None
    distance = Distance(covariate_matrix(covariates, names), caliper and caliper.take(origin))
    loose = np.isin(order, pairs[~tree.exact])
    for label, units in leaves.items():
        treated, controls = (
            np.flatnonzero(loose & (units & arm)[order]) for arm in (sets.treated, ~sets.treated)
        )
        rows, columns = pair_match(distance.between(treated, controls))
        by_leaf[label] = np.vstack(
            [by_leaf[label], order[np.column_stack([treated[rows], controls[columns]])]]
        )
    return by_leaf


def _hsr(
    problem: Problem,
    sets: MatchedSets,
    tree: Tree,
    statistic: Statistic,
    method: HSR,
    against: Alternative,
) -> tuple[Product, list[str]]:
    groups = {label: sets.of_pairs(p) for label, p in _pair_again(problem, sets, tree).items()}
    notes = []
    exact = tree.exact.sum()
    used = sum(map(len, groups.values()))
    if exact < len(sets):
        notes.append(
            f"The other pairs' units formed {used - exact:,} new pairs within leaves, and "
            f"{2 * (len(sets) - used):,} were left out."
        )
    for label, group in groups.items():
        test = group.test(statistic)
        if isinstance(test, Huber) and test.declared.scaled and not test.scale(against.value):
            notes.append(f"Most pairs with {label} are tied, so only their signs are scored.")
    return Product(groups, statistic, method.truncation, against), notes


def _alternative(claim: Claim, one_sided: bool) -> Alternative:
    if not isinstance(claim, Above | Below | Excludes):
        raise InputError(f"A subgroup's claim must be Above, Below or Excludes; got {claim!r}")
    if isinstance(claim, Excludes) and one_sided:
        raise InputError("A one-sided test needs a side: use claim=asm.Above(0) or asm.Below(0).")
    ways = (1, -1) if isinstance(claim, Excludes) else (1,) if isinstance(claim, Above) else (-1,)
    return Alternative(claim.value, ways, 1 if one_sided else 2)


def find_subgroups(
    problem: Problem, statistic: Statistic, method: Any, claim: Claim | None, one_sided: bool
) -> Subgroups:
    """Return a method's closed tests. Without a claim, each group's effect may take either side."""
    if not isinstance(method, Submax | SubmaxPlus | HSR):
        raise InputError(
            f"Expected Submax, SubmaxPlus or HSR, as in asm.Submax(['sex']); got {method!r}"
        )
    claim = Excludes(0) if claim is None else claim
    against = _alternative(claim, one_sided)
    names = list(method.modifiers)
    check_modifiers(problem, names)
    sets = for_imbalance(problem, read_with_covariates(problem, names), statistic)
    notes = []
    nodes = None
    family: LargestDeviate | Product
    if isinstance(method, Submax):
        family, remarks = _submax(sets, _levels(sets.table, names), statistic, against)
    else:
        if isinstance(method, HSR) and not sets.paired:
            raise Refused("HSR needs pairs. Match with controls=1, or use SubmaxPlus or Submax.")
        tree = Tree(sets, method, against.value)
        nodes = tree.to_frame()
        notes.append(
            f"The tree was grown on the {tree.exact.sum():,} of {sets.words} that agree on every "
            f"modifier{'' if tree.splits else ', and found no split'}."
        )
        if isinstance(method, HSR):
            family, remarks = _hsr(problem, sets, tree, statistic, method, against)
            tests = family.groups.assign(p_value=family.at(1.0)["p_value"])
            nodes = nodes.merge(tests, on="group", how="left")
        else:
            if method.rematch is not None:
                sets = _matched_again(problem, method, tree, statistic)
                notes.append(
                    f"The whole sample was then matched again, into {sets.words}; control of the "
                    "familywise error is not proved for that."
                )
            family, remarks = _submax(sets, _halves(tree, sets.table), statistic, against)
    exact = isinstance(family, Product) and any(scores.exact for scores in family.scores[0])
    exact = exact and sets.adjustment is None
    bound = "exact where a group allows" if exact else "normal bound"
    return Subgroups(
        type(method).__name__,
        f"{statistic.words}, {bound}",
        claim.words,
        one_sided,
        (*sets.table.notes, *notes, *remarks),
        family,
        nodes,
    )
