"""Why models of one effect start from different estimates, or judge a covariate differently."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from assumptio.display.digits import is_point, significant
from assumptio.report.findings import Findings
from assumptio.report.methods import estimator_beside
from assumptio.report.wording import joined


def by_effect(findings: Sequence[Findings]) -> list[list[Findings]]:
    """Group the models that have data by the effect that they are about."""
    groups: dict[str, list[Findings]] = {}
    for analysis in findings:
        if analysis.start is not None:
            groups.setdefault(analysis.basis.label, []).append(analysis)
    return list(groups.values())


def _on_the_same_data(findings: Sequence[Findings]) -> Iterator[list[Findings]]:
    for group in by_effect(findings):
        same: dict[object, list[Findings]] = {}
        for analysis in group:
            rows = analysis.model.problem.fingerprint(as_read=False) if group[1:] else None
            same.setdefault(rows, []).append(analysis)
        yield from same.values()


def _estimate(analysis: Findings) -> float:
    assert analysis.start is not None
    bounds = analysis.start.bounds
    return bounds.lower if is_point(bounds.lower, bounds.upper) else np.nan


def _denies_confounding(analysis: Findings) -> bool:
    return any("starts from no confounding" in note for note in analysis.basis.notes)


def _estimator(analysis: Findings, first: Findings) -> str:
    """Name an estimator, without any later sentence on its intervals."""
    return estimator_beside(analysis, first).partition(". Intervals")[0]


def _why_another_start(analysis: Findings, first: Findings) -> str:
    reasons = [each.start for each in analysis.wording.descriptions if each.start]
    if _denies_confounding(analysis) and not _denies_confounding(first):
        reasons.append("starts from no unmeasured confounding")
    reasons += [
        f"makes no use of the assumption that {analysis.wording.words(each)}"
        for each in analysis.basis.unused
        if each not in first.basis.unused
    ]
    if analysis.sample.analysed != first.sample.analysed and analysis.sample.analysed:
        size = f"{analysis.sample.analysed:,} {analysis.sample.counted}"
        reasons.append(f"analyses {size} where the first has {first.sample.analysed:,}")
    if not reasons and analysis.estimator != first.estimator:
        reasons.append(f"uses {_estimator(analysis, first)}")
    return joined(reasons or ["differs in its terms, its folds or its assumptions"])


def differing_baselines(findings: Sequence[Findings]) -> list[str]:
    """Explain models of one effect, on the same data, that start from different estimates."""
    paragraphs = []
    for group in _on_the_same_data(findings):
        distinct: list[Findings] = []
        for analysis in (each for each in group if not np.isnan(_estimate(each))):
            if not any(np.isclose(_estimate(analysis), _estimate(o), 1e-6, 0) for o in distinct):
                distinct.append(analysis)
        if len(distinct) < 2:
            continue
        first, *others = distinct
        rounding = first.rounding
        while (
            len({rounding(_estimate(each)) for each in distinct}) < len(distinct)
            and rounding.decimals < 8
        ):
            rounding = replace(rounding, decimals=rounding.decimals + 1)
        sentences = [
            f"The models do not all start from one estimate of the {first.wording.effect}.",
            f"Section {first.number} starts from {rounding(_estimate(first))}, by "
            f"{_estimator(first, first)}.",
        ]
        sentences += [
            f"Section {each.number} starts from {rounding(_estimate(each))}, because it "
            f"{_why_another_start(each, first)}."
            for each in others
        ]
        paragraphs.append(" ".join(sentences))
    return paragraphs


def _strength(analysis: Findings) -> str:
    return next((each.strength for each in analysis.wording.descriptions if each.strength), "")


def _covariate(analysis: Findings) -> str:
    assert analysis.comparison is not None
    return analysis.wording.labels.in_list(analysis.comparison.strongest.covariate)


def _explained(robust: Findings, fragile: Findings) -> str:
    """Say why the estimate survives the strongest covariate in one model and not in the other."""
    assert robust.comparison is not None
    assert fragile.comparison is not None
    multiple = robust.comparison.multiple
    takes = f"no confounder as strong as {_covariate(robust)} overturns the estimate"
    if multiple.status == "found":
        times = significant(multiple.distance)
        confounder = f"a confounder {times} times as strong as {_covariate(robust)}"
        takes = f"it takes {confounder} to overturn the estimate"
    sentences = [
        f"Sections {robust.number} and {fragile.number} disagree about the measured covariates. In "
        f"section {robust.number}, {takes}. In section {fragile.number}, one as strong as "
        f"{_covariate(fragile)} could overturn it."
    ]
    if _strength(robust) and _strength(fragile) and _strength(robust) != _strength(fragile):
        sentences.append(
            f"Both can be true, because the first measures a covariate by {_strength(robust)}, "
            f"while the second measures it by {_strength(fragile)}."
        )
    else:
        sentences.append(
            "Both can be true, because each measures a covariate with its own regressions, and "
            "assumes different things of the confounder."
        )
    if (factors := fragile.comparison.strongest.unit_factors) is not None:
        survives = "survives" if fragile.comparison.survives_factor(factors[0])[0] else "fails"
        sentences.append(
            "That verdict rests on the units whose odds move most; at the typical unit's factor, "
            f"{significant(factors[0], origin=1)}, the estimate {survives}."
        )
    return " ".join(sentences)


def differing_verdicts(findings: Sequence[Findings]) -> list[str]:
    """Explain models of one effect that disagree on whether a measured covariate would overturn it."""
    paragraphs = []
    for group in by_effect(findings):
        verdicts = {
            analysis: analysis.comparison.survives[0]
            for analysis in group
            if analysis.comparison is not None and analysis.comparison.possible
        }
        pairs = [
            (robust, fragile)
            for robust in verdicts
            for fragile in verdicts
            if verdicts[robust] and not verdicts[fragile] and robust.claim == fragile.claim
        ]
        # The pair that is easiest to compare has one strongest covariate, measured in two ways.
        pairs.sort(key=lambda p: (_strength(p[0]) == _strength(p[1]), len({*map(_covariate, p)})))
        paragraphs += [_explained(*pair) for pair in pairs[:1]]
    return paragraphs
