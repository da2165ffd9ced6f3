"""What the README and the manual say is true. The manual's build runs its other examples."""

import re
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = {
    page.stem: text
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(text := page.read_text(encoding="utf-8"))
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(code):
        (tmp_path / "page.py").write_text("\n".join(code), encoding="utf-8")
        return runpy.run_path("page.py", run_name="page")

    monkeypatch.chdir(tmp_path)
    yield run
    pyplot.close("all")


def test_the_readme_prints_what_it_shows(run, capsys):
    run(BLOCK.findall(PAGES["README"]))
    outputs = re.findall(r"^```text\n(.*?)^```", PAGES["README"], re.DOTALL | re.MULTILINE)
    shown = {line for text in outputs for line in text.splitlines() if line.strip() != "..."}
    assert len(outputs) == 3
    assert shown <= set(capsys.readouterr().out.splitlines())


@pytest.mark.parametrize(
    "words, page, call",
    [
        ("Conley", "instruments", "asm.Edge("),
        ("CACE", "instruments", "asm.LATE("),
        ("Oster", "oster", "asm.ProportionalSelection("),
        ("Fixed effects", "estimation", "asm.OLS("),
        ("Delta adjustment", "missing", "asm.OutcomeShift("),
        ("Probabilistic bias analysis", "combining", ".posterior("),
    ],
)
def test_a_search_for_a_method_lands_on_its_call(words, page, call):
    sections = re.split(r"^#+ ", PAGES[page], flags=re.MULTILINE)
    assert any(words in section and call in section for section in sections)


def test_each_page_spells_out_the_marginal_sensitivity_model():
    pages = {page.name: page.read_text(encoding="utf-8") for page in ROOT.glob("docs/**/*.md")}
    short = [name for name, text in pages.items() if "MSM" in text and name != "reference.md"]
    spelled = re.compile(r"marginal\s+sensitivity\s+model", re.IGNORECASE)
    assert [name for name in short if not spelled.search(pages[name])] == []


def test_each_counterpart_of_a_peers_call_runs(run):
    calls = re.findall(r"\| `([^`]*)` \|$", PAGES["peers"], re.MULTILINE)
    found = run([*BLOCK.findall(PAGES["peers"]), f"results = [({'), ('.join(calls)})]"])
    assert len(found["results"]) == PAGES["peers"].count("` |\n")
    assert all(result is not None for result in found["results"])


def test_a_step_from_outside_combines_with_the_others(run):
    found = run(BLOCK.findall(PAGES["architecture"]))
    study, asm = found["study"], found["asm"]
    alone = study.relax(asm.MSM()).at(Lambda=2)
    bounds = found["combined"].at(overstatement=0.5, Lambda=2, other=0.1)
    assert bounds.pieces[0] == pytest.approx((alone.lower - 0.6, alone.upper - 0.6))
    assert bounds.ci().lower == pytest.approx(alone.ci().lower - 0.6)
    assert found["both"].upper == pytest.approx(2 * (study.bounds().lower - 0.5))


def test_a_method_from_outside_gets_curves_tipping_points_and_a_report(run):
    found = run(BLOCK.findall(PAGES["architecture"]))
    assert (found["tip"].at, found["tip"].guarantee) == ({"drift": pytest.approx(4)}, "monotone")
    curve = found["curve"].to_frame()
    assert curve["ci_upper"].tolist() == pytest.approx((curve["drift"] * 2.48999).tolist(), 1e-5)
    assert "lost no earlier than drift = 4.00" in found["page"].read_text(encoding="utf-8")
