"""Several models as one document."""

import contextlib
import json
import os
import re
import secrets
import stat
from functools import cached_property
from pathlib import Path
from typing import Any

from assumptio.errors import InputError, listing
from assumptio.model import Model
from assumptio.report.findings import Findings
from assumptio.report.layout import lay_out, title_of
from assumptio.report.prose import differing_baselines, summarise
from assumptio.report.record import model_record, plain, provenance
from assumptio.report.section import Section

_FORMATS = {
    ".html": "html",
    ".htm": "html",
    ".md": "md",
    ".markdown": "md",
    ".tex": "tex",
    ".json": "json",
}


def check_target(path: str | os.PathLike[str]) -> tuple[Path, str]:
    """Return where a report is to go and in which format, or refuse before any work is done."""
    target = Path(path).expanduser()
    if target.suffix.lower() not in _FORMATS:
        raise InputError(
            f"A report's name must end in one of {listing(_FORMATS)}; got {target.name!r}"
        )
    if target.is_dir() or not target.resolve().parent.is_dir():
        raise InputError(
            f"Cannot write {str(target)!r}: it is a folder, or its folder does not exist."
        )
    return target, _FORMATS[target.suffix.lower()]


def _take_on(path: Path, model: os.stat_result) -> None:
    """Give a file the group, the owner and the permissions of another, as far as we may."""
    if hasattr(os, "chown"):
        with contextlib.suppress(PermissionError):
            os.chown(path, -1, model.st_gid)
            os.chown(path, model.st_uid, -1)
    mode = stat.S_IMODE(model.st_mode)
    path.chmod(mode if path.stat().st_gid == model.st_gid else mode & ~stat.S_IRWXG)


def _figure_folder(folder: Path, report: Path) -> None:
    """Make the folder for a report's figures, closed to those who cannot read the report."""
    readers = report.stat().st_mode & 0o044 if report.exists() else 0o044
    closed = (0 if readers & 0o040 else 0o070) | (0 if readers & 0o004 else 0o007)
    folder.mkdir(mode=0o777 & ~closed, exist_ok=True)


def _replace(target: Path, content: bytes) -> None:
    """Write beside the target and then rename, so that it is never left half written.

    A link is followed, and a file that exists keeps its owner and permissions.
    """
    target = target.resolve()
    old = target.stat() if target.exists() else None
    if old is not None and not os.access(target, os.W_OK):
        raise InputError(f"{str(target)!r} is read-only; save the report under another name.")
    # A private file's draft must be private from its first byte.
    mode = 0o666 if old is None else 0o600
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            file.write(content)
        if old is not None:
            _take_on(draft, old)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


class Report:
    """Models, studies, answers, or Sections of them, as one document.

    For each model it gives the baseline, the assumptions, the formula, the tipping points and the
    benchmarks. It records versions and a hash of the data, and holds none of the rows.

    >>> model = asm.published(1.8).relax(asm.Bias(2 * asm.Parameter("s")))
    >>> "is lost at s = 0.9" in asm.Report(model).paragraph()
    True
    """

    def __init__(self, *models: Any, title: str = "Sensitivity analysis") -> None:
        if not models:
            raise InputError("A Report needs at least one model.")
        self.title = str(title)
        self.sections = tuple(
            each if isinstance(each, Section) else Section(each) for each in models
        )

    @cached_property
    def _parts(self) -> list[Findings | Section]:
        return [Findings(each) if isinstance(each.model, Model) else each for each in self.sections]

    @property
    def _findings(self) -> list[Findings]:
        return [part for part in self._parts if isinstance(part, Findings)]

    def paragraph(self) -> str:
        """Return the findings in plain language; with several sections, under a heading each."""
        told = [
            (part.heading, summarise(part))
            if isinstance(part, Findings)
            else (title_of(part), part.model.headline())
            for part in self._parts
        ]
        paragraphs = [f"{heading}\n{text}" if len(told) > 1 else text for heading, text in told]
        return "\n\n".join([*paragraphs, *differing_baselines(self._findings)])

    def to_dict(self) -> dict[str, Any]:
        """Return what the JSON form holds."""
        sections = [
            model_record(part)
            if isinstance(part, Findings)
            else {
                "title": title_of(part),
                "paragraph": part.model.headline(),
                "table": part.model.summary_frame(),
            }
            for part in self._parts
        ]
        flags = differing_baselines(self._findings)
        return dict(
            plain(
                {"title": self.title, "sections": sections, "flags": flags}
                | provenance(self._parts)
            )
        )

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write HTML, Markdown, LaTeX or JSON, as the name ends. A failure leaves an old file intact.

        HTML is one file that works offline. Markdown and LaTeX keep figures in a folder beside it.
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
            _figure_folder(folder, target)
            _replace(folder / name, image)
        _replace(target, text.encode())
        return target

    def __repr__(self) -> str:
        return f"Report({len(self.sections)} sections, title={self.title!r})"

    def _repr_html_(self) -> str:
        import html

        from assumptio.report.formats import write

        page = write("html", self.title, lay_out(self._parts), "")[0]
        look = "width: 100%; height: 40rem; border: 0"
        return f'<iframe sandbox style="{look}" srcdoc="{html.escape(page)}"></iframe>'
