"""A study's estimate and its sample, as sentences and as a list of facts."""

from assumptio.data.notes import RowsNote, TermsNote
from assumptio.display.digits import is_point
from assumptio.report.findings import Findings, SetWithInterval
from assumptio.report.sample import AnalysedSample, ArmCounts
from assumptio.report.wording import capitalised, in_full, joined, percent


def interval_of(analysis: Findings, at: SetWithInterval) -> str:
    """Write a confidence set's ends, or nothing if there is no sampling error."""
    bounds, interval = at
    if interval is None or interval.empty or interval.pieces == bounds.pieces:
        return ""
    return analysis.rounding.pieces(interval.pieces)


def estimate_cell(analysis: Findings, at: SetWithInterval) -> str:
    """Write a set and its interval for a table."""
    ends = interval_of(analysis, at)
    text = "no effect fits" if at.bounds.empty else analysis.rounding.pieces(at.bounds.pieces)
    return f"{text}\n({ends})" if ends else text


def estimate_clause(analysis: Findings, at: SetWithInterval, subject: str = "") -> str:
    """Say what the effect is, or between which bounds it lies."""
    bounds = at.bounds
    wording = analysis.wording
    subject = subject or f"the {wording.effect}"
    ends = interval_of(analysis, at)
    interval = f"{percent(analysis.section.level)} confidence interval {ends}"
    if bounds.empty:
        within_noise = f", though some do within sampling error ({interval})" if ends else ""
        return f"no value of {subject} fits both the data and the assumptions{within_noise}"
    if bounds.lower == -bounds.upper == -float("inf") and len(bounds.pieces) == 1:
        is_test = bounds.sharpness == "inferential"
        return (
            f"this test gives no estimate of {subject}" if is_test else f"nothing bounds {subject}"
        )
    unit = f" {wording.unit}" if wording.unit and analysis.basis.null != 1 else ""
    shown = analysis.rounding.pieces(bounds.pieces) + unit
    if is_point(bounds.lower, bounds.upper):
        return f"{subject} is {shown}" + f" ({interval})" * bool(ends)
    remarks = "; ".join([bounds.kind, *[interval] * bool(ends)])
    if all(is_point(*piece) for piece in bounds.pieces):
        return f"{subject} is {shown} ({remarks})"
    return f"{subject} lies in the range {shown} ({remarks})"


def scale_sentence(analysis: Findings) -> str:
    """Say what a difference is a difference of, where its name does not."""
    sample = analysis.sample
    estimand = analysis.model.problem.estimand
    if sample.everyone is None or analysis.basis.null != 0:
        return ""
    sentences = []
    if sample.dose_values > 2 and getattr(estimand, "contrast", None) == (0, 1):
        treatment = analysis.wording.labels(analysis.model.problem.treatment)
        sentences.append(f"That is the effect of raising {treatment} by one.")
    if sample.everyone.events is not None and estimand.event is None:
        sentences.append("That is a difference in probability.")
    return " ".join(sentences)


def _arm(analysis: Findings, arm: ArmCounts) -> str:
    """Name an arm: by its level, unless the levels are the customary 1 and 0."""
    levels = tuple(each.level for each in analysis.sample.arms)
    if levels in (("1", "0"), ("True", "False")):
        return "treated" if arm.level == levels[0] else "controls"
    return f"with {analysis.wording.labels(analysis.model.problem.treatment)} = {arm.level}"


def _arms(analysis: Findings) -> str:
    sample = analysis.sample
    assert sample.everyone is not None
    if "treated" in sample.panel:
        never = sample.panel["units"] - sample.panel["treated"]
        return f"{sample.panel['treated']:,} units treated at some time, and {never:,} never"
    if not sample.arms:
        return f"none: the treatment takes {sample.dose_values:,} values" * bool(sample.dose_values)
    parts = [f"{arm.units:,} {_arm(analysis, arm)}" for arm in sample.arms]
    if sample.other_levels:
        parts.append(f"{sample.other_levels:,} at other levels")
    return joined(parts) + ", before any were set aside" * bool(sample.set_aside)


