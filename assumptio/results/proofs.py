"""The evidence behind a program's set: a distribution at each end, and a proof that none lies beyond."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import pandas as pd

from assumptio.display.tables import number
from assumptio.language.terms import Quantity
from assumptio.results.answer import Answer
from assumptio_solvers.rational import ExactProgram, Line

Multipliers = tuple[Fraction, ...]


@dataclass(frozen=True, repr=False, eq=False)
class Witness(Answer):
    """A distribution that has the observed cells, meets the assumptions and attains an end.

    Its frame has a row for each class of units: the variables, the counterfactuals, and the
    class's ``probability``. A program on means gives each cell's mean potential outcomes.

    Examples
    --------
    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 1, 1]})
    >>> bounds = asm.Study("t -> y; t <-> y", asm.PNS("t", "y"), data=table).bounds()
    >>> units = bounds.witness("upper").to_frame()
    >>> float(units["probability"] @ (units["y(t=1)"] > units["y(t=0)"]))
    0.75
    """

    end: str
    value: float
    _frame: pd.DataFrame
    _tabular = True

    def headline(self) -> str:
        return f"A distribution that attains the {self.end} end, {number(self.value)}"

    def to_frame(self) -> pd.DataFrame:
        return self._frame.copy()


@dataclass(frozen=True, repr=False, eq=False)
class Certificate(Answer):
    """Multipliers of a program's rows, which prove by weak duality that no effect lies outside.

    ``lower`` and ``upper`` are the ends proved, as fractions; an infinite end is None and needs
    no proof. If the set is ``empty``, ``lower_multipliers`` add the rows up to a contradiction.

    Examples
    --------
    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 1, 1]})
    >>> proof = asm.Study("t -> y; t <-> y", asm.ATE("t", "y"), data=table).bounds().certificate()
    >>> proof.lower, proof.verify()
    (Fraction(-1, 4), True)
    """

    lower: Fraction | None
    upper: Fraction | None
    lower_multipliers: Multipliers
    upper_multipliers: Multipliers
    empty: bool
    program: ExactProgram
    _row_labels: tuple[str, ...] = ()
    _orientation: tuple[int, Multipliers] | None = field(default=None)

    #: It can be checked in exact arithmetic, unlike a solver's word.
    exact = True

    def _proves(self, target: Line, multipliers: Multipliers, strictly: bool = False) -> bool:
        floor = self.program.floor(target, [Fraction(y) for y in multipliers])
        return floor is not None and (floor > 0 if strictly else floor >= 0)

    def verify(self) -> bool:
        """Check the proof in exact rational arithmetic, with no solver."""
        if self.empty:
            return self._proves({}, self.lower_multipliers, strictly=True)
        if self.lower is None and self.upper is None:
            return True
        way, multipliers = self._orientation or (1, (Fraction(0),) * len(self.program.rows))
        ends = (1, self.lower, self.lower_multipliers), (-1, self.upper, self.upper_multipliers)
        divisor = {column: way * value for column, value in self.program.divisor.items()}
        return self._proves(divisor, multipliers) and all(
            end is None or self._proves(self.program.against(way * sign, Fraction(end)), prices)
            for sign, end, prices in ends
        )

    def headline(self) -> str:
        rows = f"multipliers of {len(self.program.rows):,} rows; verify() checks it exactly"
        if self.empty:
            return f"A proof that the set is empty, by {rows}"
        lower = -math.inf if self.lower is None else float(self.lower)
        upper = math.inf if self.upper is None else float(self.upper)
        return f"A proof that the effect lies in [{number(lower)}, {number(upper)}], by {rows}"

    def to_frame(self) -> pd.DataFrame:
        ends = {"lower": self.lower_multipliers, "upper": self.upper_multipliers}
        return pd.DataFrame(
            {"row": self._row_labels} | {end: each for end, each in ends.items() if each}
        )


@dataclass(frozen=True, repr=False, eq=False)
class TrustedBounds(Answer):
    """Ends that a ``method`` proved in floating point, which cannot be checked afterwards.

    ``wider`` is an exact certificate of a set that holds them, if there is one.

    Examples
    --------
    >>> table = pd.DataFrame({"x": [0, 0, 1, 1, 1], "m": [0, 1, 1, 1, 0], "y": [0.1, 0.9, 1.3, 2.2, 0.6]})
    >>> study = asm.Study("x -> m -> y; x <-> y", asm.ATE("x", "y"), data=table)
    >>> study.bounds().certificate().exact
    False
    """

    lower: float
    upper: float
    method: str
    wider: Certificate | None = None
    exact = False

    @property
    def empty(self) -> bool:
        return math.isnan(self.lower)

    def verify(self) -> bool:
        """Return False, since there is nothing to check in exact arithmetic."""
        return False

    def headline(self) -> str:
        claim = f"the effect lies in [{number(self.lower)}, {number(self.upper)}]"
        lines = [
            f"That {'the set is empty' if self.empty else claim} rests on {self.method}, in floating "
            "point. It is not exact, and verify() does not vouch for it."
        ]
        return "\n".join(lines + ([f"In .wider: {self.wider.headline()}"] if self.wider else []))

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame({"lower": [self.lower], "upper": [self.upper], "method": [self.method]})


@dataclass(frozen=True, eq=False, repr=False)
class CvxpyProblems:
    """The two cvxpy problems whose optima are a set's ends. It unpacks as ``lower, upper``.

    Attributes
    ----------
    lower, upper : cvxpy.Problem
        They share their variables and constraints. Each constraint's ``label`` names its assumption.
    parameters : dict
        A ``cvxpy.Parameter`` for each of the model's. Set its ``value``, and solve again.
    expression : callable
        It writes a quantity that is linear in ``E`` and ``P`` terms in the problems' variables.

    Examples
    --------
    >>> import cvxpy
    >>> table = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 1, 1]})
    >>> study = asm.Study("t -> y; t <-> y", asm.ATE("t", "y"), data=table)
    >>> problems = study.relax(asm.Violated(asm.MTR())).program(share=0.1)
    >>> at_least = problems.expression(asm.E(asm.Var("y")(t=0))) >= 0.5
    >>> upper = cvxpy.Problem(problems.upper.objective, [*problems.upper.constraints, at_least])
    >>> round(float(upper.solve()), 6)
    0.5
    """

    lower: Any
    upper: Any
    parameters: Mapping[str, Any]
    expression: Callable[[Quantity], Any]

    def __iter__(self) -> Iterator[Any]:
        return iter((self.lower, self.upper))

    def __getitem__(self, end: int) -> Any:
        return (self.lower, self.upper)[end]

    def __repr__(self) -> str:
        labels = dict.fromkeys(each.label for each in self.lower.constraints)
        return f"Two cvxpy problems, constrained by {', '.join(labels)}"
