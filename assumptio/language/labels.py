"""The user's labels for variables, and how they take the place of names in what is printed.

A declaration is relabelled exactly, field by field. A finished sentence is relabelled with more
care, because a column may be called ``law`` or ``low``: a name that could be an ordinary word is
replaced only where it stands alone, as a name does. Where that is in doubt, the name stays.
"""

import copy
import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, TypeVar

from assumptio.errors import InputError
from assumptio.language.terms import Inequality, Node, Quantity

_Declared = TypeVar("_Declared")
#: The fields of declarations that hold variables, or other declarations.
_VARIABLE_FIELDS = frozenset(
    {
        "a", "asked", "assumption", "b", "by", "event", "given", "inequality", "instrument",
        "mediator", "on", "outcome", "status", "time", "treatment", "variable", "weights", "where",
    }
)  # fmt: skip
_WORDS_BEFORE = (
    "and|are|between|draws|for|from|given|in|leave|like|links|mediator|moves|not|of|on|or|term|that|"
    "then|through|to|when|where|which|with"
)
_WORDS_AFTER = (
    "a variance|and|as|by|counts|enters?|from|has|have|in|is|missing|moves|on|one way|or|takes|to|"
    "was|with"
)
_BEFORE_A_NAME = re.compile(rf"(^|\n|[,;:.(+*|>] ?|\b({_WORDS_BEFORE}) )$")
_AFTER_A_NAME = re.compile(rf"$|[\n,;:.)\[*]| [(=<>≤≥+*|]| ->| ({_WORDS_AFTER})\b")
_UNIT = re.compile(r"\(([^\d()][^()]{0,11})\)$")


class Labels(Mapping[str, str]):
    """Text to show in place of names. Calling it gives a name's label, or else the name."""

    def __init__(self, labels: Mapping[str, str] | None = None) -> None:
        self._labels = dict(labels or {})

    @classmethod
    def checked(cls, labels: object, variables: Iterable[str]) -> "Labels":
        """Refuse labels that are not text, or by which two ``variables`` could not be told apart."""
        if not isinstance(labels, Mapping):
            raise InputError(
                f"labels must map names to text, as in {{'wt': 'Weight (kg)'}}; got {labels!r}"
            )
        for name, label in labels.items():
            if not isinstance(name, str) or not isinstance(label, str) or not label.strip():
                raise InputError(f"The label of {name!r} must be some text; got {label!r}")
        checked = cls({name: " ".join(label.split()) for name, label in labels.items()})
        owners: dict[str, str] = {}
        for name in variables:
            if (first := owners.setdefault(checked(name), name)) != name:
                raise InputError(
                    f"{first!r} and {name!r} would both be shown as {checked(name)!r}; give each "
                    "its own label."
                )
        return checked

    def __getitem__(self, name: str) -> str:
        return self._labels[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._labels)

    def __len__(self) -> int:
        return len(self._labels)

    def __hash__(self) -> int:
        return hash(frozenset(self._labels.items()))

    def __repr__(self) -> str:
        return f"Labels({self._labels!r})"

    def __call__(self, name: str) -> str:
        return self._labels.get(name, name)

    def unit(self, name: str) -> str:
        """Return the unit that ends a label in brackets, as in "Weight (kg)", if there is one."""
        match = _UNIT.search(self.get(name, ""))
        return match[1] if match else ""

    def relabelled(self, declared: _Declared) -> _Declared:
        """Return a copy of a declaration that has labels for names. It is for printing alone."""
        if not self or not dataclasses.is_dataclass(declared):
            return declared
        twin = copy.copy(declared)
        for field in dataclasses.fields(declared):
            value = getattr(declared, field.name)
            if field.name in _VARIABLE_FIELDS:
                object.__setattr__(twin, field.name, self._in_value(value))
            elif field.name == "statement":
                object.__setattr__(twin, field.name, self.in_sentence(value))
        return twin

    def _in_value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self(value)
        if isinstance(value, tuple):
            return tuple(map(self._in_value, value))
        if isinstance(value, Node):
            is_level = value.op == "const"
            return value if is_level else Node(value.op, self._in_value(value.args))
        if isinstance(value, Quantity):
            return Quantity(self._in_value(value.node))
        if isinstance(value, Inequality):
            return Inequality(
                self._in_value(value.smaller), self._in_value(value.larger), value.equal
            )
        return self.relabelled(value)

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        """Match names, and labels too, so that text that has its labels is left as it is."""
        longest_first = sorted({*self, *self.values()}, key=len, reverse=True)
        choices = "|".join(map(re.escape, longest_first))
        return re.compile(rf"(?<!\w)('?)({choices})\1(?!\w)")

    def in_list(self, text: str) -> str:
        """Relabel text that holds names and no prose, such as a regression's terms."""
        return self._pattern.sub(lambda match: self(match[2]), text) if self else text

    def in_sentence(self, text: str) -> str:
        """Relabel the names in finished prose."""

        def replacement(match: re.Match[str]) -> str:
            quoted, name = match.groups()
            could_be_prose = name.replace(" ", "").isalpha()
            before = text[max(match.start() - 12, 0) : match.start()]
            stands_alone = _BEFORE_A_NAME.search(before) and _AFTER_A_NAME.match(text, match.end())
            if name in self and (quoted or stands_alone or not could_be_prose):
                return self[name]
            return match[0]

        return self._pattern.sub(replacement, text) if self else text


NO_LABELS = Labels()
