"""One model's findings in plain sentences: the estimate, what overturns it, and the benchmark."""

import math
from collections.abc import Sequence

from assumptio.display.digits import is_point, significant
from assumptio.language.claims import AtLeast, AtMost
from assumptio.report.directions import Direction
from assumptio.report.facts import estimate_clause
from assumptio.report.findings import Findings
from assumptio.report.wording import capitalised, joined, percent
from assumptio.results.bounds import Interval
from assumptio.results.tipping import TippingPoint

_MOST_STATED = 4  # values that a sentence lists; more go in a table


def judged(analysis: Findings, level: float | None) -> str:
    """Name what is judged at a level."""
    if level is not None:
        return f"the {percent(level)} confidence interval"
    assert analysis.start is not None
    bounds = analysis.start.bounds
    return "the estimate" if is_point(bounds.lower, bounds.upper) else "the bounds"


def supported(analysis: Findings, interval: Interval) -> bool:
    """Whether a confidence interval supports the section's claim."""
    claim = analysis.claim
    return claim is not None and interval.supports(claim.anchored(analysis.model.surface.centre))


def at_once(tip: TippingPoint) -> bool:
    """Whether a claim that holds only just is lost with the first step, up to a solver's tolerance."""
    return tip.distance == 0 or (not tip.claim.strict and tip.distance < 1e-9)


def position(analysis: Findings, direction: Direction, value: float) -> str:
    """Write a value on a direction's scale."""
    scale = direction.scale
    return significant(value) if scale is None else analysis.wording.value(scale.name, value)


def measure(analysis: Findings, direction: Direction) -> str:
    """Name the scale on which a direction is measured."""
    wording = analysis.wording
    if direction.covariate:
        return f"times as strong as {wording.labels.in_list(direction.covariate)}"
    if direction.scale is None:
        return "distance along the stated path"
    first, *others = map(wording.names, direction.moving)
    if not others:
        return first
    if direction.headline:
        name = direction.headline
        return name[0].lower() + name[1:] if name[1:2].islower() else name
    if direction.as_one:
        return f"{joined([first, *others])} together"
    return f"{first}, in step with {joined(others)}"


def _where(
    analysis: Findings, direction: Direction, tip: TippingPoint, *, again: bool = False
) -> str:
    """Complete "is lost ...", for a tipping point that was found. The second time, it is brief."""
    at = "no earlier than" if tip.conservative else "at"
    value = position(analysis, direction, direction.position(tip))
    name = measure(analysis, direction)
    in_words = name != direction.moving[0] and name[:2].isalpha() and len(name) > 1
    if at_once(tip):
        start = (
            "its start"
            if direction.scale is None
            else position(analysis, direction, direction.scale.start)
        )
        return f"as soon as {'the ' * in_words}{name} leaves {start}"
    if direction.covariate:
        times = "at least " * tip.conservative + value
        return f"to one {times} times as strong" if again else f"to a confounder {times} {name}"
    if direction.headline and len(direction.moving) > 1:
        article = "an" if name[0] in "AEIOUaeiou" else "a"
        return f"{at} {value}" if again else f"{at} {article} {name} of {value}"
    if again and len(direction.moving) == 1:
        return f"{at} {value}"
    if len(direction.moving) == 1 and in_words:
        return f"{'no earlier than ' * tip.conservative}when the {name} reaches {value}"
    return f"{at} {analysis.wording.point({each: tip.at[each] for each in direction.moving})}"


def _unfound(subject: str, tip: TippingPoint, claim: str) -> str:
    verb = "" if subject == "the bounds" or " and " in subject else "s"
    if tip.touches:
        return f"{subject} reach{'es' * bool(verb)} the threshold of {claim}, without crossing it"
    return {
        "already": f"{subject} do{'es' * bool(verb)} not support {claim}, even with nothing relaxed",
        "never": f"{subject} support{verb} {claim} at every value",
        "not_found": f"no value was found at which {subject} fail{verb} to support {claim}, "
        "which does not prove that there is none",
        "refuted": f"no value fits the data, so {claim} cannot be judged by {subject}",
    }[tip.status]


