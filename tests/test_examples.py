"""Every example runs, and every spec yields a report."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("spec", sorted(ROOT.glob("specs/*.py")), ids=lambda path: path.name)
def test_spec(spec, tmp_path):
    report = runpy.run_path(str(spec))["report"]
    assert report.title in report.save(tmp_path / "report.html").read_text(encoding="utf-8")
