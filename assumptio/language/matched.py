"""Test statistics for matched sets, and ways of testing within subgroups of them."""

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY
from typing import Any

from assumptio.errors import InputError
from assumptio.language.declaration import (
    Declaration,
    check_choice,
    check_count,
    check_names,
    check_number,
    declaration,
)

MAX_MODIFIERS = 200


def _check_orders(orders: Any) -> tuple[int, int, int]:
    if not isinstance(orders, tuple | list) or len(orders) != 3:
        raise InputError(f"m must be (m, m_lower, m_upper), such as (20, 12, 20); got {orders!r}")
    m = check_count("m", orders[0], 1, 500)
    lower = check_count("m_lower", orders[1], 1, m)
    return m, lower, check_count("m_upper", orders[2], lower, m)


def check_ratio(role: str, value: Any) -> tuple[int, int]:
    """Return the least and the greatest number of controls for each treated unit."""
    ends = value if isinstance(value, tuple | list) else (value, value)
    if len(ends) != 2:
        raise InputError(f"{role} must be a number or (min, max); got {value!r}")
    least = check_count(role, ends[0], 1)
    return least, check_count(f"The greatest number in {role}", ends[1], least)


class Statistic(Declaration):
    """A statistic for the hypothesis that the effect is the same given amount for everyone."""

    @property
    def words(self) -> str:
        """The statistic, with all that must be quoted with it."""
        raise NotImplementedError

    @property
    def redescends(self) -> bool:
        """Whether the largest differences count for less than middling ones."""
        return False


@declaration
class MTest(Statistic):
    """Huber's M-statistic for pairs and sets (Maritz 1979; Rosenbaum 2007, 2013, 2014).

    A unit scores the sum of ψ(difference / h) over the others in its set, for an odd function ψ.

    Parameters
    ----------
    inner : float
        ψ is zero up to here.
    trim : float
        ψ is level from here on. It may be infinite.
    quantile : float
        The scale h is this quantile of all absolute differences within sets.
    set_weights : {"efficient", "treated"}
        The second weighs treated units equally. With an infinite ``trim``, that gives the mean
        effect on the treated.
    m : tuple of int, optional
        As ``(m, m_lower, m_upper)`` in :class:`UStatistic`. Sets of one size are then also weighted
        by the rank of their spread.

    References
    ----------
    Rosenbaum (2007). Sensitivity analysis for m-estimates, tests, and confidence intervals in
    matched observational studies. Biometrics 63(2).

    Examples
    --------
    >>> asm.MTest(m=(20, 12, 19)).words
    'M-test (inner 0, trim 3, scale at quantile 0.5, efficient set weights, m = (20, 12, 19))'
    """

    inner: float = 0.0
    trim: float = 3.0
    _: KW_ONLY
    quantile: float = 0.5
    set_weights: str = "efficient"
    m: tuple[int, int, int] | None = None

    def __post_init__(self) -> None:
        inner = check_number("inner", self.inner, 0)
        trim = check_number("trim", self.trim, 0, strict=True, finite=False)
        if inner > trim:
            raise InputError(f"inner must not exceed trim; got {inner:g} and {trim:g}")
        check_choice("set_weights", self.set_weights, ("efficient", "treated"))
        self._store(
            inner=inner,
            trim=trim,
            quantile=check_number("quantile", self.quantile, 0, 1, strict=True),
            m=None if self.m is None else _check_orders(self.m),
        )

    @property
    def scaled(self) -> bool:
        """Whether differences are divided by a scale, which raw differences are not."""
        return self.inner > 0 or math.isfinite(self.trim)

    @property
    def redescends(self) -> bool:
        return self.m is not None and self.m[2] < self.m[0]

    @property
    def words(self) -> str:
        shape = f"inner {self.inner:g}, trim {self.trim:g}, scale at quantile {self.quantile:g}"
        ranked = "" if self.m is None else f", m = {self.m}"
        shape = shape if self.scaled else "raw differences"
        return f"M-test ({shape}, {self.set_weights} set weights{ranked})"