def _tipping(analysis: Findings, direction: Direction) -> list[str]:
    claim = f"the conclusion that the effect {direction.claim.words}"
    lost = [tip for tip in direction.tips if tip.status == "found"]
    sentences = []
    if lost:
        places = [
            f"{_where(analysis, direction, tip, again=tip is not lost[0])}"
            f" for {judged(analysis, tip.level)}"
            for tip in lost
        ]
        if all(map(at_once, lost)) and len(lost) == len(direction.tips):
            places = [_where(analysis, direction, lost[0])]
        sentences.append(f"{capitalised(claim)} is lost {', and '.join(places)}.")
        claim = "that conclusion"
    if lost and direction.headline and len(direction.moving) > 1:
        names = joined(f"the {analysis.wording.names(name)}" for name in direction.moving)
        each = "both" if len(direction.moving) == 2 else "all"
        sentences.append(f"That is the value that {names} must {each} reach.")
    others = [tip for tip in direction.tips if tip.status != "found"]
    if len(others) == 2 and others[0].status == others[1].status == "already":
        others.pop()  # an interval holds its estimate, so there is nothing to add
    if len(others) == 2 and others[0].status == others[1].status:
        word = "and" if others[0].status == "never" else "or"
        both = joined((judged(analysis, tip.level) for tip in others), word)
        return [f"{capitalised(_unfound(both, others[0], claim))}."]
    for tip in others:
        sentences.append(f"{capitalised(_unfound(judged(analysis, tip.level), tip, claim))}.")
        claim = "that conclusion"
    return sentences


def _one_at_a_time(analysis: Findings) -> list[str]:
    """Say which parameters overturn the estimate by themselves."""
    firsts = [(each, each.tips[0]) for each in analysis.alone]
    subject = judged(analysis, analysis.levels[0])
    if firsts[0][1].status in ("already", "refuted"):
        return [] if analysis.main else _tipping(analysis, analysis.alone[0])
    if len(only := [each for each in analysis.alone if each.overturns]) == 1 and not analysis.main:
        return [*_tipping(analysis, only[0]), "No other parameter alone was found to overturn it."]
    conclusion = f"the conclusion that the effect {firsts[0][0].claim.words}"
    conclusion = "that conclusion" if analysis.main else conclusion
    lost = [_where(analysis, each, tip) for each, tip in firsts if tip.status == "found"]
    proved = all(tip.status in ("found", "never") for _, tip in firsts)
    verb = "overturns" if proved else "was found to overturn"
    if not lost:
        return [f"{'Neither' if len(firsts) == 2 else 'No'} parameter alone {verb} {subject}."]
    sentence = f"With one parameter moved at a time, {conclusion} is lost for {subject}"
    rest = [f"No other parameter alone {verb} it."] * (len(lost) < len(firsts))
    return [f"{sentence} {joined(lost, 'or')}.", *rest]


def _verdict(analysis: Findings) -> list[str]:
    """Say what a model with nothing left to move shows."""
    assert analysis.start is not None
    bounds, interval = analysis.stated or analysis.start
    claim = analysis.claim
    if claim is None or bounds.empty:
        return []
    null = f"{analysis.basis.null:g}" if analysis.section.claim is None else ""
    if null and isinstance(claim, AtLeast | AtMost):
        side = "below" if isinstance(claim, AtLeast) else "above"
        return [f"The bounds rule out an effect {side} {null}, but they include {null} itself."]
    if not bounds.supports(claim):
        if null:
            return [f"That includes {null}, so it does not show which way the effect goes."]
        return [f"That does not establish that the effect {claim.words}."]
    if interval is None or supported(analysis, interval):
        return [f"That supports the conclusion that the effect {claim.words}."]
    return [f"That suggests that the effect {claim.words}, but not beyond sampling error."]


def fate(analysis: Findings, survives: Sequence[bool]) -> str:
    """Complete "a confounder could ...", from the verdict at each level."""
    subjects = [judged(analysis, level) for level in analysis.levels]
    if not survives[0]:
        return f"overturn {subjects[0]}"
    assert analysis.start is not None
    interval = analysis.start.interval
    if len(subjects) == 1 or (interval is not None and not supported(analysis, interval)):
        return f"not overturn {subjects[0]}"  # the interval has nothing to lose
    if survives[1]:
        return f"overturn neither {subjects[0]} nor {subjects[1]}"
    return f"overturn {subjects[1]}, but not {subjects[0]}"


