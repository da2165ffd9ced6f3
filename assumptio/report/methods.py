"""A methods paragraph that is ready for a paper, and the works that a report cites."""

import re
from collections.abc import Container, Iterable, Sequence

import assumptio
from assumptio.language.assumptions.base import Assumption
from assumptio.language.literature import METHODS, NOTED_METHODS, cited_in
from assumptio.report.findings import Findings
from assumptio.report.section import Section
from assumptio.report.wording import in_full, joined, percent

_NAMED_FOR_PEOPLE = ("Callaway", "Lee", "Manski", "Wald", "Heckman", "Hájek", "Kaplan", "Aalen")
_LIST_END = "(?=, (?:cross-fitted|with|pooled) |[;.] |$)"


def _within_sentence(estimator: str) -> str:
    """Lower an estimator's first letter, unless it belongs to a name or an abbreviation."""
    if estimator.startswith(("Event study", "Product of")):
        return f"the {estimator[0].lower()}{estimator[1:]}"
    if estimator.startswith(_NAMED_FOR_PEOPLE) or not re.match("[A-Z][a-z ]", estimator):
        return f"the {estimator}" if estimator.startswith("M-test") else estimator
    return estimator[0].lower() + estimator[1:]


def _same_covariates(estimator: str, first: Findings, replacement: str) -> str:
    listed = re.search(f"adjusting for (.*?){_LIST_END}", first.estimator)
    if listed is None or ", " not in listed[1]:
        return estimator
    # Only the whole list is replaced: a longer one that starts alike is another.
    whole = re.escape(listed[1]) + _LIST_END
    estimator = re.sub(f"(?<=adjusting for ){whole}", replacement, estimator)
    return re.sub(f", {whole}", f" and {replacement}", estimator)


def estimator_beside(analysis: Findings, first: Findings | None, known: Container[str] = ()) -> str:
    """Name a model's estimator within a sentence, without repeating the ``first``'s covariates."""
    estimator = analysis.estimator
    if first is not None:
        words = "the covariates" if analysis is first else "the same covariates"
        estimator = _same_covariates(estimator, first, words)
    return analysis.wording.plain(_within_sentence(in_full(estimator, known)))


def _with_sources(opening: str, analysis: Findings, first: Findings | None, known: set[str]) -> str:
    """End a sentence with the estimator. A method is spelled out, and cited, on its first mention."""
    estimator = estimator_beside(analysis, first, known)
    words = analysis.estimator.lower()
    new = [term for term in METHODS if term not in known and re.search(rf"\b{term.lower()}", words)]
    known.update(new)
    sources = []
    for term, source in ((term, METHODS[term][1]) for term in new):
        authors, _, year = source.rpartition(" ")
        if term == f"{authors}'s":
            estimator = estimator.replace(term, f"{term} ({year})", 1)
        elif source:
            sources.append(source)
    head, stop, rest = estimator.partition(". ")
    cited = f" ({'; '.join(sources)})" if sources else ""
    return f"{opening} {head}{cited}{stop}{rest}."


def _occasion(analysis: Findings, first: Findings) -> str:
    """Open the sentence on a model that has another estimator than the first."""
    titles = [each.title for each in analysis.wording.descriptions]
    if not titles or titles == [each.title for each in first.wording.descriptions]:
        return "In another analysis"
    topics = joined(dict.fromkeys(titles))
    return f"For {'the ' * topics.startswith('marginal')}{topics}"


def _selections(findings: Sequence[Findings]) -> list[str]:
    """Say how the rows were matched, where they were."""
    texts = (getattr(analysis.model.problem.data, "selection", "") for analysis in findings)
    first, *others = [text for text in dict.fromkeys(texts) if text] or [""]
    return [first, *(f"In a further design, w{text[1:]}" for text in others)] if first else []


