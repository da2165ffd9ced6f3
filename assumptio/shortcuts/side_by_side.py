"""A model's own set beside those of simpler methods, with what each of them gives away."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from assumptio.errors import InputError, Refused
from assumptio.language.assumptions.base import Assumption, NoEdge
from assumptio.language.assumptions.shape import Instrument
from assumptio.language.declaration import check_choice
from assumptio.language.relaxations.violated import ON_MEANS, ON_UNITS, Violated
from assumptio.language.relaxations.weighting import MSM
from assumptio.model import Model
from assumptio.problem.problem import Problem
from assumptio.results.bounds import Bounds
from assumptio.results.envelopes import SideBySide
from assumptio.study import Study

_LAMBDAS = (1, 1.5, 2, 3)
_LONGEST_NAME = 30
_ENDS = ["lower", "upper", "ci_lower", "ci_upper"]


def _is_shape(assumption: Assumption) -> bool:
    return isinstance(assumption, ON_UNITS | ON_MEANS) and not isinstance(assumption, NoEdge)


def _limits_on_confounding(problem: Problem) -> list[MSM]:
    return [each for each in problem.relaxed(MSM) if each.of is None]


def _model(problem: Problem) -> Model:
    return Study.of(replace(problem, relaxations=())).relax(*problem.relaxations)


def _unshaped(problem: Problem) -> Problem:
    assumptions = tuple(each for each in problem.assumptions if not _is_shape(each))
    relaxations = tuple(each for each in problem.relaxations if not isinstance(each, Violated))
    return replace(problem, assumptions=assumptions, relaxations=relaxations)


def _each_alone(problem: Problem) -> Iterator[tuple[str, Problem]]:
    """Yield the problem under each of its assumptions on the effect, without the others."""
    doubted = {each.assumption: each for each in problem.relaxed(Violated)}
    rules = list(dict.fromkeys([*filter(_is_shape, problem.assumptions), *doubted]))
    if not rules or len(problem.estimand.treatments) != 1:
        return
    plain = _unshaped(problem)
    pair = problem.treatment, problem.outcome
    limits = _limits_on_confounding(problem)
    # An instrument that the graph draws is one more assumption, unless another one needs it.
    needing = [each for each in rules if not isinstance(each, Instrument | NoEdge)]
    needed = {*problem.estimand.variables, *(name for each in needing for name in each.variables)}
    drawn = [z for z in problem.graph.instruments(*pair) if z not in needed]
    if not limits and not problem.adjustment.identifies:
        named = {name for each in rules for name in each.variables}
        rules += [Instrument(z) for z in drawn if z not in named]
    graph = problem.graph.with_edges(
        [(z, problem.outcome) for z in drawn], [pair] if limits else []
    )
    for limit in limits:
        yield repr(limit), plain
    others = tuple(each for each in plain.relaxations if each not in limits)
    bare = replace(plain, graph=graph, relaxations=others, adjust=None, estimator=None)
    for rule in rules:
        if rule in doubted:
            yield repr(doubted[rule]), replace(bare, relaxations=(*others, doubted[rule]))
        else:
            yield repr(rule), replace(bare, assumptions=(*bare.assumptions, rule))


def _by_hajek(problem: Problem) -> Problem | None:
    limits = _limits_on_confounding(problem)
    if not limits or limits[0].method == "hajek" or limits[0].exempt:
        return None
    plain = _unshaped(problem)
    cruder = MSM("hajek", name=limits[0].name)
    return replace(
        plain, relaxations=tuple(cruder if r in limits else r for r in plain.relaxations)
    )


def _rows(model: Model, points: list[dict[str, float]], level: float | None) -> pd.DataFrame:
    names = [parameter.name for parameter in model.parameters]
    rows = []
    for point in points:
        bounds = model.at(**{name: value for name, value in point.items() if name in names})
        limits = () if level is None else ((interval := bounds.ci(level)).lower, interval.upper)
        ends = dict(zip(_ENDS, (bounds.lower, bounds.upper, *limits), strict=False))
        rows.append({"sharpness": bounds.sharpness, **ends})
    return pd.DataFrame(rows)


def _intersection(
    models: list[Model], points: list[dict[str, float]], level: float | None
) -> pd.DataFrame:
    """Lay the sets over each other, sharing the chance of error among them (Bonferroni)."""
    shared = None if level is None else 1 - (1 - level) / len(models)
    parts = [_rows(model, points, shared) for model in models]
    met = parts[0].assign(sharpness="conservative")
    for lower, upper in (_ENDS[:2], _ENDS[2:])[: 1 if level is None else 2]:
        met[lower] = np.max([part[lower] for part in parts], axis=0)
        met[upper] = np.min([part[upper] for part in parts], axis=0)
        met.loc[met[lower] > met[upper] + 1e-12 * met[upper].abs(), [lower, upper]] = np.nan
    return met


def _holding(outer: pd.DataFrame, joint: pd.DataFrame) -> pd.DataFrame:
    """Widen the intersection to hold the joint set, as it does but for noise between estimators."""
    return outer.assign(
        lower=outer["lower"].mask(joint["lower"] < outer["lower"], joint["lower"]),
        upper=outer["upper"].mask(joint["upper"] > outer["upper"], joint["upper"]),
    )


def _separate_problems(problem: Problem) -> dict[str, Problem]:
    """Return each assumption's own problem, under a short name; none if there is only one."""
    alone = dict(_each_alone(problem))
    kinds = [name.split("(")[0] for name in alone]
    return {
        f"{kind}(...)" if len(name) > _LONGEST_NAME and kinds.count(kind) == 1 else name: each
        for (name, each), kind in zip(alone.items(), kinds, strict=True)
        if len(alone) > 1
    }


