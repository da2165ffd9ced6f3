"""A stratum's table of a few discrete variables and the outcome, in symbols, and what is done to it.

Misreading moves each cell's mass among its neighbours, and selection multiplies it by a chance. Both
are linear maps of the table, so each can be made, to find a bias, or undone, to correct for one. A
mean outcome is carried as if it were a risk, which changes nothing while no step reads the outcome.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sympy

from assumptio.derivations.stratum import Places, SymbolicStratum
from assumptio.display.notation import Notation
from assumptio.errors import Refused, listing
from assumptio.language.relaxations.base import Relaxation
from assumptio.language.relaxations.records import Misclassified, Selected
from assumptio_solvers.bias_models import reading_chance, true_shares

MAX_CELLS = 64
_MOST_JOINT = 2  # variables misread in terms of each other, whose matrix is inverted
#: The relaxations of one step: a selection, or variables whose misreading is undone together.
Step = Sequence[Relaxation]
_Cell = tuple[int, ...]


def cells_of(stratum: SymbolicStratum, names: Sequence[str]) -> list[dict[str, int]]:
    """Return each combination of some variables' levels, by their positions."""
    sizes = (range(len(stratum.cells.levels(name))) for name in names)
    return [dict(zip(names, places, strict=True)) for places in itertools.product(*sizes)]


def _check_levels(stratum: SymbolicStratum, step: Any) -> None:
    """Refuse a step whose parameters are not one for each level of its variables."""
    for each in step:
        stated = each.sizes if isinstance(each, Selected) else (2, len(each.levels))
        sizes = stated or (2,) * len(each.variables)
        for name, size in zip(each.variables, sizes, strict=False):
            if (count := len(stratum.cells.levels(name))) != size:
                raise Refused(
                    f"The formula for {each!r} takes {name!r} to have {size} levels, and it has "
                    f"{count}. Only a variable that indexes the rates may have more, in rows of data."
                )


