"""Which engine answered, and why the others declined."""

from dataclasses import dataclass

import pandas as pd

from assumptio.results.answer import Answer


@dataclass(frozen=True, repr=False)
class Explanation(Answer):
    """The chosen ``engine``, or None, and each engine's reason for declining.

    >>> asm.Study("t -> y", asm.ATE("t", "y")).explain().engine
    'adjustment'
    """

    engine: str | None
    declined: tuple[tuple[str, str], ...]
    adjustment: str

    def headline(self) -> str:
        chosen = f"Engine: {self.engine}" if self.engine else "No engine accepts this study"
        reasons = [f"  {name} declined: {reason}" for name, reason in self.declined if reason]
        if idle := [name for name, reason in self.declined if not reason]:
            reasons.append(f"  declined, as the study does not call for them: {'; '.join(idle)}")
        return "\n".join([chosen, f"Adjustment: {self.adjustment}", *reasons])

    def to_frame(self) -> pd.DataFrame:
        chosen = [(self.engine, True, "")] if self.engine else []
        rows = chosen + [
            (name, False, reason or "the study does not call for it")
            for name, reason in self.declined
        ]
        return pd.DataFrame(rows, columns=["engine", "chosen", "reason"])
