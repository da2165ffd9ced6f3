"""Read and check the times and statuses of a time to an event."""

import numpy as np

from assumptio.data.table import Table
from assumptio.errors import InputError
from assumptio.language.events import EventOutcome
from assumptio_solvers.arrays import Floats, Integers, Mask
from assumptio_solvers.censoring import CENSORED, COMPETING, EVENT


def check_follow_up(table: Table, event: EventOutcome) -> None:
    """Refuse times and statuses that cannot be right. Missing values are left to assumptions."""
    time = table[event.time].numbers()
    status = table[event.status].numbers()
    if (negative := time < 0).any():
        raise InputError(
            f"{event.time!r} is negative in {negative.sum():,} of {len(time):,} rows, down to "
            f"{np.nanmin(time):g}. Follow-up starts at time 0; correct or drop those rows."
        )
    codes = np.unique(status[~np.isnan(status)])
    shown = table[event.status].shown()
    if (codes < 0).any() or (codes != np.round(codes)).any() or not table[event.status].discrete:
        raise InputError(
            f"{event.status!r} must be 0 for a censored row and 1, 2, ... for an event's cause, but "
            f"takes {shown}. The time comes first, and then the status."
        )
    cause = getattr(event, "cause", None)
    if cause is None and codes.tolist() == [1, 2]:
        raise InputError(
            f"{event.status!r} takes the values 1 and 2, and a censored row must have 0. If 1 means "
            "censored, subtract 1. If both are events, set them both to 1."
        )
    if cause is not None and cause not in codes:
        raise InputError(f"No row has {event.status} = {cause:g}; it takes {shown}.")
    known = ~np.isnan(time + status)
    if known.any():
        last = last_censored(time[known], status[known] == 0, np.zeros(known.sum(), np.int64))[0]
        if last < event.horizon:
            raise past_follow_up(event, last)


def exits(table: Table, event: EventOutcome) -> Integers:
    """Return how each row's follow-up ended."""
    status = table[event.status].numbers()
    cause = getattr(event, "cause", None)
    counted = status > 0 if cause is None else status == cause
    return np.where(counted, EVENT, np.where(status > 0, COMPETING, CENSORED))


def last_censored(time: Floats, censored: Mask, groups: Integers) -> Floats:
    """Return each group's last time if a row was censored then; else nothing is left unknown."""
    last = np.full(int(groups.max()) + 1, -np.inf)
    np.maximum.at(last, groups, time)
    open_ended = np.bincount(groups, censored & (time == last[groups])) > 0
    return np.where(open_ended, last, np.inf)


def past_follow_up(event: EventOutcome, last: float, where: str = "") -> InputError:
    """Return the error for a horizon that some rows were not followed to."""
    return InputError(
        f"The horizon {event.horizon:g} is past the end of follow-up{where}: the last value of "
        f"{event.time!r} is {last:g}, and is censored. The data show nothing of what came later, so "
        f"choose a horizon of at most {last:g}."
    )