@declaration
class Sign(Statistic):
    """The exact sign test for pairs. On a binary outcome it is McNemar's (1947) test.

    With N pairs that differ, t of them positive, the bound is P(Binomial(N, Γ / (1 + Γ)) >= t).

    References
    ----------
    McNemar (1947). Note on the sampling error of the difference between correlated proportions or
    percentages. Psychometrika 12(2).

    Rosenbaum (1987). Sensitivity analysis for certain permutation inferences in matched
    observational studies. Biometrika 74(1).

    Examples
    --------
    >>> asm.Rosenbaum(asm.Sign())
    Rosenbaum(test=Sign())
    """

    @property
    def words(self) -> str:
        return "sign test"


@declaration
class AlignedRanks(Statistic):
    """The sum of the treated units' ranks, after each set's mean is taken from its outcomes.

    It extends Wilcoxon's test to sets and strata of any shape. Ranks run over all rows, those of
    sets that lack an arm too.

    References
    ----------
    Hodges and Lehmann (1962). Rank methods for combination of independent experiments in analysis
    of variance. Annals of Mathematical Statistics 33, 482-497.

    Rosenbaum (2018). Sensitivity analysis for stratified comparisons in an observational study of
    the effect of smoking on homocysteine levels. Annals of Applied Statistics 12, 2312-2334.

    Examples
    --------
    >>> rows = pd.DataFrame({"site": [0] * 8 + [1] * 8, "t": [0, 1] * 8, "y": [1, 3, 2, 6] * 4})
    >>> study = asm.Study("t -> y", asm.ATE("t", "y"), data=asm.Data(rows, sets="site"))
    >>> round(study.relax(asm.Rosenbaum(asm.AlignedRanks())).at().lower, 6)
    3.0
    """

    @property
    def words(self) -> str:
        return "aligned rank test"


@declaration
class Wilcoxon(Statistic):
    """Wilcoxon's signed rank statistic for pairs, with average ranks for ties (Rosenbaum 1987).

    Parameters
    ----------
    exact : bool, optional
        Whether the bound is exact, ties and all, or normal. By default it is exact if at most 30
        pairs differ.
    zeros : {"rank_then_zero", "drop"}
        Whether pairs that do not differ are ranked and then score zero (Pratt 1959), or are removed
        before ranking.

    References
    ----------
    Rosenbaum (1987). Sensitivity analysis for certain permutation inferences in matched
    observational studies. Biometrika 74(1).

    Examples
    --------
    >>> asm.Wilcoxon(zeros="drop").words
    'Wilcoxon signed rank test (zeros dropped)'
    """

    exact: bool | None = None
    _: KW_ONLY
    zeros: str = "rank_then_zero"

    def __post_init__(self) -> None:
        check_choice("exact", self.exact, (None, True, False))
        check_choice("zeros", self.zeros, ("rank_then_zero", "drop"))

    @property
    def words(self) -> str:
        zeros = "dropped" if self.zeros == "drop" else "ranked"
        return f"Wilcoxon signed rank test (zeros {zeros})"


@declaration
class UStatistic(Statistic):
    """Rosenbaum's (2011) U-statistic for pairs.

    Sort each subset of pairs by absolute difference, and count the positive differences in some
    places.

    Parameters
    ----------
    m : int
        The number of pairs in a subset.
    m_lower, m_upper : int
        The first and the last place that count. If ``m_upper`` is below ``m`` the scores redescend,
        and give p-values and Γ* but no intervals.
    scores : {"finite", "limit"}, optional
        That count itself, or its large-sample form. The default is the count from ``m`` to 50
        pairs.

    References
    ----------
    Rosenbaum (2011). A new u-statistic with superior design sensitivity in matched observational
    studies. Biometrics 67(3).

    Examples
    --------
    >>> asm.UStatistic(20, 12, 19).redescends
    True
    """

    m: int
    m_lower: int
    m_upper: int
    _: KW_ONLY
    scores: str | None = None

    def __post_init__(self) -> None:
        m, lower, upper = _check_orders(self.orders)
        self._store(m=m, m_lower=lower, m_upper=upper)
        check_choice("scores", self.scores, (None, "finite", "limit"))

    @property
    def orders(self) -> tuple[int, int, int]:
        return self.m, self.m_lower, self.m_upper

    @property
    def redescends(self) -> bool:
        return self.m_upper < self.m

    @property
    def words(self) -> str:
        return f"U-statistic {self.orders}"


