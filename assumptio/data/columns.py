"""One checked column: numbers, or a factor's codes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from assumptio.data.mistypes import place, refuse_measurement, refuse_stray_words, refuse_twins
from assumptio.data.spelling import composed, is_code, plain_number
from assumptio.errors import InputError, listing
from assumptio.language.declaration import Level
from assumptio_solvers.arrays import Floats, Integers, Mask

# A column of numbers with more distinct values than this is treated as continuous.
MAX_DISCRETE = 20
_NUMERIC_KINDS = ("floating", "integer", "mixed-integer-float", "boolean", "decimal", "empty")
_EVIDENT_PAIRS = (
    ("no", "yes"), ("n", "y"), ("false", "true"), ("control", "treated"),
    ("control", "treatment"), ("untreated", "treated"), ("unexposed", "exposed"),
    ("nein", "ja"), ("falsch", "wahr"), ("non", "oui"), ("faux", "vrai"),
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Column:
    """``values`` holds the numbers or, for a factor, positions in ``labels``. NaN is missing.

    ``scores`` gives the number that each label stands for, where that is evident. ``ordered``
    says that the labels' order means something; it need not be that of the scores.
    ``value_labels`` holds the words that a Stata, SPSS or R file gives to the numbers.
    """

    name: str
    values: Floats
    labels: tuple[Level, ...] | None = None
    scores: tuple[float, ...] | None = None
    ordered: bool = True
    value_labels: Mapping[float, str] = field(default_factory=dict)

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

    @property
    def reordered(self) -> bool:
        """Whether its labels stand for numbers, but were declared in another order than theirs."""
        return self.scores is not None and list(self.scores) != sorted(self.scores)

    def shown(self, most: int = 6) -> str:
        """List the levels seen, each with any value label, for a message."""
        levels = [self.label(value) for value in self.seen[:most]]
        words = [self.value_labels.get(level) for level in levels]  # type: ignore[arg-type]
        pairs = zip(levels, words, strict=True)
        rest = f" and {len(self.seen) - most} more" if len(self.seen) > most else ""
        return ", ".join(f"{v!r} ({word!r})" if word else repr(v) for v, word in pairs) + rest

    def _unlabelled(self, level: Level) -> Level:
        """Return the number whose value label is ``level``, or else the level itself."""
        if not isinstance(level, str):
            return level
        wanted = composed(level)
        words = {code: composed(word) for code, word in self.value_labels.items()}
        codes = [code for code, word in words.items() if word == wanted]
        codes = codes or [c for c, word in words.items() if word.casefold() == wanted.casefold()]
        if len(codes) > 1:
            raise InputError(
                f"In {self.name!r} the codes {listing(codes)} all have the label {level!r}; give "
                "the code that you mean."
            )
        return codes[0] if codes else wanted

    def find(self, level: Level) -> float | None:
        """Return the entry of ``values`` that means ``level``; None if no label does."""
        if self.labels is not None and level in self.labels:
            return float(self.labels.index(level))
        level = self._unlabelled(level)
        if self.labels is None:
            return plain_number(level)
        texts = [str(label) for label in self.labels]
        folded = [text.casefold() for text in texts]
        for known, wanted in (
            (texts, str(level)),
            (self.scores or (), plain_number(level)),
            (folded if len(set(folded)) == len(folded) else (), str(level).casefold()),
        ):
            if wanted in known:
                return float(known.index(wanted))  # type: ignore[arg-type]
        return None

    def code(self, level: Level) -> float:
        """Return the entry of ``values`` that means ``level``."""
        if (value := self.find(level)) is None:
            held = self.shown(12) if self.factor or self.value_labels else "numbers"
            raise InputError(f"{self.name!r} has no level {level!r}; it holds {held}.")
        return value

    def take(self, rows: Integers | Mask) -> "Column":
        return replace(self, values=self.values[rows])

    def restricted(self, levels: tuple[Level, ...]) -> "Column":
        """Check that only ``levels`` occur, and give the column their order.

        Numbers become a factor unless the levels are those numbers, rising.
        """
        codes = [self.find(level) for level in levels]
        if stray := [self.label(value) for value in self.seen if value not in codes]:
            raise InputError(
                f"{self.name!r} holds {listing(stray, 5)}, which its Levels leave out. "
                "Add them to Levels, or correct the data."
            )
        if not self.factor and codes == list(levels) == sorted(levels):
            return self
        position = {code: float(at) for at, code in enumerate(codes) if code is not None}
        values = pd.Series(self.values).map(position).to_numpy(float)
        scores = [
            self.scores[int(code)]
            if self.scores and code is not None
            else plain_number(self._unlabelled(level))
            for level, code in zip(levels, codes, strict=True)
        ]
        known = tuple(score for score in scores if score is not None)
        distinct = known if len(set(known)) == len(levels) else None
        return Column(self.name, values, levels, distinct, value_labels=self.value_labels)


def _numeric(name: str, series: pd.Series) -> Column:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf":  # no gap to convert
        values = np.asarray(series.to_numpy(), dtype=float)
    else:
        values = series.to_numpy(dtype=float, na_value=np.nan)
    if (infinite := np.isinf(values)).any():
        row = int(np.argmax(infinite))
        raise InputError(f"{name!r} is infinite in {place(series, row)}; correct or drop that row.")
    return Column(name, values)


def _as_level(value: object) -> Level | None:
    """Return a value as a label, or None if it is blank. Text and long integers stay exact."""
    if isinstance(value, float | np.floating):
        return int(value) if float(value).is_integer() else float(value)
    if isinstance(value, int | np.integer | np.bool_):
        return value.item() if isinstance(value, np.generic) else value
    return composed(str(value)) or None


def _scores(labels: list[Level]) -> list[float] | None:
    """Return the number that each label stands for, if each stands for one of its own."""
    words = [str(label).casefold() for label in labels]
    for pair in _EVIDENT_PAIRS:
        if set(words) <= set(pair):
            return [float(pair.index(word)) for word in words]
    numbers = [number for label in labels if (number := plain_number(label)) is not None]
    return numbers if len(set(numbers)) == len(labels) else None


def _encoded(codes: Integers, levels: list[Level | None], labels: list[Level]) -> Floats:
    """Return each row's position in ``labels``, from its position in ``levels``."""
    position: dict[Level | None, int] = {label: at for at, label in enumerate(labels)}
    return np.array([*(position.get(level, np.nan) for level in levels), np.nan])[codes]


