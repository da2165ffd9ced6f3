"""Each format is checked by the program that its readers will use."""

import base64
import html
import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest
import statsmodels.api as sm
from markdown_it import MarkdownIt

import assumptio as asm

SVG = "{http://www.w3.org/2000/svg}"
MEASURE = """<script>addEventListener("load", () => {
  const all = tag => [...document.querySelectorAll(tag)];
  const box = each => each.getBoundingClientRect();
  const seen = {
    title: document.title,
    scripts: all("script").length,
    text: document.body.innerText,
    fetched: performance.getEntriesByType("resource").map(each => each.name),
    images: all(".plot img").map(each => each.naturalWidth),
    formulas: all("img.math").map(each => [each.alt, box(each).height]),
    links: all("nav a").map(each => [each.innerText, document.querySelector(each.hash).innerText]),
    markup: all("b").map(each => each.innerText),
    overflow: document.documentElement.scrollWidth - innerWidth,
  };
  document.body.innerHTML = "<pre></pre>";
  document.body.firstChild.textContent = JSON.stringify(seen);
})</script>"""


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    return found or pytest.skip(f"{names[0]} is not installed")


def test_html_in_a_browser(report, names, labels, tmp_path):
    browser = program("chromium", "chromium-browser", "google-chrome")
    page = report.save(tmp_path / "report.html")
    source = page.read_text(encoding="utf-8")
    assert "<script" not in source
    assert not re.search(r"""(src|href)=["'](?!data:|#part-)|@import|url\(""", source)
    page.write_text(source + MEASURE, encoding="utf-8")
    flags = "headless disable-gpu no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update dump-dom window-size=500,900"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        browser,
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={tmp_path}/user",
    ]
    dom = subprocess.run(
        [*command, page.as_uri()], capture_output=True, encoding="utf-8", timeout=120, check=True
    ).stdout
    seen = json.loads(html.unescape(re.search("<pre>(.*)</pre>", dom, re.DOTALL)[1]))
    assert (seen["title"], seen["scripts"], seen["fetched"]) == (report.title, 1, [])
    assert all(name in seen["text"] for name in [*names, *labels.values()])
    assert all(re.fullmatch(r"(Figure|Table) \d+\.", text) for text in seen["markup"])
    assert len(seen["links"]) == len(report.sections) + 5
    assert all(link == heading for link, heading in seen["links"])
    assert len(seen["images"]) > 5
    assert min(seen["images"]) > 300
    assert min(height for _, height in seen["formulas"]) > 5
    assert any("math" in latex for latex, _ in seen["formulas"])  # the parameter named like a tag
    assert seen["overflow"] <= 0


def test_figures_hold_labels_as_text(report, labels, tmp_path):
    page = report.save(tmp_path / "report.html").read_text(encoding="utf-8")
    plots = re.findall(r'class="plot"><img alt="[^"]*" src="[^,]*,([^"]*)"', page)
    trees = [ElementTree.fromstring(base64.b64decode(plot)) for plot in plots]
    text = " ".join(" ".join(each.text or "" for each in tree.iter(f"{SVG}text")) for tree in trees)
    assert all(label in text for label in labels.values())
    assert not any(list(tree.iter(f"{SVG}script")) for tree in trees)


def test_a_formula_needs_no_font_and_its_radical_covers_the_whole_fraction(tmp_path):
    model = asm.published(2.0, se=0.5, dof=100).relax(asm.PartialR2())
    page = asm.Report(model).save(tmp_path / "report.html").read_text(encoding="utf-8")
    images = re.findall(r'class="math" alt="([^"]*)"[^>]*base64,([^"]*)"', page)
    (drawing,) = [image for latex, image in images if r"\sqrt" in latex and r"\frac" in latex]
    tree = ElementTree.fromstring(base64.b64decode(drawing))
    assert not list(tree.iter(f"{SVG}text"))

    def corners(path):
        return np.reshape([float(v) for v in re.findall(r"-?[\d.]+", path.get("d"))], (-1, 2))

    shapes = {path.get("id"): corners(path) for path in tree.find(f"{SVG}defs")}
    glyphs = []
    for use in tree.iter(f"{SVG}use"):
        x, y, scale = map(float, re.findall(r"-?[\d.]+", use.get("transform")))
        if len(points := shapes[use.get("href")[1:]]):
            glyphs.append(points * scale + (x, y))
    rules = [corners(path) for path in tree.find(f"{SVG}g").iter(f"{SVG}path")]
    bar, roof = sorted(rules, key=lambda rule: np.ptp(rule[:, 0]))[-2:]
    bar, roof = sorted([bar, roof], key=lambda rule: rule[:, 1].max())
    radical = max(glyphs, key=lambda glyph: np.ptp(glyph[:, 1]))
    below = [g for g in glyphs if g[:, 0].min() >= bar[:, 0].min() and g[:, 1].max() < bar[0, 1]]
    assert roof[:, 0].min() <= bar[:, 0].min() < bar[:, 0].max() <= roof[:, 0].max()
    assert radical[:, 1].min() < min(glyph[:, 1].mean() for glyph in below)


