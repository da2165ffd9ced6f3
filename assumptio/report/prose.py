"""A model's findings in plain sentences: estimate, sensitivity summary, benchmark, reading."""

from collections.abc import Sequence

import numpy as np

from assumptio.display.tables import assignments, interval, number
from assumptio.report.findings import Findings
from assumptio.results.bounds import Bounds, Interval
from assumptio.results.surface import Convention
from assumptio.results.tipping import TippingPoint


def _set(found: Findings, bounds: Bounds, limits: Interval | None) -> str:
    if bounds.empty:
        told = f"no {found.label} fits both the data and the assumptions"
    elif bounds.lower == bounds.upper:
        told = f"the {found.label} is {number(bounds.lower)}"
    else:
        told = f"the {found.label} lies in {interval(bounds.pieces)} ({bounds.sharpness} bounds)"
    if limits is None or limits.empty or limits.pieces == bounds.pieces:
        return told
    joint = ", but within sampling noise the" if bounds.empty else ", and the"
    return f"{told}{joint} {100 * limits.level:g}% confidence set is {interval(limits.pieces)}"


def _subject(tip: TippingPoint) -> str:
    return (
        "the estimate"
        if tip.level is None
        else f"the two-sided {100 * tip.level:g}% confidence set"
    )


def _fate(tip: TippingPoint) -> str:
    told = {
        "found": f"is lost at {assignments(tip.at or {})}",
        "already": "fails from the start",
        "never": "is never lost",
        "not_found": "was not seen to fail, which is no proof that it holds",
        "refuted": "cannot be judged, since nothing fits the data",
    }[tip.status]
    return f"{told} for {_subject(tip)}"


def _called(custom: Convention) -> str:
    """Return a headline's name as it reads within a sentence."""
    name = custom.name
    if name.endswith("*"):
        return name
    return f"the {name[0].lower()}{name[1:]}" if " " in name else f"the {name}"


def _headline(found: Findings) -> list[str]:
    custom = found.convention
    named = [(tip, value) for tip, value in found.headlines if not np.isnan(value)]
    if not named or custom is None or not custom.direction:
        return []
    values = " and ".join(f"{number(value)} for {_subject(tip)}" for tip, value in named)
    defined = f" ({custom.definition})" if custom.definition else ""
    claim = f"For the conclusion that the effect {named[0][0].claim.words}"
    return [f"{claim}, {_called(custom)}{defined} is {values}."]


def _sensitivity(found: Findings) -> list[str]:
    sentences, headline, tips = [], _headline(found), found.tipping_points
    if headline and found.section.path is None and all(tip.status == "found" for tip in tips):
        return headline  # the tipping points are the headline
    if tips:
        along = f"Along {tips[0].path}, the" if len(found.model.parameters) > 1 else "The"
        fates = ", and ".join(map(_fate, tips))
        sentences.append(f"{along} conclusion that the effect {tips[0].claim.words} {fates}.")
    elif found.claim is not None and found.baseline is not None and not found.model.parameters:
        bounds, limits = found.posited or (found.baseline, found.interval)
        if not bounds.supports(found.claim):
            verdict = "do not establish"
        elif limits is None or limits.supports(found.claim):
            verdict = "support the conclusion"
        else:
            verdict = "suggest, but within sampling noise do not establish,"
        sentences.append(f"These assumptions {verdict} that the effect {found.claim.words}.")
    elif len(found.model.parameters) > 1 and found.claim is not None:
        sentences.append(
            "With several parameters there is no smallest violation until a path is chosen."
        )
    return sentences + headline


def _benchmark(found: Findings) -> list[str]:
    if (top := found.yardstick) is None:
        return []
    scale = ""
    if top.equivalent is not None and found.convention is not None:
        scale = (
            f"; on the scale of {_called(found.convention)} it is worth {number(top.equivalent)}"
        )
    sentences = [f"The strongest benchmark is {top.covariate}{scale}."]
    verbs = {True: "survives", False: "does not survive"}
    limit = (
        ""
        if top.limit_survives is None
        else f" and the confidence limit {verbs[top.limit_survives]}"
    )
    sentences.append(
        f"Against a confounder that strong, the estimate {verbs[top.estimate_survives]}{limit}."
    )
    if top.multiple.status == "found":
        times = number(top.multiple.distance, 3)
        sentences.append(
            f"It takes one {times} times as strong ({top.custom}) to overturn {_subject(top.multiple)}."
        )
    sentences.append(
        f"Whether that is plausible depends on whether {top.covariate} is a fair comparator for what "
        "went unmeasured; the numbers do not settle it."
    )
    return sentences


def summarise(found: Findings) -> str:
    """Return the paragraph for one model."""
    if found.baseline is None:
        return f"There are no data, so this gives the {found.label} as a formula alone."
    start = "At the baseline" if found.model.surface.root.parameters else "Under these assumptions"
    sentences = [
        f"{start} ({found.baseline.estimator}), {_set(found, found.baseline, found.interval)}."
    ]
    if found.posited is not None:
        where = assignments(found.posited[0].at) or "the values held"
        sentences.append(f"At {where}, {_set(found, *found.posited)}.")
    return " ".join([*sentences, *_sensitivity(found), *_benchmark(found)])


def differing_baselines(findings: Sequence[Findings]) -> list[str]:
    """Flag models of one effect, on the same data, that start from different estimates."""
    groups: dict[tuple[str, object], list[Bounds]] = {}
    for found in findings:
        rows = found.model.problem.fingerprint(as_read=False)
        if (baseline := found.baseline) is not None and baseline.lower == baseline.upper:
            starts = groups.setdefault((found.label, rows), [])
            if not any(np.isclose(baseline.lower, other.lower, 1e-6, 0) for other in starts):
                starts.append(baseline)
    return [
        f"The baselines for the {label} differ, so the models do not start from one estimate: "
        + "; ".join(f"{number(each.lower)} ({each.estimator})" for each in starts)
        + "."
        for (label, _), starts in groups.items()
        if len(starts) > 1
    ]