def check_statistic(test: object) -> Statistic:
    """Return ``test`` if it is a statistic for matched sets."""
    if isinstance(test, type) and issubclass(test, Statistic):
        raise InputError(f"Write {test.__name__}(...), with brackets.")
    if not isinstance(test, Statistic):
        raise InputError(f"test must be an MTest, Wilcoxon, Sign or UStatistic; got {test!r}")
    return test


@declaration
class SubgroupMethod(Declaration):
    """A way to test within subgroups defined by ``modifiers``, which precede the treatment."""

    modifiers: Iterable[str]

    def __post_init__(self) -> None:
        names = check_names("modifiers", self.modifiers)
        if not 0 < len(names) <= MAX_MODIFIERS:
            raise InputError(f"Name from 1 to {MAX_MODIFIERS} modifiers; got {len(names)}.")
        self._store(modifiers=names)


@declaration
class Submax(SubgroupMethod):
    """Test all sets, and each level of each modifier (Lee, Small and Rosenbaum 2018).

    The largest deviate is referred to the maximum of correlated normals, step by step. A set
    enters a level only if all its units have that level.

    Parameters
    ----------
    modifiers : list of str
        Columns that precede the treatment, and by which its effect may vary.

    References
    ----------
    Lee, Small and Rosenbaum (2018). A powerful approach to the study of moderate effect
    modification in observational studies. Biometrics 74(4).

    Examples
    --------
    >>> asm.Submax(["sex", "smoker"])
    Submax(('sex', 'smoker'))
    """


@declaration
class TreeMethod(SubgroupMethod):
    """A method that grows a regression tree on the sizes of differences, never on their signs."""

    _: KW_ONLY
    min_split: int = 20
    min_leaf: int = 7
    complexity: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(
            min_split=check_count("min_split", self.min_split, 2),
            min_leaf=check_count("min_leaf", self.min_leaf, 1),
            complexity=check_number("complexity", self.complexity, 0.001, 1),
        )


@declaration
class SubmaxPlus(TreeMethod):
    """:class:`Submax` on the splits of the tree that :class:`HSR` grows (Duan et al. 2026).

    By default it tests on the same matched sets, which keeps the familywise error.

    Parameters
    ----------
    modifiers : list of str
        Columns that precede the treatment, and by which its effect may vary.
    min_split : int
        The fewest matched sets in a node that may be split.
    min_leaf : int
        The fewest in a leaf.
    complexity : float
        The share of the variation that a split must explain.
    rematch : tuple of int, optional
        The least and the most controls for each treated unit. The whole sample is then matched
        again, almost exactly on the splits, as Duan et al. do. That needs a study from
        :func:`match`, and its control of the error is not proved.

    References
    ----------
    Hsu, Small and Rosenbaum (2013). Effect modification and design sensitivity in observational
    studies. Journal of the American Statistical Association 108(501).

    Lee, Small and Rosenbaum (2018). A powerful approach to the study of moderate effect
    modification in observational studies. Biometrics 74(4).

    Examples
    --------
    >>> asm.SubmaxPlus(["sex", "age"], rematch=(1, 4))
    SubmaxPlus(('sex', 'age'), rematch=(1, 4))
    """

    _: KW_ONLY
    rematch: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rematch is not None:
            self._store(rematch=check_ratio("rematch", self.rematch))


@declaration
class HSR(TreeMethod):
    """Find subgroups of pairs with a tree, and test in each (Hsu, Small and Rosenbaum 2013).

    The tree regresses absolute differences on the modifiers, in pairs that agree on all of them.
    Units of the other pairs are paired again within leaves.

    Parameters
    ----------
    modifiers : list of str
        Columns that precede the treatment, and by which its effect may vary.
    min_split : int
        The fewest matched sets in a node that may be split.
    min_leaf : int
        The fewest in a leaf.
    complexity : float
        The share of the variation that a split must explain.
    truncation : float
        The leaves' p-values are combined by the product of those that are at most this.

    References
    ----------
    Hsu, Small and Rosenbaum (2013). Effect modification and design sensitivity in observational
    studies. Journal of the American Statistical Association 108(501).

    Examples
    --------
    >>> asm.HSR(["sex", "age"], truncation=0.1)
    HSR(('sex', 'age'), truncation=0.1)
    """

    _: KW_ONLY
    truncation: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        self._store(truncation=check_number("truncation", self.truncation, 1e-6, 1))
