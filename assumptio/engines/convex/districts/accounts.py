"""Say whether the ends of a program by district are sharp, and if not, what stands in the way."""

from __future__ import annotations

from collections.abc import Iterator

from assumptio.display.tables import number
from assumptio.engines.convex.districts.search import MEETS, DistrictSearch, Progress
from assumptio.engines.convex.variables import Span
from assumptio.errors import listing
from assumptio.results.surface import Account
from assumptio_solvers import branch_and_bound

_ONE_VALUE = 1e-9


def _obstacles(search: DistrictSearch, progress: Progress, multiplies: bool) -> Iterator[str]:
    unsolved = max(end.gap for end in progress.ends) > MEETS
    if progress.stopped:
        yield progress.stopped
    elif unsolved and not branch_and_bound.available():
        yield (
            "These are the bounds of a linear relaxation. The exact program is polynomial; for it, "
            "install the extra scip, as in pip install 'assumptio[scip]'."
        )
    elif unsolved:
        kind = "multiply" if multiplies else "are many"
        yield f"The unknowns {kind}, and the search ran out of steps; raise budget= in Study."
    for district in search.model.unknowns.data_rows.inexact:
        yield (
            f"The separate hidden causes of {listing(district)} may imply more than the independences "
            "that the program holds."
        )


def account_of(
    search: DistrictSearch, progress: Progress, attained: Span | None, multiplies: bool
) -> Account:
    """Return the account of a set whose witnesses have ``attained`` these ends.

    ``multiplies`` says that unknowns multiply in the constraints, so that the set may have gaps.
    """
    if progress.empty:
        return Account(
            "sharp", "No distribution has these cells and meets every assumption; see .refutation."
        )
    lower = progress.ends[0].outer
    upper = -progress.ends[1].outer
    gaps = [
        0.0 if value == end.outer else value - end.outer
        for value, end in zip(progress.attained, progress.ends, strict=True)
    ]
    if attained is not None and max(gaps) <= MEETS:
        within = f", to within {max(gaps) * search.scale:.0e}" if max(gaps) > 1e-8 else ""
        reason = (
            "Each end is proved, and a structural model that has the graph, these cells and the "
            f"assumptions attains it{within}."
        )
        if multiplies and upper > lower:
            reason += " Values between the ends are not checked, and some may be impossible."
        return Account("sharp", reason)
    if upper - lower <= _ONE_VALUE:
        return Account("sharp", "The program leaves one value.")
    reasons = [*search.layout.not_sharp, *_obstacles(search, progress, multiplies)]
    if attained is not None:
        reasons.append(f"Witnesses attain {number(attained[0])} and {number(attained[1])}.")
    return Account("conservative", " ".join(reasons or ["No witness was found at the ends."]))
