"""Lay a whole report out as blocks."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from assumptio.language.estimands import Reported
from assumptio.report.blocks import (
    MOST_ROWS,
    Block,
    Facts,
    Heading,
    Illustration,
    Paragraph,
    TableOfContents,
    Tabular,
    frame_table,
)
from assumptio.report.disagreement import by_effect
from assumptio.report.equations import formula_blocks
from assumptio.report.figures import draw_graph
from assumptio.report.findings import Findings
from assumptio.report.methods import methods_paragraphs, references
from assumptio.report.model_part import model_blocks
from assumptio.report.overview import overview
from assumptio.report.parts import Part, answer_text, findings_among, parameter_names, title_of
from assumptio.report.record import provenance
from assumptio.report.section import Section
from assumptio.report.wording import joined, spelled_out
from assumptio.results.answer import Answer

_MOST_NODES = 60


def _shown(answer: Answer, names: Mapping[str, str]) -> Iterator[Block]:
    """Yield an answer's figure and its table."""
    presentation = answer.presentation()
    frame = answer.shown_frame()
    if hasattr(answer, "plot"):
        listed = 0 if frame is None else min(len(frame), MOST_ROWS)
        caption = spelled_out(presentation.figure) or f"{presentation.title}."
        yield Illustration(caption, answer.plot, max(presentation.height, 1.3 + 0.17 * listed))
    if frame is not None:
        headings = {**names, **presentation.columns}
        yield frame_table(frame, presentation.table, headings, by_row=presentation.round_by_row)


def _answer_blocks(answer: Answer, parts: Sequence[Part]) -> Iterator[Block]:
    if hasattr(answer, "lines"):
        yield from formula_blocks(answer, None)
        return
    names = parameter_names(answer, parts)
    yield Paragraph(answer_text(answer, parts))
    yield from _shown(answer.labelled(names), names)


def _exhibits(analysis: Findings, shown: set[str]) -> Iterator[Block]:
    """Yield what belongs with a model's design, unless the report shows it elsewhere."""
    for answer in analysis.exhibits:
        if (mark := answer.to_frame().to_csv()) not in shown:
            shown.add(mark)
            yield Heading(answer.presentation().title, minor=True)
            yield from _shown(answer, {})


def _graphs(findings: Sequence[Findings]) -> Iterator[Illustration]:
    users: dict[object, list[Findings]] = {}
    for analysis in findings:
        problem = analysis.model.problem
        if len(problem.graph.nodes) <= _MOST_NODES and not isinstance(problem.estimand, Reported):
            users.setdefault(problem.graph, []).append(analysis)
    for first, *others in users.values():
        graph = first.model.problem.graph
        numbers = joined(str(each.number) for each in (first, *others))
        which = f" of section{'s' * bool(others)} {numbers}" if len(users) > 1 else ""
        caption = f"The causal graph{which}. Each absent arrow is an assumption."
        caption += " What is dashed is unmeasured." * bool(graph.latent or graph.bidirected)
        kinds = {(frozenset(graph.parents(v)), frozenset(graph.children(v))) for v in graph.nodes}
        height = min(max(1.6, 0.5 * len(kinds), 0.17 * len(graph.nodes)), 8)
        yield Illustration(caption, partial(draw_graph, first), height)


def _reproducibility(parts: Sequence[Part]) -> Iterator[Block]:
    record = provenance(parts)
    versions = ", ".join(f"{name} {version}" for name, version in record["versions"].items())
    facts = {"Software": versions}
    for data in record["data"]:
        rows = "Typed in" if data["rows"] is None else f"{data['rows']:,} rows"
        where = f" in section {', '.join(map(str, data['sections']))}" * (len(record["data"]) > 1)
        # Spaces let the hash break across lines.
        digest = " ".join(data["sha256"][at : at + 16] for at in range(0, 64, 16))
        facts[f"Data{where}"] = f"{rows}; random seed {data['random_state']}; SHA-256 {digest}"
    named = [
        f"{name}: {label}"
        for analysis in findings_among(parts)
        for name, label in analysis.wording.labels.items()
        if label != name and name in analysis.model.problem.graph.nodes
    ]
    if named:
        facts["Column names"] = "; ".join(dict.fromkeys(named))
    yield Heading("Reproducibility")
    yield Facts(facts)


def _texts(blocks: Sequence[Block]) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, Paragraph):
            yield block.text
        elif isinstance(block, Facts):
            yield from block.rows.values()
        elif isinstance(block, Tabular):
            yield block.note


def lay_out(parts: Sequence[Part]) -> list[Block]:
    """Return the whole document."""
    findings = findings_among(parts)
    blocks: list[Block] = [*overview(parts), TableOfContents()]
    answers = [part.model for part in parts if isinstance(part, Section)]
    shown = {each.to_frame().to_csv() for each in answers if each.summary_frame() is not None}
    for number, part in enumerate(parts, 1):
        blocks.append(Heading(f"{number}. {title_of(part, parts)}"))
        if isinstance(part, Section):
            answer_blocks = _answer_blocks(part.model, parts)
            blocks += [
                each
                for each in answer_blocks
                if not isinstance(each, Tabular) or each not in blocks
            ]
        else:
            earlier = findings[: findings.index(part)]
            blocks += [*model_blocks(part, earlier), *_exhibits(part, shown)]
    blocks.append(Heading("Methods"))
    blocks += map(Paragraph, methods_paragraphs(by_effect(findings), parts))
    blocks += _graphs(findings)
    if entries := references(_texts(blocks), findings):
        blocks += [Heading("References"), *(Paragraph(entry, "reference") for entry in entries)]
    return [*blocks, *_reproducibility(parts)]
