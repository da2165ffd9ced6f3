"""The command line."""

import codecs
import gc
import runpy
import shutil
import sys
import traceback
import unicodedata
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import cyclopts

import assumptio
from assumptio.errors import InputError

if TYPE_CHECKING:
    from assumptio.report.document import Report

app = cyclopts.App(
    name="assumptio",
    help="How far does a causal finding survive its assumptions?",
    version=assumptio.__version__,
)
_Columns = Annotated[list[str] | None, cyclopts.Parameter(negative=(), consume_multiple=True)]


def _load(spec: Path) -> "Report":
    """Run a spec as Python would, and blame a failure on the spec's own line."""
    if not spec.is_file():
        raise InputError(f"There is no spec at {str(spec)!r}. `assumptio new DATA` writes one.")
    sys.path.insert(0, str(spec.resolve().parent))
    try:
        report = runpy.run_path(str(spec)).get("report")
    except Exception as error:
        lines = [
            frame.lineno
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == str(spec)
        ]
        where = f"{spec.name}, line {lines[-1]}" if lines else spec.name
        raise InputError(f"{where}: {_one_line(error)}") from error
    if not isinstance(report, assumptio.Report):
        raise InputError(f"{spec.name} must define `report = asm.Report(...)`.")
    return report


@app.command
def run(
    spec: Path, /, *, out: Annotated[list[Path] | None, cyclopts.Parameter(negative=())] = None
) -> None:
    """Run a spec, print a table of its findings and write its report.

    Parameters
    ----------
    spec
        A Python file that defines `report`.
    out
        The file to write: .html, .md, .tex or .json. Repeat it for several. The default is the
        spec's name with .html, in this folder.
    """
    from assumptio.report.saving import check_target

    targets = [check_target(each)[0] for each in out or [Path(f"{spec.stem}.html")]]
    report = _load(spec)
    width = min(max(shutil.get_terminal_size((100, 24)).columns, 60), 120)
    print(report.summary(width), end="\n\n")
    for target in targets:
        print(f"Wrote {report.save(target)}")


@app.command
def explain(spec: Path, /) -> None:
    """Show, for each model in a spec, what it assumes and which engine answers it.

    Parameters
    ----------
    spec
        A Python file that defines `report`.
    """
    for section in _load(spec).sections:
        if isinstance(model := section.model, assumptio.Model):
            print(model, model.explain(), model.assumptions(), sep="\n", end="\n\n")


@app.command
def new(
    data: Path,
    /,
    *,
    treatment: str | None = None,
    outcome: str | None = None,
    adjust: _Columns = None,
    factor: _Columns = None,
    weights: str | None = None,
    cluster: str | None = None,
    strata: str | None = None,
    out: Path | None = None,
) -> None:
    """Write a starter spec for a data file, and list the columns that it does not use.

    It adjusts only for the columns that you name, and it never overwrites a file.

    Parameters
    ----------
    data
        A CSV, Excel, Stata, SPSS, SAS, R, Parquet or Feather file, which may be compressed.
    treatment
        The treatment's column. The default is a guess: the first with two values.
    outcome
        The outcome's column. The default is a guess: the last that holds numbers.
    adjust
        The columns to adjust for, with spaces or commas between them.
    factor
        Further columns to adjust for, whose numbers are codes and not amounts.
    weights
        The column of sampling weights.
    cluster
        The column that labels clusters or, in a survey, primary sampling units.
    strata
        The column that labels a survey's strata.
    out
        The spec to write. The default is the data's name with _spec.py, in this folder.
    """
    from assumptio.shortcuts.starter import ColumnRoles, starter_spec

    target = out or Path(f"{Path(data.name.removesuffix('.gz')).stem}_spec.py")
    if target.exists() or target.is_symlink():
        raise InputError(f"{target} exists already; name another file with --out.")
    given = {"weights": weights, "cluster": cluster, "strata": strata}
    design = {role: column for role, column in given.items() if column is not None}
    roles = ColumnRoles(treatment, outcome, adjust or (), factor or (), design)
    starter = starter_spec(data, target, roles)
    target.write_text(starter.text, encoding="utf-8")
    print(starter.summary, end="\n\n")
    print(f"Wrote {target}. Check its graph, then run: assumptio run {target}")


@app.command
def evalue(
    estimate: float,
    /,
    *,
    ci: tuple[float, float] | None = None,
    scale: Literal["RR", "OR", "HR", "SMD", "difference"] = "RR",
    rare: Annotated[bool | None, cyclopts.Parameter(negative="--common")] = None,
    se: float | None = None,
    sd: float | None = None,
) -> None:
    """Print the E-value of a published result.

    Parameters
    ----------
    estimate
        The estimate as printed.
    ci
        The two ends of its 95% confidence interval.
    scale
        What it is: a risk, odds or hazard ratio, a standardised difference, or a raw one.
    rare
        Whether the outcome is rare (under about 15%) or common. An odds or hazard ratio needs one.
    se
        The standard error, in place of an interval.
    sd
        The outcome's standard deviation, which a raw difference needs.
    """
    print(assumptio.evalue(estimate, ci, scale, rare=rare, se=se, sd=sd))


def _one_line(error: BaseException) -> str:
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return kind + " ".join(str(error).split())


def _spelled(error: UnicodeError) -> tuple[str, int]:
    """Spell a Greek letter or a sign that the console lacks; anything else becomes "?"."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    character = error.object[error.start]
    name = unicodedata.name(character, "").split()
    if name[:1] == ["GREEK"]:
        letter = name[-1].replace("LAMDA", "LAMBDA")
        return letter.title() if "CAPITAL" in name else letter.lower(), error.start + 1
    return {"≥": ">=", "∞": "inf", "²": "2"}.get(character, "?"), error.start + 1


def main() -> None:
    """Run the command line. Any failure is one line on standard error, and a non-zero exit."""
    if hasattr(sys.stdout, "reconfigure"):
        codecs.register_error("assumptio", _spelled)
        sys.stdout.reconfigure(errors="assumptio")
    # Imports and figures make many lasting objects; by default, scanning them takes a tenth of a run.
    gc.set_threshold(100_000)
    try:
        app(print_error=False, exit_on_error=False)
    except KeyboardInterrupt:
        sys.exit(130)
    except cyclopts.CycloptsError as error:
        sys.exit(f"assumptio: {' '.join(str(error).split())} See assumptio --help.")
    except Exception as error:
        sys.exit(f"assumptio: {_one_line(error)}")
    finally:
        gc.freeze()  # nor need they be scanned once more on the way out
