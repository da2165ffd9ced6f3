"""One checked column: numbers, or a factor's codes."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from assumptio.errors import InputError, listing
from assumptio.language.declaration import Level
from assumptio_solvers.arrays import Floats, Integers, Mask

# A column of numbers with more distinct values than this is treated as continuous.
MAX_DISCRETE = 20
_EVIDENT_PAIRS = (
    ("no", "yes"), ("n", "y"), ("false", "true"), ("control", "treated"),
    ("control", "treatment"), ("untreated", "treated"), ("unexposed", "exposed"),
    ("nein", "ja"), ("falsch", "wahr"), ("non", "oui"), ("faux", "vrai"),
)  # fmt: skip


_DRESSED_NUMBER = re.compile(r"[-+($€£ ]*\d[\d.,' ]*[ %$€£)]*")


def _as_number(label: object) -> float | None:
    try:
        number = float(label)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    return number if np.isfinite(number) else None


@dataclass(frozen=True, eq=False)
class Column:
    """``values`` holds the numbers or, for a factor, positions in ``labels``. NaN is missing.

    ``scores`` gives the number that each label stands for, where that is evident. ``ordered``
    says that the labels' order means something.
    """

    name: str
    values: Floats
    labels: tuple[Level, ...] | None = None
    scores: tuple[float, ...] | None = None
    ordered: bool = True

    @cached_property
    def missing(self) -> Mask:
        return np.isnan(self.values)

    @cached_property
    def seen(self) -> Floats:
        """The distinct recorded values, in order."""
        return np.unique(self.values[~self.missing])

    @property
    def factor(self) -> bool:
        return self.labels is not None

    @cached_property
    def discrete(self) -> bool:
        """Whether it is a factor, or takes few values, each more than once on average."""
        if self.factor:
            return True
        few = len(np.unique(self.values[: 50 * MAX_DISCRETE])) <= MAX_DISCRETE + 1
        whole = few and bool((self.seen == np.round(self.seen)).all())
        return few and len(self.seen) <= MAX_DISCRETE and (whole or self._repeats)

    @property
    def _repeats(self) -> bool:
        return 2 * len(self.seen) <= len(self.values)

    @property
    def binary(self) -> bool:
        """Whether it holds only 0 and 1, or labels that stand for them."""
        if self.factor and self.scores is None:
            return False
        return self.discrete and set(np.unique(self.numbers()[~self.missing])) <= {0.0, 1.0}

    def numbers(self) -> Floats:
        """Return the column as numbers, which a factor is only if its labels stand for some."""
        if self.labels is None:
            return self.values
        if self.scores is None:
            raise InputError(
                f"{self.name!r} must hold numbers, but holds {listing(self.labels, 5)}. Recode it."
            )
        codes = np.where(self.missing, len(self.scores), self.values).astype(int)
        return np.append(self.scores, np.nan)[codes]

    def label(self, value: float) -> Level:
        """Return what the user would call one of ``values``."""
        if self.labels is not None:
            return self.labels[int(value)]
        return int(value) if float(value).is_integer() else float(value)

    def find(self, level: Level) -> float | None:
        """Return the entry of ``values`` that means ``level``; None if no label does."""
        if self.labels is None:
            return _as_number(level)
        folded = [str(label).casefold() for label in self.labels]
        for known, wanted in (
            (self.labels, level),
            (self.scores or (), _as_number(level)),
            (folded if len(set(folded)) == len(folded) else (), str(level).strip().casefold()),
        ):
            if wanted in known:
                return float(known.index(wanted))  # type: ignore[arg-type]
        return None

    def code(self, level: Level) -> float:
        """Return the entry of ``values`` that means ``level``."""
        if (value := self.find(level)) is None:
            held = "numbers" if self.labels is None else listing(self.labels)
            raise InputError(f"{self.name!r} has no level {level!r}; it holds {held}.")
        return value

    def take(self, rows: Integers | Mask) -> "Column":
        return replace(self, values=self.values[rows])

    def restricted(self, levels: tuple[Level, ...]) -> "Column":
        """Check that only ``levels`` occur, and give a factor their order."""
        codes = [self.find(level) for level in levels]
        if stray := [self.label(value) for value in self.seen if value not in codes]:
            raise InputError(
                f"{self.name!r} holds {listing(stray, 5)}, which its Levels leave out. "
                "Add them to Levels, or correct the data."
            )
        if self.labels is None:
            return self
        position = {code: float(at) for at, code in enumerate(codes) if code is not None}
        values = pd.Series(self.values).map(position).to_numpy(float)
        scores = [
            self.scores[int(code)] if self.scores and code is not None else _as_number(level)
            for level, code in zip(levels, codes, strict=True)
        ]
        return Column(self.name, values, levels, None if None in scores else tuple(scores))  # type: ignore[arg-type]


def _place(series: pd.Series, row: int) -> str:
    """Name a row as its owner would look for it."""
    label = series.index[row]
    return f"line {label}" if series.index.name == "line" else f"row {row + 1} (index {label})"


def _refuse_stray_words(name: str, series: pd.Series, labels: list[Level]) -> None:
    """A column of numbers, some of them not written plainly, must not become a factor."""
    words = [label for label in labels if _as_number(label) is None]
    stray = series.isin(words).to_numpy()
    numbers = len(labels) - len(words)
    dressed = sum(bool(_DRESSED_NUMBER.fullmatch(str(word))) for word in words)
    mostly_numbers = 2 * stray.sum() < series.count() or numbers > max(len(words), 2)
    if (numbers >= 2 and mostly_numbers) or 2 * dressed > len(words) > 2:
        row = int(np.argmax(stray))
        raise InputError(
            f"{name!r} holds numbers, but {_place(series, row)} has {series.iloc[row]!r}. Correct it "
            f"or leave it blank; if {name!r} is meant as a factor, make it categorical."
        )


def _refuse_twins(name: str, labels: list[Level]) -> None:
    """Words that differ only in case are more often one level typed in two ways than two levels."""
    seen: dict[str, Level] = {}
    for label in labels:
        if len(word := str(label).casefold()) > 2 and seen.setdefault(word, label) != label:
            raise InputError(
                f"{name!r} holds both {seen[word]!r} and {label!r}. Spell them alike; if they are "
                "different levels, make the column categorical."
            )


def _numeric(name: str, series: pd.Series) -> Column:
    values = series.to_numpy(dtype=float, na_value=np.nan)
    if (infinite := np.isinf(values)).any():
        row = int(np.argmax(infinite))
        raise InputError(
            f"{name!r} is infinite in {_place(series, row)}; correct or drop that row."
        )
    return Column(name, values)


def read_column(
    name: str, series: pd.Series, *, labels_only: bool = False, factor: bool = False
) -> Column:
    """Check a series and encode it. ``labels_only`` is for identifiers, which are never numbers."""
    if labels_only:
        codes, found = pd.factorize(series.astype(str).where(series.notna()), sort=True)
        return Column(name, np.where(codes < 0, np.nan, codes), tuple(found), ordered=False)
    if factor:
        series = series.astype("category")
    categorical = isinstance(series.dtype, pd.CategoricalDtype)
    kind = "categorical" if categorical else pd.api.types.infer_dtype(series, skipna=True)
    if kind in ("floating", "integer", "mixed-integer-float", "boolean", "decimal", "empty"):
        return _numeric(name, series)
    if kind not in ("string", "mixed", "mixed-integer", "categorical"):
        raise InputError(f"{name!r} holds {kind} values; turn them into numbers or labels.")

    def tidy(label: object) -> Level | None:
        plain = isinstance(label, int | float | np.number | np.bool_)
        return np.asarray(label).item() if plain else str(label).strip() or None

    codes, found = pd.factorize(series)
    tidied = [tidy(label) for label in found]
    labels = sorted({label for label in tidied if label is not None}, key=str)
    numbers = [_as_number(label) for label in labels]
    words = [str(label).casefold() for label in labels]
    pair = next((pair for pair in _EVIDENT_PAIRS if set(words) <= set(pair)), None)
    scores: list[float] | None = None
    ordered = True
    if pair is not None:
        position = {label: pair.index(word) for label, word in zip(labels, words, strict=True)}
        labels, scores = list(pair), [0.0, 1.0]
    elif None not in numbers:
        score = dict(zip(labels, map(float, numbers), strict=True))  # type: ignore[arg-type]
        scores = sorted(set(score.values()))
        if not categorical and len(scores) > MAX_DISCRETE:
            lookup = np.array([*(score.get(label, np.nan) for label in tidied), np.nan])  # type: ignore[arg-type]
            return Column(name, lookup[codes])
        position = {label: scores.index(value) for label, value in score.items()}
        labels = list(
            {value: label for label, value in sorted(score.items(), key=lambda p: p[1])}.values()
        )
    else:
        if not categorical:
            _refuse_twins(name, labels)
            _refuse_stray_words(name, series.map(tidy, na_action="ignore"), labels)
        if ordered := categorical and bool(series.cat.ordered):
            declared = dict.fromkeys(map(tidy, series.cat.categories))
            labels = [label for label in declared if label is not None]
        position = {label: at for at, label in enumerate(labels)}
    lookup = np.array([*(position.get(label, np.nan) for label in tidied), np.nan])  # type: ignore[arg-type]
    return Column(name, lookup[codes], tuple(labels), (scores and tuple(scores)) or None, ordered)
