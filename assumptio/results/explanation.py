"""The chain that answers a study, and why other solvers declined."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from assumptio.graph.id_algorithm import Hedge, Identification
from assumptio.results.answer import Answer


class Link(NamedTuple):
    """One ``step`` of a chain, the ``stage`` at which it acts, and the ``relaxations`` it takes."""

    step: str
    stage: str
    relaxations: str

    def __str__(self) -> str:
        return f"{self.stage}: {self.step}" + f", for {self.relaxations}" * bool(self.relaxations)


@dataclass(frozen=True, repr=False)
class Explanation(Answer):
    """The ``chain`` from the rows to the set, its solver (``engine``), and those that declined.

    >>> asm.Study("t -> y", asm.ATE("t", "y")).explain().engine
    'adjustment'
    """

    engine: str | None
    declined: tuple[tuple[str, str], ...]
    adjustment: str
    chain: tuple[Link, ...] = ()
    not_identified: tuple[Identification, ...] = ()

    @property
    def hedges(self) -> tuple[Hedge, ...]:
        """The sets of variables whose hidden causes keep the graph from identifying the effect."""
        return tuple(dict.fromkeys(hedge for each in self.not_identified for hedge in each.hedges))

    def headline(self) -> str:
        path = " -> ".join(["rows", *(link.step for link in self.chain), "set"])
        lines = [f"Chain: {path}" if self.engine else "No solver accepts this study"]
        lines += [f"  {number}. {link}" for number, link in enumerate(self.chain, 1)]
        lines.append(f"Adjustment: {self.adjustment}")
        lines += map(str, self.not_identified)
        if reasons := [f"  {name}: {reason}" for name, reason in self.declined if reason]:
            lines += ["Solvers that declined:", *reasons]
        return "\n".join(lines)

    def to_frame(self) -> pd.DataFrame:
        chosen = [(link.step, True, str(link)) for link in self.chain]
        rows = chosen + [
            (name, False, reason or "the study does not call for it")
            for name, reason in self.declined
        ]
        return pd.DataFrame(rows, columns=["engine", "chosen", "reason"])
