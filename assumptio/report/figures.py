"""A report's figures, drawn with its own names for parameters. matplotlib loads on first use."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from assumptio.planner.paths import Ray
from assumptio.report.directions import Direction
from assumptio.report.findings import Findings
from assumptio.report.prose import judged, measure, position
from assumptio.report.wording import percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

    from assumptio.display.strips import Strip

_MOST_MARKS = 4  # covariates on a strip


def _as_percent(analysis: Findings, name: str, axis: Axis) -> None:
    from matplotlib.ticker import FuncFormatter

    if name in analysis.wording.names and analysis.wording.in_percent(name):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:.6g}%"))


def _strip(analysis: Findings, direction: Direction) -> Strip:
    from assumptio.display.strips import Mark, Strip

    def mark(value: float) -> Mark | None:
        return None if math.isnan(value) else Mark(value, position(analysis, direction, value))

    tips = {tip.level is None: tip for tip in direction.tips}
    origin = 0.0 if direction.scale is None else direction.scale.start
    ends = {
        is_estimate: Mark(origin, "") if tip.status == "already" else mark(direction.position(tip))
        for is_estimate, tip in tips.items()
    }
    strip = Strip(
        f"{analysis.number}. {analysis.title}",
        measure(analysis, direction),
        Mark(origin, f"{origin:g}"),
        ends.get(True),
        ends.get(False),
        has_interval=False in tips,
    )
    if (comparison := analysis.comparison) is None or not comparison.possible:
        return strip
    worth, *weaker = (direction.worth(each) for each in comparison.benchmarks[:_MOST_MARKS])
    if math.isnan(worth):
        return strip
    covariate = analysis.wording.labels.in_list(comparison.strongest.covariate)
    if direction.covariate != comparison.strongest.covariate:
        covariate += f": {position(analysis, direction, worth)}"
    factors = comparison.strongest.unit_factors if direction.scale else None
    return replace(
        strip,
        strongest=Mark(worth, covariate),
        typical=None if factors is None else factors[0],
        weaker=[value for value in weaker if not math.isnan(value)],
    )


def draw_overview(directions: Sequence[tuple[Findings, Direction]], ax: Axes) -> Axes:
    """Draw a strip for each direction."""
    from assumptio.display.strips import draw_strips

    return draw_strips([_strip(*each) for each in directions], ax)


def draw_curve(analysis: Findings, ax: Axes) -> Axes:
    """Draw the effect along the model's first direction."""
    assert analysis.curve is not None
    curve = replace(analysis.curve, effect=analysis.wording.axis)
    if not analysis.summarised:
        return curve.labelled(analysis.wording.names).plot(ax)
    direction = analysis.summarised[0]
    x = "distance" if direction.scale is None else direction.scale.name
    marks = {}
    for tip in (each for each in direction.tips if each.status == "found"):
        subject = "interval" if tip.level else judged(analysis, None).removeprefix("the ")
        where = direction.position(tip)
        marks[f"{subject} overturned at {position(analysis, direction, where)}"] = where
    axis = measure(analysis, direction)
    if direction.headline and len(direction.moving) == 2:
        axis = " = ".join(map(analysis.wording.names, direction.moving))
    replace(curve, x=x, axis=axis, marks=marks).plot(ax)
    _as_percent(analysis, x, ax.xaxis)
    return ax


def draw_frontier(analysis: Findings, ax: Axes) -> Axes:
    """Draw the estimate's frontier, with the confidence interval's beside it."""
    from assumptio.display import style
    from assumptio.display.planes import draw_lines

    frontier = analysis.frontier
    assert frontier is not None
    names = analysis.wording.names
    stated = [each for each in analysis.main if each.path is analysis.section.path]
    paths = [each.path for each in stated if set(each.moving) <= {frontier.x, frontier.y}]
    frontier.labelled(names).plot(ax, paths=paths)
    for line in ax.lines:
        label = str(line.get_label())
        if label == "frontier":
            line.set_label(f"frontier of {judged(analysis, None)}")
        elif label.startswith("nearest"):
            line.set_label("both parameters equal")
        elif isinstance(analysis.section.path, Ray) and line.get_color() == style.GREEN:
            line.set_label("the stated path")
    if analysis.interval_frontier is not None:
        label = f"frontier of the {percent(analysis.section.level)} interval"
        draw_lines(ax, analysis.interval_frontier.branches(), label=label, **style.DASHED)
    _as_percent(analysis, frontier.x, ax.xaxis)
    _as_percent(analysis, frontier.y, ax.yaxis)
    return style.finish(ax, names(frontier.x), names(frontier.y))


def draw_graph(analysis: Findings, ax: Axes) -> Axes:
    """Draw the causal graph, with the covariates that have the same edges in one box."""
    from assumptio.display.networks import draw_network, with_twins_merged

    problem = analysis.model.problem
    drawn = problem.graph.to_networkx()
    for node, attributes in drawn.nodes(data=True):
        attributes["label"] = problem.labels.get(node, attributes.get("label", node))
        attributes["exposure"] = node in (*problem.estimand.treatments, problem.outcome)
    return draw_network(with_twins_merged(drawn), ax, width=22)
