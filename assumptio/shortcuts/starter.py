"""A first spec for a data file. It adjusts for what the user names, and for nothing else."""

import os
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from assumptio.data.columns import MAX_DISCRETE, Column, read_column
from assumptio.data.contents import Request
from assumptio.data.files import read_file
from assumptio.data.sources import Data
from assumptio.display.tables import as_text
from assumptio.errors import InputError, Refused, listing, suggestion
from assumptio.graph.text import node_name
from assumptio.language.assumptions.base import CompleteCases
from assumptio.language.estimands import ATE, Effect, RiskRatio
from assumptio.language.relaxations.confounding import PartialR2
from assumptio.study import Study

_SPEC = '''"""A starter spec. Every number depends on its graph, so check that first."""

from pathlib import Path

import assumptio as asm

{remarks}
graph = {graph!r}
data = asm.Data(Path(__file__).parent / {path!r}{options})
effect = asm.{effect!r}
# What the report calls each variable. End a label with its unit, as in "weight change (kg)".
labels = {labels!r}

{studies}

report = asm.Report(
{models}
    title={title!r},
)
{others}'''
_STUDY = "{name} = asm.Study(graph, effect, data=data, labels=labels{assume})"
_ADJUSTED = (
    "The variables in the first braces are adjusted for. Add the other causes of both the treatment "
    "and the outcome, but nothing that the treatment could have affected."
)
_CRUDE = (
    "Nothing is adjusted for, so this is a crude comparison. Put the causes of both the treatment and "
    'the outcome in the graph, as in "{age sex} -> {t y}; t -> y", or name them with --adjust.'
)


@dataclass(frozen=True)
class ColumnRoles:
    """The columns that the user named. ``design`` maps weights, cluster and strata to theirs."""

    treatment: str | None = None
    outcome: str | None = None
    adjust: Sequence[str] = ()
    factors: Sequence[str] = ()
    design: Mapping[str, str] = field(default_factory=dict)


class Starter(NamedTuple):
    """The ``text`` of a spec, and a ``summary`` of its choices and of the columns that it leaves."""

    text: str
    summary: str


def _named(given: Sequence[str], frame: pd.DataFrame) -> list[str]:
    """Return the columns meant, where several may be joined by commas."""
    names = [
        name.strip()
        for text in given
        for name in ([text] if text in frame else text.split(","))
        if name.strip()
    ]
    for name in names:
        if name not in frame:
            raise InputError(f"{name!r} is not a column of the data. {suggestion(name, frame)}")
    return list(dict.fromkeys(names))


def _kind(column: Column | None) -> str:
    if column is None:
        return "unreadable"
    count = len(column.seen)
    if count < 2:
        return "constant" if count else "empty"
    if column.binary:
        return "0 or 1"
    if column.factor:
        return f"text, {count:,} levels"
    return f"number, {count} values" if count <= MAX_DISCRETE else "number"


def _readable(
    frame: pd.DataFrame, needed: Sequence[str], factors: Sequence[str]
) -> dict[str, Column]:
    columns = {}
    for name in frame.columns:
        try:
            columns[name] = read_column(name, frame[name], factor=name in factors)
        except InputError:
            if name in needed:
                raise
    return columns


def _guessed(roles: ColumnRoles, free: Mapping[str, Column]) -> tuple[str, str]:
    """Return the treatment and the outcome: as named, or else by their names and their values."""
    binary = [name for name, column in free.items() if len(column.seen) == 2]
    telling = [name for name in binary if name.casefold().startswith(("treat", "expos"))]
    telling += [name for name in binary if name.casefold() in ("t", "d", "z")]
    treatment = roles.treatment or next(iter(telling + binary), None)
    numeric = [
        name
        for name, column in free.items()
        if (column.binary or not column.factor) and len(column.seen) > 1 and name != treatment
    ]
    telling = [name for name in numeric if name.casefold() in ("y", "outcome")]
    outcome = roles.outcome or next(iter(telling + numeric[::-1]), None)
    if treatment is None or outcome is None:
        raise InputError(
            f"Cannot tell the treatment and the outcome among {listing(free)}; give --treatment "
            "and --outcome."
        )
    return treatment, outcome


def _estimand(treatment: Column, outcome: Column) -> Effect:
    """Ask for a risk ratio if two arms have a 0/1 outcome, and otherwise for a difference."""
    outcome.numbers()  # refuses labels
    two_arms = len(treatment.seen) == 2
    contrast: Any = (0, 1)
    if not treatment.binary and (treatment.factor or two_arms) and len(treatment.seen) > 1:
        contrast = tuple(map(treatment.label, treatment.seen[:2]))
    kind = RiskRatio if outcome.binary and two_arms else ATE
    return kind(treatment.name, outcome.name, contrast=contrast)


def _models(study: Study, two_arms: bool) -> dict[str, str]:
    """Return the code of the models that suit a study, each with its comment."""
    if isinstance(study.estimand, RiskRatio):
        models = {"study.relax(asm.RiskRatioConfounder())": "the E-value"}
    else:
        try:
            study.relax(PartialR2())
            models = {"study.relax(asm.PartialR2())": "omitted variables in a linear regression"}
        except Refused:  # the data reject its straight lines, or it has no theory for this design
            models = {
                "study.relax(asm.VarianceShares())": "omitted variables, with no linear model"
            }
    if two_arms:
        models["study.relax(asm.MSM())"] = "the marginal sensitivity model"
    return models


