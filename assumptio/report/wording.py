"""Turn a model's names, numbers and notes into the words of a paper."""

import math
import re
from collections.abc import Container, Iterable, Mapping
from functools import cached_property

from assumptio.display.digits import significant
from assumptio.language.assumptions.base import Assumption
from assumptio.language.description import Description, greek
from assumptio.language.estimands import Query
from assumptio.language.labels import Labels
from assumptio.language.literature import METHODS
from assumptio.model import Model

_EFFECTS = {
    "ATE of": "average effect of",
    "ATT of": "average effect, among the treated, of",
    "LATE of": "average effect, among compliers, of",
    "NIE of": "natural indirect effect of",
    "NDE of": "natural direct effect of",
    "CDE of": "controlled direct effect of",
    "risk ratio of": "risk ratio for the effect of",
    "odds ratio of": "odds ratio for the effect of",
}
_EFFECT = re.compile(rf"(^|\b[Tt]he )({'|'.join(_EFFECTS)})(?= .* on )")
_ABBREVIATIONS = Labels(
    {
        "MSM": "marginal sensitivity model",
        "MTR": "monotone treatment response",
        "MTS": "monotone treatment selection",
    }
)
_CODE = re.compile(
    r"^It would need| \.[a-z]+\b|\w\(\)|[A-Z][a-z]\w+\(|\b[a-z_]{4,}=|\b(Support|Levels)\b"
)
_LONGEST_AXIS = 60
_PERCENT_UNITS = ("share of variance", "share of units")


def joined(items: Iterable[str], word: str = "and") -> str:
    """Write "a, b and c". Items that hold commas are set apart by semicolons."""
    *others, last = items
    if not others:
        return last
    if any(", " in each or " and " in each for each in (*others, last)):
        mark = "; " if any(", " in each for each in (*others, last)) else ", "
        return f"{mark.join(others)}{mark}{word} {last}"
    return f"{', '.join(others)} {word} {last}"


def capitalised(text: str) -> str:
    """Start a sentence. A Greek letter keeps its case, since the other case is another symbol."""
    return text[:1].upper() + text[1:] if text[:1].isascii() else text


def percent(level: float) -> str:
    """Write a confidence level."""
    return f"{100 * level:g}%"


def spelled_out(text: str) -> str:
    """Write out the abbreviated name of an effect."""

    def in_full(match: re.Match[str]) -> str:
        named_later = match[2] == "ATT of" and "among the matched treated" in text
        return match[1] + _EFFECTS["ATE of" if named_later else match[2]]

    return _EFFECT.sub(in_full, text, count=1)


def in_full(estimator: str, known: Container[str] = ()) -> str:
    """Write out the abbreviations in an estimator's name, but for those ``known`` already."""
    for short, (words, _) in METHODS.items():
        if words and short not in known:
            estimator = re.sub(rf"(^|around )({short})\b", rf"\1{words} (\2)", estimator)
    return re.sub(r"(?<=around )[A-Z](?=[a-z])", lambda match: match[0].lower(), estimator)


def without_code(text: str, names: Iterable[str] = ()) -> str:
    """Cut the advice that a result gives on what to call next. The user's ``names`` are no code."""
    odd_names = [name for name in names if _CODE.search(name)]

    def has_code(clause: str) -> bool:
        for name in odd_names:
            clause = clause.replace(name, "")
        return bool(_CODE.search(clause))

    sentences = []
    for sentence in re.split(r"(?<=\.)\s+(?=[A-Z])", text.strip()):
        clauses = sentence.split("; ")
        cut = next((at for at, clause in enumerate(clauses) if has_code(clause)), None)
        if cut is None:
            sentences.append(sentence)
        elif cut > 0:
            sentences.append("; ".join(clauses[:cut]) + ".")
    return " ".join(sentences)


