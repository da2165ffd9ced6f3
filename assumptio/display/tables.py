"""Numbers, intervals and frames as text and HTML. Users' text is always escaped."""

import html
import math
from collections.abc import Iterable, Mapping

import pandas as pd

from assumptio.display.digits import column, is_point


def number(value: float, digits: int = 4) -> str:
    """Round to significant digits for reading, without dropping any before the decimal point."""
    if not math.isfinite(value):
        return str(float(value))
    if 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value:.0f}"  # a thousands mark would read as a separator in an interval
    return f"{value + 0.0:.{digits}g}"


def interval(pieces: Iterable[tuple[float, float]]) -> str:
    """Write a union of intervals; a single point is written as a number."""
    parts = [number(a) if is_point(a, b) else f"[{number(a)}, {number(b)}]" for a, b in pieces]
    return " or ".join(parts) or "empty"


def assignments(values: Mapping[str, float]) -> str:
    """Write a point in a sensitivity space."""
    return ", ".join(f"{name} = {number(value)}" for name, value in values.items())


def cell(value: object) -> str:
    """Write one entry of a table."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return number(value) if isinstance(value, float) else str(value)


def cells(values: pd.Series, digits: int = 4) -> list[str]:
    """Write one column of a table, with its numbers rounded alike."""
    if pd.api.types.is_float_dtype(values):
        return column(values.to_numpy(float, na_value=math.nan), digits)
    return [cell(value) for value in values.astype(object)]


def as_text(frame: pd.DataFrame, most: int = 30) -> str:
    """Return an aligned table, cut to ``most`` rows."""
    if frame.empty:
        return "(no rows)"
    rest = f"\n... and {len(frame) - most} more rows" if len(frame) > most else ""
    columns = []
    for position, name in enumerate(frame.columns):
        values = frame.iloc[:most, position]
        texts = [str(name), *cells(values)]
        pad = str.rjust if pd.api.types.is_numeric_dtype(values) else str.ljust
        columns.append([pad(text, max(map(len, texts))) for text in texts])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True)) + rest


def as_html(frame: pd.DataFrame, caption: str = "", most: int = 60) -> str:
    """Return an HTML table under an optional caption, cut to ``most`` rows."""
    table = frame.head(most).astype(object).map(cell).to_html(index=False, border=0, escape=True)
    head = f'<p style="white-space: pre-wrap">{html.escape(caption)}</p>' if caption else ""
    rest = f"<p>and {len(frame) - most} more rows</p>" if len(frame) > most else ""
    return f"{head}{table}{rest}"