@dataclass(frozen=True, eq=False)
class SymbolicTable:
    """A mass for each cell of the ``variables``, the last of which is the outcome, as 0 or 1."""

    stratum: SymbolicStratum
    variables: tuple[str, ...]
    masses: dict[_Cell, sympy.Expr]

    @classmethod
    def factorised(
        cls,
        stratum: SymbolicStratum,
        variables: Sequence[str],
        conditional: Callable[[str, Places], Sequence[sympy.Expr]],
    ) -> "SymbolicTable":
        """Multiply out each variable's distribution given those before it."""
        masses: dict[_Cell, sympy.Expr] = {(): sympy.S.One}
        for name in variables:
            masses = {
                (*cell, level): mass * share
                for cell, mass in masses.items()
                for level, share in enumerate(
                    conditional(name, dict(zip(variables, cell, strict=False)))
                )
            }
            if len(masses) > MAX_CELLS:
                raise Refused(
                    f"A formula is derived for a table of up to {MAX_CELLS} cells, and "
                    f"{listing(variables)} have more."
                )
        return cls(stratum, tuple(variables), masses)

    def mass(self, places: Places) -> sympy.Expr:
        """Return the total mass of the cells at these levels."""
        wanted = [(self.variables.index(name), level) for name, level in places.items()]
        inside = (m for cell, m in self.masses.items() if all(cell[at] == v for at, v in wanted))
        return sympy.Add(*inside)

    def _places(self, cell: _Cell) -> dict[str, int]:
        return dict(zip(self.variables, cell, strict=True))

    def _neighbours(self, cell: _Cell, names: Sequence[str]) -> Iterator[_Cell]:
        for levels in itertools.product((0, 1), repeat=len(names)):
            yield tuple((self._places(cell) | dict(zip(names, levels, strict=True))).values())

    def _rates(self, each: Misclassified, cell: _Cell) -> list[sympy.Symbol]:
        level = 0 if each.by is None else self._places(cell)[each.by]
        return [sympy.Symbol(each.names(rate)[level]) for rate in ("sensitivity", "specificity")]

    def _reading(self, step: Sequence[Misclassified], recorded: _Cell, true: _Cell) -> sympy.Expr:
        """Return the probability that a unit of one cell is recorded in another."""
        places = [self.variables.index(each.variable) for each in step]
        pairs = zip(step, places, strict=True)
        return math.prod(
            reading_chance(recorded[at], true[at], *self._rates(each, true)) for each, at in pairs
        )

    def _selection(self, selected: Selected, cell: _Cell) -> sympy.Symbol:
        return sympy.Symbol("p_" + "".join(str(self._places(cell)[name]) for name in selected.on))

    def _after(self, masses: dict[_Cell, sympy.Expr], count: int, words: str) -> "SymbolicTable":
        """Return the table with other masses, each a step if the derivation is in steps."""
        letter = "abcdefghijk"[count]
        named = {}
        for cell, mass in masses.items():
            digits = "".join(map(str, cell))
            order = ", ".join(f"@{at}" for at in range(len(cell)))
            meaning = f"a cell's mass {words}; its digits are the levels of {order}" * (
                not any(cell)
            )
            notation = Notation(f"{letter}_{{{digits}}}", meaning, self.variables)
            named[cell] = self.stratum.part(mass, f"mass {letter}{digits}", notation)
        return SymbolicTable(self.stratum, self.variables, named)

    def distorted(self, step: Any, count: int) -> "SymbolicTable":
        """Return the table as it is after a step, which has ``count`` others before it."""
        _check_levels(self.stratum, step)
        if isinstance(step[0], Selected):
            masses = {c: mass * self._selection(step[0], c) for c, mass in self.masses.items()}
            return self._after(masses, count, "in the sample")
        names = [each.variable for each in step]
        masses = {
            cell: sum(
                self._reading(step, cell, true) * self.masses[true]
                for true in self._neighbours(cell, names)
            )
            for cell in self.masses
        }
        return self._after(masses, count, "as it is recorded")

    def corrected(self, step: Any, count: int) -> "SymbolicTable":
        """Return the table as it was before a step."""
        _check_levels(self.stratum, step)
        if isinstance(step[0], Selected):
            masses = {c: mass / self._selection(step[0], c) for c, mass in self.masses.items()}
            return self._after(masses, count, "with selection undone")
        names = [each.variable for each in step]
        masses = {}
        for cell in self.masses:
            if cell not in masses:
                group = list(self._neighbours(cell, names))
                true = self._inverse(step, group) * sympy.Matrix(
                    [self.masses[each] for each in group]
                )
                masses.update(zip(group, true, strict=True))
        return self._after(
            {cell: masses[cell] for cell in self.masses}, count, "with misreading undone"
        )

    def _inverse(self, step: Sequence[Misclassified], group: Sequence[_Cell]) -> sympy.Matrix:
        """Return what a unit recorded in each of a group of cells counts for, in each of them."""
        if len(step) == 1:
            rates = self._rates(step[0], group[0])
            return sympy.Matrix([true_shares(recorded, *rates) for recorded in (0, 1)]).T
        if len(step) > _MOST_JOINT:
            raise Refused(
                "A formula is derived for at most two variables misread in terms of each other."
            )
        matrix = sympy.Matrix(
            [[self._reading(step, seen, true) for true in group] for seen in group]
        )
        size = range(len(group))
        cofactors = sympy.Matrix([[_cofactor(matrix, j, i) for j in size] for i in size])
        determinant = (matrix[0, :] * cofactors[:, 0])[0]
        notation = Notation("D", "the determinant of the matrix of misreading")
        return cofactors / self.stratum.named(determinant, "determinant", notation, varies=False)


def _cofactor(matrix: sympy.Matrix, row: int, column: int) -> sympy.Expr:
    """Expand by minors, which unlike sympy's own methods simplifies nothing on the way."""
    minor = matrix.minor_submatrix(row, column)
    terms = (minor[0, j] * _cofactor(minor, 0, j) for j in range(minor.cols))
    return (-1) ** (row + column) * (minor[0, 0] if minor.cols == 1 else sympy.Add(*terms))
