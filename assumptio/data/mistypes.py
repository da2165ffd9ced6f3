"""Refuse labels that are plainly something else: a measurement, or one level typed in two ways."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from assumptio.data.spelling import is_code, plain_number, plainly_measured, readings
from assumptio.errors import InputError, listing
from assumptio.language.declaration import Level
from assumptio_solvers.arrays import Integers


def place(series: pd.Series, row: int) -> str:
    """Name a row as its owner would look for it."""
    label = series.index[row]
    return f"line {label}" if series.index.name == "line" else f"row {row + 1} (index {label})"


def _number(label: Level) -> float | None:
    """Return the number that a label spells, plainly or with a comma or a currency sign."""
    if (plain := plain_number(label)) is not None:
        return plain
    return min(readings(str(label)).values(), key=abs, default=None)


def _as_factor(name: str) -> str:
    return f"if {name!r} is meant as a factor, say so with Data(..., factors={name!r})"


def refuse_stray_words(
    name: str, series: pd.Series, codes: Integers, levels: Sequence[Level | None], counts: Integers
) -> None:
    """Refuse numbers among which stand a few words. Row i has ``levels[codes[i]]``."""
    recorded = {at: level for at, level in enumerate(levels) if level is not None}
    words = [at for at, level in recorded.items() if _number(level) is None]
    numbers = len(recorded) - len(words)
    if not words or numbers < 2 or any(is_code(str(level)) for level in recorded.values()):
        return
    share = counts[words].sum() / counts[list(recorded)].sum()
    few_words = len(words) <= 3 and (share < 0.5 or numbers > max(len(words), 2))
    if few_words or share <= 0.1:
        row = int(np.argmax(np.isin(codes, words)))
        raise InputError(
            f"{name!r} holds numbers, but {place(series, row)} has {series.iloc[row]!r}. Correct it "
            f"or leave it blank, and make the column numeric; {_as_factor(name)}."
        )


def refuse_measurement(name: str, labels: Sequence[Level], rows: int) -> None:
    """Refuse labels that are fractions, most of them different, or many amounts such as $1,200."""
    numbers = [number for label in labels if (number := _number(label)) is not None]
    if 2 * len(numbers) <= len(labels):
        return
    dressed = sum(plain_number(label) is None for label in labels) - (len(labels) - len(numbers))
    if plainly_measured(numbers, rows) or 2 * dressed > len(labels) > min(20, max(4, rows / 2)):
        raise InputError(
            f"{name!r} is text or categorical, but holds measurements, such as "
            f"{listing(labels[:3])}. Make the column numeric; {_as_factor(name)}."
        )


def refuse_twins(name: str, labels: Sequence[Level]) -> None:
    """Words that differ only in case are more often one level typed in two ways than two levels."""
    seen: dict[str, Level] = {}
    for label in labels:
        if len(word := str(label).casefold()) > 2 and seen.setdefault(word, label) != label:
            raise InputError(
                f"{name!r} holds both {seen[word]!r} and {label!r}. Spell them alike; if they are "
                f"different levels, say so with Data(..., factors={name!r})."
            )
