"""Fit a formula and its legend to the page."""

from collections.abc import Container, Iterator
from typing import Any

from assumptio.report.blocks import MOST_ROWS, Block, Mathematics, Paragraph
from assumptio.report.wording import Wording, without_code

_MOST_LINES = 36


def formula_blocks(
    formula: Any, wording: Wording | None, said: Container[str] = ()
) -> Iterator[Block]:
    """Yield a formula, what its symbols mean, and any of its notes that are not ``said`` elsewhere."""
    labels = None if wording is None else wording.labels
    plain = without_code if wording is None else wording.plain
    lines = formula.lines(labels=labels)
    legend = formula.legend(labels=labels)
    if len(lines) > _MOST_LINES or len(legend) > MOST_ROWS:
        yield Paragraph(
            f"The closed form takes {len(lines):,} lines, and is not printed here.", "small"
        )
        return
    meanings = map(plain, legend["meaning"])
    yield Mathematics(
        lines, [pair for pair in zip(legend["latex"], meanings, strict=True) if pair[1]]
    )
    if notes := " ".join(filter(None, (plain(n) for n in formula.notes if n not in said))):
        yield Paragraph(notes, "small")
