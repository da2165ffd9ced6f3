"""The report as one self-contained file."""

import base64
import io
import os
from pathlib import Path
from typing import Any

import jinja2

from assumptio.display.tables import as_html
from assumptio.errors import InputError
from assumptio.report.prose import summarise
from assumptio.report.section import Section


def _picture(answer: Any) -> str:
    """Draw an answer off screen, as an SVG image that needs no other file."""
    from matplotlib.figure import Figure

    from assumptio.display.style import SIZE

    figure, buffer = Figure(SIZE, layout="constrained"), io.BytesIO()
    answer.plot(figure.add_subplot())
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


class Report:
    """Several models, or Sections of them, as one document.

    >>> model = asm.published(1.8).relax(asm.Bias(2 * asm.Parameter("s")))
    >>> "s = 0.9" in asm.Report(model).paragraph()
    True
    """

    def __init__(self, *models: Any, title: str = "Sensitivity analysis") -> None:
        if not models:
            raise InputError("A Report needs at least one model.")
        self.title = title
        self.sections = tuple(
            each if isinstance(each, Section) else Section(each) for each in models
        )

    def paragraph(self) -> str:
        """Return the findings in plain language."""
        return "\n\n".join(f"{section.heading}\n{summarise(section)}" for section in self.sections)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the report as HTML."""
        from assumptio.display.notation import as_mathml

        target = Path(path)
        if target.suffix.lower() != ".html":
            raise InputError(f"A report is saved as .html; got {target.name!r}")
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("assumptio.report"), autoescape=True
        )
        page = environment.get_template("report.html").render(
            report=self, picture=_picture, table=as_html, mathml=as_mathml, summarise=summarise
        )
        target.write_text(page, encoding="utf-8")
        return target