def test_latex_compiles(report, names, labels, tmp_path):
    source = report.save(tmp_path / "my report_1.tex")
    command = [program("pdflatex"), "-halt-on-error", "-no-shell-escape", source.name]
    done = subprocess.run(
        command, cwd=tmp_path, stdin=subprocess.DEVNULL, capture_output=True, timeout=120
    )
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-1500:]
    assert not re.search(rb"Overfull .hbox .\d\d", done.stdout)  # nothing runs off the page
    text = subprocess.check_output(
        [program("pdftotext"), source.with_suffix(".pdf"), "-"], encoding="utf-8"
    )
    assert all(name in text for name in [*names, r"\input{/x}", "100% of $5 #1"])
    assert labels["Größe"] in " ".join(text.split())


def test_markdown_renders_names_as_text(report, names, labels, tmp_path):
    source = report.save(tmp_path / "report.md").read_text(encoding="utf-8")
    prose = re.sub(r"(?ms)^\$\$$.*?^\$\$$|^- \$.*?\$: ", "", source)
    page = MarkdownIt("commonmark").enable("table").render(prose)
    structure = {"h1", "h2", "h3", "p", "img", "table", "thead", "tbody", "tr", "th", "td"}
    assert set(re.findall(r"<(\w+)", page)) == structure | {"ul", "li", "a", "strong"}
    assert all(link.startswith("#") for link in re.findall('href="(.*?)"', page))
    assert all(html.escape(name) in page for name in [*names, *labels.values(), "[a](b) | *c*"])
    assert all((tmp_path / image).exists() for image in re.findall('src="(.*?)"', page))
    # A reader that does not know $$ shows the formulas' source, which must be harmless too.
    assert "<script" not in source


def test_json_holds_the_numbers(report, frame, names, tmp_path):
    record = json.loads(report.save(tmp_path / "report.json").read_text(encoding="utf-8"))
    first = record["sections"][0]
    design = sm.add_constant(frame[[names[0], *names[2:6]]])
    fit = sm.OLS(frame[names[1]], design).fit()
    assert first["baseline"]["lower"] == pytest.approx(fit.params[names[0]])
    f = fit.tvalues[names[0]] ** 2 / fit.df_resid
    assert first["robustness"][0]["value"] == pytest.approx((np.sqrt(f**2 + 4 * f) - f) / 2)
    assert sorted(first["graph"]["nodes"]) == sorted(names)
    assert record["versions"]["assumptio"] == asm.__version__


@pytest.mark.parametrize("suffix", ["html", "md", "tex", "json"])
def test_no_row_of_the_data_is_written(frame, suffix, tmp_path):
    data = frame.iloc[:, :3].set_axis(["t", "y", "x"], axis=1).assign(name="Ada Lovelace")
    data.loc[0, ["x", "y"]] = 1.234567, 3.141592
    study = asm.Study("x -> {t y}; t -> y", asm.ATT("t", "y"), data=data)
    pairs = asm.match(study)
    report = asm.Report(study.relax(asm.PartialR2()), study.overlap(), pairs, pairs.balance())
    text = report.save(tmp_path / f"report.{suffix}").read_text(encoding="utf-8")
    assert not re.search(r"Lovelace|1\.23456|1\.235\b|3\.14159|3\.142\b", text)
    assert len(re.sub('base64,[^"]*', "", text).splitlines()) < 4 * len(data)