def _answered(problems: dict[str, Problem | None]) -> tuple[dict[str, Model], list[str]]:
    """Return the models of those problems that have one, and a note for each that is refused."""
    models: dict[str, Model] = {}
    notes = []
    for name, problem in problems.items():
        try:
            models |= {} if problem is None else {name: _model(problem)}
        except Refused as refusal:
            notes.append(f"{name} has no answer by itself: {refusal}")
    return models, notes


def _remarks(own: Bounds, hajek: Bounds | None) -> Iterator[str]:
    if hajek is not None and not math.isclose(own.lower, hajek.lower, rel_tol=1e-6):
        yield "The model and the Hajek bounds start from different estimates, so either may overhang."
    yield from own.notes
    yield from () if hajek is None else hajek.notes


def _table(
    grid: pd.DataFrame, frames: dict[str, pd.DataFrame], level: float | None
) -> pd.DataFrame:
    """Return each method's rows at each point, with how far they reach beyond the first method's."""
    first = next(iter(frames.values()))
    tables = [
        pd.concat([grid.assign(method=name), frame], axis=1).assign(
            level=np.nan if level is None else level,
            lost_below=(first["lower"] - frame["lower"]).mask(
                first["lower"] == frame["lower"], 0.0
            ),
            lost_above=(frame["upper"] - first["upper"]).mask(
                first["upper"] == frame["upper"], 0.0
            ),
        )
        for name, frame in frames.items()
    ]
    return pd.concat(tables).sort_index(kind="stable").reset_index(drop=True)


def _first_model(given: Study | Model, sharp: str) -> tuple[str, Model]:
    if not isinstance(given, Study | Model):
        raise InputError(f"Expected a Study or a Model; got {type(given).__name__}")
    check_choice("sharp", sharp, ("dvds", "balancing"))
    if isinstance(given, Study):
        if any(map(_is_shape, given.problem.assumptions)):
            return "joint", given.relax(MSM())
        return sharp, given.relax(MSM(sharp))
    if given.surface.names != given.surface.root.names:
        raise InputError("Pass the model before any fix(), and give the fixed values here.")
    return "joint", given


