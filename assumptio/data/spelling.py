"""How numbers, codes, dates and blanks are written as text."""

import math
import re
import unicodedata

BLANK = frozenset({"", ".", "NA", "#N/A", "NaN", "NULL", "<NA>"})
# Among words these may be levels, but among numbers they are blanks, in any letter case.
BLANK_NUMBER = frozenset({"", ".", "n/a", "na", "nan", "null", "none", "#n/a", "#nv", "<na>"})
MAX_DIGITS = 15  # a float holds every whole number of this length

_DRESSING = re.compile(r"^[$€£¥]\s*|\s*[$€£¥%]$|(?<=^-)[$€£¥]")
_CODE = re.compile(rf"0\d+(?:\.\d+)?|\d{{{MAX_DIGITS + 1},}}")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    rf"""(?: \d{{4}}([-/.])[01]?\d\1[0-3]?\d
           | [0-3]?\d([-/.])[0-3]?\d\2\d{{4}} | [0-3]?\d/[0-3]?\d/\d\d
           | [0-3]?\d[- ]?{_MONTH}[- ]?(?:\d\d){{1,2}} | {_MONTH}\ [0-3]?\d,\ \d{{4}} )
         (?:[T ]\d\d?:\d\d.*)?""",
    re.VERBOSE | re.IGNORECASE,
)


def _grammar(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{grouping} '’]\d{{3}})+)"
    return re.compile(rf"[-+]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
_SURPLUS = {mark: re.compile(rf"[^-+\deE{mark}]") for mark in _GRAMMARS}


def composed(text: str) -> str:
    """Write an accented letter as one character, with no space at either end of the text."""
    return unicodedata.normalize("NFC", text).strip()


def tidy(cell: str) -> str:
    """Write a file's cell so that what looks alike is alike."""
    if not cell.isascii():
        cell = composed(cell).replace("\u200b", "").replace("\ufeff", "")
    if cell.startswith('="') and cell.endswith('"'):  # how a code is kept as text for Excel
        cell = cell[2:-1]
    return " ".join(cell.split())


def plain_number(label: object) -> float | None:
    """Return the finite number that a label is, or that it spells as a program would."""
    try:
        number = float(label)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return None
    underscored = isinstance(label, str) and "_" in label  # Python reads "1_2" as 12
    return number if math.isfinite(number) and not underscored else None


def readings(text: str) -> dict[str, float]:
    """Return the number under each decimal mark that can read the text.

    Thousands marks, currency signs and an accountant's brackets are read, and so are percentages.
    """
    bare = text.replace("−", "-").lstrip("' ")
    if bare.startswith("(") and bare.endswith(")"):
        bare = f"-{bare[1:-1]}"
    bare = _DRESSING.sub("", bare)
    scale = 100 if text.endswith("%") else 1
    return {
        mark: float(_SURPLUS[mark].sub("", bare).replace(",", ".")) / scale
        for mark, grammar in _GRAMMARS.items()
        if grammar.fullmatch(bare)
    }


def is_number(cell: object) -> bool:
    """Whether a cell is a number, or spells one in any way."""
    return bool(readings(tidy(cell))) if isinstance(cell, str) else isinstance(cell, int | float)


def is_blank(cell: object) -> bool:
    """Whether a cell would be missing among numbers."""
    return isinstance(cell, str) and tidy(cell).casefold() in BLANK_NUMBER


def is_code(text: str) -> bool:
    """Whether digits have a leading zero, or are too many for a float."""
    return bool(_CODE.fullmatch(text.lstrip("'")))


def plainly_measured(numbers: list[float], rows: int) -> bool:
    """Whether the distinct ``numbers`` in so many rows are fractions that seldom repeat."""
    fractions = sum(not number.is_integer() for number in numbers)
    return 2 * fractions > len(numbers) >= 5 and 2 * len(numbers) > rows
