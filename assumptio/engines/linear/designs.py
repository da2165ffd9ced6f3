"""The linear systems in which an effect may be derived: an estimator's own, or the whole graph's.

An estimator's system is small, with the covariates partialled out. It is offered only where the
graph makes it valid, and the same search then solves it as solves any other.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from assumptio.data.sources import Data
from assumptio.engines.linear.setting import Setting
from assumptio.engines.linear.system import Pair, System, pair
from assumptio.errors import Refused, listing
from assumptio.graph import Graph
from assumptio.language.assumptions import shape
from assumptio.language.assumptions.base import Linear
from assumptio.language.estimands import LATE, Effect
from assumptio.language.estimators.adjustment import OLS
from assumptio.language.estimators.structural import FrontDoor, ProductOfCoefficients, TwoSLS
from assumptio.language.mediation import Mediated

MAX_INSTRUMENTS = 100
WHOLE_GRAPH = "The graph's equations"


@dataclass(frozen=True, eq=False)
class LinearDesign:
    """A system on the residuals from ``covariates``.

    ``instruments`` are its columns for two-stage least squares, and ``dummies`` says which of them
    stand for a level of a factor. Each node in ``products`` is the treatment times that mediator.
    """

    system: System
    covariates: tuple[str, ...]
    method: str
    instruments: tuple[str, ...] = ()
    dummies: Mapping[str, tuple[str, float]] = field(default_factory=dict)
    products: Mapping[str, str] = field(default_factory=dict)


def _system(
    setting: Setting,
    equations: Mapping[str, Sequence[str]],
    exogenous: Sequence[str],
    given: Sequence[str],
    confounded: Iterable[Pair] = (),
) -> tuple[System, tuple[str, ...]]:
    """Write an estimator's equations. A covariate with error stays in them; the rest go out."""
    stated = setting.stated
    noisy = [v for v in given if v in stated.errors]
    if stray := sorted(stated.nodes.difference(equations, exogenous, noisy)):
        raise Refused(f"it cannot use what is stated of {listing(stray)}")
    parents = dict.fromkeys(noisy, ()) | dict.fromkeys(exogenous, tuple(noisy))
    for v, causes in equations.items():
        parents[v] = (*noisy, *causes, *(a for a, b in stated.edges if b == v))
    free = {pair(*ends) for ends in (*confounded, *combinations(noisy, 2))}
    free.update(pair(*ends) for ends in combinations(exogenous, 2))
    return System(parents, frozenset(free), stated), tuple(v for v in given if v not in noisy)


def _only(setting: Setting, edges: Iterable[Pair], pairs: Iterable[Pair]) -> None:
    """Refuse stated edges and pairs other than these."""
    stated = setting.stated
    allowed = {pair(*ends) for ends in pairs}
    loaded = [ends for each in stated.loadings for ends in combinations(sorted(each), 2)]
    for a, b in set(stated.edges).difference(edges):
        raise Refused(f"it cannot use a stated edge {a} -> {b}")
    for a, b in {*stated.pairs, *loaded} - allowed:
        raise Refused(f"it cannot use stated confounding of {a} and {b}")


def _stays_put(setting: Setting, sources: Iterable[str], others: Iterable[str]) -> None:
    """Refuse stated confounding of a source that its effects would carry to one of the others."""
    stated = setting.stated
    y = setting.problem.outcome
    for v in sorted(set().union(*stated.pairs, *stated.loadings).intersection(sources)):
        if below := (setting.graph.descendants(v) - {v}).intersection(others):
            raise Refused(f"confounding of {v} and {y} would also reach {listing(sorted(below))}")


def _unconfounded(
    setting: Setting, core: Sequence[str], given: tuple[str, ...], pairs: Iterable[Pair]
) -> set[Pair]:
    """Check that no pair is confounded given the covariates, and return the core's edges."""
    if later := setting.whole.descendants(core).intersection(given):
        raise Refused(f"the covariate {listing(sorted(later))} descends from {listing(core)}")
    edges, joined = setting.conditioned(set(core), given)
    # Where the user chose the regressions, Correlated covers whatever latents those leave open.
    chosen = setting.problem.estimator is not None or setting.declared is not None
    if chosen and joined and not _omits_confounder(setting, core, given):
        joined.difference_update(setting.stated.pairs)
    for a, b in sorted(joined.intersection(pair(*ends) for ends in pairs)):
        raise Refused(
            f"{a} and {b} are confounded given {list(given)}; adjust for more, or relax with "
            f"Correlated({a!r}, {b!r})"
        )
    return edges


