"""The command line."""

import runpy
import sys
from pathlib import Path

import cyclopts

import assumptio
from assumptio.errors import InputError

app = cyclopts.App(
    name="assumptio",
    help="Sensitivity analysis for causal findings.",
    version=assumptio.__version__,
)


@app.command
def run(spec: Path, /, *, out: Path | None = None) -> None:
    """Run a spec, a Python file that defines `report`; print its summary and save it.

    Parameters
    ----------
    spec
        The Python file.
    out
        Where to write the report. The default is the spec's name with .html, in this folder.
    """
    from assumptio.report.document import Report

    if not spec.is_file():
        raise InputError(f"There is no spec at {str(spec)!r}.")
    report = runpy.run_path(str(spec)).get("report")
    if not isinstance(report, Report):
        raise InputError(f"{spec.name} must define `report = asm.Report(...)`.")
    print(f"{report.title}\n\n{report.paragraph()}\n")
    print(f"Wrote {report.save(out or f'{spec.stem}.html')}")


def main() -> None:
    """Run the command line."""
    try:
        app()
    except InputError as error:
        sys.exit(f"assumptio: {error}")
