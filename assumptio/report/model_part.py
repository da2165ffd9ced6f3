"""The part of a report that is about one model."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from assumptio.data.notes import RowsNote, TermsNote
from assumptio.display.digits import column
from assumptio.report.blocks import (
    MOST_ROWS,
    Block,
    Facts,
    Heading,
    Illustration,
    Paragraph,
    Tabular,
    left_out,
)
from assumptio.report.comparison import CovariateComparison
from assumptio.report.equations import formula_blocks
from assumptio.report.facts import estimator_facts, sample_facts
from assumptio.report.figures import draw_curve, draw_frontier
from assumptio.report.findings import Findings
from assumptio.report.overview import tip_cells
from assumptio.report.prose import stated_values, summarise
from assumptio.report.wording import capitalised, joined, percent
from assumptio.results.answer import Answer
from assumptio.results.bounds import Bounds

_ASSUMPTION_HEADINGS = {"relaxed": "Relaxed", "held": "Assumed", "unused": "Not used"}


def _parameter_table(found: Findings) -> Iterator[Tabular]:
    """Give each of several parameters its own tipping points, and any value stated for it."""
    stated = stated_values(found)
    wording = found.wording
    if not any(each.overturns for each in found.alone) and len(stated) < 3:
        return
    header = ["Parameter", "Stated value", "Estimate overturned at", "Interval overturned at"]
    cells = {each.moving[0]: tip_cells(found, each) for each in found.alone}
    rows = []
    for name in found.model.surface.names:
        value = wording.value(name, stated[name]) if name in stated else ""
        rows.append([wording.names(name), value, *cells.get(name, ("", ""))])
    kept = [at for at in range(len(header)) if any(row[at] for row in rows)]
    yield Tabular(
        "Each parameter's own tipping point, with the others at their neutral values.",
        [header[at] for at in kept],
        [[row[at] for at in kept] for row in rows[:MOST_ROWS]],
        range(1, len(kept)),
        left_out(len(rows)),
    )


def _benchmark_parameters(found: Findings, comparison: CovariateComparison) -> dict[str, list[str]]:
    """Return the columns that say how strong each covariate is."""
    wording = found.wording
    columns = {}
    factors = [each.unit_factors or (np.nan, np.nan) for each in comparison.benchmarks]
    for name in comparison.strongest.at(np.ones(1)):
        values = comparison.table[name].to_numpy(float)
        heading = capitalised(wording.names(name))
        if comparison.strongest.unit_factors is not None:
            typical, extreme = np.array(factors).T
            columns[f"{heading}, typical unit"] = column(typical)
            columns[f"{heading}, most extreme unit"] = column(extreme)
            if np.allclose(values, extreme):
                continue
        if wording.in_percent(name):
            columns[f"{heading} (%)"] = column(100 * values)
        else:
            columns[heading] = column(values)
    return columns


def _how_counted(found: Findings, comparison: CovariateComparison) -> list[str]:
    """Say what "as strong" means for this model."""
    table = comparison.table
    if (factors := comparison.strongest.unit_factors) is not None:
        (values,) = comparison.strongest.at(np.ones(1)).values()
        return ["The effect is adjusted at the most extreme unit's factor."] * bool(
            np.isclose(values[0], factors[1])
        )
    rules = table.groupby("custom", sort=False)["covariate"]
    sentences: list[str] = []
    for custom, names in rules:
        rule = found.wording.plain(str(custom))
        if not sentences:
            sentences.append(f"The rule for a confounder k times as strong: {rule}.")
        else:
            sentences.append(f"For {joined(map(found.wording.labels.in_list, names))}: {rule}.")
    return sentences


def _benchmark_table(found: Findings, comparison: CovariateComparison) -> Tabular:
    table = comparison.table
    labels = found.wording.labels
    columns = {"As strong as": [labels.in_list(name) for name in table["covariate"]]}
    columns |= _benchmark_parameters(found, comparison)
    interval = f"{percent(found.section.level)} interval"
    verdicts = table.filter(["survives", "limit_survives"]).to_numpy(bool).T
    for level, survives in zip(comparison.levels, verdicts, strict=True):
        ends = table[["lower", "upper"] if level is None else ["ci_lower", "ci_upper"]].to_numpy()
        columns["Adjusted effect" if level is None else interval] = [
            "impossible"
            if np.isnan(low)
            else found.rounding.pieces([(low, high)]) + " †" * (not holds)
            for (low, high), holds in zip(ends, survives, strict=True)
        ]
    notes = ["† The conclusion is overturned."] * (not verdicts.all())
    notes += _how_counted(found, comparison)
    return Tabular(
        "The effect under a confounder as strong as each measured covariate, the strongest first.",
        list(columns),
        list(zip(*columns.values(), strict=True))[:MOST_ROWS],
        range(1, len(columns)),
        " ".join([*notes, left_out(len(table))]).strip(),
    )


def _assumptions(found: Findings) -> dict[str, str]:
    clauses: dict[str, list[str]] = {status: [] for status in _ASSUMPTION_HEADINGS}
    for assumption, about in found.model.assumptions().nodes(data=True):
        if about["central"] and about["origin"] != "implied":
            clauses[about["status"]].append(found.wording.words(assumption))
    facts = {
        _ASSUMPTION_HEADINGS[status]: f"That {'; that '.join(listed)}."
        for status, listed in clauses.items()
        if listed
    }
    return facts or {"Assumed": "Nothing beyond the graph."}


def _sharpness(found: Findings, bounds: Bounds, where: str) -> str:
    """Say whether a set is the tightest possible, and why."""
    surface = found.model.surface if where else found.model.surface.root
    if bounds.empty:
        return ""
    account = surface.account(np.array([bounds.at[name] for name in surface.names], dtype=float))
    kind = bounds.kind
    if kind == "identified":
        verdict = "the effect is identified"
    elif kind.endswith("bounds"):
        verdict = f"the bounds are {kind.removesuffix(' bounds')}"
    else:
        verdict = "the set was found by search" if "search" in kind else f"this is a {kind}"
    unused = "An unused assumption might narrow them." if "bounds" in kind and bounds.unused else ""
    reason = found.wording.plain(account.reason)
    return " ".join(filter(None, [f"{capitalised(where + verdict)}.", unused, reason]))


def _technical(found: Findings) -> dict[str, str]:
    if found.start is None:
        return {}
    wording = found.wording
    bounds = found.start.bounds
    tips = [way.tips[0] for way in found.summarised if way.tips[0].status == "found"]
    if tips and tips[0].level is None:
        sharpness = _sharpness(found, found.model.at(**tips[0].at), "at the tipping point, ")
    elif found.stated is not None:
        sharpness = _sharpness(found, found.stated.bounds, "at the stated values, ")
    else:
        sharpness = _sharpness(found, bounds, "")
    notes = [note for note in found.basis.notes if not isinstance(note, RowsNote | TermsNote)]
    notes = [note for note in notes if note != found.basis.caveat]
    searches = [tip for way in (*found.main, *found.alone) for tip in way.tips]
    if any(tip.guarantee == "scanned" and tip.status == "found" for tip in searches):
        notes.append(
            "A tipping point was found by a scan, which could miss a narrow earlier crossing."
        )
    conflict = (found.stated or found.start).bounds.refutation
    refutation = wording.plain(conflict.headline()) if isinstance(conflict, Answer) else ""
    return {
        "Identification": sharpness,
        "Fit to the data": "" if refutation in sharpness else refutation,
        "Notes": " ".join(filter(None, map(wording.plain, notes))),
    }


def _figures(found: Findings) -> Iterator[Illustration]:
    if found.curve is not None:
        caption = "The effect as the assumption is relaxed."
        if len(found.model.parameters) > 1 and found.summarised:
            held = len(found.summarised[0].moving) < len(found.model.parameters)
            caption += " The other parameters stay at their neutral values." * held
        yield Illustration(caption, partial(draw_curve, found))
    if found.frontier is not None:
        caption = found.frontier.presentation().figure
        caption += " The other parameters stay neutral." * (len(found.model.parameters) > 2)
        if found.comparison is not None and found.comparison.strongest.unit_factors:
            caption += " Covariates are marked at their most extreme units."
        yield Illustration(
            caption, partial(draw_frontier, found), found.frontier.presentation().height
        )


def _unless_repeated(found: Findings, earlier: Sequence[Findings]) -> dict[str, str]:
    """Return the facts about the sample and the estimator, or say where they stand already."""
    facts: dict[str, str] = {}
    if found.start is None:
        return facts
    first, *others = [each for each in (*earlier, found) if each.start is not None]
    for heading, facts_of in (("Sample", sample_facts), ("Estimator", estimator_facts)):
        own = facts_of(found)
        same = next(each for each in (first, *others) if facts_of(each) == own)
        if same is first:
            facts[heading] = "As in the finding."
        else:
            facts |= own if same is found else {heading: f"As in section {same.number}."}
    return facts


def model_blocks(found: Findings, earlier: Sequence[Findings]) -> Iterator[Block]:
    """Yield a model's part, less its heading. What the ``earlier`` parts say is not repeated."""
    if methods := " ".join(each.method for each in found.wording.descriptions).strip():
        yield Paragraph(methods)
    yield Paragraph(summarise(found))
    yield from _figures(found)
    yield from _parameter_table(found)
    if found.comparison is not None:
        yield _benchmark_table(found, found.comparison)
    if found.formula is not None:
        yield Heading("Formula", minor=True)
        yield from formula_blocks(found.formula, found.wording, said=found.basis.notes)
    facts = _assumptions(found) | _unless_repeated(found, earlier) | _technical(found)
    yield Heading("Assumptions and details", minor=True)
    yield Facts({name: text for name, text in facts.items() if text})