def _omits_confounder(setting: Setting, core: Sequence[str], given: tuple[str, ...]) -> bool:
    """Whether measured variables alone confound a pair that is relaxed."""
    measured = setting.graph.without_edges(bidirected=setting.graph.bidirected)
    _, joined = Setting(setting.problem, measured, setting.stated).conditioned(set(core), given)
    return not joined.isdisjoint(setting.stated.pairs)


def least_squares(setting: Setting) -> LinearDesign:
    """Return the regression of the outcome on the treatments and the covariates."""
    causes = setting.problem.estimand.treatments
    y = setting.problem.outcome
    given = setting.covariates
    pairs = [(t, y) for t in causes]
    _only(setting, (), pairs)
    _stays_put(setting, causes, causes)
    if setting.problem.relaxations or not setting.graph.is_adjustment_set(causes, y, given):
        _unconfounded(setting, [*causes, y], given, pairs)
    return LinearDesign(*_system(setting, {y: causes}, causes, given), "OLS")


def _has_interaction(setting: Setting) -> bool:
    """Whether the outcome's equation has the treatment times the mediator: by default, if it can."""
    problem = setting.problem
    if problem.estimator is not None:
        return bool(getattr(problem.estimator, "interaction", False))
    assert isinstance(problem.estimand, Mediated)
    stated = setting.stated
    doubted = set(stated.pairs) - {pair(m, problem.outcome) for m in problem.estimand.mediators}
    if doubted or stated.errors or stated.loadings or Linear() in problem.assumptions:
        return False
    return isinstance(problem.data, Data)


def _mediators_equations(
    setting: Setting, mediators: Sequence[str], edges: set[Pair]
) -> tuple[dict[str, list[str]], list[Pair]]:
    """Return each mediator's causes, and the pairs of mediators that may be confounded.

    How mediators cause one another does not matter, unless something is stated of their noise.
    """
    t = setting.problem.treatment
    inner = sorted((a, b) for a, b in edges if a in mediators and b in mediators)
    if not inner or not (setting.stated.pairs or setting.stated.loadings):
        return {m: [t] for m in mediators}, list(combinations(mediators, 2))
    core = {t, *mediators, setting.problem.outcome}
    joined = setting.conditioned(core, setting.covariates)[1]
    ordered = [v for v in setting.graph.order if v in mediators]
    equations = {m: [t, *(a for a, b in inner if b == m)] for m in ordered}
    return equations, [ends for ends in sorted(joined) if set(ends) <= set(mediators)]


def product_of_coefficients(setting: Setting) -> LinearDesign:
    """Return the regressions of mediation analysis: one for each mediator, and the outcome's."""
    estimand = setting.problem.estimand
    estimator = setting.problem.estimator
    assert isinstance(estimand, Mediated)
    t = estimand.treatment
    y = estimand.outcome
    mediators = estimand.mediators
    named = ", ".join(mediators)
    onward = [(m, y) for m in mediators]
    pairs = [*((t, m) for m in mediators), (t, y), *onward]
    _only(setting, (), pairs)
    edges = _unconfounded(setting, [t, *mediators, y], setting.covariates, pairs)
    outer = {ends for ends in edges if not set(ends) <= set(mediators)}
    if outer.difference(pairs) or (estimator is None and outer != set(pairs)):
        raise Refused(f"the graph does not have {named} between {t} and {y}")
    equations, confounded = _mediators_equations(setting, mediators, edges)
    method = f"Product of coefficients through {named}"
    products: dict[str, str] = {}
    if _has_interaction(setting):
        if setting.stated.errors:
            raise Refused("error in a variable does not carry over simply to an interaction")
        _only(setting, (), onward)
        for m in mediators:
            product = f"{t}*{m}"
            while product in setting.graph.nodes or product in products:
                product += "'"
            products[product] = m
        method += f", with {', '.join(products)}"
    # A product is regressed on its factors, which leaves it clear of the mediators' disturbances.
    equations |= {product: [t, *mediators] for product in products}
    equations[y] = [t, *mediators, *products]
    confounded += combinations(products, 2)
    system, given = _system(setting, equations, [t], setting.covariates, confounded)
    return LinearDesign(system, given, method, products=products)


