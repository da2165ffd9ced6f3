"""The opening of a report: the finding, and one table and one figure of what would overturn it."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from assumptio.display.digits import significant
from assumptio.report.blocks import Block, Facts, Heading, Illustration, Paragraph, Tabular
from assumptio.report.directions import Direction
from assumptio.report.disagreement import by_effect, differing_baselines, differing_verdicts
from assumptio.report.facts import (
    estimate_cell,
    estimate_clause,
    estimator_facts,
    sample_facts,
    sample_sentence,
    scale_sentence,
)
from assumptio.report.figures import draw_overview
from assumptio.report.findings import Findings
from assumptio.report.parts import Part, answer_text, findings_among, title_of
from assumptio.report.prose import at_once, measure, position, supported
from assumptio.report.wording import capitalised, joined, percent
from assumptio.results.tipping import TippingPoint

_MOST_STRIPS = 12
_BAR_COLUMNS = ["label", "sharpness", "lower", "upper", "ci_lower", "ci_upper"]
_STATUS = {"already": "already", "never": "never", "not_found": "not found", "refuted": "no fit"}
_KEY = {
    "already": '"Already" means with nothing relaxed.',
    "at once": '"At once" means by any departure at all.',
    "not found": '"Not found" means that a search saw no tipping point, which is no proof.',
    "no fit": '"No fit" means that the data rule out every value.',
    "≥": "≥ marks a value from conservative bounds: the true one is no smaller.",
}


class OverviewRow(NamedTuple):
    """One line of the table of what would overturn the finding."""

    model: str = ""
    estimate: str = ""
    parameter: str = ""
    for_estimate: str = ""
    for_interval: str = ""
    covariate: str = ""


def tip_cell(analysis: Findings, direction: Direction, tip: TippingPoint) -> str:
    """Write a tipping point for a table."""
    if tip.status != "found":
        return _STATUS[tip.status]
    where = direction.position(tip)
    value = position(analysis, direction, where)
    if at_once(tip):
        return "at once"
    if not tip.conservative:
        return value
    downward = direction.scale is not None and where < direction.scale.start
    return f"{value} or beyond" if downward else f"≥ {value}"


def tip_cells(analysis: Findings, direction: Direction) -> tuple[str, str]:
    """Write a direction's tipping points for the estimate and for the interval."""
    cells = {tip.level is None: tip_cell(analysis, direction, tip) for tip in direction.tips}
    return cells.get(True, ""), cells.get(False, "")


def _covariate_cell(analysis: Findings, direction: Direction) -> str:
    comparison = analysis.comparison
    if comparison is None or not comparison.possible:
        return ""
    strongest = comparison.strongest
    if math.isnan(worth := direction.worth(strongest)):
        return ""
    covariate = analysis.wording.labels.in_list(strongest.covariate)
    if direction.covariate == strongest.covariate:
        return covariate
    if strongest.unit_factors is None or direction.scale is None:
        return f"{covariate}: {position(analysis, direction, worth)}"
    typical, extreme = (significant(factor, origin=1) for factor in strongest.unit_factors)
    return f"{covariate}: {extreme} (typical unit {typical})"


def _unmoved(analysis: Findings) -> OverviewRow:
    """Return the line of a model in which no one parameter overturns the claim."""
    assert analysis.start is not None
    if analysis.alone:
        first, *others = [tip_cells(analysis, each) for each in analysis.alone]
        if first[0] in ("already", "no fit") or all(each == first for each in others):
            return OverviewRow("", "", "any one alone", *first)
        return OverviewRow("", "", "any one alone", "not found", "not found")
    if analysis.model.parameters or analysis.claim is None:
        names = [analysis.wording.names(name) for name in analysis.model.surface.names]
        return OverviewRow(parameter=joined(names or ["none"]))
    bounds, interval = analysis.stated or analysis.start
    if bounds.empty:
        return OverviewRow(parameter="none")
    if (
        analysis.section.claim is None
        and analysis.basis.null is not None
        and analysis.basis.null in bounds
    ):
        return OverviewRow("", "", "none", f"includes {analysis.basis.null:g}")
    verdicts = [bounds.supports(analysis.claim)]
    verdicts += [supported(analysis, interval)] if interval and len(analysis.levels) > 1 else []
    return OverviewRow("", "", "none", *("holds" if each else "already" for each in verdicts))


def _rows(analysis: Findings, with_claim: bool) -> list[OverviewRow]:
    assert analysis.start is not None
    rows = [
        OverviewRow(
            "",
            "",
            measure(analysis, way),
            *tip_cells(analysis, way),
            _covariate_cell(analysis, way),
        )
        for way in analysis.summarised
    ] or [_unmoved(analysis)]
    name = f"{analysis.number}. {analysis.title}"
    if any(each.section.level != analysis.section.level for each in analysis.peers):
        name += f", at {percent(analysis.section.level)}"
    if with_claim and analysis.claim is not None and _has_conclusion(analysis):
        name += f" (conclusion: the effect {analysis.claim.words})"
    shown = analysis.start if analysis.model.parameters else analysis.stated or analysis.start
    rows[0] = rows[0]._replace(model=name, estimate=estimate_cell(analysis, shown))
    if analysis.stated is not None and analysis.model.parameters:
        rows.append(OverviewRow("at the stated values", estimate_cell(analysis, analysis.stated)))
    return rows


def _has_conclusion(analysis: Findings) -> bool:
    """Whether a claim is put to the model. Bounds that hold the null suggest none by themselves."""
    assert analysis.start is not None
    if analysis.model.parameters or analysis.section.claim is not None:
        return analysis.claim is not None
    null = analysis.basis.null
    bounds = (analysis.stated or analysis.start).bounds
    return null is not None and null not in bounds and not bounds.empty


