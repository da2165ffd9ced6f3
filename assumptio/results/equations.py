"""An answer that is shown as equations, with a legend: as text, as LaTeX and in a notebook."""

import textwrap
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd
import sympy

from assumptio.display.notation import Notation, Role, Spelling, Verbatim, latex_words
from assumptio.display.printer import Printer
from assumptio.errors import InputError
from assumptio.results.answer import Answer

_PROSE_WIDTH = 76  # characters, in a notebook
_MOST_LEGEND = 24  # entries under a printed formula; legend() has them all


def symbol_of(key: Any) -> sympy.Symbol:
    """Return the symbol for a name, a Parameter, or a quantity such as ``asm.cov("Y", "Z")``."""
    if isinstance(key, str):
        return sympy.Symbol(key)
    if not isinstance(key, sympy.Symbol) and not hasattr(key, "symbol"):
        raise InputError(f"A key is a parameter's name or a quantity such as asm.cov; got {key!r}")
    return key if isinstance(key, sympy.Symbol) else key.symbol


class LegendEntry(NamedTuple):
    """A symbol as text and as LaTeX, the key by which it is given a value, and its meaning."""

    symbol: str
    latex: str
    key: str
    meaning: str


class Equations(Answer):
    """The printing of formulas. A subclass gives the equations, and its symbols' notation."""

    notes: Any
    labels: Any

    def equations(self) -> list[tuple[Any, Any]]:
        """Return (left side, right side) for the result and then for each step."""
        raise NotImplementedError

    def notations(self) -> Mapping[Any, Notation]:
        """Return how each symbol is written, where that is not just by its name."""
        raise NotImplementedError

    def _printed_symbols(self) -> list[Any]:
        """Return the symbols, those that an equation defines first."""
        equations = self.equations()
        defined = [symbol for left, _ in equations for symbol in left.free_symbols]
        used = set().union(*(right.free_symbols for _, right in equations))
        return [*defined, *sorted(used.difference(defined), key=lambda symbol: symbol.name)]

    def _typeface(
        self, names: Mapping[Any, str] | None, labels: Mapping[str, str] | None
    ) -> tuple[dict[Any, Notation], Spelling]:
        """Return every printed symbol's notation, no two alike, and the spelling of variables."""
        known = self.notations()
        notations = {
            part: known.get(part) or getattr(part, "notation", None) or Notation.of_name(part.name)
            for part in self._printed_symbols()
        }
        variables = {name for each in notations.values() for name in each.names}
        renamed = {}
        overrides = {}
        for key, latex in (names or {}).items():
            if (symbol := symbol_of(key)) in notations:
                was = notations[symbol]
                overrides[symbol] = replace(was, latex=latex.replace("@", "@{}"))
            elif isinstance(key, str) and key in variables:
                renamed[key] = latex
        spelling = Spelling({**self.labels, **self._labels, **(labels or {})}, renamed)
        counts = Counter(spelling.in_text(each) for each in notations.values())
        for part, notation in notations.items():
            if counts[spelling.in_text(notation)] > 1 and not hasattr(part, "notation"):
                meaning = spelling.meaning(notation).replace("@", "@ ")
                notations[part] = Notation("@0", meaning, (Verbatim(part.name),), notation.role)
        return notations | overrides, spelling

    def _printer(
        self,
        names: Mapping[Any, str] | None = None,
        labels: Mapping[str, str] | None = None,
        *,
        latex: bool = True,
    ) -> Printer:
        notations, spelling = self._typeface(names, labels)
        return Printer(notations.__getitem__, spelling, latex=latex)

    def lines(
        self, names: Mapping[Any, str] | None = None, labels: Mapping[str, str] | None = None
    ) -> list[str]:
        r"""Return the whole formula as lines of LaTeX, each of which fits a page and compiles alone.

        Parameters
        ----------
        names : mapping, optional
            LaTeX for some of the keys, or for variables, in place of the usual notation.
        labels : mapping, optional
            Text to show in place of variables' names, beside the study's own labels.

        Returns
        -------
        list of str
            Mathematics without dollar signs. A line that continues another starts with ``\qquad``.

        Examples
        --------
        >>> asm.published(2.0).relax(asm.Bias(asm.Parameter("delta"))).formula().lines()
        ['\\text{effect} = \\hat\\tau - \\delta']
        """
        printer = self._printer(names, labels)
        return [line for left, right in self.equations() for line in printer.lines(left, right)]

    def legend(
        self, names: Mapping[Any, str] | None = None, labels: Mapping[str, str] | None = None
    ) -> pd.DataFrame:
        """Return what each symbol means. Means and probabilities speak for themselves.

        Parameters
        ----------
        names, labels : mapping, optional
            As in :meth:`lines`.

        Returns
        -------
        pandas.DataFrame
            The ``symbol`` as text, its ``latex``, the ``key`` that :meth:`evaluate` takes, and its
            ``meaning`` as plain text.

        Examples
        --------
        >>> asm.published(2.0).formula().legend()[["key", "meaning"]].values.tolist()
        [['estimate', 'the published estimate']]
        """
        notations, spelling = self._typeface(names, labels)
        defined = {left for left, _ in self.equations()}
        entries = [
            LegendEntry(
                spelling.in_text(notation),
                spelling.in_latex(notation),
                "" if part in defined or hasattr(part, "notation") else part.name,
                spelling.meaning(notation),
            )
            for part, notation in sorted(notations.items(), key=_estimate_first)
            if notation.meaning
        ]
        return pd.DataFrame(list(dict.fromkeys(entries)), columns=LegendEntry._fields)

    def _with_steps(self, head: str, steps: list[tuple[Any, Any]], printer: Printer) -> str:
        lines = [line for left, right in steps for line in printer.lines(left, right)]
        return _aligned([rf"{head}, \quad \text{{where}}", *lines]) if lines else head

    def shown_headline(self) -> str:
        return self.headline()  # its labels are already in their places

    def headline(self) -> str:
        printer = self._printer(latex=False)
        lines = [line for left, right in self.equations() for line in printer.lines(left, right)]
        legend = self.legend()
        shown = legend.head(_MOST_LEGEND)
        width = max(map(len, shown["symbol"]), default=0)
        for symbol, _, key, meaning in shown.itertuples(index=False):
            by = f" [{key}]" * (key not in ("", symbol))
            lines.append(f"  {symbol:<{width + symbol.count(chr(0x302))}}  {meaning}{by}")
        lines += [f"  legend() lists all {len(legend)} symbols."] * (len(legend) > len(shown))
        return "\n".join([*lines, *self.notes])

    def to_frame(self) -> pd.DataFrame:
        printer = self._printer(latex=False)
        rows = [(printer.write(left), printer.write(right)) for left, right in self.equations()]
        return pd.DataFrame(rows, columns=["symbol", "expression"])

    def _repr_latex_(self) -> str:
        legend = self.legend().head(_MOST_LEGEND)
        lines = self.lines()
        for latex, meaning in zip(legend["latex"], legend["meaning"], strict=True):
            first, *rest = map(latex_words, textwrap.wrap(meaning, _PROSE_WIDTH))
            lines += [rf"\quad {latex}\text{{: }}{first}", *(rf"\qquad {line}" for line in rest)]
        lines += map(latex_words, textwrap.wrap(" ".join(self.notes), _PROSE_WIDTH))
        return f"$${_aligned(lines)}$$"

    def _repr_html_(self) -> Any:
        return None  # so that notebooks typeset the LaTeX


def _estimate_first(entry: tuple[Any, Notation]) -> bool:
    return entry[1].role != Role.ESTIMATE


def _aligned(lines: list[str]) -> str:
    body = r" \\ ".join(f"& {line}" for line in lines)
    return rf"\begin{{aligned}} {body} \end{{aligned}}"