def _by_arm(analysis: Findings, count: str) -> str:
    """Write one of the arms' counts: the total, and then its share of each arm."""
    sample = analysis.sample
    total = getattr(sample.everyone, count)
    parts = []
    for arm in sample.arms:
        # An event is a share of those whose outcome is known, unless it is one in time.
        known = arm.units - arm.missing * (analysis.model.problem.estimand.event is None)
        among = known if count == "events" else arm.units
        share = f" ({getattr(arm, count) / among:.1%})" if among else ""
        parts.append(f"{getattr(arm, count):,} of {among:,} {_arm(analysis, arm)}{share}")
    return f"{total:,}" + (f" in all: {joined(parts)}" if parts else "")


def _analysed(sample: AnalysedSample) -> str:
    size = f"{sample.analysed:,} {sample.counted}"
    if sample.panel:
        size += f" of {sample.panel['units']:,} units over {sample.panel['periods']:,} periods"
    return size


def _design(sample: AnalysedSample) -> str:
    parts = [*["a panel"] * bool(sample.panel), *sample.design]
    return capitalised(joined(parts)) if parts else "Independent units, unweighted"


def _loss(analysis: Findings, note: RowsNote) -> str:
    if not note.missing:
        return analysis.wording.variables_in(note)
    columns = joined(map(analysis.wording.labels, note.missing), "or")
    return f"{note.partition(', for missing')[0]}, which have no value for {columns}."


def _left_out(analysis: Findings) -> str:
    """Say which rows were left out, and why."""
    sample = analysis.sample
    sentences = [_loss(analysis, note) for note in sample.dropped]
    if sample.outside_subgroup:
        sentences.append(f"The subgroup leaves out {sample.outside_subgroup:,} {sample.counted}.")
    return " ".join(sentences)


def sample_sentence(analysis: Findings) -> str:
    """Say in brief what the estimate rests on."""
    sample = analysis.sample
    if sample.everyone is None:
        return f"It rests on {sample.source}."
    arms = f": {_arms(analysis)}" if sample.arms or "treated" in sample.panel else ""
    return f"The analysis has {_analysed(sample)}{arms}. {_left_out(analysis)}".strip()


def sample_facts(analysis: Findings) -> dict[str, str]:
    """Return the facts about the rows that a paper's reader expects."""
    sample = analysis.sample
    if (everyone := sample.everyone) is None:
        return {"Data": capitalised(sample.source)}
    timed = analysis.model.problem.estimand.event is not None
    facts = {"Analysed": _analysed(sample), "Excluded": _left_out(analysis) or "None"}
    if arms := _arms(analysis):
        facts["Arms"] = capitalised(arms)
    if everyone.events is not None:
        facts["Events by the horizon" if timed else "Events"] = _by_arm(analysis, "events")
    if everyone.missing:
        facts["Censored before it" if timed else "Missing outcomes"] = _by_arm(analysis, "missing")
    return facts | {"Design": _design(sample)}


def estimator_facts(analysis: Findings) -> dict[str, str]:
    """Return the estimator, how the covariates enter it, and its standard errors if it has any."""
    assert analysis.start is not None
    wording = analysis.wording
    terms = [wording.terms(note) for note in analysis.basis.notes if isinstance(note, TermsNote)]
    facts = {
        "Estimator": capitalised(wording.plain(in_full(analysis.estimator))),
        "Terms": ". In another equation: ".join(terms),
    }
    if (
        analysis.sample.everyone
        and analysis.start.interval
        and analysis.start.bounds.se is not None
    ):
        design = ", allowing for the design" * bool(analysis.sample.design)
        facts["Standard errors"] = capitalised(analysis.model.problem.errors) + design
    return {name: text for name, text in facts.items() if text}
