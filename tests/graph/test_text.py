"""Graph text means what Graphviz, dagitty or DoWhy take it to mean."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import assumptio as asm

# Each text's edges are those that Graphviz's gvpr lists for it.
DOT = [
    ("a, b -> c, d", "a>c a>d b>c b>d"),
    ("a -> b, c -> d", "a>b a>c b>d c>d"),
    ('a:out:ne -> b:w; a:"x y" -> c', "a>b a>c"),
    ("a [label=<<b>x</b> <i>y</i>>]; a -> b [label=<-5>]", "a>b"),
    ("<a> -> b", "a>b"),
    ('"a" + "b" -> "c\\\nd"', "ab>cd"),
    ('a [label="C:\\\\"]; a -> b [label="x"]', "a>b"),
    ("subgraph s { a } subgraph s { b } -> c", "a>c b>c"),
    ("SubGraph { a b } -> { c -> d }; Node [shape=box]", "a>c a>d b>c b>d c>d"),
    ("-1 -> .5 -> ≥65", "-1>.5 .5>≥65"),
    ('a [target="_blank"; color=red, shape=box][style=bold]; a -> b', "a>b"),
]


@pytest.mark.parametrize("body, edges", DOT)
def test_dot(body, edges):
    graph = asm.Graph(f"/* a title */ digraph 1 {{ {body} }}")
    expected = {tuple(edge.split(">")) for edge in edges.split()}
    assert set(graph.edges) == expected
    assert set(graph.nodes) == {node for edge in expected for node in edge}
    assert not graph.tagged("outcome")


def test_a_comma_keeps_its_edges():
    rng = np.random.default_rng(0)
    age, sex = rng.normal(size=2000), rng.integers(0, 2, 2000)
    t = (age + sex + rng.normal(size=2000) > 0.5) * 1
    frame = pd.DataFrame({"age": age, "sex": sex, "t": t, "y": t + 2 * age + sex})
    frame["y"] += rng.normal(size=2000)
    graph = "age, sex -> t, y; t -> y"
    study = asm.Study(graph, asm.ATE("t", "y"), data=frame, estimator=asm.OLS())
    assert study.bounds().lower == pytest.approx(smf.ols("y ~ t + age + sex", frame).fit().params.t)


@pytest.mark.parametrize(
    "text",
    [
        "u, v [latent]; w",
        "u [latent=1]; v [latent=true]; w",
        "digraph { u, v, w [latent=1]; w [latent=false] }",
        "digraph { { node [latent=true]; u v } w }",
        'dag { graph [bb="0,0,1,1"] u [latent] v [u] w }',
        'graph [bb="0,0,1,1"] {u, v} [latent] w',
    ],
)
def test_tags(text):
    graph = asm.Graph(text)
    assert (graph.latent, graph.observed) == ({"u", "v"}, ("w",))


def test_who_reads_dir():
    assert asm.Graph("dag { a -> b [dir=back] }").edges == (("a", "b"),)
    assert asm.Graph("digraph { a -> b; a -> b [dir=both] }") == asm.Graph("a -> b; a <-> b")
    assert asm.Graph("strict digraph { a -> b; a -> b [dir=both] }") == asm.Graph("a <-> b")


GML = 'graph [ directed 1 node [ id 0 label "a" ] '


@pytest.mark.parametrize(
    "text, message",
    [
        ("z -> t, u -> y", "column 7: a comma between two arrows"),
        ("{a b}, c -> d", "column 6: expected a node; a comma joins names"),
        ("a -> b,", "column 8: expected a node after ','"),
        ("a:b -> y", "column 2: unexpected ':'"),
        ("digraph { covid-19 -> y }", "column 16: .*in quotes"),
        ("digraph { a [label=<<b>] }", "column 20: this '<' is never closed"),
        ("graph [ node [ id 0 ] ]", "column 1: .*add 'directed 1'"),
        (GML + "\nedge [ source 0 target 1 ] ]", "line 2, column 1: .*target, '1'"),
        (GML + 'node [ id 1 label "a" ] ]', "column 44: .*of its own"),
        (GML, "expected ']'"),
        (GML + "x [ " * 200, "nest"),
    ],
)
def test_other_text_is_an_error_with_its_place(text, message):
    with pytest.raises(asm.GraphSyntaxError, match=message):
        asm.Graph(text)


def test_gml_as_networkx_writes_it():
    drawn = nx.DiGraph([("Größe", 'a "b"'), ("u", 'a "b"'), ("u", "y")])
    drawn.nodes["u"]["observed"] = "no"
    drawn.nodes["y"]["graphics"] = {"x": 1.5, "y": -2e-9}
    graph = asm.Graph("\n".join(nx.generate_gml(drawn)))
    assert (set(graph.edges), graph.latent) == (set(drawn.edges), {"u"})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_string_that_names_a_file(tmp_path, monkeypatch, encoding):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(asm.InputError, match="no graph file at 'model.dot'"):
        asm.Graph("model.dot")
    (tmp_path / "model.dot").write_text("digraph { Größe -> y }", encoding=encoding)
    assert asm.Graph("model.dot") == asm.Graph("Größe -> y")
    assert asm.Study("model.dot", asm.ATE("Größe", "y")).graph.edges == (("Größe", "y"),)