def _grid(model: Model, limits: Any, values: dict[str, Any]) -> pd.DataFrame:
    """Return all combinations of the values, with the MSM's ``limits`` under its own name."""
    names = [each.name for each in _limits_on_confounding(model.problem)]
    if names or limits is not None:
        name = names[0] if names else "Lambda"
        values = {name: _LAMBDAS if limits is None else limits, **values}
    return model.grid(None, **values)[list(values)] if values else pd.DataFrame(index=[0])


def _side_by_side(first: str, model: Model, grid: pd.DataFrame, level: float | None) -> SideBySide:
    points = [dict(row) for _, row in grid.iterrows()]

    alone = _separate_problems(model.problem)
    models, notes = _answered({**alone, "hajek": _by_hajek(model.problem)})
    models = {first: model, **models}
    frames = {name: _rows(each, points, level) for name, each in models.items()}
    if len(separate := [models[name] for name in alone if name in models]) > 1:
        frames["intersection"] = _holding(_intersection(separate, points, level), frames[first])
    baselines = {name: each.baseline for name, each in models.items()}
    basis = model.surface.basis
    table = _table(grid, frames, level)
    losses = table.loc[table["method"].isin(list(alone)), ["lost_below", "lost_above"]]
    if (losses < -1e-9).any(axis=None):
        notes.append("Each method is estimated by itself, so noise can make a loss negative.")
    return SideBySide(
        basis.label,
        basis.null,
        {name: each.estimator for name, each in baselines.items()},
        tuple(dict.fromkeys([*notes, *_remarks(baselines[first], baselines.get("hajek"))])),
        table,
    )


def sharp_and_conservative(
    study: Study | Model,
    Lambda: Any = None,
    *,
    level: float | None = 0.95,
    sharp: str = "dvds",
    **values: Any,
) -> SideBySide:
    """Return a model's set beside those of simpler methods, with what each of them loses.

    Parameters
    ----------
    study : Model or Study
        A study is relaxed by the marginal sensitivity model. To compare its assumptions without
        that, pass ``study.relax()``.
    Lambda : float or sequence, default 1, 1.5, 2 and 3
        The limit on confounding, if the model has one, under whatever name.
    level : float or None
        That of the confidence limits; None leaves them out.
    sharp : {"dvds", "balancing"}
        The sharp method for a study with no shape restriction. ``"balancing"`` shares the Hajek
        baseline, and lies within the Hajek bounds.
    **values : float or sequence
        Values of the other parameters, which are otherwise neutral. All combinations are taken.

    Returns
    -------
    SideBySide
        Its frame has a row for each point and ``method``: the model itself, each assumption alone,
        the ``"intersection"`` of those, and the ``"hajek"`` bounds of an MSM. ``lost_below`` and
        ``lost_above`` say how much farther each set reaches than the model's own.

    References
    ----------
    Dorn, J. and Guo, K. (2023). Sharp sensitivity analysis for inverse propensity weighting via
    quantile balancing. Journal of the American Statistical Association 118, 2645-2657.

    Examples
    --------
    >>> table = pd.DataFrame({"x": [0] * 4 + [1] * 4, "t": [0, 0, 1, 1] * 2, "y": [0, 1] * 4})
    >>> data = asm.Data(table.assign(n=[120, 180, 120, 80, 240, 60, 60, 140]), counts="n")
    >>> study = asm.Study("x -> {t y}; t -> y", asm.ATE("t", "y"), data=data, assume=asm.MTR())
    >>> frame = asm.sharp_and_conservative(study.relax(asm.MSM()), 2, level=None).to_frame()
    >>> frame.set_index("method")["lower"].round(3)[["joint", "intersection"]].tolist()
    [0.12, 0.0]
    """
    first, model = _first_model(study, sharp)
    compared = _side_by_side(first, model, _grid(model, Lambda, values), level)
    return compared.labelled(model.problem.labels)