class Wording:
    """The names that a report uses for one model's variables and parameters."""

    def __init__(self, model: Model) -> None:
        self.problem = model.problem
        self.labels = model.problem.labels
        everything = (*model.surface.root.parameters, *model.parameters)
        self._parameters = {parameter.name: parameter for parameter in everything}
        effect = spelled_out(model.surface.basis.label)
        if isinstance(self.problem.estimand, Query):
            effect = f"value of {effect}"
        self.effect = re.sub(r", (averaged over event times .*)", r" (\1)", effect)

    @property
    def axis(self) -> str:
        """The effect's name, cut to its kind and its outcome if it is too long for an axis."""
        kind = re.split(",| of | for ", self.effect)[0]
        if len(self.effect) <= _LONGEST_AXIS or not kind.endswith(("effect", "ratio")):
            return self.effect
        is_timed = self.problem.estimand.event is not None
        return (
            kind
            if is_timed or kind.endswith("ratio")
            else f"{kind} on {self.labels(self.problem.outcome)}"
        )

    @cached_property
    def descriptions(self) -> tuple[Description, ...]:
        return tuple(self.labels.relabelled(each).description for each in self.problem.relaxations)

    @cached_property
    def names(self) -> Labels:
        """What each parameter is called. Two are never called alike."""
        called = {name: greek(name) for name in self._parameters}
        for description in self.descriptions:
            called |= {k: v for k, v in description.parameters.items() if k in called}
        shown = list(called.values())
        return Labels({k: v if shown.count(v) == 1 else f"{v} ({k})" for k, v in called.items()})

    def in_percent(self, name: str) -> bool:
        """Whether a parameter is a share, which is shown as a percentage."""
        return self._parameters[name].unit in _PERCENT_UNITS

    def value(self, name: str, value: float) -> str:
        """Write a parameter's value."""
        parameter = self._parameters[name]
        if not math.isfinite(value):
            return significant(value)
        if self.in_percent(name):
            return f"{significant(100 * value)}%"
        text = significant(value, origin=parameter.start)
        return f"{text} {self.unit}".strip() if parameter.unit == "outcome" else text

    def point(self, values: Mapping[str, float]) -> str:
        """Write the values of some parameters."""
        return joined(f"{self.names(name)} = {self.value(name, v)}" for name, v in values.items())

    @cached_property
    def unit(self) -> str:
        """The unit of a difference in the outcome, if its label gives one."""
        estimand = self.problem.estimand
        is_risk = estimand.event is not None and hasattr(estimand.event, "by")
        unit = "" if is_risk else self.labels.unit(self.problem.outcome)
        return "percentage points" if unit == "%" else unit

    def words(self, assumption: Assumption) -> str:
        """Return what an assumption says, as a clause."""
        return self.labels.relabelled(assumption).words

    def title(self, assumption: Assumption) -> str:
        """Return an assumption's name in the field."""
        return self.labels.relabelled(assumption).title

    @cached_property
    def _variables(self) -> Labels:
        # A name with no label stands for itself, so that it loses its quotation marks too.
        return Labels({name: name for name in self.problem.graph.nodes} | dict(self.labels))

    def variables_in(self, text: str) -> str:
        """Put labels in the place of names in a result's sentence."""
        return self._variables.in_sentence(text)

    def plain(self, text: str) -> str:
        """Return a result's own sentences, with labels and without code."""
        nodes = self.problem.graph.nodes
        for assumption in self.problem.assumptions:
            text = text.replace(repr(assumption), assumption.title)
        symbols = {
            name: shown
            for name, shown in (dict(self.names) | dict(_ABBREVIATIONS)).items()
            if name not in nodes
            and (greek(name) != name or not name.isalpha() or name[0].isupper())
        }
        text = re.sub(r"\bis nil\b", "is zero", text)
        return self.variables_in(Labels(symbols).in_list(without_code(text, nodes)))

    def terms(self, note: str) -> str:
        """Return the note on how the covariates entered, with a formula's terms read out."""
        listed, marker, formula = note.removesuffix(".").partition("the terms ")
        formula = re.sub(r"\bI\((\w+) \*\* 2\)", r"\1 squared", formula)
        formula = re.sub(r"\bC\((\w+)\)", r"\1 as a factor", formula)
        formula = self.labels.in_list(formula.replace(":", " × "))
        listed = self.variables_in(listed).removeprefix("The regressors are: ")
        return listed + marker + formula