def overview_table(findings: Sequence[Findings]) -> Tabular:
    """Return a line for each way of relaxing each model, under the effect that it is about."""
    rows: list[tuple[str, ...]] = []
    for group in by_effect(findings):
        concluding = [analysis for analysis in group if _has_conclusion(analysis)]
        claims = {analysis.claim.words for analysis in concluding if analysis.claim is not None}
        shared = len(claims) == 1 and len(concluding) == len(group)
        conclusion = f". Conclusion: it {claims.pop()}" if shared else ""
        rows.append((capitalised(group[0].wording.effect) + conclusion,))
        rows += [row for analysis in group for row in _rows(analysis, with_claim=not shared)]
    levels = joined(dict.fromkeys(percent(analysis.section.level) for analysis in findings), "or")
    header = OverviewRow(
        "Model",
        f"Effect ({levels} interval)",
        "Sensitivity parameter",
        "Estimate overturned at",
        "Interval overturned at",
        "Strongest covariate",
    )
    full = [row for row in rows if len(row) > 1]
    kept = [at for at in range(len(header)) if any(row[at] for row in full)]
    cells = [cell for row in full for cell in row[3:5]]
    key = [text for mark, text in _KEY.items() if any(cell.startswith(mark) for cell in cells)]
    return Tabular(
        "How far each assumption must fail to overturn the conclusion. Each parameter has its own "
        "scale, so compare values along a row and not down a column.",
        [header[at] for at in kept],
        [row if len(row) == 1 else [row[at] for at in kept] for row in rows],
        note=" ".join(key),
    )


def _bounds_figure(group: Sequence[Findings]) -> Iterator[Illustration]:
    """Set the distinct bounds on one effect side by side, if there are several."""
    from assumptio.display.bands import draw_bars

    bars: dict[str, tuple[object, ...]] = {}
    for analysis in group:
        assert analysis.start is not None
        bounds, interval = shown = analysis.stated or analysis.start
        ends = (np.nan, np.nan) if interval is None else (interval.lower, interval.upper)
        bar = (
            f"{analysis.number}. {analysis.title}",
            bounds.sharpness,
            bounds.lower,
            bounds.upper,
            *ends,
        )
        bars.setdefault(estimate_cell(analysis, shown), bar)
    if len(bars) > 1:
        first = group[0]
        frame = pd.DataFrame(list(bars.values()), columns=_BAR_COLUMNS)
        draw = partial(draw_bars, frame, effect=first.wording.effect, null=first.basis.null)
        caption = "The effect under each set of assumptions. Thin lines are confidence intervals."
        yield Illustration(caption, draw, 1.4 + 0.55 * len(bars))


def _has_length(direction: Direction) -> bool:
    return any(tip.status == "found" and not at_once(tip) for tip in direction.tips)


def _figure(findings: Sequence[Findings]) -> Iterator[Illustration]:
    """Draw the tipping points or, where most models have none, the bounds."""
    strips = [
        (analysis, way) for analysis in findings for way in analysis.summarised if _has_length(way)
    ]
    unmoved = [analysis for analysis in findings if not analysis.model.parameters]
    if len(strips) < len(unmoved) and (figures := list(_bounds_figure(by_effect(findings)[0]))):
        yield from figures
    elif strips:
        strips = strips[:_MOST_STRIPS]
        caption = "How far the conclusion survives, with each model on its own scale."
        if any(analysis.comparison is not None for analysis, _ in strips):
            caption += " A confounder like a covariate in the grey stretch could overturn it."
        yield Illustration(caption, partial(draw_overview, strips), 0.65 + 0.72 * len(strips))


def finding_sentences(findings: Sequence[Findings], *, brief: bool = False) -> list[str]:
    """Return a paragraph on each effect. A ``brief`` one leaves the first's sample to its table."""
    paragraphs = []
    for place, (first, *others) in enumerate(by_effect(findings)):
        assert first.start is not None
        clause = estimate_clause(first, first.start)
        assumed = {each.model.problem.assumptions for each in (first, *others)}
        if len(assumed) > 1 and "bounds" in first.start.bounds.kind:
            clause = f"under the assumptions of section {first.number}, {clause}"
        sample = "" if brief and place == 0 else sample_sentence(first)
        sentences = [f"{capitalised(clause)}.", scale_sentence(first), sample]
        paragraphs.append(" ".join(filter(None, sentences)))
    return paragraphs


def answered(parts: Sequence[Part]) -> list[str]:
    """Return the answers that are findings in themselves, each under its section's title."""
    return [
        f"{title_of(part, parts)} (section {number}). {answer_text(part.model, parts)}"
        for number, part in enumerate(parts, 1)
        if not isinstance(part, Findings) and part.model.presentation().is_finding
    ]


def overview(parts: Sequence[Part]) -> Iterator[Block]:
    """Yield the finding and what would overturn it. Models without data have neither."""
    findings = [analysis for analysis in findings_among(parts) if analysis.start is not None]
    if not findings:
        return
    first, *others = finding_sentences(findings, brief=True)
    yield Heading("The finding")
    yield Paragraph(first, "lead")
    yield Facts(sample_facts(findings[0]) | estimator_facts(findings[0]))
    yield from map(Paragraph, others)
    yield Heading("What would overturn it")
    yield overview_table(findings)
    yield from _figure(findings)
    yield from map(Paragraph, answered(parts))
    yield from map(Paragraph, [*differing_verdicts(findings), *differing_baselines(findings)])
    if any(analysis.comparison is not None for analysis in findings):
        yield Paragraph(
            "A measured covariate only sets a scale. Whether an unmeasured one could be as strong "
            "is a question for those who know the subject."
        )
