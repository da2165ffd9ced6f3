"""A report's summary as plain text: the finding, and one compact table."""

import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from assumptio.report.blocks import Tabular
from assumptio.report.findings import Findings
from assumptio.report.overview import answered, finding_sentences, overview_table
from assumptio.report.parts import Part, findings_among, title_of

_GAP = 2
_NARROWEST = 10


def _widths(rows: Sequence[Sequence[str]], header: Sequence[str], width: int) -> list[int]:
    """Give each column what its cells need, and then narrow the widest until the table fits."""
    columns = list(zip(*rows, strict=True))
    widths = [
        max(*map(len, cells), *map(len, heading.split()))
        for cells, heading in zip(columns, header, strict=True)
    ]
    while sum(widths) + _GAP * (len(widths) - 1) > width and max(widths) > _NARROWEST:
        widths[widths.index(max(widths))] -= 1
    return widths


def _lines(row: Sequence[str], widths: Sequence[int]) -> list[str]:
    wrapped = [
        textwrap.wrap(cell, width, break_on_hyphens=False)
        for cell, width in zip(row, widths, strict=True)
    ]
    return [
        (" " * _GAP).join(map(str.ljust, line, widths)).rstrip()
        for line in zip_longest(*wrapped, fillvalue="")
    ]


def _table(table: Tabular, width: int) -> str:
    """Write a table with each model's name on a line of its own, which leaves room for the rest."""
    indent = " " * 4
    header = table.header[1:]
    widths = _widths([row[1:] for row in table.rows if row[1:]], header, width - len(indent))
    lines = [indent + line for line in _lines(header, widths)]
    lines.append(indent + (" " * _GAP).join("-" * each for each in widths))
    for place, (name, *cells) in enumerate(table.rows):
        if not cells:
            lines += [*[""] * bool(place), *textwrap.wrap(name, width)]
            continue
        lines += textwrap.wrap(name, width, initial_indent=" ", subsequent_indent=indent)
        lines += [indent + line for line in _lines(cells, widths)]
    return "\n".join([*lines, *[""] * bool(table.note), *textwrap.wrap(table.note, width)])


def summary(title: str, parts: Sequence[Part], width: int) -> str:
    """Return the title, the first finding, the table, and the titles of the other sections."""
    findings = [analysis for analysis in findings_among(parts) if analysis.start is not None]
    paragraphs = [textwrap.fill(text, width) for text in (title, *finding_sentences(findings)[:1])]
    if findings:
        paragraphs.append(_table(overview_table(findings), width))
    paragraphs += [textwrap.fill(text, width) for text in answered(parts)]
    others = [
        f"{number}. {title_of(part, parts)}"
        for number, part in enumerate(parts, 1)
        if part not in findings
        and (isinstance(part, Findings) or not part.model.presentation().is_finding)
    ]
    if others:
        opening = "Also in the report" if findings else "In the report"
        paragraphs.append(textwrap.fill(f"{opening}: {'; '.join(others)}.", width))
    return "\n\n".join(paragraphs)
