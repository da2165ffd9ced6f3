"""Reading graphs, and their searches against brute force."""

import pickle
from itertools import chain, combinations

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import assumptio as asm


@pytest.mark.parametrize(
    "text, nodes",
    [
        ("dag {X -> Y -> Z}", "X Y Z"),
        ("digraph G { a -> b }", "a b"),
        ("dag { a -> b // a -> c\n /* d */ # e\n}", "a b"),
        ("exposure_level -> latent_class", "exposure_level latent_class"),
        ("{Größe, node} -> graph", "Größe node graph"),
        ("digraph { node [shape=box]; rankdir=LR; subgraph cluster { a } a -> b }", "a b"),
        ("a [exposure] -> b", "a b"),
    ],
)
def test_ordinary_syntax_makes_no_extra_node(text, nodes):
    graph = asm.Graph(text)
    assert graph.nodes == tuple(nodes.split())
    assert asm.Graph(graph.to_dagitty()) == graph == pickle.loads(pickle.dumps(graph))


def test_dot_directions():
    graph = asm.Graph("digraph { a -> b [dir=both]; a -> c [dir=back] }")
    assert (graph.edges, graph.bidirected) == ((("c", "a"),), (("a", "b"),))


@pytest.mark.parametrize(
    "text, message",
    [
        ("a -> b\nb ->", "line 2, column 5: expected a node after '->'"),
        ("pdag { a -> b }", "'pdag' is not a DAG"),
        ("a -- b", "not part of a DAG"),
        ("a [latent=false]", "takes no value"),
        ("a -> b [latent]", "tags a node"),
        ("blood-pressure -> y", "in quotes"),
        ('"a -> b', "never closed"),
        ("{" * 200, "nest"),
        ("x -> b -> c -> x  c -> y  x -> y", "x -> b -> c -> x"),
    ],
)
def test_bad_text_names_the_cause(text, message):
    with pytest.raises(asm.InputError, match=message):
        asm.Graph(text)


def test_no_set_and_the_empty_set_differ():
    assert list(asm.Graph("x -> y").adjustment_sets("x", "y")) == [set()]
    assert not asm.Graph("x -> y  x <-> y").adjustment_sets("x", "y")
    found = asm.Graph("c -> b -> x  c -> y").adjustment_sets("x", "y")
    assert "effect is zero" in repr(found)
    assert sorted(map(sorted, found)) == [["b"], ["c"]]


def test_adjusting_for_a_mediator_is_explained():
    graph = asm.Graph("b [adjusted]  x -> b -> y  x -> y")
    said = repr(graph.adjustment_sets("x", "y"))
    assert "'b' lies on a causal path; removing 'b' leaves the empty set valid" in said
    assert list(graph.adjustment_sets("x", "y", direct=True)) == [{"b"}]


def test_instruments():
    assert not asm.Graph("v [latent]  v -> x -> y  x <-> y").instruments("x", "y")
    assert asm.Graph("u -> y  u -> w -> z -> x -> y").is_instrument("z", "x", "y", given="w")
    text = "{x a b c} -> y  {a z} -> x  {z c} -> b"
    assert "no instrument" in repr(asm.Graph(text, latent=["a", "c"]).instruments("x", "y"))
    assert asm.Graph(text, latent="a").instruments("x", "y") == {"z": {"b", "c"}}


def test_front_door_needs_every_path():
    graph = asm.Graph("x -> {m n} -> y  x <-> y")
    assert graph.front_door_set("x", "y") == {"m", "n"}
    assert not graph.is_front_door("m", "x", "y")


@st.composite
def graphs(draw):
    names = ["a", "b", "x", "c", "d", "y", "e"]
    arrows = st.sampled_from(["", "", "", "->", "->", "->", "<->"])
    edges = [f"{p} {arrow} {q}" for p, q in combinations(names, 2) if (arrow := draw(arrows))]
    latent = draw(st.sets(st.sampled_from("abcde"), max_size=2))
    return asm.Graph(" ".join(names + edges), latent=latent)


def subsets(names):
    return map(frozenset, chain.from_iterable(combinations(names, k) for k in range(6)))


@settings(max_examples=150)
@given(graphs())
def test_searches_equal_brute_force(graph):
    others = [name for name in graph.observed if name not in "xy"]
    paths = list(nx.all_simple_paths(graph.to_networkx(), "x", "y"))
    forbidden = graph.descendants({node for path in paths for node in path[1:]})
    cut = graph.without_edges([tuple(path[:2]) for path in paths])
    valid = [z for z in subsets(others) if not z & forbidden and cut.d_separated("x", "y", z)]
    minimal = {z for z in valid if not any(smaller < z for smaller in valid)}
    assert set(graph.adjustment_sets("x", "y")) == minimal
    assert set(graph.project().adjustment_sets("x", "y")) == minimal
    assert (graph.canonical_set("x", "y") is not None) == bool(valid)
    for z, held in graph.instruments("x", "y").items():
        assert cut.d_separated(z, "y", held)
        assert not cut.d_separated(z, "x", held)
    exists = bool(paths) and any(graph.is_front_door(m, "x", "y") for m in subsets(others))
    assert (graph.front_door_set("x", "y") is not None) == exists
