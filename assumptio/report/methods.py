"""A methods paragraph that is ready for a paper, and the works that a report cites."""

import re
from collections.abc import Iterable, Sequence

import assumptio
from assumptio.language.assumptions.base import Assumption
from assumptio.language.literature import METHODS, cited_in
from assumptio.report.findings import Findings
from assumptio.report.section import Section
from assumptio.report.wording import joined, percent

_NAMED_FOR_PEOPLE = ("Callaway", "Lee", "Manski", "Wald", "Heckman", "Hájek", "Kaplan", "Aalen")
_LIST_END = "(?=, (?:cross-fitted|with|pooled) |[;.] |$)"


def _within_sentence(estimator: str) -> str:
    """Write out an estimator's abbreviations, and lower its first letter unless a name owns it."""
    for short, (in_full, _) in METHODS.items():
        if in_full:
            estimator = re.sub(rf"(^|around )({short})\b", rf"\1{in_full} (\2)", estimator)
    if estimator.startswith(_NAMED_FOR_PEOPLE) or not re.match("[A-Z][a-z ]", estimator):
        return f"the {estimator}" if estimator.startswith("M-test") else estimator
    return estimator[0].lower() + estimator[1:]


def _same_covariates(estimator: str, first: Findings, replacement: str) -> str:
    listed = re.search(f"adjusting for (.*?){_LIST_END}", first.basis.estimator)
    if listed is None or ", " not in listed[1]:
        return estimator
    # Only the whole list is replaced: a longer one that starts alike is another.
    whole = re.escape(listed[1]) + _LIST_END
    estimator = re.sub(f"(?<=adjusting for ){whole}", replacement, estimator)
    return re.sub(f", {whole}", f" and {replacement}", estimator)


def estimator_beside(found: Findings, first: Findings) -> str:
    """Name a model's estimator within a sentence, without repeating what is known of the ``first``."""
    words = "the covariates" if found is first else "the same covariates"
    return found.wording.plain(
        _within_sentence(_same_covariates(found.basis.estimator, first, words))
    )


def _with_sources(text: str, cited: set[str]) -> str:
    """End a sentence with the sources of the methods that it names, each on its first mention."""
    named = [source for term, (_, source) in METHODS.items() if term.lower() in text.lower()]
    new = [source for source in named if source and source not in cited]
    cited.update(new)
    head, stop, rest = text.partition(". ")
    return head + f" ({'; '.join(new)})" * bool(new) + stop + rest + "."


def _estimation(group: Sequence[Findings], cited: set[str]) -> list[str]:
    """Say how one effect was estimated: by the first model's method, and then by any others."""
    first = group[0]
    assert first.start is not None
    if first.sample.everyone is None:
        return [f"We took the {first.wording.effect} from {first.sample.source}."]
    verb = "bounded" if "bounds" in first.start.bounds.kind else "estimated"
    estimator = first.wording.plain(_within_sentence(first.basis.estimator))
    sentences = [_with_sources(f"We {verb} the {first.wording.effect} by {estimator}", cited)]
    if first.sample.design:
        sentences.append(f"The analysis allowed for {joined(first.sample.design)}.")
    seen = {first.basis.estimator}
    for found in group:
        if (own := found.basis.estimator) not in seen:
            seen.add(own)
            estimator = estimator_beside(found, first)
            if own.endswith(f"around {first.basis.estimator}"):
                estimator = estimator.partition("around ")[0] + "around that estimate"
            topics = [each.title for each in found.wording.descriptions] or ["other assumptions"]
            opening = "For the" if topics[0].endswith("model") else "For"
            sentence = f"{opening} {joined(dict.fromkeys(topics))}, we used {estimator}"
            sentences.append(_with_sources(sentence, cited))
    return sentences


def _assumed(findings: Sequence[Findings]) -> list[str]:
    """Name the declared assumptions that have a source, and say which models made them."""
    users: dict[str, set[int]] = {}
    for found in findings:
        for each in found.model.problem.assumptions:
            if each.source and each not in found.basis.unused:
                users.setdefault(_cited(found, each), set()).add(found.number)
    everywhere = [name for name, numbers in users.items() if len(numbers) == len(findings)]
    somewhere = [name for name in users if name not in everywhere]
    sentences = [f"We assumed {joined(everywhere)}."] if everywhere else []
    if somewhere:
        sentences.append(
            f"In some analyses we {'also ' * bool(everywhere)}assumed {joined(somewhere)}."
        )
    return sentences


def _cited(found: Findings, assumption: Assumption) -> str:
    return f"{found.wording.title(assumption)} ({assumption.source})"


def _reporting(findings: Sequence[Findings]) -> list[str]:
    """Say what was reported of every model."""
    sentences = []
    if any(found.main or found.alone for found in findings):
        sentences.append(
            "For each model we report the tipping point: the least departure from the assumptions "
            "at which the estimate, or its confidence interval, no longer supports the conclusion."
        )
    frontiers = [found.frontier for found in findings if found.frontier is not None]
    sentences += [frontier.presentation().method for frontier in frontiers[:1]]
    if any(found.comparison is not None for found in findings):
        sentences.append(
            "As benchmarks, we posited confounders as strong as each measured covariate."
        )
    levels = [found.section.level for found in findings if found.start and found.start.interval]
    if levels:
        shown = joined(dict.fromkeys(map(percent, levels)), "or")
        sentences.append(f"Confidence intervals are two-sided, at the {shown} level.")
    return sentences


def methods_paragraphs(
    groups: Sequence[Sequence[Findings]], parts: Sequence[Findings | Section]
) -> list[str]:
    """Describe the estimation of each effect in ``groups``, and then the sensitivity analyses."""
    cited: set[str] = set()
    findings = [part for part in parts if isinstance(part, Findings)]
    estimation = [sentence for group in groups for sentence in _estimation(group, cited)]
    doubts = []
    for part in parts:
        if isinstance(part, Findings):
            doubts += [each.method for each in part.wording.descriptions]
        else:
            doubts.append(part.model.presentation().method)
    software = f"Computations used the Python library assumptio {assumptio.__version__}."
    closing = dict.fromkeys(filter(None, [*doubts, *_reporting(findings), software]))
    paragraphs = " ".join([*estimation, *_assumed(findings)]), " ".join(closing)
    return [paragraph for paragraph in paragraphs if paragraph]


def references(texts: Iterable[str], findings: Sequence[Findings]) -> list[str]:
    """Return the entries for the works that some texts cite, and those that methods bring."""
    entries = [work.entry for work in cited_in(" ".join(texts))]
    for found in findings:
        entries += [entry for each in found.wording.descriptions for entry in each.references]
    return sorted(set(entries), key=str.casefold)
