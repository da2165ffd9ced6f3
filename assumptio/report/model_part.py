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


def _parameter_table(analysis: Findings) -> Iterator[Tabular]:
    """Give each of several parameters its own tipping points, and any value stated for it."""
    stated = stated_values(analysis)
    wording = analysis.wording
    if not any(each.overturns for each in analysis.alone) and len(stated) < 3:
        return
    header = ["Parameter", "Stated value", "Estimate overturned at", "Interval overturned at"]
    cells = {each.moving[0]: tip_cells(analysis, each) for each in analysis.alone}
    rows = []
    for name in analysis.model.surface.names:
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


def _benchmark_parameters(
    analysis: Findings, comparison: CovariateComparison
) -> dict[str, list[str]]:
    """Return the columns that say how strong each covariate is."""
    wording = analysis.wording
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


def _how_counted(analysis: Findings, comparison: CovariateComparison) -> list[str]:
    """Say what "as strong" means for this model."""
    table = comparison.table
    if (factors := comparison.strongest.unit_factors) is not None:
        (values,) = comparison.strongest.at(np.ones(1)).values()
        return ["The effect is adjusted at the most extreme unit's factor."] * bool(
            np.isclose(values[0], factors[1])
        )
    rules = table.groupby("custom", sort=False)["covariate"]
    sentences: list[str] = []
    for counting, names in rules:
        rule = analysis.wording.plain(str(counting))
        if not sentences:
            sentences.append(f"The rule for a confounder k times as strong: {rule}.")
        else:
            sentences.append(f"For {joined(map(analysis.wording.labels.in_list, names))}: {rule}.")
    return sentences


def _benchmark_table(analysis: Findings, comparison: CovariateComparison) -> Tabular:
    table = comparison.table
    labels = analysis.wording.labels
    columns = {"As strong as": [labels.in_list(name) for name in table["covariate"]]}
    columns |= _benchmark_parameters(analysis, comparison)
    interval = f"{percent(analysis.section.level)} interval"
    verdicts = table.filter(["survives", "limit_survives"]).to_numpy(bool).T
    for level, survives in zip(comparison.levels, verdicts, strict=True):
        ends = table[["lower", "upper"] if level is None else ["ci_lower", "ci_upper"]].to_numpy()
        columns["Adjusted effect" if level is None else interval] = [
            "impossible"
            if np.isnan(low)
            else analysis.rounding.pieces([(low, high)]) + " †" * (not holds)
            for (low, high), holds in zip(ends, survives, strict=True)
        ]
    notes = ["† The conclusion is overturned."] * (not verdicts.all())
    notes += _how_counted(analysis, comparison)
    return Tabular(
        "The effect under a confounder as strong as each measured covariate, the strongest first.",
        list(columns),
        list(zip(*columns.values(), strict=True))[:MOST_ROWS],
        range(1, len(columns)),
        " ".join([*notes, left_out(len(table))]).strip(),
    )


def _assumptions(analysis: Findings) -> dict[str, str]:
    clauses: dict[str, list[str]] = {status: [] for status in _ASSUMPTION_HEADINGS}
    for assumption, about in analysis.model.assumptions().nodes(data=True):
        if about["central"] and about["origin"] != "implied":
            clauses[about["status"]].append(analysis.wording.words(assumption))
    facts = {
        _ASSUMPTION_HEADINGS[status]: f"That {'; that '.join(listed)}."
        for status, listed in clauses.items()
        if listed
    }
    return facts or {"Assumed": "Nothing beyond the graph."}


def _sharpness(analysis: Findings, bounds: Bounds, where: str) -> str:
    """Say whether a set is the tightest possible, and why."""
    surface = analysis.model.surface if where else analysis.model.surface.root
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
    reason = analysis.wording.plain(account.reason)
    return " ".join(filter(None, [f"{capitalised(where + verdict)}.", unused, reason]))


def _technical(analysis: Findings) -> dict[str, str]:
    if analysis.start is None:
        return {}
    wording = analysis.wording
    bounds = analysis.start.bounds
    tips = [way.tips[0] for way in analysis.summarised if way.tips[0].status == "found"]
    if tips and tips[0].level is None:
        sharpness = _sharpness(analysis, analysis.model.at(**tips[0].at), "at the tipping point, ")
    elif analysis.stated is not None:
        sharpness = _sharpness(analysis, analysis.stated.bounds, "at the stated values, ")
    else:
        sharpness = _sharpness(analysis, bounds, "")
    notes = [note for note in analysis.basis.notes if not isinstance(note, RowsNote | TermsNote)]
    notes = [note for note in notes if note != analysis.basis.caveat]
    searches = [tip for way in (*analysis.main, *analysis.alone) for tip in way.tips]
    if any(tip.guarantee == "scanned" and tip.status == "found" for tip in searches):
        notes.append(
            "A tipping point was found by a scan, which could miss a narrow earlier crossing."
        )
    conflict = (analysis.stated or analysis.start).bounds.refutation
    refutation = wording.plain(conflict.headline()) if isinstance(conflict, Answer) else ""
    return {
        "Identification": sharpness,
        "Fit to the data": "" if refutation in sharpness else refutation,
        "Notes": " ".join(filter(None, map(wording.plain, notes))),
    }


def _figures(analysis: Findings) -> Iterator[Illustration]:
    if analysis.curve is not None:
        caption = "The effect as the assumption is relaxed."
        if len(analysis.model.parameters) > 1 and analysis.summarised:
            held = len(analysis.summarised[0].moving) < len(analysis.model.parameters)
            caption += " The other parameters stay at their neutral values." * held
        yield Illustration(caption, partial(draw_curve, analysis))
    if analysis.frontier is not None:
        caption = analysis.frontier.presentation().figure
        caption += " The other parameters stay neutral." * (len(analysis.model.parameters) > 2)
        if analysis.comparison is not None and analysis.comparison.strongest.unit_factors:
            caption += " Covariates are marked at their most extreme units."
        yield Illustration(
            caption, partial(draw_frontier, analysis), analysis.frontier.presentation().height
        )


def _unless_repeated(analysis: Findings, earlier: Sequence[Findings]) -> dict[str, str]:
    """Return the facts about the sample and the estimator, or say where they stand already."""
    facts: dict[str, str] = {}
    if analysis.start is None:
        return facts
    first, *others = [each for each in (*earlier, analysis) if each.start is not None]
    for heading, facts_of in (("Sample", sample_facts), ("Estimator", estimator_facts)):
        section_facts = facts_of(analysis)
        same = next(each for each in (first, *others) if facts_of(each) == section_facts)
        if same is first:
            facts[heading] = "As in the finding."
        else:
            facts |= (
                section_facts if same is analysis else {heading: f"As in section {same.number}."}
            )
    return facts


def model_blocks(analysis: Findings, earlier: Sequence[Findings]) -> Iterator[Block]:
    """Yield a model's part, less its heading. What the ``earlier`` parts say is not repeated."""
    if methods := " ".join(each.method for each in analysis.wording.descriptions).strip():
        yield Paragraph(methods)
    yield Paragraph(summarise(analysis))
    yield from _figures(analysis)
    yield from _parameter_table(analysis)
    if analysis.comparison is not None:
        yield _benchmark_table(analysis, analysis.comparison)
    if analysis.formula is not None:
        yield Heading("Formula", minor=True)
        yield from formula_blocks(analysis.formula, analysis.wording, said=analysis.basis.notes)
    facts = _assumptions(analysis) | _unless_repeated(analysis, earlier) | _technical(analysis)
    yield Heading("Assumptions and details", minor=True)
    yield Facts({name: text for name, text in facts.items() if text})