def _identifiers(name: str, series: pd.Series) -> Column:
    codes, found = pd.factorize(series)
    texts: list[Level | None] = [None if v is None else str(v) for v in map(_as_level, found)]
    labels = sorted({text for text in texts if text is not None})
    return Column(name, _encoded(codes, texts, labels), tuple(labels), ordered=False)


def _factor(name: str, series: pd.Series, declared: bool) -> Column:
    """Encode labels. Unless they were ``declared`` a factor, refuse what looks like a mistake."""
    categorical = isinstance(series.dtype, pd.CategoricalDtype)
    codes, found = pd.factorize(series)
    levels = [_as_level(value) for value in found]
    if any(isinstance(level, str) for level in levels):  # 1 and "1" are one level
        levels = [None if level is None else str(level) for level in levels]
    labels = sorted({level for level in levels if level is not None}, key=str)
    words = [str(label).casefold() for label in labels]
    pair = next((pair for pair in _EVIDENT_PAIRS if set(words) <= set(pair)), None)
    if not declared and pair is None:
        counts = np.bincount(codes + 1, minlength=len(levels) + 1)[1:]
        if not categorical:
            refuse_twins(name, labels)
            refuse_stray_words(name, series, codes, levels, counts)
        refuse_measurement(name, labels, int(counts.sum()))

    if categorical and series.cat.ordered:
        listed = [_as_level(value) for value in series.cat.categories]
        if any(isinstance(level, str) for level in listed):
            listed = [None if level is None else str(level) for level in listed]
            levels = [None if level is None else str(level) for level in levels]
        labels = [level for level in dict.fromkeys(listed) if level is not None]
        scores = _scores(labels)
    elif pair is not None:
        levels = [None if level is None else str(level).casefold() for level in levels]
        labels = list(pair)
        scores = [0.0, 1.0]
    elif (scores := _scores(labels)) is not None:
        labels = [labels[at] for at in np.argsort(scores)]
        scores = sorted(scores)
    ordered = scores is not None or (categorical and bool(series.cat.ordered))
    values = _encoded(codes, levels, labels)
    return Column(name, values, tuple(labels), tuple(scores) if scores else None, ordered)


def _numbers_but_for_type(series: pd.Series) -> bool:
    """Whether a column of mixed types is numbers, a few of which were stored as text."""
    texts = [value.strip() for value in series.dropna() if isinstance(value, str)]
    spelled = all(plain_number(text) is not None and not is_code(text) for text in texts)
    return spelled and 0 < 2 * len(texts) < series.count()


def read_column(
    name: str, series: pd.Series, *, labels_only: bool = False, factor: bool = False
) -> Column:
    """Check a series and encode it by its type: numbers as numbers, and all else as labels.

    ``factor`` says that the user declared it labels, whatever its type. ``labels_only`` is for
    identifiers, whose labels never stand for numbers.
    """
    if labels_only:
        return _identifiers(name, series)
    if hasattr(getattr(series.dtype, "pyarrow_dtype", None), "ordered"):  # Arrow's categorical
        import pyarrow

        series = pyarrow.array(series).to_pandas().set_axis(series.index)
    if factor or isinstance(series.dtype, pd.CategoricalDtype):
        return _factor(name, series, declared=factor)
    kind = pd.api.types.infer_dtype(series, skipna=True)
    if kind in _NUMERIC_KINDS or (kind.startswith("mixed") and _numbers_but_for_type(series)):
        return _numeric(name, series)
    if kind not in ("string", "mixed", "mixed-integer"):
        raise InputError(
            f"{name!r} holds {kind} values, which are neither numbers nor labels. Turn them into "
            f"numbers, such as days since a start; for a level each, give Data(..., factors={name!r})."
        )
    return _factor(name, series, declared=False)
