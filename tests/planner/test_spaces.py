"""Regions, nearest points and frontiers in several parameters."""

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import assumptio as asm

A, B, C = (asm.Parameter(name) for name in "abc")
NORMS = {"max": np.inf, "l1": 1, "l2": 2}


def model(bias, estimate=1.0):
    return asm.published(estimate, se=0.1).relax(asm.Bias(bias))


class Wedge(asm.Surface):
    """Nested sets with no closed form on offer, empty while u + v < 0.2."""

    parameters = tuple(asm.Parameter(name, 0, 0, 3, kind="limit") for name in "uv")
    monotone = monotone_confidence = True
    calls = 0

    def sets(self, points):
        Wedge.calls += len(points)
        u, v = points.T
        radius = np.where(u + v < 0.2, np.nan, np.hypot(u, 2 * v))
        return asm.Sets(1 - radius, 1 + radius)

    def confidence(self, points, level, sides):
        sets = self.sets(points)
        return asm.Sets(sets.lower - 0.1, sets.upper + 0.1)


class Wedged(asm.Relaxation):
    parameters = Wedge.parameters
    name = "wedge"

    def accepts(self, problem):
        return bool(problem.relaxed(Wedged))

    def compile(self, problem):
        return Wedge()


@pytest.fixture
def wedge():
    asm.register(Wedged())
    return asm.published(1.0).relax(Wedged())


def test_the_hyperbola():
    frontier = model(A * B, 2.0).frontier("a", "b")
    frame = frontier.to_frame()
    assert (frame["a"] * frame["b"]).to_numpy() == pytest.approx(2, rel=1e-7)
    assert (len(frame.drop_duplicates()), frame["branch"].nunique()) == (200, 2)
    limit = (
        model(A * B, 2.0).frontier("a", "b", level=0.95, over={"a": (0, 8), "b": (0, 1)}).to_frame()
    )
    assert (limit["a"] * limit["b"]).to_numpy() == pytest.approx(2 - 0.1959964)


def test_a_closed_frontier():
    frame = (
        model(2 - (A - 1) ** 2 - (B - 1) ** 2)
        .frontier("a", "b", over={"a": (-2, 3), "b": (-2, 3)})
        .to_frame()
    )
    assert np.hypot(frame["a"] - 1, frame["b"] - 1).to_numpy() == pytest.approx(1)


def test_a_frontier_is_not_the_edge_of_the_refuted_region(wedge):
    frontier = wedge.frontier("u", "v", level=0.95)
    frame = frontier.to_frame()
    assert np.hypot(frame["u"], 2 * frame["v"]).to_numpy() == pytest.approx(0.9)
    legend = frontier.plot(paths=[asm.Ray(u=1, v=1)]).get_legend().get_texts()
    assert {"no effect fits the data", "nearest (max norm)"} <= {text.get_text() for text in legend}


def test_the_e_value_is_the_nearest_point_in_the_max_norm():
    a, b = (asm.Parameter(name, neutral=1, lower=1) for name in "ab")
    found = asm.published(2.5, scale="RR").relax(asm.BiasFactor(a * b / (a + b - 1))).nearest()
    assert found.at == pytest.approx(dict.fromkeys("ab", 2.5 + np.sqrt(2.5 * 1.5)), rel=1e-8)
    assert found.is_global


@pytest.mark.parametrize("norm, dual", [("max", 1), ("l1", np.inf), ("l2", 2)])
def test_nearest_hyperplane_in_ten_dimensions(norm, dual):
    slopes, scales = np.linspace(-2, 2.5, 10), np.linspace(1, 2, 10)
    names = [f"p{i}" for i in range(10)]
    bias = sum(
        float(slope) * asm.Parameter(name) for slope, name in zip(slopes, names, strict=True)
    )
    fitted = model(bias)
    found = fitted.nearest(
        norm, scale={p.name: scales[names.index(p.name)] for p in fitted.parameters}
    )
    assert found.distance == pytest.approx(1 / np.linalg.norm(slopes * scales, dual), rel=1e-7)


@pytest.mark.parametrize("norm, distance", [("max", 1 / 5**0.5), ("l1", 0.5), ("l2", 0.5)])
def test_nearest_with_nested_sets(wedge, norm, distance):
    found = wedge.nearest(norm)
    assert found.distance == pytest.approx(distance)
    assert found.is_global == (norm == "max")


def test_nearest_slides_along_a_bound_and_needs_scales():
    bounded = model(A * asm.Parameter("b", 0, 0, 0.5), 2.0)
    assert bounded.nearest().at == pytest.approx({"a": 4, "b": 0.5})
    assert model(sympy.tanh(A + B) / 2).nearest().status == "never"
    with pytest.raises(asm.InputError, match="unlike units"):
        model(asm.Parameter("a", unit="kg") * B).nearest()


