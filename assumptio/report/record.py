"""A report as plain data, for other programs. It holds results and no rows of the data."""

import math
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib import metadata
from typing import Any

import numpy as np
import pandas as pd

import assumptio
from assumptio.planner.benchmarks import headline_value
from assumptio.report.directions import Direction
from assumptio.report.findings import Findings
from assumptio.report.prose import summarise
from assumptio.results.bounds import Bounds, Interval
from assumptio.results.protocols import MatchedDesign
from assumptio.results.tipping import TippingPoint

_LIBRARIES = ("numpy", "scipy", "pandas", "sympy", "networkx", "cvxpy", "highspy")


def plain(value: Any) -> Any:
    """Return strict JSON values: NaN as null, and infinities as "inf" and "-inf"."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(each) for each in value]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value if isinstance(value, str | int | float | None) else str(value)


def provenance(parts: Sequence[object]) -> dict[str, Any]:
    """Return the versions, and each distinct data set's hash, random state and sections."""
    versions = {"assumptio": assumptio.__version__, "Python": platform.python_version()}
    sources: dict[tuple[Any, ...], list[int]] = {}
    for position, part in enumerate(parts, 1):
        if isinstance(part, Findings) and (mark := part.model.problem.fingerprint(as_read=True)):
            sources.setdefault((*mark, part.model.problem.random_state), []).append(position)
    return {
        "versions": versions | {name: metadata.version(name) for name in _LIBRARIES},
        "data": [
            {"rows": rows, "sha256": digest, "random_state": state, "sections": sections}
            for (rows, digest, state), sections in sources.items()
        ],
    }


def _set(bounds: Bounds, limits: Interval | None) -> dict[str, Any]:
    fields = ("at", "lower", "upper", "pieces", "sharpness", "reason", "estimator")
    interval = limits and {
        "level": limits.level,
        "lower": limits.lower,
        "upper": limits.upper,
        "pieces": limits.pieces,
    }
    return {name: getattr(bounds, name) for name in fields} | {"confidence": interval}


def _tip(tip: TippingPoint) -> dict[str, Any]:
    fields = (
        "claim",
        "level",
        "path",
        "status",
        "at",
        "distance",
        "feasible_from",
        "crossings",
        "guarantee",
    )
    return {name: getattr(tip, name) for name in fields}


def _direction(direction: Direction) -> dict[str, Any]:
    return {"parameters": direction.moving, "tipping_points": [_tip(t) for t in direction.tips]}


def _robustness(analysis: Findings) -> list[dict[str, Any]]:
    if analysis.customary is None or (convention := analysis.convention) is None:
        return []
    return [
        {
            "name": convention.name,
            "definition": convention.definition,
            "level": tip.level,
            "value": headline_value(analysis.model.surface, convention, tip),
        }
        for tip in analysis.customary.tips
    ]


def model_record(analysis: Findings) -> dict[str, Any]:
    """Return all that was found of one model."""
    model = analysis.model
    problem = model.problem
    formula = analysis.formula
    balance = model.surface.root.part(MatchedDesign).balance()
    return {
        "title": analysis.title,
        "paragraph": summarise(analysis),
        "estimand": repr(problem.estimand),
        "labels": problem.labels,
        "sample": {"analysed": analysis.sample.analysed, **asdict(analysis.sample)},
        "graph": {
            "nodes": problem.graph.nodes,
            "edges": problem.graph.edges,
            "bidirected": problem.graph.bidirected,
            "latent": sorted(problem.graph.latent),
        },
        "relaxations": [repr(each) for each in problem.relaxations],
        "assumptions": model.assumptions().to_frame(central=True),
        "baseline": analysis.start and _set(*analysis.start),
        "posited": analysis.stated and _set(*analysis.stated),
        "balance": balance and balance.to_frame(),
        "formula": formula
        and {"latex": formula.latex(), "equations": formula.to_frame(), "notes": formula.notes},
        "tipping_points": [_tip(tip) for way in analysis.summarised[:1] for tip in way.tips],
        "each_parameter": [_direction(way) for way in analysis.alone],
        "robustness": _robustness(analysis),
        "curve": analysis.curve and analysis.curve.to_frame(),
        "frontier": analysis.frontier and analysis.frontier.to_frame(),
        "benchmarks": analysis.comparison and analysis.comparison.table,
    }
