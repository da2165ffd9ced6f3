"""Reports on every kind of study: their facts are right, and their prose has labels and no code."""

import base64
import html
import re

import pytest

from tests.report.studies import KINDS, LABELS, people, report_of, with_gaps

CODE = re.compile(
    r"\w\(\)|\b[A-Z][a-z]+[A-Z]\w*\(|\w=\S|\w_\w|\bMSM\b|guarantee|\bnan\b|\bNone\b\S"
)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    pages = {}

    def page(kind):
        if kind not in pages:
            path = report_of(kind).save(tmp_path_factory.mktemp("report") / "report.html")
            pages[kind] = path.read_text(encoding="utf-8")
        return pages[kind]

    return page


def prose(page):
    """Return a page's text up to its references, and the text within its figures."""
    body = page.partition("<body>")[2]
    plots = re.findall(r'class="plot"><img alt="[^"]*" src="[^,]*,([^"]*)"', body)
    drawn = [re.findall(r">([^<]*)</text>", base64.b64decode(plot).decode()) for plot in plots]
    text = re.sub("<[^>]*>", " ", re.split('<h2 id="part-\\d+">(?:References|Reprod)', body)[0])
    return html.unescape(" ".join([text, *(line for lines in drawn for line in lines)]))


@pytest.mark.parametrize("kind", KINDS)
def test_the_prose_has_labels_and_no_code(written, kind):
    text = prose(written(kind))
    assert re.findall(rf".{{0,30}}\b(?:{'|'.join(LABELS)})\b.{{0,30}}", text) == []
    assert [text[max(m.start() - 30, 0) : m.end() + 30] for m in CODE.finditer(text)] == []
    assert "(sharp)" not in text


@pytest.mark.parametrize("kind", KINDS)
def test_every_citation_has_its_reference(kind):
    text, _, entries = report_of(kind).methods().partition("\n\nReferences\n")
    cited = set(re.findall(r"\b(?:19|20)\d\d\b", text))
    assert cited
    assert cited == set(re.findall(r"\((\d{4})\)\.", entries))


def sample(kind):
    return report_of(kind).to_dict()["sections"][0]["sample"]


def test_dropped_rows_are_not_counted(written):
    kept = with_gaps().dropna()
    sizes = kept["trt"].value_counts()
    assert sample("partial r2")["analysed"] == len(kept)
    text = prose(written("partial r2"))
    assert f"{sizes[1]} treated and {sizes[0]} controls" in text
    assert f"Dropped {600 - len(kept)} of 600 rows, which have no value for weight (kg)" in text
    assert text.index("Dropped") < text.index("What would overturn it")


def test_missing_outcomes_that_are_kept_are_counted_by_arm():
    missing = with_gaps()["wtg"].isna().groupby(people()["trt"]).sum()
    facts = sample("missing outcomes")
    assert facts["analysed"] == 600
    assert [arm["missing"] for arm in facts["arms"]] == [missing[1], missing[0]]


def test_events_stop_at_the_horizon():
    early = people().query("fup <= 3")
    events = early.groupby("trt")["evt"].sum()
    censored = early.query("evt == 0 and fup < 3").groupby("trt").size()
    arms = sample("risk at a horizon")["arms"]
    assert [(arm["events"], arm["missing"]) for arm in arms] == [
        (events[level], censored[level]) for level in (1, 0)
    ]


def test_a_subgroup_is_counted_alone():
    facts = sample("a subgroup")
    inside = (people()["grp"] == "a").sum()
    assert (facts["analysed"], facts["outside_subgroup"]) == (inside, 600 - inside)


def test_a_design_is_described():
    assert sample("survey")["design"] == [
        "sampling weights (survey weight)",
        "5 strata (district)",
        "30 primary sampling units (village)",
    ]
    assert (sample("imputations")["analysed"], sample("imputations")["design"]) == (
        600,
        ["3 imputed data sets"],
    )
    assert sample("event study")["panel"] == {"units": 40, "periods": 5, "treated": 15}


def test_a_design_brings_its_own_figure(written):
    assert "periods since the treatment began" in prose(written("event study"))
    assert "before matching" in prose(written("matched"))


def test_a_prior_is_shown_and_its_result_opens_the_report(written):
    text = prose(written("chain and prior"))
    assert re.search(r"sensitivity\s+0\.804\s+0\.875\s+0\.946", text)
    assert text.index("Over the prior") < text.index("Contents")
    assert "Over the prior" in report_of("chain and prior").summary()


@pytest.mark.parametrize("width", [60, 80, 120])
def test_the_summary_fits_the_terminal(width):
    assert max(map(len, report_of("shapes").summary(width).splitlines())) <= width