@settings(max_examples=6)
@given(st.integers(0, 10**6), st.sampled_from(list(NORMS)))
def test_nearest_is_no_farther_than_any_ray(seed, norm):
    rng = np.random.default_rng(seed)
    terms = [A, B, C, A * B, B * C, A**2, C**2, A * B * C, sympy.sin(2 * B)]
    fitted = model(
        sum(float(w) * term for w, term in zip(rng.normal(size=9).round(2), terms, strict=True))
    )
    found, evaluate = fitted.nearest(norm), fitted.formula().evaluate
    assert evaluate(found.at) == pytest.approx(0, abs=1e-8)
    rays = rng.normal(size=(200, 3))
    rays /= np.linalg.norm(rays, NORMS[norm], axis=1, keepdims=True)
    inside = np.linspace(0, found.distance * (1 - 1e-6), 200)[:, None, None] * rays
    assert (evaluate(a=inside[..., 0], b=inside[..., 1], c=inside[..., 2]) > 0).all()


@given(st.integers(0, 10**6), st.sampled_from([None, 0.9]))
def test_the_claim_holds_before_a_tipping_point_and_fails_after(seed, level):
    rng = np.random.default_rng(seed)
    w, step = rng.normal(size=4).round(2).tolist(), rng.normal(size=2)
    fitted = model(w[0] * A + (w[1] or 1) * A * B + w[2] * B**3 + w[3] * (sympy.exp(-(A**2)) - 1))
    found = fitted.tipping_point(asm.Ray(a=step[0], b=step[1]), level=level)

    def holds(s):
        bounds = fitted.at(a=s * step[0], b=s * step[1])
        return (bounds.ci(level) if level else bounds).supports(asm.Above(0))

    end = found.distance if found.status == "found" else 50
    assert all(holds(s) for s in np.linspace(0, end * (1 - 1e-8), 30))
    assert found.status != "found" or not holds(end * (1 + 1e-8))


def test_a_monotone_search_is_short_and_starts_at_the_first_set(wedge):
    Wedge.calls = 0
    assert wedge.fix(v=0.25).tipping_point(claim=asm.Above(0)).distance == pytest.approx(0.75**0.5)
    assert Wedge.calls <= 60
    found = wedge.tipping_point(asm.Ray(u=1))
    assert (found.feasible_from, found.distance, found.guarantee) == (
        pytest.approx(0.2),
        pytest.approx(1),
        "monotone",
    )
    assert wedge.tipping_point(asm.Ray(u=1), claim=asm.Above(-5)).status == "never"
    assert wedge.tipping_point(asm.Through([{"u": 0.1}])).status == "refuted"


def test_over_finds_interior_and_narrow_extremes():
    assert model((A - 0.3) ** 2 + B).over(a=(-1, 1), b=(0, 1)).pieces[0] == pytest.approx(
        (-1.69, 1)
    )
    narrow = model(sympy.exp(-(((A - 0.37123) / 1e-5) ** 2))).over(a=(0, 1))
    assert narrow.lower == pytest.approx(0, abs=1e-6)
    pole = model(1 / (A - 0.3)).over(a=(0, 1))
    assert (pole.pieces, pole.sharpness) == (((-np.inf, np.inf),), "conservative")


def test_a_union_found_by_search_is_neither_sharp_nor_conservative(wedge):
    spike = sympy.exp(-(((A - 0.37123) / 1e-5) ** 2))
    beyond_proof = model(2 * spike + sympy.atan(A) / 10)
    found = beyond_proof.over(a=(0, 1))
    assert beyond_proof.at(a=0.37123).lower not in found
    assert found.sharpness == "searched"
    assert "may have missed members" in repr(found)
    assert model(2 * spike + A / 10).over(a=(0, 1)).sharpness == "sharp"
    limited = beyond_proof.limit(a="most")
    assert limited.at(most=1).sharpness == "searched"
    assert "may be lost earlier" in repr(limited.tipping_point())
    assert wedge.over(u=(0, 0.5)).sharpness != "searched"  # nested sets need no search


def test_a_region_where_no_set_was_found_is_not_proved_empty():
    sliver = model(sympy.sqrt(1e-12 - (A - 0.37123) ** 2))
    assert not sliver.at(a=0.37123).empty
    assert sliver.over(a=(0, 1)).sharpness == "searched"


def test_over_skips_refuted_points(wedge):
    assert wedge.over(u=(0, 0.5)).pieces == ((0.5, 1.5),)
    assert wedge.over(u=(0, 0.1)).empty


def test_a_limit_is_the_worst_case_over_smaller_values():
    limited = model(1.2 * sympy.sin(A)).limit(a="most")
    assert limited.at(most=3).pieces[0] == pytest.approx((-0.2, 2.2))
    assert limited.at(most=3).ci().lower == pytest.approx(-0.2 - 0.1959964)
    assert limited.tipping_point().at["most"] == pytest.approx(np.arcsin(1 / 1.2))
    both = model(A * B, 2.0).limit(a="p", b="q")
    assert both.tipping_point(asm.Ray(p=2, q=1)).at == pytest.approx({"p": 2, "q": 1})