def _benchmark(analysis: Findings) -> list[str]:
    comparison = analysis.comparison
    if comparison is None or not comparison.possible:
        return []
    if any(each.tips[0].status in ("already", "refuted") for each in analysis.main):
        return []
    strongest = comparison.strongest
    covariate = analysis.wording.labels.in_list(strongest.covariate)
    if strongest.unit_factors is not None:
        typical, extreme = (significant(v, origin=1) for v in strongest.unit_factors)
        fates = [fate(analysis, comparison.survives_factor(v)) for v in strongest.unit_factors]
        verdict = (
            f"An unmeasured variable with the typical factor could {fates[0]}. One with the "
            f"extreme factor could {fates[1]}."
        )
        if fates[0] == fates[1]:
            verdict = f"An unmeasured variable with either factor could {fates[0]}."
        return [
            f"The strongest benchmark is {covariate}, which moves the typical unit's odds by a "
            f"factor of {typical}, and the most extreme unit's by {extreme}.",
            verdict,
        ]
    worth = ""
    customary = analysis.customary
    if (
        customary in analysis.main
        and customary
        and not math.isnan(value := customary.worth(strongest))
    ):
        worth = f", which is worth {position(analysis, customary, value)} on that scale"
    sentences = [
        f"The strongest benchmark is {covariate}{worth}.",
        f"A confounder that strong could {fate(analysis, comparison.survives)}.",
    ]
    already_said = any(each.covariate == strongest.covariate for each in analysis.main)
    if not already_said and comparison.multiple.status == "found":
        times = significant(comparison.multiple.distance)
        subject = judged(analysis, analysis.levels[0])
        sentences.append(f"It takes one {times} times as strong to overturn {subject}.")
    return sentences


def estimate_sentence(analysis: Findings) -> str:
    """Return the sentence that gives the baseline."""
    if analysis.start is None:
        return f"There are no data, so the {analysis.wording.effect} is given as a formula alone."
    relaxed = bool(analysis.model.surface.root.parameters)
    opening = "With nothing relaxed" if relaxed else "Under these assumptions"
    return f"{opening}, {estimate_clause(analysis, analysis.start)}."


def stated_values(analysis: Findings) -> dict[str, float]:
    """Return the values at which the section asks for the set."""
    return {} if analysis.section.at is None else dict(analysis.section.at)


def sensitivity_sentences(analysis: Findings) -> list[str]:
    """Return what follows the baseline: the stated point, the tipping points and the benchmark."""
    if analysis.start is None:
        return []
    sentences = []
    if analysis.stated is not None:
        values = stated_values(analysis)
        listed = 0 < len(values) <= _MOST_STATED
        where = analysis.wording.point(values) if listed else "the stated values"
        sentences.append(f"At {where}, {estimate_clause(analysis, analysis.stated, 'the effect')}.")
    if not analysis.model.parameters:
        return [*sentences, *_verdict(analysis)]
    if analysis.section.claim is None and isinstance(analysis.claim, AtLeast | AtMost):
        sentences.append(f"The bounds reach {analysis.basis.null:g}, but they do not cross it.")
    for direction in analysis.main:
        sentences += _tipping(analysis, direction)
    benchmark = _benchmark(analysis)
    alone = _one_at_a_time(analysis) if analysis.alone else []
    sentences += [*benchmark, *alone] if analysis.main else [*alone, *benchmark]
    if analysis.claim is None:
        sentences.append("No conclusion was stated, so there is no tipping point.")
    if analysis.claim is not None and not analysis.movable and not analysis.main:
        free = [each.name for each in analysis.model.parameters if each.neutral is None]
        names = joined(map(analysis.wording.names, free))
        sentences.append(f"There is no tipping point until a value is chosen for {names}.")
    return [
        *sentences,
        *[analysis.wording.plain(analysis.basis.caveat)] * bool(analysis.basis.caveat),
    ]


def summarise(analysis: Findings) -> str:
    """Return the paragraph for one model."""
    return " ".join([estimate_sentence(analysis), *sensitivity_sentences(analysis)])
