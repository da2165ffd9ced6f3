"""Closed forms. A formula is the computation: it evaluates to what the model returns."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import sympy

from assumptio.errors import InputError, Refused
from assumptio.language.symbolic import exact
from assumptio.results import manipulation
from assumptio.results.condition import BiasComparison, Condition
from assumptio.results.explicit import Evaluable, TwoEnds, Value


class Formula(Evaluable):
    """A closed form, ``name = expr``, to print, to evaluate, or to work on.

    Get one from ``formula()`` on a study or a model, or from :meth:`Study.bias`. Two formulas may be
    subtracted or divided.

    Attributes
    ----------
    expr : sympy expression
        The right side. Its symbols are named as their ``keys`` are.
    steps : tuple of (symbol, expression)
        Definitions, in order, of the symbols that stand for parts of it.
    values : mapping
        What :meth:`evaluate` takes unless it is told otherwise: the data's quantities, and the
        parameters' neutral values.
    notes : tuple of str
        What it rests on.

    Examples
    --------
    >>> formula = asm.published(2.0).relax(asm.Confounder()).formula()
    >>> formula.keys
    ['effect', 'estimate', 'imbalance']
    >>> formula.evaluate({"effect": 4, "imbalance": 0.25})
    1.0
    """

    def latex(self, names: Mapping[Any, str] | None = None) -> str:
        r"""Return the right side as LaTeX, followed by any steps.

        Parameters
        ----------
        names : mapping, optional
            LaTeX for some of the keys, or for variables, in place of the usual notation.

        Returns
        -------
        str
            Mathematics without dollar signs, for a document that loads amsmath.

        Examples
        --------
        >>> print(asm.published(2.0).relax(asm.Confounder()).formula().latex({"effect": "b"}))
        \hat\tau - \delta b
        """
        printer = self._printer(names)
        return self._with_steps(printer.write(self.expr), list(self.steps), printer)

    def subs(self, values: Mapping[Any, Any] | None = None, /, **named: Any) -> Formula:
        """Return the formula with some inputs replaced, and simplified again.

        Parameters
        ----------
        values : mapping, optional
            For some of the keys: a number, a name, a ``Parameter``, a quantity, or arithmetic on
            them. Text is always one symbol's name, and is never run.
        **named : number, name, Parameter or quantity
            More of them, by name.

        Returns
        -------
        Formula

        Examples
        --------
        >>> asm.published(2.0).relax(asm.Confounder()).formula().subs(effect="imbalance").expr
        estimate - imbalance**2
        """
        given = {**(values or {}), **named}
        symbols = set(map(self.inputs.require, given))
        shown = set().union(*(right.free_symbols for _, right in self.equations()))
        formula = self if symbols <= shown else self.explicit
        return formula.changed(lambda each: manipulation.substitute(each, given))

    def solve(self, parameter: Any, equals: Any = None) -> Formula:
        """Return the value of a parameter at which the formula equals something: a tipping point.

        Parameters
        ----------
        parameter : key, or list of keys
            The unknown. Those of a list are taken to be equal.
        equals : number, name, Parameter or quantity, optional
            The default is the value that stands for no effect, or no bias.

        Returns
        -------
        Formula
            The root that lies in the parameter's range, nearest to its neutral value. It refuses to
            evaluate where it is no root.

        References
        ----------
        VanderWeele and Ding (2017), Annals of Internal Medicine 167, 268-274.

        Examples
        --------
        >>> bounds = asm.published(2.0, scale="RR").relax(asm.RiskRatioConfounder()).formula()
        >>> bounds.lower.solve(["rr_tu", "rr_uy"]).expr
        estimate + sqrt(estimate*(estimate - 1))
        """
        target = self.null if equals is None else equals
        return manipulation.solve(self.explicit, manipulation.keys_of(parameter), target)

    def sign(self) -> Condition:
        """Return the condition under which the formula is positive or, for a ratio, above 1.

        Factors whose sign the inputs' ranges settle are dropped.

        Returns
        -------
        Condition

        Examples
        --------
        >>> asm.published(2.0).relax(asm.Confounder()).formula().sign().expr
        estimate > effect*imbalance
        """
        formula = self.explicit
        null = exact(self.null)
        statement = sympy.StrictGreaterThan(sympy.Symbol(self.name), null, evaluate=False)
        return manipulation.condition(formula, formula.expr - null, statement)

    def compare(self, other: Formula) -> BiasComparison:
        """Return this bias over another, and when it is the larger in size.

        Parameters
        ----------
        other : Formula
            Another bias in the same inputs. A bias that is a factor counts by its excess over 1.

        Returns
        -------
        BiasComparison

        References
        ----------
        Pearl (2010), Uncertainty in Artificial Intelligence 26, 417-424.

        Examples
        --------
        >>> study = asm.Study("U [latent]; U -> {T Y}; Z -> T -> Y", asm.ATE("T", "Y"))
        >>> adjusted, crude = (study.bias(asm.OLS(z), standardized=True) for z in (["Z"], []))
        >>> adjusted.compare(crude).ratio.expr
        1/(1 - coef(Z, T)**2)
        """
        if not isinstance(other, Formula):
            raise InputError(f"compare takes another formula, such as a bias; got {other!r}")
        first = self.mapped(lambda expr: expr - exact(self.null))
        second = other.mapped(lambda expr: expr - exact(other.null))
        if second.expr == 0:
            raise Refused("The other bias is zero, so this one is the larger wherever it is not.")
        ratio = first / second
        larger = sympy.StrictGreaterThan(sympy.Abs(sympy.Symbol("ratio")), 1, evaluate=False)
        return BiasComparison(ratio, manipulation.condition(ratio, ratio.expr**2 - 1, larger))

    def written_out(self, levels: Mapping[str, Sequence[Any]] | None = None) -> Formula:
        """Return the formula with each sum written out, in quantities that ``evaluate`` takes.

        Parameters
        ----------
        levels : mapping, optional
            The levels of the variables that are summed over. The default is 0 and 1.

        Returns
        -------
        Formula
            It has no default values but the parameters'.

        Examples
        --------
        >>> study = asm.Study("X -> {T Y}; T -> Y", asm.ATE("T", "Y"))
        >>> len(study.formula().written_out({"X": [0, 1, 2]}).keys)
        9
        """
        known = levels or {}
        from_data = {quantity.symbol for quantity in (self.computed or self).quantities}
        values = {symbol: v for symbol, v in self.values.items() if symbol not in from_data}
        return manipulation.written_out(
            replace(self, values=values, guard=None),
            lambda index: itertools.product(*(known.get(name, (0, 1)) for name in index.names)),
        )

    def _joined(self, other: Any, join: Any, name: str, null: float) -> Formula:
        if not isinstance(other, Formula):
            return NotImplemented
        return replace(manipulation.joined(self.explicit, other.explicit, join, name), null=null)

    def __sub__(self, other: Formula) -> Formula:
        return self._joined(other, operator.sub, "difference", 0.0)

    def __truediv__(self, other: Formula) -> Formula:
        return self._joined(other, operator.truediv, "ratio", 1.0)


@dataclass(frozen=True, repr=False, eq=False)
class BoundsFormula(TwoEnds):
    """A formula for each end of a set. Its methods are those of :class:`Formula`, on both ends.

    Attributes
    ----------
    lower, upper : Formula
        The two ends. Each has its own ``terms``, and its own ``sign()``.

    Examples
    --------
    >>> asm.Study("T -> Y; T <-> Y", asm.ATE("T", "Y"), assume=asm.MTR()).formula().lower.expr
    0
    """

    lower: Formula
    upper: Formula

    def evaluate(
        self, values: Mapping[Any, Any] | None = None, /, **named: Any
    ) -> tuple[Value, Value]:
        """Return the values of the two ends.

        Parameters
        ----------
        values : mapping, optional
            Numbers or arrays for some of the keys. The others are the data's, or neutral.
        **named : float or array
            More of them, by name.

        Returns
        -------
        tuple
            The lower end and the upper.
        """
        given = {**(values or {}), **named}

        def value(end: Formula, other: Formula) -> Value:
            keys = (
                key for key in given if end.inputs.accepts(key) or not other.inputs.accepts(key)
            )
            return end.evaluate({key: given[key] for key in keys})

        return value(self.lower, self.upper), value(self.upper, self.lower)

    def latex(self, names: Mapping[Any, str] | None = None) -> str:
        """Return the interval as LaTeX, followed by any steps.

        Parameters
        ----------
        names : mapping, optional
            As in :meth:`Formula.latex`.

        Returns
        -------
        str
        """
        printer = self._printer(names)
        lower, upper = map(printer.write, self.expr)
        head = lower if lower == upper else rf"\left[ {lower},\; {upper} \right]"
        return self._with_steps(head, list(self.steps), printer)

    def subs(self, values: Mapping[Any, Any] | None = None, /, **named: Any) -> BoundsFormula:
        """Return both ends with some inputs replaced.

        Parameters
        ----------
        values : mapping, optional
            As in :meth:`Formula.subs`.
        **named : number, name, Parameter or quantity
            More of them, by name.

        Returns
        -------
        BoundsFormula
        """
        given = {**(values or {}), **named}
        for key in given:
            if self.upper.inputs.symbol(key) not in self.upper.symbols:
                self.lower.inputs.require(key)

        def substituted(end: Formula) -> Formula:
            return end.subs({k: v for k, v in given.items() if end.inputs.symbol(k) in end.symbols})

        return self._on_both(substituted)

    def solve(self, parameter: Any, equals: Any = None) -> Formula:
        """Return the value of a parameter at which an end reaches something: a tipping point.

        The end is the upper one if the data put the set below ``equals``, and otherwise the lower.

        Parameters
        ----------
        parameter : key, or list of keys
            The unknown. Those of a list are taken to be equal.
        equals : number, name, Parameter or quantity, optional
            The default is the value that stands for no effect.

        Returns
        -------
        Formula
        """
        target = self.lower.null if equals is None else equals
        has_data = set(self.upper.symbols) <= set(self.upper.inputs.values)
        try:
            below = has_data and isinstance(target, Real) and self.upper.evaluate() < float(target)
        except Refused:
            below = False
        return (self.upper if below else self.lower).solve(parameter, target)

    def written_out(self, levels: Mapping[str, Sequence[Any]] | None = None) -> BoundsFormula:
        """Return both ends with their sums written out.

        Parameters
        ----------
        levels : mapping, optional
            As in :meth:`Formula.written_out`.

        Returns
        -------
        BoundsFormula
        """
        return self._on_both(lambda end: end.written_out(levels))
