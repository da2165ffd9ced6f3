"""Tests of an effect within subgroups of matched sets, with the familywise error controlled."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from assumptio.errors import InputError, Refused
from assumptio.language.declaration import check_level
from assumptio.language.relaxations.matched import GAMMA
from assumptio.results.answer import Answer, Presentation
from assumptio_solvers.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SUBMAX = "Lee, Small and Rosenbaum 2018"


class Family(Protocol):
    """The hypotheses of one method. ``groups`` has the columns group, sets and mean_difference."""

    groups: pd.DataFrame

    def at(self, gamma: float) -> pd.DataFrame:
        """Return deviate, p_value, adjusted_p and direction for each group."""

    def global_p(self, gamma: float) -> float:
        """Return the p-value of the hypothesis that all the groups' hypotheses hold."""

    def critical_gammas(self, alpha: float) -> Floats:
        """Return the Γ up to which closed testing rejects each hypothesis."""

    def summary(self, gamma: float, alpha: float) -> dict[str, Any]:
        """Return one row of the method's customary table."""


@dataclass(frozen=True, repr=False, eq=False)
class Subgroups(Answer):
    """Closed tests of "the effect is absent in this group", each under Rosenbaum's model.

    A rejection shows an effect within a group. It does not show that groups differ. ``tree`` has
    a row for each node of the tree that found the groups, if one did.

    >>> rng = np.random.default_rng(0)
    >>> rows = pd.DataFrame({"pair": np.arange(400) // 2, "t": np.arange(400) % 2})
    >>> rows["old"] = rows["pair"] % 2
    >>> rows["y"] = 2 * rows["t"] * rows["old"] + rng.normal(size=400)
    >>> study = asm.Study("{old t} -> y", asm.ATE("t", "y"), data=asm.Data(rows, sets="pair"))
    >>> found = study.relax(asm.Rosenbaum()).subgroups(asm.HSR(["old"]))
    >>> found.at(Gamma=3).query("adjusted_p <= 0.05")["group"].tolist()
    ['old = 1']
    """

    method: str
    statistic: str
    alternative: str
    one_sided: bool
    notes: tuple[str, ...]
    _family: Family
    tree: pd.DataFrame | None = None
    _tipping: dict[float, Floats] = field(default_factory=dict, init=False)
    _tabular = True

    def at(self, Gamma: float = 1.0) -> pd.DataFrame:
        """Return group, deviate, p_value and adjusted_p, then direction, sets and mean_difference.

        The deviate is positive when it favours ``direction``. P-values are worst cases, and are
        doubled unless the tests are one-sided.
        """
        groups = self._family.groups
        tests = self._family.at(GAMMA.check(Gamma))
        return pd.concat([groups.iloc[:, :1], tests, groups.iloc[:, 1:]], axis=1)

    def global_p(self, Gamma: float = 1.0) -> float:
        """Return the worst-case p-value against an effect in no group at all."""
        return self._family.global_p(GAMMA.check(Gamma))

    def tipping_points(self, level: float = 0.95) -> pd.DataFrame:
        """Return each group's Γ*: where closed testing at 1 - ``level`` no longer rejects.

        A group that is not rejected even without hidden bias has Gamma 1 and the status "already".
        """
        if (level := check_level(level)) not in self._tipping:
            self._tipping[level] = self._family.critical_gammas(1 - level)
        gammas = self._tipping[level]
        start = self.at()
        status = np.where(gammas == 1, "already", np.where(np.isinf(gammas), "never", "found"))
        return start[["group"]].assign(
            Gamma=gammas,
            status=status,
            direction=start["direction"],
            one_sided=self.one_sided,
            level=level,
            statistic=self.statistic,
        )

    def table(self, Gamma: float | Iterable[float], level: float = 0.95) -> pd.DataFrame:
        """Return a row for each Γ, as papers print them.

        Submax gives each group's deviate, their maximum and its critical value at ``level``. HSR
        gives the p-value of each intersection of groups, numbered from 1 in the order of
        :meth:`at`; beyond four groups, only of all together and of each alone.
        """
        gammas = [GAMMA.check(each) for each in np.ravel(np.array(Gamma, dtype=object))]
        if not gammas:
            raise InputError("Give at least one value of Gamma.")
        alpha = 1 - check_level(level)
        return pd.DataFrame([{"Gamma": g, **self._family.summary(g, alpha)} for g in gammas])

    def headline(self) -> str:
        sides = "one-sided" if self.one_sided else "two-sided"
        return " ".join(
            [
                f"{self.method}: closed tests that the effect {self.alternative} in each group, "
                f"{sides}, by the {self.statistic}. P-values are at Γ = 1, and each group's "
                "Γ* is at the 95% level.",
                *dict.fromkeys(self.notes),
            ]
        )

    def presentation(self) -> Presentation:
        source = "Hsu, Small and Rosenbaum 2013" if self.method == "HSR" else _SUBMAX
        figure = "How much hidden bias each subgroup's finding survives."
        if self.tree is not None and "p_value" in self.tree:
            figure = "The tree that found the subgroups."
        return Presentation(
            f"Effects within subgroups, by {self.method}",
            figure,
            "The tests without hidden bias, and the Γ at which each finding is lost.",
            f"Subgroups were tested by {self.method}, with closed testing to control the "
            f"familywise error rate ({source}).",
            {"Gamma": "Γ*", "status": "", "adjusted_p": "adjusted p-value"},
        )

    def to_frame(self) -> pd.DataFrame:
        """Return the tests without hidden bias, and each group's Γ* at the 95% level."""
        return self.at().join(self.tipping_points()[["Gamma", "status"]])

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the tree if its leaves are the groups, and otherwise each group's Γ*."""
        if self.tree is not None and "p_value" in self.tree:
            return self.plot_tree(ax)
        return self.plot_tipping_points(ax)

    def plot_tipping_points(self, ax: Axes | None = None, level: float = 0.95) -> Axes:
        """Draw how much hidden bias each group's finding survives."""
        from assumptio.display.matched import draw_gammas

        return draw_gammas(self._relabelled(self.tipping_points(level)), ax)

    def plot_tree(self, ax: Axes | None = None) -> Axes:
        """Draw the tree that found the groups."""
        from assumptio.display.matched import draw_tree

        if self.tree is None:
            raise Refused("Submax grows no tree; use SubmaxPlus or HSR.")
        return draw_tree(self._relabelled(self.tree), ax)
