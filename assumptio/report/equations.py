"""Fit a formula and its legend to the page."""

from collections.abc import Container, Iterator
from itertools import count
from typing import Any

from assumptio.language.labels import NO_LABELS
from assumptio.report.blocks import MOST_ROWS, Block, Mathematics, Paragraph
from assumptio.report.wording import Wording, without_code

_MOST_LINES = 28
_LONGEST_NAME = 2  # characters; a variable with a longer name gets a letter, as in a paper


def _letters(formula: Any, wording: Wording) -> dict[str, str]:
    """Return a letter, in LaTeX, for each variable whose name would crowd the formula."""
    from assumptio.display.notation import latex_name

    problem = wording.problem
    graph = problem.graph
    written = " ".join(formula.lines(labels=wording.labels))
    shown = {name: wording.labels(name) for name in graph.observed if name not in wording.names}
    crowding = [
        name
        for name, label in shown.items()
        if len(label) > _LONGEST_NAME and latex_name(label) in written
    ]
    treatments = problem.estimand.treatments
    roles = {problem.outcome: "Y"} | dict.fromkeys(treatments[:1], "T")
    for name in (each for each in crowding if each not in roles and treatments):
        children = graph.children(name)
        if treatments[0] in graph.parents(name):
            roles[name] = "M"
        elif treatments[0] in children and problem.outcome not in children:
            roles[name] = "Z"
    taken = {wording.labels(name) for name in graph.nodes if name not in crowding}
    spare = (f"V_{{{number}}}" for number in count(1))
    letters = {}
    for name in crowding:
        letter = roles.get(name)
        letters[name] = letter if letter and letter not in taken else next(spare)
        taken.add(letters[name])
    return letters


def formula_blocks(
    formula: Any, wording: Wording | None, said: Container[str] = ()
) -> Iterator[Block]:
    """Yield a formula, what its symbols mean, and any of its notes that are not ``said`` elsewhere."""
    if any("past the budget" in note for note in formula.notes):  # only one term of it is known
        yield Paragraph("The closed form is too large to derive in full.", "small")
        return
    labels = NO_LABELS if wording is None else wording.labels
    letters = {} if wording is None else _letters(formula, wording)
    plain = without_code if wording is None else wording.plain
    # Lines are broken by the length of their text, so the letters must be the text too.
    lines = formula.lines(letters, {**labels, **letters})
    legend = formula.legend(letters, labels)
    if len(lines) > _MOST_LINES or len(legend) > MOST_ROWS:
        text = f"The closed form takes {len(lines):,} lines, and is not printed here."
        yield Paragraph(text, "small")
        return
    entries = [(letter, labels(name)) for name, letter in letters.items()]
    meanings = map(str if wording is None else wording.variables_in, legend["meaning"])
    entries += zip(legend["latex"], meanings, strict=True)
    yield Mathematics(lines, entries)
    if notes := " ".join(filter(None, (plain(note) for note in formula.notes if note not in said))):
        yield Paragraph(notes, "small")
