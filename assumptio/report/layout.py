"""Lay a report out as blocks."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd

from assumptio.display.tables import assignments, interval, number
from assumptio.report.blocks import Block, table_block
from assumptio.report.equations import formula_blocks
from assumptio.report.findings import Findings
from assumptio.report.prose import differing_baselines, summarise
from assumptio.report.record import provenance
from assumptio.report.section import Section
from assumptio.results.answer import Answer

_MOST_NODES = 60


def _tipping_table(found: Findings) -> Block:
    rows = [
        {
            "for": "estimate" if tip.level is None else f"{100 * tip.level:g}% confidence set",
            "status": tip.status.replace("_", " "),
            "at": assignments(tip.at or {}),
            "distance": tip.distance,
            "guarantee": tip.guarantee,
        }
        for tip in found.tipping_points
    ]
    first = found.tipping_points[0]
    return table_block(
        pd.DataFrame(rows),
        f"Where the claim that the effect {first.claim.words} is lost. Path: {first.path}.",
    )


def _benchmark_table(found: Findings, table: pd.DataFrame) -> Block:
    shown = table[["covariate", *found.model.surface.names]].copy()
    for title, prefix, verdict in (
        ("effect", "", "survives"),
        ("confidence set", "ci_", "limit_survives"),
    ):
        if verdict in table:
            ends = table[[f"{prefix}lower", f"{prefix}upper"]].to_numpy()
            sets = [
                interval([pair]) if ok else "impossible"
                for pair, ok in zip(ends, table["feasible"], strict=True)
            ]
            marks = [
                f"{text}{'' if holds else ' †'}"
                for text, holds in zip(sets, table[verdict], strict=True)
            ]
            shown.insert(len(shown.columns), f"{title} there", marks)
    caption = "A confounder as strong as each measured covariate. † marks where the claim fails."
    if table["custom"].nunique() > 1:
        for custom, names in table.groupby("custom", sort=False)["covariate"]:
            caption += f" For {', '.join(names)}: {custom}."
    return table_block(shown, caption)


def _model(found: Findings, graph_is_new: bool) -> Iterator[Block]:
    model, graph = found.model, found.model.problem.graph
    yield Block("heading", found.heading)
    yield Block("text", summarise(found))
    yield Block("subheading", "Assumptions")
    if graph_is_new and len(graph.nodes) <= _MOST_NODES:
        height = min(max(2.2, 0.34 * len(graph.nodes)), 8)
        caption = "The graph. What is unmeasured is dashed, and each absent edge is an assumption."
        yield Block(
            "figure",
            caption,
            partial(graph.plot, highlight=model.problem.estimand.variables),
            height,
        )
    assumptions = model.assumptions().to_frame(central=True)
    stated = assumptions[assumptions["origin"] != "implied"].rename(
        columns={"assumption": "code", "meaning": "assumption"}
    )
    allowed = "; ".join(each.words for each in model.problem.relaxations if each.words)
    caption = "What the result rests on." + (f" The relaxation: {allowed}." if allowed else "")
    if stated.empty:
        yield Block("text", "The result rests on no assumption beyond the edges' directions.")
    else:
        yield table_block(stated[["assumption", "origin", "status"]], caption)
    if (bounds := found.posited[0] if found.posited else found.baseline) is not None:
        yield Block(
            "text", f"The set is {'empty' if bounds.empty else bounds.sharpness}. {bounds.reason}"
        )
        tipped = [model.at(**tip.at) for tip in found.tipping_points[:1] if tip.at]
        for there in (each for each in tipped if each.sharpness != bounds.sharpness):
            sentences = re.split(r"(?<=\.) (?=[A-Z])", there.reason)
            news = " ".join(each for each in sentences if each not in bounds.reason)
            yield Block("text", f"At the tipping point it is {there.sharpness}. {news}".rstrip())
        if isinstance(refutation := bounds.refutation, Answer):
            yield Block("text", refutation.headline())
        if (balance := bounds.balance) is not None:
            yield Block("subheading", "Balance")
            yield table_block(balance.to_frame(), balance.headline())
    if found.formula is not None:
        yield Block("subheading", "Formula")
        yield from formula_blocks(found.formula)
    if found.curve is not None or found.frontier is not None:
        yield Block("subheading", "Tipping point")
    if found.curve is not None:
        yield Block("figure", f"The {found.curve.headline()}.", found.curve.plot)
    if found.tipping_points:
        yield _tipping_table(found)
    if found.frontier is not None:
        draw = partial(found.frontier.plot, paths=[found.path] if found.path else [])
        yield Block("figure", found.frontier.headline(), draw, 4.8)
    if found.benchmarks is not None:
        yield Block("subheading", "Benchmarks")
        yield _benchmark_table(found, found.benchmarks)
    elif found.why_no_benchmarks:
        cause = found.why_no_benchmarks.split(";")[0].rstrip(".")  # less its advice on what to call
        yield Block(
            "text", f"{cause}, so judging the tipping point takes knowledge of the subject."
        )


def title_of(section: Section) -> str:
    """Return the heading of a section that holds an answer."""
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", type(section.model).__name__)
    return section.title or words.capitalize()


def _answer(section: Section) -> Iterator[Block]:
    answer = section.model
    yield Block("heading", title_of(section))
    if hasattr(answer, "equations"):
        yield from formula_blocks(answer)
        return
    yield from (Block("text", line) for line in answer.headline().splitlines())
    if (table := answer.summary_frame()) is not None:
        yield table_block(table, "")
    if hasattr(answer, "plot"):
        yield Block("figure", f"{title_of(section)}.", answer.plot, 4.4)


def _row(position: int, found: Findings) -> tuple[dict[str, str], dict[str, Any]]:
    """Return a model's line in the overview's table, and its bar."""
    bounds, limits = found.posited or (found.model.baseline, found.interval)
    name = f"{position}. {found.section.title or found.model.name}"
    name += f" at {assignments(bounds.at)}" if found.posited and bounds.at else ""
    values = " / ".join(number(value) for _, value in found.headlines)
    line = {
        "model": name,
        "set": interval(bounds.pieces),
        "kind": "" if bounds.empty else bounds.sharpness,
        "confidence set": "" if limits is None else interval(limits.pieces),
        "tipping point": f"{found.convention.name} {values}" if values and found.convention else "",
    }
    bar = {"label": name, "lower": bounds.lower, "upper": bounds.upper}
    ends = {} if limits is None else {"ci_lower": limits.lower, "ci_upper": limits.upper}
    return line, bar | ends | {"sharpness": bounds.sharpness}


def _overview(numbered: Sequence[tuple[int, Findings]]) -> Iterator[Block]:
    """Set the models side by side, each effect on its own scale."""
    from assumptio.display.bands import draw_bars

    effects: dict[str, list[tuple[int, Findings]]] = {}
    for position, found in numbered:
        if found.baseline is not None:
            effects.setdefault(found.label, []).append((position, found))
    if effects:
        yield Block("heading", "Overview")
    for label, members in effects.items():
        lines, bars = zip(*(_row(*member) for member in members), strict=True)
        yield table_block(
            pd.DataFrame(lines),
            f"The {label}. Tipping points are for the estimate, then the confidence limit; "
            "they are on different scales and do not compare across models.",
        )
        if len(bars) > 1:
            null = members[0][1].model.surface.basis.null
            yield Block(
                "figure",
                f"The {label}: sharp sets are solid and others open. Thin lines are confidence sets.",
                partial(draw_bars, pd.DataFrame(bars), effect=label, null=null),
                1.2 + 0.5 * len(bars),
            )
    for flag in differing_baselines([found for _, found in numbered]):
        yield Block("text", flag)


def lay_out(parts: Sequence[Findings | Section]) -> list[Block]:
    """Return the whole document."""
    numbered = [
        (position, part) for position, part in enumerate(parts, 1) if isinstance(part, Findings)
    ]
    blocks = list(_overview(numbered)) if len(numbered) > 1 else []
    drawn = set()
    for position, part in enumerate(parts, 1):
        if isinstance(part, Findings):
            heading, *rest = _model(part, part.model.problem.graph not in drawn)
            drawn.add(part.model.problem.graph)
        else:
            heading, *rest = _answer(part)
        blocks += [
            Block("heading", f"{position}. {heading.text}" if len(parts) > 1 else heading.text),
            *rest,
        ]
    record = provenance(parts)
    versions = ", ".join(f"{name} {version}" for name, version in record["versions"].items())
    blocks += [Block("heading", "Reproducibility"), Block("text", f"Computed with {versions}.")]
    for data in record["data"]:
        rows = "typed in" if data["rows"] is None else f"{data['rows']:,} rows"
        where = f" in section {', '.join(map(str, data['sections']))}" * (len(record["data"]) > 1)
        about = f"Data{where} ({rows}; random state {data['random_state']})"
        blocks += [Block("text", f"{about} have the SHA-256 hash"), Block("text", data["sha256"])]
    return blocks
