"""Relaxations of the rows themselves: how their variables were read, and how they were chosen."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, field
from itertools import product
from typing import Any

from assumptio.errors import InputError, listing
from assumptio.language.assumptions.base import Assumption
from assumptio.language.assumptions.sampling import NoMeasurementError, NoSelection
from assumptio.language.declaration import Level, check_choice, check_name, check_names, declaration
from assumptio.language.description import Description
from assumptio.language.estimands import Estimand
from assumptio.language.parameters import Parameter
from assumptio.language.relaxations.base import Relaxation


@declaration
class Misclassified(Relaxation):
    """A 0/1 outcome, treatment or covariate is misread, at a stated sensitivity and specificity.

    Parameters
    ----------
    variable : str
        The column, which holds the value as recorded. The graph's node is the true value.
    by : str, optional
        A variable on whose true value the rates depend. Each of its levels then has its own pair,
        as in ``sensitivity_0`` and ``sensitivity_1``.
    name : str, optional
        A prefix for the parameters: ``name="y"`` gives ``y_sensitivity``.
    at_least : bool
        Whether the parameters are lower limits, on rates that may differ between arms and with the
        covariates. Those of a treatment or a covariate may also differ with a 0/1 outcome.
    levels : tuple
        The levels of ``by``. A study with data fills them in.

    Notes
    -----
    With f = 1 - specificity, a recorded share p* stands for the true share

        (p* - f) / (sensitivity - f).

    Rates that make some cell's share negative give an empty set, whose ``refutation`` names it.

    References
    ----------
    Barron (1977), Biometrics 33, 414-418. Molinari (2008), Journal of Econometrics 144, 81-117.

    Examples
    --------
    >>> table = pd.DataFrame({"t": [1, 0, 1, 0], "y": [1, 1, 0, 0], "n": [45, 94, 257, 945]})
    >>> study = asm.Study("t -> y", asm.ATE("t", "y"), data=asm.Data(table, counts="n"))
    >>> model = study.relax(asm.Misclassified("y"))
    >>> round(model.at(sensitivity=0.9, specificity=0.98).lower, 4)
    0.0665
    """

    variable: str
    by: str | None = None
    name: str | None = None
    at_least: bool = False
    _: KW_ONLY
    #: The levels of ``by``, which a study reads from its data.
    levels: tuple[Level, ...] = field(default=(0, 1), repr=False, compare=False)
    starts_from_estimate = False

    def __post_init__(self) -> None:
        check_name("The variable", self.variable)
        check_choice("at_least", self.at_least, (False, True))
        if self.name is not None:
            check_name("name", self.name)
        if self.by is not None and check_name("by", self.by) == self.variable:
            raise InputError(
                f"by= names another variable than {self.variable!r}: sensitivity and specificity "
                "are already the rates at its own two levels."
            )

    @property
    def words(self) -> str:  # type: ignore[override]
        rates = "no less than a stated" if self.at_least else "a stated"
        within = f" at each level of {self.by}" * (self.by is not None)
        return f"{self.variable} is misread, with {rates} sensitivity and specificity{within}"

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.variable,) if self.by is None else (self.variable, self.by)

    def names(self, rate: str) -> list[str]:
        """Return the names of "sensitivity" or of "specificity", one for each level of ``by``."""
        stem = rate if self.name is None else f"{self.name}_{rate}"
        return [stem] if self.by is None else [f"{stem}_{level}" for level in self.levels]

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        kind: Any = "limit" if self.at_least else "value"
        return tuple(
            Parameter(name, 1, 0, 1, kind=kind, open=True, unit="probability")
            for rate in ("sensitivity", "specificity")
            for name in self.names(rate)
        )

    def weakens(self, estimand: Estimand, declared: tuple[Assumption, ...]) -> Iterable[Assumption]:
        return [NoMeasurementError(self.variable)]

    @property
    def description(self) -> Description:
        groups = [""] if self.by is None else [f" ({self.by} = {v})" for v in self.levels]
        subject = "" if self.name is None else f" for {self.variable}"
        names = {
            name: f"{rate}{subject}{group}"
            for rate in ("sensitivity", "specificity")
            for name, group in zip(self.names(rate), groups, strict=True)
        }
        within = "" if self.by is None else f" at each level of {self.by}"
        method = (
            f"We corrected for misclassification of {self.variable}, at a stated sensitivity and "
            f"specificity{within} (Barron 1977)."
        )
        if self.at_least:
            method = (
                f"We bounded the bias from misclassifying {self.variable}, given the least that its "
                f"sensitivity and specificity can be{within} (Molinari 2008)."
            )
        return Description(f"misclassification of {self.variable}", method, names)


@declaration
class Selected(Relaxation):
    """A unit's chance of being in the data depends on some of its variables.

    The parameters are those chances, with one digit for each variable: with ``on=["t", "y"]``,
    ``p_10`` is the chance when t = 1 and y = 0. Each row is weighted by one over its chance, so only
    their ratios matter.

    Parameters
    ----------
    on : str or iterable of str, optional
        Variables of at most 10 levels. The default is the parents of the graph's ``[selected]``
        node, the treatment first and then the outcome; with no such node, those two.
    as_recorded : str or iterable of str
        Those of them that act through their recorded value, as when cases are found by a diagnosis
        code. Any rates of misreading are then those of the source population.
    odds_ratio : bool
        Whether only ``odds_ratio`` = p_11 p_00 / (p_10 p_01) is stated, for one table of a 0/1
        treatment and outcome. That fixes the odds ratio, and bounds a risk ratio or a difference.
    levels : tuple, optional
        The levels of each variable of ``on``. A study with data fills them in.

    References
    ----------
    Kleinbaum, Morgenstern and Kupper (1981), American Journal of Epidemiology 113, 452-463.

    Examples
    --------
    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [2990, 410, 960, 240]})
    >>> data = asm.Data(table, counts="n")
    >>> study = asm.Study("t -> y; {t y} -> s; s [selected]", asm.RiskRatio("t", "y"), data=data)
    >>> round(study.relax(asm.Selected()).at(p_00=0.6, p_01=0.7, p_10=0.5, p_11=0.9).lower, 3)
    1.16
    """

    on: Any = None
    as_recorded: Any = ()
    _: KW_ONLY
    odds_ratio: bool = False
    #: Each variable's levels, which a study reads from its data.
    levels: tuple[tuple[Level, ...], ...] | None = field(default=None, repr=False, compare=False)
    starts_from_estimate = False

    def __post_init__(self) -> None:
        check_choice("odds_ratio", self.odds_ratio, (False, True))
        self._store(as_recorded=check_names("A variable in as_recorded=", self.as_recorded))
        if self.on is None:
            return
        self._store(on=check_names("A variable in on=", self.on))
        if not self.on:
            raise InputError("on= must name the variables on which selection depends.")
        if stray := [name for name in self.as_recorded if name not in self.on]:
            raise InputError(f"as_recorded= names {listing(stray)}, which is not in on=; add it.")

    @property
    def words(self) -> str:  # type: ignore[override]
        causes = " and ".join(self.on or ("the treatment", "the outcome"))
        return f"a unit's chance of being in the data depends on {causes}"

    @property
    def variables(self) -> tuple[str, ...]:
        return self.on or ()

    @property
    def sizes(self) -> tuple[int, ...]:
        """How many levels each variable has."""
        return tuple(map(len, self._levels))

    @property
    def _levels(self) -> tuple[tuple[Level, ...], ...]:
        return self.levels or ((0, 1),) * len(self.on or "ty")

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        if self.odds_ratio:
            return (Parameter("odds_ratio", 1, 0, open=True, unit="odds ratio"),)
        cells = ("".join(map(str, digits)) for digits in product(*map(range, self.sizes)))
        return tuple(Parameter(f"p_{c}", 1, 0, 1, open=True, unit="probability") for c in cells)

    def weakens(self, estimand: Estimand, declared: tuple[Assumption, ...]) -> Iterable[Assumption]:
        return [NoSelection()]

    @property
    def description(self) -> Description:
        causes = self.on or ("the treatment", "the outcome")
        names = {"odds_ratio": "selection odds ratio"}
        if not self.odds_ratio:
            for parameter, cell in zip(self.parameters, product(*self._levels), strict=True):
                levels = (f"{cause} = {level}" for cause, level in zip(causes, cell, strict=True))
                names[parameter.name] = f"selection probability ({', '.join(levels)})"
        return Description(
            "selection into the sample",
            f"We let the probability of being in the sample depend on {' and '.join(causes)}, and "
            "weighted each unit by its inverse (Kleinbaum, Morgenstern and Kupper 1981).",
            names,
        )
