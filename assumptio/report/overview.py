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


def tip_cell(found: Findings, direction: Direction, tip: TippingPoint) -> str:
    """Write a tipping point for a table."""
    if tip.status != "found":
        return _STATUS[tip.status]
    where = direction.position(tip)
    value = position(found, direction, where)
    if at_once(tip):
        return "at once"
    if not tip.conservative:
        return value
    downward = direction.scale is not None and where < direction.scale.start
    return f"{value} or beyond" if downward else f"≥ {value}"


def tip_cells(found: Findings, direction: Direction) -> tuple[str, str]:
    """Write a direction's tipping points for the estimate and for the interval."""
    cells = {tip.level is None: tip_cell(found, direction, tip) for tip in direction.tips}
    return cells.get(True, ""), cells.get(False, "")


def _covariate_cell(found: Findings, direction: Direction) -> str:
    comparison = found.comparison
    if comparison is None or not comparison.possible:
        return ""
    strongest = comparison.strongest
    if math.isnan(worth := direction.worth(strongest)):
        return ""
    covariate = found.wording.labels.in_list(strongest.covariate)
    if direction.covariate == strongest.covariate:
        return covariate
    if strongest.unit_factors is None or direction.scale is None:
        return f"{covariate}: {position(found, direction, worth)}"
    typical, extreme = (significant(factor, origin=1) for factor in strongest.unit_factors)
    return f"{covariate}: {extreme} (typical unit {typical})"


def _unmoved(found: Findings) -> OverviewRow:
    """Return the line of a model in which no one parameter overturns the claim."""
    assert found.start is not None
    if found.alone:
        first, *others = [tip_cells(found, each) for each in found.alone]
        if first[0] in ("already", "no fit") or all(each == first for each in others):
            return OverviewRow("", "", "any one alone", *first)
        return OverviewRow("", "", "any one alone", "not found", "not found")
    if found.model.parameters or found.claim is None:
        names = [found.wording.names(name) for name in found.model.surface.names]
        return OverviewRow(parameter=joined(names or ["none"]))
    bounds, interval = found.stated or found.start
    if bounds.empty:
        return OverviewRow(parameter="none")
    if found.section.claim is None and found.basis.null is not None and found.basis.null in bounds:
        return OverviewRow("", "", "none", f"includes {found.basis.null:g}")
    verdicts = [bounds.supports(found.claim)]
    verdicts += [supported(found, interval)] if interval and len(found.levels) > 1 else []
    return OverviewRow("", "", "none", *("holds" if each else "already" for each in verdicts))


def _rows(found: Findings, with_claim: bool) -> list[OverviewRow]:
    assert found.start is not None
    rows = [
        OverviewRow(
            "", "", measure(found, way), *tip_cells(found, way), _covariate_cell(found, way)
        )
        for way in found.summarised
    ] or [_unmoved(found)]
    name = f"{found.number}. {found.title}"
    if any(each.section.level != found.section.level for each in found.peers):
        name += f", at {percent(found.section.level)}"
    if with_claim and found.claim is not None and _has_conclusion(found):
        name += f" (conclusion: the effect {found.claim.words})"
    shown = found.start if found.model.parameters else found.stated or found.start
    rows[0] = rows[0]._replace(model=name, estimate=estimate_cell(found, shown))
    if found.stated is not None and found.model.parameters:
        rows.append(OverviewRow("at the stated values", estimate_cell(found, found.stated)))
    return rows


def _has_conclusion(found: Findings) -> bool:
    """Whether a claim is put to the model. Bounds that hold the null suggest none by themselves."""
    assert found.start is not None
    if found.model.parameters or found.section.claim is not None:
        return found.claim is not None
    null = found.basis.null
    bounds = (found.stated or found.start).bounds
    return null is not None and null not in bounds and not bounds.empty


def overview_table(findings: Sequence[Findings]) -> Tabular:
    """Return a line for each way of relaxing each model, under the effect that it is about."""
    rows: list[tuple[str, ...]] = []
    for group in by_effect(findings):
        concluding = [found for found in group if _has_conclusion(found)]
        claims = {found.claim.words for found in concluding if found.claim is not None}
        shared = len(claims) == 1 and len(concluding) == len(group)
        conclusion = f". Conclusion: it {claims.pop()}" if shared else ""
        rows.append((capitalised(group[0].wording.effect) + conclusion,))
        rows += [row for found in group for row in _rows(found, with_claim=not shared)]
    levels = joined(dict.fromkeys(percent(found.section.level) for found in findings), "or")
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
    for found in group:
        assert found.start is not None
        bounds, interval = shown = found.stated or found.start
        ends = (np.nan, np.nan) if interval is None else (interval.lower, interval.upper)
        bar = f"{found.number}. {found.title}", bounds.sharpness, bounds.lower, bounds.upper, *ends
        bars.setdefault(estimate_cell(found, shown), bar)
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
    strips = [(found, way) for found in findings for way in found.summarised if _has_length(way)]
    unmoved = [found for found in findings if not found.model.parameters]
    if len(strips) < len(unmoved) and (figures := list(_bounds_figure(by_effect(findings)[0]))):
        yield from figures
    elif strips:
        strips = strips[:_MOST_STRIPS]
        caption = "How far the conclusion survives, with each model on its own scale."
        if any(found.comparison is not None for found, _ in strips):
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
    findings = [found for found in findings_among(parts) if found.start is not None]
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
    if any(found.comparison is not None for found in findings):
        yield Paragraph(
            "A measured covariate only sets a scale. Whether an unmeasured one could be as strong "
            "is a question for those who know the subject."
        )