def _estimation(group: Sequence[Findings], earlier: Findings | None, known: set[str]) -> list[str]:
    """Say how one effect was estimated: by the first model's method, and then by any others."""
    first = group[0]
    assert first.start is not None
    if first.sample.everyone is None:
        return [f"We took the {first.wording.effect} from {first.sample.source}."]
    verb = "bounded" if "bounds" in first.start.bounds.kind else "estimated"
    sentences = [_with_sources(f"We {verb} the {first.wording.effect} by", first, earlier, known)]
    design = [part for part in first.sample.design if not part.endswith(" sets")]
    if design and (earlier is None or earlier.sample.design != first.sample.design):
        sentences.append(f"The analysis allowed for {joined(design)}.")
    seen = {first.estimator}
    for analysis in group:
        if analysis.estimator in seen:
            continue
        seen.add(analysis.estimator)
        method, _, intervals = analysis.estimator.partition(". ")
        if intervals and first.estimator.startswith(f"{method}. "):
            sentences.append(f"{_occasion(analysis, first)}, {_within_sentence(intervals)}.")
        else:
            sentences.append(
                _with_sources(f"{_occasion(analysis, first)}, we used", analysis, first, known)
            )
    return sentences


def _assumed(findings: Sequence[Findings]) -> list[str]:
    """Name the declared assumptions that have a source, and say which models made them."""
    users: dict[str, set[int]] = {}
    for analysis in findings:
        for each in analysis.model.problem.assumptions:
            if each.source and each not in analysis.basis.unused:
                users.setdefault(_cited(analysis, each), set()).add(analysis.number)
    everywhere = [name for name, numbers in users.items() if len(numbers) == len(findings)]
    somewhere = [name for name in users if name not in everywhere]
    sentences = [f"We assumed {joined(everywhere)}."] if everywhere else []
    if somewhere:
        sentences.append(
            f"In some analyses we {'also ' * bool(everywhere)}assumed {joined(somewhere)}."
        )
    return sentences


def _cited(analysis: Findings, assumption: Assumption) -> str:
    return f"{analysis.wording.title(assumption)} ({assumption.source})"


def _reporting(findings: Sequence[Findings]) -> list[str]:
    """Say what was reported of every model."""
    sentences = []
    if any(analysis.main or analysis.alone for analysis in findings):
        sentences.append(
            "For each model we report the tipping point: the least departure from the assumptions "
            "at which the estimate, or its confidence interval, no longer supports the conclusion."
        )
    frontiers = [analysis.frontier for analysis in findings if analysis.frontier is not None]
    sentences += [frontier.presentation().method for frontier in frontiers[:1]]
    if any(analysis.comparison is not None for analysis in findings):
        sentences.append(
            "As benchmarks, we posited confounders as strong as each measured covariate."
        )
    levels = [
        analysis.section.level
        for analysis in findings
        if analysis.start and analysis.start.interval
    ]
    if levels:
        shown = joined(dict.fromkeys(map(percent, levels)), "or")
        sentences.append(f"Confidence intervals are two-sided, at the {shown} level.")
    for analysis in findings:
        if not any(change.endswith("intervals") for change in analysis.model.changes):
            notes = " ".join([*analysis.basis.notes, *analysis.model.surface.names])
            sentences += [sentence for term, sentence in NOTED_METHODS.items() if term in notes]
    return sentences


def methods_paragraphs(
    groups: Sequence[Sequence[Findings]], parts: Sequence[Findings | Section]
) -> list[str]:
    """Describe the estimation of each effect in ``groups``, and then the sensitivity analyses."""
    known: set[str] = set()
    findings = [part for part in parts if isinstance(part, Findings)]
    estimation = _selections(findings)
    for place, group in enumerate(groups):
        estimation += _estimation(group, groups[place - 1][0] if place else None, known)
    doubts = []
    for part in parts:
        if isinstance(part, Findings):
            doubts += [each.method for each in part.wording.descriptions]
            doubts += [each.presentation().method for each in part.exhibits]
        else:
            doubts.append(part.model.presentation().method)
    software = f"Computations used the Python library assumptio {assumptio.__version__}."
    estimation += _assumed(findings)
    doubts = list(dict.fromkeys(filter(None, doubts)))
    closing = [each for each in dict.fromkeys(_reporting(findings)) if each not in doubts]
    return [" ".join(each) for each in (estimation, doubts, [*closing, software]) if each]


def references(texts: Iterable[str], findings: Sequence[Findings]) -> list[str]:
    """Return the entries for the works that some texts cite, and those that methods bring."""
    entries = [work.entry for work in cited_in(" ".join(texts))]
    for analysis in findings:
        entries += [entry for each in analysis.wording.descriptions for entry in each.references]
    return sorted(set(entries), key=str.casefold)
