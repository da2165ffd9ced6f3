"""Several models as one document."""

import html
import json
import os
import re
from functools import cached_property
from pathlib import Path
from typing import Any

from assumptio.errors import InputError
from assumptio.language.declaration import check_count
from assumptio.model import Model
from assumptio.report import terminal
from assumptio.report.disagreement import by_effect, differing_baselines, differing_verdicts
from assumptio.report.findings import Findings
from assumptio.report.layout import lay_out
from assumptio.report.methods import methods_paragraphs, references
from assumptio.report.parts import Part, answer_text, findings_among, title_of
from assumptio.report.prose import summarise
from assumptio.report.record import model_record, plain, provenance
from assumptio.report.saving import check_target, make_figure_folder, replace_file
from assumptio.report.section import Section


class Report:
    """Models, studies, answers, or Sections of them, as one document.

    It opens with the finding and the sample behind it. One table and one figure then say what
    overturns the finding under each model, beside the measured covariates. Each model has a part of
    its own, and a methods paragraph with references closes it. It holds none of the data's rows.

    Parameters
    ----------
    *models : Model, Study, Section or an answer
        The parts, in order. The first model's estimate is the finding.
    title : str
        The document's title.

    Examples
    --------
    >>> model = asm.published(1.8).relax(asm.Bias(2 * asm.Parameter("s")))
    >>> print(asm.Report(model).paragraph())
    With nothing relaxed, the effect is 1.80. The conclusion that the effect is above 0 is lost at
    s = 0.900 for the estimate.
    """

    def __init__(self, *models: Any, title: str = "Sensitivity analysis") -> None:
        if not models:
            raise InputError("A Report needs at least one model.")
        self.title = str(title)
        self.sections = tuple(
            each if isinstance(each, Section) else Section(each) for each in models
        )

    @cached_property
    def _parts(self) -> list[Part]:
        findings: list[Findings] = []
        parts = [
            Findings(section, number, findings) if isinstance(section.model, Model) else section
            for number, section in enumerate(self.sections, 1)
        ]
        findings += findings_among(parts)
        return parts

    @property
    def _findings(self) -> list[Findings]:
        return findings_among(self._parts)

    def _disagreements(self) -> list[str]:
        return [*differing_verdicts(self._findings), *differing_baselines(self._findings)]

    def _text(self, part: Part) -> str:
        return (
            summarise(part) if isinstance(part, Findings) else answer_text(part.model, self._parts)
        )

    def summary(self, width: int = 100) -> str:
        """Return the finding and the table of what overturns it, as ``assumptio run`` prints them.

        Parameters
        ----------
        width : int
            The most characters on a line.

        Returns
        -------
        str
            Plain text, for a terminal.
        """
        return terminal.summary(self.title, self._parts, check_count("width", width, 60))

    def paragraph(self) -> str:
        """Return the findings in plain language.

        Returns
        -------
        str
            A paragraph for each section, under its heading if there are several. Then come any on
            why the models disagree.
        """
        paragraphs = [self._text(part) for part in self._parts]
        if len(paragraphs) > 1:
            paragraphs = [
                f"{number}. {title_of(part, self._parts)}\n{text}"
                for number, (part, text) in enumerate(zip(self._parts, paragraphs, strict=True), 1)
            ]
        return "\n\n".join([*paragraphs, *self._disagreements()])

    def _methods(self) -> tuple[str, list[str]]:
        paragraphs = methods_paragraphs(by_effect(self._findings), self._parts)
        return "\n\n".join(paragraphs), references(paragraphs, self._findings)

    def methods(self) -> str:
        """Return text for a paper's methods section.

        Returns
        -------
        str
            What was estimated and how, each sensitivity model, and then the works cited.
        """
        text, entries = self._methods()
        return "\n\n".join([text, *["\n".join(["References", *entries])] * bool(entries)])

    def to_dict(self) -> dict[str, Any]:
        """Return what the JSON form holds.

        Returns
        -------
        dict
            Every number at full precision. Variables and parameters keep their names, not labels.
        """
        sections = [
            model_record(part)
            if isinstance(part, Findings)
            else {
                "title": title_of(part, self._parts),
                "paragraph": self._text(part),
                "table": part.model.summary_frame(),
            }
            for part in self._parts
        ]
        methods, entries = self._methods()
        record = {
            "title": self.title,
            "sections": sections,
            "flags": self._disagreements(),
            "methods": methods,
            "references": entries,
        }
        return dict(plain(record | provenance(self._parts)))

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the report. A failure leaves an old file intact.

        Parameters
        ----------
        path : str or path
            Its ending picks the format: .html, .md, .tex or .json. HTML is one file that works
            offline. Markdown and LaTeX keep their figures in a folder beside it.

        Returns
        -------
        pathlib.Path
            The file written.
        """
        target, kind = check_target(path)
        folder = target.resolve().with_name(
            re.sub(r"[^A-Za-z0-9-]", "-", f"{target.stem}-{kind}-figures")
        )
        figures: dict[str, bytes] = {}
        if kind == "json":
            text = json.dumps(self.to_dict(), indent=1, ensure_ascii=False, allow_nan=False)
        else:
            from assumptio.report.formats import write

            text, figures = write(kind, self.title, lay_out(self._parts), folder.name)
        for name, image in figures.items():  # named by content, so an old report's stay as they are
            make_figure_folder(folder, target)
            replace_file(folder / name, image)
        replace_file(target, text.encode())
        return target

    def __repr__(self) -> str:
        return f"Report({len(self.sections)} sections, title={self.title!r})"

    def _repr_html_(self) -> str:
        from assumptio.report.formats import write

        page = write("html", self.title, lay_out(self._parts), "")[0]
        # Within a frame, a link to a heading would otherwise lead to the notebook's own address.
        page = page.replace("<head>", '<head><base href="about:srcdoc">', 1)
        look = "width: 100%; height: 40rem; border: 0"
        return f'<iframe sandbox style="{look}" srcdoc="{html.escape(page)}"></iframe>'
