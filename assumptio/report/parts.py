"""The parts of a report: the findings on a model, or a section that holds an answer."""

from collections.abc import Sequence

from assumptio.language.description import greek
from assumptio.report.findings import Findings
from assumptio.report.section import Section
from assumptio.report.wording import spelled_out, without_code
from assumptio.results.answer import Answer

Part = Findings | Section


def findings_among(parts: Sequence[Part]) -> list[Findings]:
    """Return the parts that are about models."""
    return [part for part in parts if isinstance(part, Findings)]


def title_of(part: Part, parts: Sequence[Part]) -> str:
    """Return a part's heading. A model of another outcome than the first model's names it."""
    if isinstance(part, Section):
        return str(part.title or part.model.presentation().title)
    outcome = part.model.problem.outcome
    if part.section.title or outcome == findings_among(parts)[0].model.problem.outcome:
        return part.title
    return f"{part.title}: {part.wording.labels(outcome)}"


def parameter_names(answer: Answer, parts: Sequence[Part]) -> dict[str, str]:
    """Return what an answer's parameters are called: what the report's models call them."""
    names = {name: greek(name) for name in ("Lambda", "Gamma", "rho")}
    for analysis in findings_among(parts)[::-1]:
        names |= analysis.wording.names
    names |= {k: v for k, v in answer.presentation().columns.items() if v and not k.isalpha()}
    variables = {
        name for analysis in findings_among(parts) for name in analysis.model.problem.graph.nodes
    }
    return {name: shown for name, shown in names.items() if name not in variables}


def answer_text(answer: Answer, parts: Sequence[Part]) -> str:
    """Return an answer's own sentences, in the report's words."""
    if hasattr(answer, "lines"):
        return answer.headline()
    text = answer.headline()
    for analysis in findings_among(parts):  # what was done to the rows is said with their model
        for note in (
            each for each in analysis.basis.notes if each not in getattr(answer, "reason", "")
        ):
            text = text.replace(f" {note}", "")
    lines = [without_code(line) for line in text.splitlines()]
    text = " ".join(line if line.endswith((".", ":")) else f"{line}." for line in lines if line)
    return spelled_out(answer.labelled(parameter_names(answer, parts)).relabel(text))
