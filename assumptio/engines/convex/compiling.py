"""Turn a route into a surface, laying two sets over each other where no one program holds all."""

from __future__ import annotations

from dataclasses import replace

from assumptio.engines.convex.canonicalisation import read, with_exchangeability
from assumptio.engines.convex.conditional.study import ConditionalStudy
from assumptio.engines.convex.conditional.surface import ConditionalSurface
from assumptio.engines.convex.declarations import adjustment_in, declared
from assumptio.engines.convex.districts.choice import tightest
from assumptio.engines.convex.intersection import Intersection, OnSomeParameters
from assumptio.engines.convex.joint_surface import unshaped_problem
from assumptio.engines.convex.layout import Layout
from assumptio.engines.convex.routes import ProgramRoute
from assumptio.engines.convex.surface import ProgramSurface
from assumptio.errors import InputError, Refused, listing
from assumptio.language.assumptions.base import Assumption, NoConfounding
from assumptio.language.assumptions.shape import MTS
from assumptio.problem.engine import Solve
from assumptio.results.surface import Surface


def surface_of(route: ProgramRoute, solve: Solve) -> Surface:
    """Fit the route."""
    if route.conditional is not None:
        try:
            return _conditional(route.conditional, solve)
        except InputError as error:  # a gap in overlap, say, or a covariate that others determine
            if route.cells is None:
                raise
            note = f"No model of the covariates is used, since none could be fitted: {error}"
            return ProgramSurface(route.cells.noting(note), solve)
    if route.cells is not None:
        return tightest(route.cells, solve)
    layout = declared(route.problem)
    layout = with_exchangeability(layout, adjustment_in(layout))
    plain = unshaped_problem(replace(layout, table=route.problem.table()))
    if plain is None:
        raise Refused(f"No program takes these corrected rows: {route.why_apart}.")
    alone = OnSomeParameters(solve(plain), route.problem.parameters)
    try:
        rest = _on_cells(layout, set())
    except Refused as refusal:
        raise Refused(
            f"No program holds these assumptions: {route.why_apart}; and {refusal}."
        ) from None
    return _intersected(alone, rest, route.why_apart, solve)


def _on_cells(layout: Layout, dropped: set[Assumption]) -> Layout:
    """Return the program on cells for the rules, with any confounding."""
    if layout.exchangeable is not None:
        dropped = {*dropped, NoConfounding(layout.treatment, layout.outcome)}
    return read(replace(layout.problem, estimator=None), frozenset(dropped))


def _intersected(joint: Surface, rest: Layout, why: str, solve: Solve) -> Surface:
    idle = [at for at in range(len(joint.parameters)) if at not in rest.rules.values()]
    return Intersection(joint, ProgramSurface(rest, solve), idle, why)


def _conditional(study: ConditionalStudy, solve: Solve) -> Surface:
    joint = ConditionalSurface(study, solve)
    if not study.left_out:
        return joint
    everything = declared(study.layout.problem).rules
    relaxed = [rule for rule in study.left_out if everything.get(rule) is not None]
    try:
        if study.layout.imperfect_records:
            raise Refused(
                f"{relaxed or study.left_out} cannot be joined to a missing or misread outcome."
            )
        rest = _on_cells(study.layout, set(study.rules(MTS)))
    except Refused:
        if relaxed:
            raise
        return joint
    adds = any(rule in rest.rules for rule in study.left_out)
    if not adds and set(rest.instruments) <= {study.instrument}:
        if relaxed:
            raise Refused(f"{relaxed[0]!r} cannot be relaxed beside these continuous columns.")
        return joint
    why = f"a program at each value of the covariates cannot hold {listing(study.left_out)}"
    return _intersected(joint, rest, why, solve)
