"""Say what a derivation used, what it left unused, and what its parameters mean."""

from collections.abc import Iterator

from assumptio.data.sources import Data
from assumptio.engines.linear.derivation import Derivation, column_of
from assumptio.engines.linear.designs import WHOLE_GRAPH, keeps_disturbances
from assumptio.engines.linear.system import pair
from assumptio.errors import listing
from assumptio.estimation.default import brought_note
from assumptio.estimation.terms import adjusting
from assumptio.language.assumptions import shape
from assumptio.language.assumptions.base import Assumption, Linear, NoEdge, Support, Working
from assumptio.language.estimands import Effect
from assumptio.language.estimators.adjustment import OLS
from assumptio.results.surface import Basis


def _unused_routes(derivation: Derivation) -> Iterator[Assumption]:
    """Yield the instruments and front doors passed over where the confounding itself is stated."""
    setting = derivation.setting
    estimand = setting.problem.estimand
    y = setting.problem.outcome
    if not isinstance(estimand, Effect) or pair(estimand.treatment, y) not in setting.stated.pairs:
        return
    t = estimand.treatment
    graph = setting.whole.with_edges(bidirected=setting.stated.pairs)
    used = {*derivation.instruments, *derivation.design.covariates}
    yield from (NoEdge(z, y) for z in graph.instruments(t, y) if z not in used)
    if (door := graph.front_door_set(t, y)) and door.isdisjoint(derivation.variables):
        yield NoEdge(t, y)


def _idle(derivation: Derivation) -> list[str]:
    entering = {key[1] for key in derivation.inputs("parameter")}
    return [p.name for p in derivation.setting.problem.parameters if p.name not in entering]


def unchecked(derivation: Derivation) -> list[str]:
    """Return the parameters that some covariance outside the derivation could rule out."""
    graph = derivation.setting.graph
    stated = derivation.setting.stated
    names = [name for name in _idle(derivation) if name in stated.correlations.values()]
    names += [name for loadings in stated.loadings for name in loadings.values()]
    if set(graph.nodes).difference(derivation.variables, derivation.design.covariates):
        names += stated.errors.values()
    return names


def _notes(derivation: Derivation) -> Iterator[str]:
    setting = derivation.setting
    design = derivation.design
    problem = setting.problem
    stated = setting.stated
    if idle := _idle(derivation):
        yield f"The effect is derived without {listing(idle)}."
    for (a, b), name in stated.edges.items():
        if (a, b) in problem.graph.edges:
            yield f"The graph draws {a} -> {b}; {name} = 0 says that it is zero."
    if (
        problem.relaxations
        and problem.estimator is None
        and design.method == "OLS"
        and isinstance(problem.data, Data)
    ):
        yield from brought_note(problem, OLS())
    if stated.loadings:
        yield "A latent variable with stated edges has variance 1."
    chosen = problem.estimator is not None or setting.declared is not None
    if (chosen and stated.covariances and design.covariates) or (
        stated.correlations and not keeps_disturbances(setting, design)
    ):
        yield "Each disturbance is what this estimator's own equation and covariates leave out."
    if derivation.instruments and not design.instruments:
        yield "Intervals are by the delta method, which needs strong instruments."
    for name in sorted(stated.nodes.difference(problem.estimand.treatments)):
        column = column_of(problem, name)
        if column is not None and column.factor and column.scores is None:
            yield f"{name} counts {column.label(column.seen[-1])!r} as 1 and the other level as 0."


def _method(derivation: Derivation) -> str:
    """Name the method, with every variable that it holds fixed."""
    setting = derivation.setting
    design = derivation.design
    if design.method == WHOLE_GRAPH:
        read = f" in {', '.join(derivation.variables)}" * bool(derivation.variables)
        named = f" (instruments: {', '.join(derivation.instruments)})" * bool(
            derivation.instruments
        )
        held = f", {adjusting(design.covariates)}" * bool(design.covariates)
        return f"{design.method}{read}{named}{held}"
    # A covariate with error is not partialled out: it is a node with no parents.
    noisy = [v for v in setting.stated.errors if not design.system.parents[v]]
    noisy = [v for v in noisy if v not in (*setting.roles, *design.instruments)]
    return f"{design.method}, {adjusting((*design.covariates, *noisy))}"


def basis_of(derivation: Derivation) -> Basis:
    """Return what the derivation rests on."""
    problem = derivation.setting.problem
    design = derivation.design
    brings: Assumption = Linear()
    if design.products:
        terms = f"term{'s' * (len(design.products) > 1)} {', '.join(design.products)}"
        brings = Working(f"each variable is linear in its causes, but for the {terms}")
    named = [
        a for a in problem.assumed(shape.Instrument) if a.variables[0] in derivation.instruments
    ]
    # A range cannot narrow one point, but it could rule out stated values.
    support = () if problem.relaxations else problem.assumed(Support)
    return Basis(
        _method(derivation),
        uses=(Linear(), *support, *named),
        brings=(brings,),
        unused=tuple(_unused_routes(derivation)),
        notes=tuple(_notes(derivation)),
    )
