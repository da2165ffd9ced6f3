"""The command line, as a shell runs it."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

SPEC = """import assumptio as asm
model = asm.published(1.8, ci=(1.1, 2.5)).relax(asm.Bias(2 * asm.Parameter("s")))
report = asm.Report(model)
"""


@pytest.fixture
def shell(tmp_path):
    def run(*words):
        command = [sys.executable, "-X", "utf8", "-m", "assumptio", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")

    (tmp_path / "spec.py").write_text(SPEC)
    return run


def test_run_prints_and_writes(shell, tmp_path):
    assert "is lost at s = 0.9 for the estimate" in shell("run", "spec.py").stdout
    assert "data:image/svg+xml" in (tmp_path / "spec.html").read_text(encoding="utf-8")
    assert shell("run", "spec.py", "--out", "a.md", "--out", "b.json").returncode == 0
    assert {"a.md", "b.json"} <= {path.name for path in tmp_path.iterdir()}


def test_explain_prints_the_chain(shell):
    assert "rows -> adjustment -> stated bias -> set" in shell("explain", "spec.py").stdout


def test_help_lists_the_commands(shell):
    assert {"run", "explain", "new", "evalue"} <= set(shell("--help").stdout.split())


def test_evalue(shell):
    printed = shell("evalue", "2.5", "--ci", "1.8", "3.5").stdout
    assert "4.436" in printed
    assert " 3 " in printed


def test_a_starter_spec_runs_as_written(shell, tmp_path):
    rng = np.random.default_rng(0)
    age, treated = rng.normal(40, 9, 300).round(1), rng.integers(0, 2, 300)
    frame = pd.DataFrame({"id": range(300), "my age": age, "treated": treated})
    frame["Größe"] = treated + age / 9 + rng.normal(size=300)
    saved = frame.assign(treated=np.where(treated, "yes", "no"))
    text = "Our trial\n" + saved.to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "trial.csv").write_bytes(text.encode("cp1252"))
    assert shell("new", "trial.csv").returncode == 0
    assert shell("run", "trial_spec.py", "--out", "out.json").stderr == ""
    record = json.loads((tmp_path / "out.json").read_text(encoding="utf-8"))
    fit = smf.ols("Größe ~ treated + Q('my age')", frame).fit()
    assert record["sections"][0]["baseline"]["lower"] == pytest.approx(fit.params["treated"])
    assert "exists already" in shell("new", "trial.csv").stderr


@pytest.mark.parametrize(
    "words, spec, message",
    [
        ("run absent.py", "", "There is no spec at 'absent.py'"),
        ("run spec.py", "x = 1", "must define `report"),
        ("run spec.py", "\n1 / 0", "spec.py, line 2: ZeroDivisionError"),
        ("run spec.py", "def", "SyntaxError"),
        ("run spec.py", "import assumptio\nassumptio.Graph('a -> b -> a')", "line 2: "),
        ("run spec.py --out report.docx", SPEC, "must end in one of"),
        ("run spec.py --oops", SPEC, "--oops"),
        ("evalue 2.5 --scale OR", "", "rare"),
        ("evalue many", "", "many"),
        ("new absent.csv", "", "There is no file"),
    ],
)
def test_a_failure_is_one_line(shell, tmp_path, words, spec, message):
    (tmp_path / "spec.py").write_text(spec)
    (tmp_path / "spec.html").write_text("earlier")
    done = shell(*words.split())
    assert done.returncode != 0
    assert message in done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert (tmp_path / "spec.html").read_text() == "earlier"
