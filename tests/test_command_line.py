"""The command line, as a shell runs it."""

import json
import os
import re
import runpy
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import assumptio as asm
from assumptio import cli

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
    printed = shell("run", "spec.py").stdout
    assert re.search(r"1\.80 \(1\.10 to 2\.50\) +s +0\.900 +0\.550\n", printed)
    assert len(printed.splitlines()) < 16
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
    assert shell("new", "trial.csv", "--adjust", "my age").returncode == 0
    assert shell("run", "trial_spec.py", "--out", "out.json").stderr == ""
    record = json.loads((tmp_path / "out.json").read_text(encoding="utf-8"))
    fit = smf.ols("Größe ~ treated + Q('my age')", frame).fit()
    assert record["sections"][0]["baseline"]["lower"] == pytest.approx(fit.params["treated"])
    assert "exists already" in shell("new", "trial.csv").stderr


def test_a_console_without_greek_gets_the_letters_names(tmp_path):
    (tmp_path / "spec.py").write_text(SPEC.replace('"s"', '"delta"'))
    command = [sys.executable, "-m", "assumptio", "run", "spec.py", "--out", "out.json"]
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert " delta " in subprocess.check_output(command, cwd=tmp_path, env=ascii_only, text=True)


@pytest.fixture
def new(tmp_path, monkeypatch, capsys):
    """Write a survey's file, and return a function from `new`'s options to its spec and output."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": range(400), "age": rng.normal(40, 9, 400).round(1)})
    frame["site"] = rng.integers(1, 15, 400)
    frame["treated"] = rng.integers(0, 2, 400)
    frame["score"] = frame["treated"] + frame["age"] / 9 + frame["site"] % 2 + rng.normal(size=400)
    frame["died"] = (rng.random(400) < 0.2 + 0.2 * frame["treated"]) * 1
    frame["later"] = frame["score"].where(frame["id"] >= 30) + 1
    frame["wt"] = rng.uniform(1, 3, 400)
    frame["stratum"] = frame["id"] % 4
    frame["psu"] = frame["id"] // 4 % 8
    frame.to_csv(tmp_path / "survey.csv", index=False)
    monkeypatch.chdir(tmp_path)

    def run(options):
        words = ["new", "survey.csv", "--treatment", "treated", *options.split()]
        command, bound, *_ = cli.app.parse_args(words, exit_on_error=False)
        command(*bound.args, **bound.kwargs)
        return runpy.run_path("survey_spec.py"), capsys.readouterr().out

    run.frame = frame
    return run


def kinds(spec):
    return [type(each.model.problem.relaxations[0]) for each in spec["report"].sections]


def test_new_adjusts_for_nothing_unasked_and_lists_the_other_columns(new):
    spec, printed = new("--outcome score")
    assert spec["study"].adjustment == ()
    assert "crude comparison" in printed
    assert re.search(r"\nlater +number +30\n", printed)
    assert re.search(r"\ndied +0 or 1 +0\n", printed)
    assert kinds(spec) == [asm.PartialR2, asm.MSM]


def test_new_takes_factors_and_a_design(new):
    spec, printed = new("--outcome score --adjust age --factor site --weights wt --cluster psu")
    fit = smf.wls("score ~ treated + age + C(site)", new.frame, weights=new.frame["wt"]).fit()
    assert spec["report"].sections[0].model.baseline.lower == pytest.approx(fit.params["treated"])
    assert spec["data"].roles == {"weights": "wt", "cluster": "psu"}
    assert not re.search(r"\n(age|site|wt|psu) ", printed)


def test_new_asks_for_a_risk_ratio_of_a_binary_outcome(new):
    spec, _ = new("--outcome died --adjust age,site --weights wt --cluster psu --strata stratum")
    assert spec["study"].estimand == asm.RiskRatio("treated", "died")
    assert spec["study"].adjustment == ("age", "site")
    assert kinds(spec) == [asm.RiskRatioConfounder, asm.MSM]
    assert "4 strata (stratum) and 32 primary sampling units (psu)" in spec["report"].methods()


def test_new_doubts_dropout_where_the_outcome_is_missing(new):
    spec, _ = new("--outcome later --adjust age")
    assert [each["sample"]["analysed"] for each in spec["report"].to_dict()["sections"]] == [
        370,
        370,
        400,
    ]


@pytest.mark.parametrize(
    "options, message",
    [
        ("--outcome score --adjust agee", "Did you mean 'age'"),
        ("--outcome score --adjust age score", "'score' is the treatment or the outcome"),
        ("--outcome score --adjust wt --weights wt", "'wt' describes the design"),
        ("--outcome score --weights weight", "'weight'"),
    ],
)
def test_new_refuses_before_it_writes(new, tmp_path, options, message):
    with pytest.raises(asm.InputError, match=message):
        new(options)
    assert not (tmp_path / "survey_spec.py").exists()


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
