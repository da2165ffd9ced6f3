"""The graph's answers against dagitty, DoWhy and y0."""

from itertools import islice

import pytest

import assumptio as asm
from tests import reference

EXAMPLES = [
    "acid1996", "confounding", "kampen2014", "mbias", "mediator", "paths", "polzer2012",
    "schipf2010", "sebastiani2005", "shrier2008", "thoemmes2013", "web_export", "random50",
    "random500",
]  # fmt: skip


def as_sets(groups):
    return sorted(sorted(group) for group in groups)


def optional(nodes):
    return None if nodes is None else sorted(nodes)


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_graph(name):
    case = reference.case("graph", name)
    graph = asm.Graph(reference.path("graph", case["data"]))
    x, y = case["settings"]["exposure"][0], case["settings"]["outcome"][0]
    answers = {
        "n_nodes": lambda: len(graph.nodes),
        "n_edges": lambda: len(graph.edges) + len(graph.bidirected),
        "nodes": lambda: sorted(graph.nodes),
        "minimal_sets": lambda: as_sets(graph.adjustment_sets(x, y)),
        "direct_effect_sets": lambda: as_sets(graph.adjustment_sets(x, y, direct=True)),
        "canonical_set": lambda: optional(graph.canonical_set(x, y)),
        "optimal_set": lambda: optional(graph.optimal_set(x, y)),
        "optimal_minimal_set": lambda: optional(graph.optimal_set(x, y, minimal=True)),
        "instruments": lambda: sorted(graph.instruments(x, y)),
        "n_instruments": lambda: len(graph.instruments(x, y)),
        "n_independences": lambda: len(list(graph.independences())),
        "independences": lambda: sorted([a, b, sorted(z)] for a, b, z in graph.independences()),
        "n_minimal_sets_at_least": lambda: len(set(islice(graph.adjustment_sets(x, y), 100))),
    }
    for key, expected in case["expected"].items():
        if key == "d_separation":
            for each in expected:
                assert graph.d_separated(each["x"], each["y"], each["given"]) == each["separated"]
        else:
            assert answers[key]() == (sorted(expected) if isinstance(expected, list) else expected)
    assert asm.Graph(graph.to_dagitty()).to_dagitty() == graph.to_dagitty()
    assert asm.Graph.from_networkx(graph.to_networkx()) == graph


@pytest.mark.parametrize("name", ["parse_dagitty", "parse_dot_gml"])
def test_parsing(name):
    case = reference.case("graph", name)
    for text, expected in zip(case["data"], case["expected"], strict=True):
        graph = asm.Graph(text)
        assert sorted(graph.nodes) == expected["nodes"]
        assert sorted(map(list, graph.edges)) == expected["directed"]
        assert sorted(map(list, graph.bidirected)) == expected["bidirected"]
        for tag in ("exposure", "outcome", "latent", "adjusted", "selected"):
            assert sorted(graph.tagged(tag)) == expected.get(tag, [])


@pytest.mark.parametrize(
    "name, answer",
    [
        ("selection_and_forced_adjustment", lambda graph: as_sets(graph.adjustment_sets())),
        ("instruments_small", lambda graph: sorted(graph.instruments())),
    ],
)
def test_small_graphs(name, answer):
    case = reference.case("graph", name)
    assert [answer(asm.Graph(text)) for text in case["data"]] == case["expected"]


@pytest.mark.parametrize("name", ["projection_1", "projection_2"])
def test_projection(name):
    case = reference.case("graph", name)
    graph = asm.Graph(case["data"]).project()
    assert sorted(map(list, graph.edges)) == case["expected"]["directed"]
    assert sorted(map(list, graph.bidirected)) == case["expected"]["bidirected"]


def test_a_search_cut_short_says_so():
    graph = asm.Graph(reference.path("graph", "data/random500.dagitty"))
    found = graph.adjustment_sets("v300", "v499", limit=2)
    assert all(graph.is_adjustment_set("v300", "v499", each) for each in found)
    assert found.cut_short
    assert "cut short" in repr(found)
