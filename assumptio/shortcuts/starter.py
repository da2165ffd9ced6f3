"""A first spec for a data file."""

import os
from pathlib import Path

from assumptio.data.columns import MAX_DISCRETE, Column, read_column
from assumptio.data.contents import Request
from assumptio.data.files import read_file
from assumptio.errors import InputError
from assumptio.graph.text import node_name

_SPEC = '''"""A starter spec. Its graph is a guess, and every number depends on it: make it yours."""

from pathlib import Path

import assumptio as asm

# Each variable in the first braces is taken to come before the treatment, and is adjusted for.
# Delete any that the treatment could have affected, and any that merely labels a row.
{remarks}graph = {graph!r}

study = asm.Study(
    graph,
    asm.ATE({treatment!r}, {outcome!r}{contrast}),
    data=Path(__file__).parent / {path!r},
{assume})

report = asm.Report({models}, title={title!r})
'''


def _usable(column: Column) -> bool:
    """Leave out constants, row numbers and free text."""
    seen, rows = column.seen, len(column.values)
    counts_rows = len(seen) == rows and seen[-1] - seen[0] == rows - 1
    return len(seen) > 1 and not counts_rows and not (column.factor and len(seen) > MAX_DISCRETE)


def starter_spec(data: Path, spec: Path, treatment: str | None, outcome: str | None) -> str:
    """Return the text of a spec, to be saved at ``spec``, that runs as it is."""
    names = tuple(name for name in (treatment, outcome) if name)
    frame = read_file(data, Request(names, everything=True)).frame
    columns, remarks = {}, []
    for name in frame:
        try:
            column = read_column(name, frame[name])
        except InputError:
            if name in (treatment, outcome):
                raise
        else:
            if name in (treatment, outcome) or _usable(column):
                columns[name] = column
    if left_out := [name for name in frame if name not in columns]:
        remarks.append(f"Left out, as constant, unreadable or a label: {left_out!r}")
    guessed = treatment is None or outcome is None
    binary = [name for name, column in columns.items() if len(column.seen) == 2 and name != outcome]
    telling = [
        name
        for name in binary
        if name.casefold().startswith(("treat", "expos")) or name.casefold() in "tdz"
    ]
    treatment = treatment or next(iter(telling + binary), None)
    numeric = [
        name for name, c in columns.items() if (c.binary or not c.factor) and name != treatment
    ]
    outcome = outcome or next(
        (n for n in numeric if n.casefold() in ("y", "outcome")), numeric[-1] if numeric else None
    )
    if treatment is None or outcome is None:
        raise InputError(
            f"Cannot guess the roles of {list(frame)}; give --treatment and --outcome."
        )
    remarks += ["The treatment and the outcome are guesses too."] * guessed
    covariates = [name for name in columns if name not in (treatment, outcome)]
    t, y, dose = node_name(treatment), node_name(outcome), columns[treatment]
    contrast, two_arms = "", len(dose.seen) == 2
    if not dose.binary and (dose.factor or two_arms):
        contrast = f", contrast={tuple(map(dose.label, dose.seen[:2]))!r}"
        remarks.append(
            "contrast is (control, treated): swap the two if they are the wrong way round."
        )
    gaps = any(column.missing.any() for column in columns.values())
    return _SPEC.format(
        remarks="".join(f"# {remark}\n" for remark in remarks),
        graph=(f"{{{' '.join(map(node_name, covariates))}}} -> {{{t} {y}}}; " if covariates else "")
        + f"{t} -> {y}",
        treatment=treatment,
        outcome=outcome,
        contrast=contrast,
        path=Path(os.path.relpath(data.resolve(), spec.resolve().parent)).as_posix(),
        assume="    assume=[asm.CompleteCases()],  # some values are missing; this drops their rows\n"
        * gaps,
        models="study.relax(asm.PartialR2())" + ", study.relax(asm.MSM())" * two_arms,
        title=f"The effect of {treatment} on {outcome}",
    )