def front_door(setting: Setting) -> LinearDesign:
    """Return the regressions of the mediators on the treatment, and of the outcome on all."""
    problem = setting.problem
    graph = setting.graph
    t = problem.treatment
    y = problem.outcome
    given = setting.covariates
    if isinstance(problem.estimator, FrontDoor):
        mediators = list(problem.estimator.mediators)
    else:
        between = (graph.descendants(t) & graph.ancestors(y)) - {t, y}
        mediators = sorted(graph.front_door_set(t, y) or between & graph.children(t))
    if not mediators or {t, y}.intersection(mediators):
        raise Refused(f"it needs a mediator between {t} and {y}")
    pairs = [ends for m in mediators for ends in ((t, m), (m, y))]
    _only(setting, [(t, y)], pairs if len(mediators) == 1 else pairs[1::2])
    given = tuple(v for v in given if v not in mediators)
    edges = _unconfounded(setting, [t, *mediators, y], given, pairs)
    if (t, y) in edges:
        raise Refused(f"{t} also reaches {y} around {listing(mediators)}; state that with an Edge")
    if any(b == t or a == y for a, b in edges):
        raise Refused(f"{listing(mediators)} is not between {t} and {y}")
    if setting.stated.pairs and any(a != t and b != y for a, b in edges):
        raise Refused("its mediators cause one another, so their disturbances are not the graph's")
    equations = {m: [t] for m in mediators} | {y: mediators}
    system, given = _system(setting, equations, [t], given, [(t, y), *combinations(mediators, 2)])
    return LinearDesign(system, given, f"Front door through {', '.join(mediators)}")


def _named_instruments(setting: Setting) -> list[str]:
    problem = setting.problem
    if isinstance(problem.estimator, TwoSLS):
        return list(problem.estimator.instruments)
    if isinstance(problem.estimand, LATE):
        return [problem.estimand.instrument]
    return [each.variables[0] for each in problem.assumed(shape.Instrument)]


def instruments_of(setting: Setting) -> tuple[list[str], tuple[str, ...]]:
    """Return valid instruments and their covariates: those named, or else all that the graph has."""
    t = setting.problem.treatment
    y = setting.problem.outcome
    graph: Graph = setting.graph
    if y not in graph.descendants(t):
        graph = graph.with_edges([(t, y)])
    named = _named_instruments(setting)
    later = setting.whole.descendants([t, y])
    if hidden := setting.problem.graph.latent.intersection(named):
        raise Refused(f"the instrument {listing(sorted(hidden))} is latent")
    door = graph.back_door(t, y)
    conditions = {z: held for z, held in door.instruments() if z not in later}
    candidates = named or [z for z in conditions if z not in (setting.declared or ())]
    options = [tuple(v for v in setting.covariates if v not in candidates)]
    if setting.declared is None:
        options += [tuple(sorted(conditions[z])) for z in candidates if z in conditions]
    for given in options:
        valid = [
            z for z in candidates if z not in later and door.is_instrument(z, frozenset(given))
        ]
        if not valid or (named and valid != named) or later.intersection(given):
            continue
        for z in [] if named else list(valid):
            others = [*given, *(other for other in valid if other != z)]
            if z not in setting.stated.nodes and graph.d_separated(z, t, others):
                valid.remove(z)
        return valid, given
    if not named:
        raise Refused("the graph has no instrument")
    bad = [z for z in named if z in later or not door.is_instrument(z, frozenset(options[0]))]
    raise Refused(
        f"the graph does not make {listing(bad or named)} an instrument for {t} on {y} given "
        f"{list(options[0])}. State its other path to {y} with Edge or Correlated, or adjust for it"
    )


