"""The base of every declaration, and the checks that their fields share."""

import dataclasses
import keyword
import math
import numbers
from collections.abc import Iterable
from typing import Any, TypeVar, dataclass_transform

from assumptio.errors import InputError, listing

Level = float | str
_Class = TypeVar("_Class", bound=type)


class Declaration:
    """A frozen value that prints as the code that rebuilds it, defaults left out."""

    def __repr__(self) -> str:
        arguments = []
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            code = repr(value)
            if isinstance(value, float) and math.isinf(value):
                code = f"float('{value}')"
            if not (field.init and field.repr):
                continue
            if field.default is dataclasses.MISSING and not field.kw_only:
                arguments.append(code)
            elif field.default is dataclasses.MISSING or value != field.default:
                arguments.append(f"{field.name}={code}")
        return f"{type(self).__name__}({', '.join(arguments)})"

    def _store(self, **values: Any) -> None:
        """Replace fields by their checked forms; for ``__post_init__`` alone."""
        for field, value in values.items():
            object.__setattr__(self, field, value)


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def declaration(cls: _Class) -> _Class:
    """Make a subclass of :class:`Declaration` a frozen dataclass that keeps its repr."""
    return dataclasses.dataclass(frozen=True, repr=False)(cls)  # type: ignore[return-value]


def keyword_argument(name: str, code: str) -> str:
    """Write one keyword argument, whether or not Python allows the name as a keyword."""
    plain = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    return f"{name}={code}" if plain else f"**{{{name!r}: {code}}}"


def check_name(role: str, value: object) -> str:
    """Return the name of a variable or a parameter."""
    if not isinstance(value, str) or not value:
        raise InputError(f"{role} must be a name, given as text; got {value!r}")
    return str(value)


def check_names(role: str, values: str | Iterable[str]) -> tuple[str, ...]:
    """Return one name or several as a tuple without repeats. Sets are sorted."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        return (check_name(role, values),)
    names = [check_name(role, value) for value in values]
    return tuple(sorted(names) if isinstance(values, set | frozenset) else dict.fromkeys(names))


def check_number(
    role: str,
    value: object,
    lower: float = -math.inf,
    upper: float = math.inf,
    *,
    strict: bool = False,
    finite: bool = True,
) -> float:
    """Return a number between ``lower`` and ``upper``, which ``strict`` excludes."""
    if not isinstance(value, (float, numbers.Real)) or math.isnan(value):
        raise InputError(f"{role} must be a number; got {value!r}")
    number = float(value)
    if number < lower or (strict and number == lower > -math.inf):
        raise InputError(
            f"{role} must be {'above' if strict else 'at least'} {lower:g}; got {value}"
        )
    if number > upper or (strict and number == upper < math.inf):
        raise InputError(
            f"{role} must be {'below' if strict else 'at most'} {upper:g}; got {value}"
        )
    if finite and math.isinf(number):
        raise InputError(f"{role} must be finite; got {value}")
    return number


def check_count(role: str, value: object, lower: int = 0, upper: float = math.inf) -> int:
    """Return a whole number in a range."""
    number = check_number(role, value, lower, upper)
    if not number.is_integer():
        raise InputError(f"{role} must be a whole number; got {value}")
    return int(number)


def check_level(value: object) -> float:
    """Return a confidence level."""
    return check_number("level (such as 0.95)", value, 0, 1, strict=True)


def check_choice(role: str, value: Any, options: Iterable[Any]) -> Any:
    """Return ``value`` if it is one of ``options``."""
    if value not in (options := list(options)):
        raise InputError(f"{role} must be one of {listing(options)}; got {value!r}")
    return value


def check_value(role: str, value: object) -> Level:
    """Return a value that a variable can take: a plain number or a label."""
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, str):
        return value
    number = check_number(role, value)
    return int(number) if number.is_integer() else number
