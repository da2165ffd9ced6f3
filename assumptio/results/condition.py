"""When a formula is positive, and when one bias is larger than another."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from assumptio.display.notation import Notation
from assumptio.results.equations import Equations
from assumptio.results.inputs import FormulaInputs, compiled
from assumptio_solvers.arrays import Mask


@dataclass(frozen=True, repr=False, eq=False)
class Condition(Equations):
    """A condition on a formula's inputs, which is met just where its ``statement`` is true.

    It is what :meth:`Formula.sign` returns. It speaks of inputs inside their ranges, such as
    probabilities strictly between 0 and 1.

    Attributes
    ----------
    expr : sympy Boolean
        The condition: ``sympy.true`` if the statement always holds, ``sympy.false`` if never.
    statement : sympy relation
        What it decides, such as bias > 0.

    Examples
    --------
    >>> study = asm.Study("U [latent]; U -> {T Y}; T -> Y", asm.ATE("T", "Y"))
    >>> study.bias(asm.OLS()).sign().expr
    coef(U, T)*coef(U, Y) > 0
    """

    expr: Any
    statement: Any
    inputs: FormulaInputs
    notation: Mapping[Any, Notation]
    labels: Mapping[str, str]
    steps: tuple[tuple[sympy.Symbol, sympy.Expr], ...] = ()
    notes: tuple[str, ...] = ()

    def holds(self, values: Mapping[Any, Any] | None = None, /, **named: Any) -> bool | Mask:
        """Return whether the condition is met.

        Parameters
        ----------
        values : mapping, optional
            Numbers or arrays, by key, as :meth:`Formula.evaluate` takes them.
        **named : float or array
            More of them, by name.

        Returns
        -------
        bool or array of bool

        Examples
        --------
        >>> asm.published(2.0).relax(asm.Confounder()).formula().sign().holds(effect=4, imbalance=1)
        False
        """
        known = self.inputs.resolve({**(values or {}), **named})
        met: Any = np.True_
        for clause in sympy.And.make_args(self.expr):
            met = met & (compiled(clause, self.steps)(known) if clause.args else bool(clause))
        return bool(met) if np.ndim(met) == 0 else met

    def equations(self) -> list[tuple[Any, Any]]:
        return [(self.statement, self.expr), *self.steps]

    def notations(self) -> Mapping[Any, Notation]:
        return self.notation

    def latex(self, names: Mapping[Any, str] | None = None) -> str:
        """Return the condition alone as LaTeX.

        Parameters
        ----------
        names : mapping, optional
            As in :meth:`Formula.latex`.

        Returns
        -------
        str
        """
        printer = self._printer(names)
        return self._with_steps(printer.write(self.expr), list(self.steps), printer)


@dataclass(frozen=True, repr=False, eq=False)
class BiasComparison(Equations):
    """Two biases side by side, as :meth:`Formula.compare` returns them.

    Attributes
    ----------
    ratio : Formula
        The first over the second.
    larger : Condition
        When the first is the larger in size.

    Examples
    --------
    >>> study = asm.Study("U [latent]; U -> {T Y}; Z -> T -> Y", asm.ATE("T", "Y"))
    >>> study.bias(asm.OLS(["Z"])).compare(study.bias(asm.OLS([]))).larger.expr
    Ne(coef(Z, T), 0)
    """

    ratio: Any
    larger: Condition

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(self.ratio.notes)

    @property
    def labels(self) -> Mapping[str, str]:
        return self.larger.labels

    def equations(self) -> list[tuple[Any, Any]]:
        return [*self.ratio.equations(), self.larger.equations()[0]]

    def notations(self) -> Mapping[Any, Notation]:
        return self.ratio.notations()