def two_stage(setting: Setting) -> LinearDesign:
    """Return the outcome's equation with the treatment instrumented."""
    problem = setting.problem
    stated = setting.stated
    t = problem.treatment
    y = problem.outcome
    instruments, given = instruments_of(setting)
    _only(setting, [(z, y) for z in instruments], [(z, y) for z in instruments])
    _stays_put(setting, instruments, [*instruments, *given])
    columns = list[str]()
    dummies = dict[str, tuple[str, float]]()
    table = problem.table([*given, *instruments]) if isinstance(problem.data, Data) else None
    for z in instruments:
        if table is None or not table[z].factor or len(table[z].seen) <= 2 or z in stated.nodes:
            columns.append(z)
            continue
        levels = {f"{z} = {table[z].label(code)}": (z, code) for code in table[z].seen[1:]}
        columns += levels
        dummies |= levels
    if len(columns) > MAX_INSTRUMENTS:
        raise Refused(f"there are {len(columns)} instruments, and the limit is {MAX_INSTRUMENTS}")
    system, given = _system(setting, {t: columns, y: [t]}, columns, given, [(t, y)])
    method = f"Two-stage least squares with {', '.join(instruments)} as instrument"
    return LinearDesign(
        system, given, method + "s" * (len(instruments) > 1), tuple(columns), dummies
    )


def declared_design(setting: Setting) -> LinearDesign:
    """Return the system of the declared estimator, or say why the graph rules it out."""
    estimand = setting.problem.estimand
    estimator = setting.problem.estimator
    try:
        if isinstance(estimator, ProductOfCoefficients):
            mediators = estimator.variables
            if not isinstance(estimand, Mediated) or set(estimand.mediators) != set(mediators):
                raise Refused(
                    f"it estimates an NIE, an NDE or a CDE through {', '.join(mediators)}"
                )
            return product_of_coefficients(setting)
        if isinstance(estimand, Mediated):
            raise Refused("it estimates a total effect; use ProductOfCoefficients")
        if isinstance(estimator, OLS):
            return least_squares(setting)
        if not isinstance(estimand, Effect):
            raise Refused("it takes one treatment")
        return two_stage(setting) if isinstance(estimator, TwoSLS) else front_door(setting)
    except Refused as reason:
        raise Refused(f"{estimator!r} cannot be used: {str(reason).rstrip('.')}.") from None


def keeps_disturbances(setting: Setting, design: LinearDesign) -> bool:
    """Whether each disturbance with a stated correlation is, in the design, the graph's own."""
    graph = setting.whole
    held = {*design.covariates, *setting.stated.errors} - setting.roles
    held -= set(design.instruments)
    for v in set().union(*setting.stated.correlations):
        regressors = held.union(design.system.parents[v])
        linked = {other for ends in graph.bidirected if v in ends for other in ends}
        if not graph.parents(v) <= regressors or (linked | {v}) & graph.ancestors(held):
            return False
    return True


def usual_designs(setting: Setting) -> Iterator[LinearDesign]:
    """Yield the familiar estimators that the graph makes valid."""
    estimand = setting.problem.estimand
    builders = [least_squares, *([two_stage, front_door] if isinstance(estimand, Effect) else [])]
    if isinstance(estimand, Mediated):
        builders = [product_of_coefficients]
    elif setting.problem.outcome not in setting.whole.descendants(estimand.treatments):
        builders = []
    for build in builders:
        try:
            design = build(setting)
        except Refused:
            continue
        if setting.declared is not None or keeps_disturbances(setting, design):
            yield design


def graph_designs(setting: Setting) -> Iterator[LinearDesign]:
    """Yield the graph's own system, and it with mediators projected out, which can identify more."""
    graph = setting.graph
    stated = setting.stated
    estimand = setting.problem.estimand
    between = setting.whole.descendants(estimand.treatments) & setting.whole.ancestors(
        estimand.outcome
    )
    # Hiding a parent would fold its disturbance into one whose correlation is stated.
    fixed = set().union(*(graph.parents(v) for ends in stated.correlations for v in ends))
    mediators = sorted(between - setting.roles - stated.nodes - fixed)
    choices = [(), tuple(mediators), *((m,) for m in mediators)]
    # With many mediators, the formula that goes edge by edge is far the longer one.
    for hidden in dict.fromkeys(choices if len(mediators) <= 10 else choices[1::-1]):
        smaller = graph.project(hidden) if hidden else graph
        joined = (pair(*ends) for ends in smaller.bidirected)
        if set(stated.edges).isdisjoint(smaller.edges) and set(stated.pairs).isdisjoint(joined):
            for given in dict.fromkeys([setting.harmless(), ()]):
                yield LinearDesign(System.of(smaller, stated, given), given, WHOLE_GRAPH)