def _studies(effect: Effect, gaps: Mapping[str, int], dropout: bool) -> str:
    if not gaps:
        return _STUDY.format(name="study", assume="")
    counts = ", ".join(f"{name!r} ({count:,})" for name, count in gaps.items())
    lines = [
        _comment(f"Values are missing in {counts}. CompleteCases drops those rows."),
        _STUDY.format(name="study", assume=", assume=asm.CompleteCases()"),
    ]
    if dropout:
        lines.append(f"at_random = asm.MissingAtRandom({effect.outcome!r})")
        lines.append(_STUDY.format(name="everyone", assume=", assume=at_random"))
    return "\n".join(lines)


def _comment(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="# ", subsequent_indent="# ")


def _others(frame: pd.DataFrame, columns: Mapping[str, Column], used: Sequence[str]) -> str:
    """List the columns that the spec does not use."""
    rows = []
    for name in (name for name in frame.columns if name not in used):
        column = columns.get(name)
        missing = frame[name].isna() if column is None else column.missing
        rows.append((name if name.isprintable() else repr(name), _kind(column), int(missing.sum())))
    if not rows:
        return ""
    table = as_text(pd.DataFrame(rows, columns=["column", "type", "missing"]), most=len(rows))
    return f"Not used, of the {len(frame.columns):,} columns and {len(frame):,} rows:\n{table}"


def _remarks(effect: Effect, covariates: Sequence[str], guessed: bool) -> list[str]:
    remarks = [_ADJUSTED if covariates else _CRUDE]
    if guessed:
        remarks.append(
            f"That the treatment is {effect.treatment!r} and the outcome {effect.outcome!r} is a "
            "guess; name them with --treatment and --outcome."
        )
    if effect.contrast != (0, 1):
        remarks.append(
            f"The contrast is {effect.contrast!r}, as (control, treated): swap the two if they are "
            "the wrong way round."
        )
    return remarks


def _graph(effect: Effect, covariates: Sequence[str]) -> str:
    treatment, outcome = map(node_name, (effect.treatment, effect.outcome))
    confounders = f"{{{' '.join(map(node_name, covariates))}}} -> {{{treatment} {outcome}}}; "
    return confounders * bool(covariates) + f"{treatment} -> {outcome}"


def starter_spec(data: Path, spec: Path, roles: ColumnRoles) -> Starter:
    """Return a spec, to be saved at ``spec``, that runs as it is."""
    given = [*filter(None, (roles.treatment, roles.outcome)), *roles.design.values()]
    frame = read_file(data, Request(tuple(given), everything=True)).frame
    factors = _named(roles.factors, frame)
    covariates = _named([*roles.adjust, *(f for f in factors if f != roles.treatment)], frame)
    if twice := [name for name in covariates if name in (roles.treatment, roles.outcome)]:
        raise InputError(
            f"{listing(twice)} is the treatment or the outcome, so it is no covariate."
        )
    if twice := [name for name in covariates if name == roles.design.get("weights")]:
        raise InputError(f"{listing(twice)} describes the design, so it is no covariate.")
    named = [*_named(given, frame), *covariates]
    columns = _readable(frame, named, factors)
    treatment, outcome = _guessed(roles, {k: v for k, v in columns.items() if k not in named})
    effect = _estimand(columns[treatment], columns[outcome])
    variables = [treatment, outcome, *covariates]
    gaps = {name: int(columns[name].missing.sum()) for name in variables}
    gaps = {name: count for name, count in gaps.items() if count}

    options: dict[str, Any] = {**roles.design, **({"factors": factors} if factors else {})}
    graph = _graph(effect, covariates)
    study = Study(graph, effect, data=Data(data, **options), assume=[CompleteCases()] * bool(gaps))
    two_arms = len(columns[treatment].seen) == 2
    models = _models(study, two_arms)
    if dropout := two_arms and list(gaps) == [outcome]:
        models['everyone.relax(asm.MSM(of=at_random, name="dropout"))'] = "informative dropout"

    remarks = _remarks(effect, covariates, guessed=None in (roles.treatment, roles.outcome))
    others = _others(frame, columns, [*variables, *named])
    text = _SPEC.format(
        remarks="\n".join(map(_comment, remarks)),
        graph=graph,
        path=Path(os.path.relpath(data.resolve(), spec.resolve().parent)).as_posix(),
        options="".join(f", {option}={value!r}" for option, value in options.items()),
        effect=effect,
        labels={treatment: treatment, outcome: outcome},
        studies=_studies(effect, gaps, dropout),
        models="\n".join(f"    {code},  # {comment}" for code, comment in models.items()),
        title=f"The effect of {treatment} on {outcome}",
        others="\n" * bool(others) + "".join(f"# {line}\n" for line in others.splitlines()),
    )
    chosen = f"The effect of {treatment!r} on {outcome!r}"
    chosen += f", adjusting for {listing(covariates, len(covariates))}." if covariates else "."
    said = [textwrap.fill(each, 100) for each in (chosen, *remarks[bool(covariates) :])]
    return Starter(text, "\n\n".join(filter(None, [others, "\n".join(said)])))
